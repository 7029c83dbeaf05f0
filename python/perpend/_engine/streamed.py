"""The rows of a fit that stay in their source, and are read again for each pass."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from perpend import _core
from perpend._base.errors import InputError
from perpend._data.observations import label_name
from perpend._data.row_mask import nothing_to_fit
from perpend._engine.chunk_passes import Counts, PassStep
from perpend._engine.chunk_reader import learn
from perpend._engine.cluster_sums import merge_clusters, sum_clusters
from perpend._engine.options import FEW_COLUMNS, check_size
from perpend._engine.rows import AbsentRows, ClusterSums, Rows
from perpend._sources.chunks import Chunks
from perpend._sources.job import Job

_Kind = _core.PassKind
_UNSIGNED = (_Kind.survey, _Kind.gram, _Kind.triangle, _Kind.rows)
_TITLES = {
    _Kind.gram: "factoring",
    _Kind.triangle: "factoring",
    _Kind.gradient: "refining",
    _Kind.whitened: "refining",
    _Kind.survey: "surveying",
}


class StreamedRows(Rows):
    """Rows in chunks. Their counts are known once they have been solved."""

    _counts: Counts

    def __init__(self, job: Job, chunks: Chunks) -> None:
        self._reading, self._head = learn(job, chunks)
        self._chunks = chunks
        self._sides = job.sides[: self._reading.n_sides]
        self._fingerprint: int | None = None
        self.encoding = self._head.encoding
        self.weighted = self._head.weighted
        self.threads = job.threads
        #: Those of the first few rows, which show the shape of the rest.
        self.observations = self._head.observations

    def __reduce__(self) -> tuple[Any, ...]:
        absent = partial(
            AbsentRows,
            weighted=self.weighted,
            n_used=self.n_used,
            n_dropped=self.n_dropped,
            dropped=self.dropped,
        )
        return absent, (self.encoding, "was read in chunks, and a pickle does not keep its source")

    @property
    def n_used(self) -> int:
        """The number of complete rows, whatever their weights."""
        return self._counts.n_used

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self._counts.n_rows - self._counts.n_used

    @property
    def dropped(self) -> tuple[tuple[str, int], ...]:
        """Each variable with missing values, and the number of rows that lack it."""
        return tuple(self._counts.dropped.items())

    def solve(self, options: _core.SolveOptions) -> _core.SolveResult:
        """Fit the used rows."""
        if (width := len(self.encoding.names)) > FEW_COLUMNS:
            check_size(width, width, self.threads)
        return _core.solve_source(self._head.view().shape, self.run, options, self.threads)

    def run(self, request: _core.Pass, model: _core.ScaledModel) -> _core.Partial:
        """Run one pass over all the chunks, which must be as they were in the first."""
        chunks = self._chunks
        with chunks.placing_errors():
            if request.kind == _Kind.sample:
                found = chunks.first(PassStep(self._reading, request, model).sample, self._sides)
                return found or self._head.run(request, model)
            unsigned = request.kind in _UNSIGNED
            step = PassStep(self._reading, request, model, unsigned and not chunks.guarded)
            title = _TITLES.get(request.kind, "summing residuals")
            result, self._counts = chunks.fold(step.run, step.merge, self._sides, title)
        if step.sign or not unsigned:
            self._check_unchanged(result.fingerprint)
        if not self.n_used:
            raise nothing_to_fit(self._counts.n_rows, self.dropped)
        return result

    def cluster_sums(self, model: _core.ScaledModel, labels: Sequence[Any]) -> ClusterSums:
        """Run the clusters pass for one or two label variables, in one read."""
        step, sides = partial(sum_clusters, self._reading, model), (*self._sides, *labels)
        with self._chunks.placing_errors():
            sums = self._chunks.fold(step, merge_clusters, sides, "summing clusters")
        if sums is None:
            raise self._changed()
        self._check_unchanged(sums.fingerprint)
        return ClusterSums(tuple(map(label_name, labels, range(2))), sums.partials())

    def in_memory(self, purpose: str) -> NoReturn:
        """Refuse."""
        raise InputError(
            f"{purpose} needs all the rows in memory, but {self._chunks.name} was read in chunks: "
            "fit a table that you have loaded, or predict one part of the rows at a time"
        )

    def _check_unchanged(self, fingerprint: int) -> None:
        if self._fingerprint is None:
            self._fingerprint = fingerprint
        elif fingerprint != self._fingerprint:
            raise self._changed()

    def _changed(self) -> InputError:
        return InputError(
            f"the data changed between two passes over {self._chunks.name}: {self._chunks.remedy}"
        )
