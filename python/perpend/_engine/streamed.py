"""The rows of a source: read again in chunks for each pass, or loaded once and kept."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.observations import label_name
from perpend._data.ranges import Ranges, merge_ranges
from perpend._data.row_mask import nothing_to_fit
from perpend._data.specification import Specification
from perpend._engine.absent_rows import AbsentRows
from perpend._engine.cells import Cells
from perpend._engine.chunk_reader import Change, ChunkReader, learn
from perpend._engine.clusters.chunk_sums import merge_clusters, sum_clusters
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.model import FittedModel
from perpend._engine.observe import observe
from perpend._engine.row_counts import RowCounts
from perpend._engine.rows import (
    CoreSource,
    Derivation,
    LabelledStep,
    MemoryRows,
    Merge,
    ResponseMaker,
    Result,
    Rows,
    rows_to_fit,
)
from perpend._engine.settings import FEW_COLUMNS, Settings, check_size, core_options
from perpend._engine.system import SolvedSystem
from perpend._sources.chunks import Chunk, Chunks

if TYPE_CHECKING:
    from perpend._formula.encoding import FormulaEncoding

_TITLES: dict[type, str] = {
    _core.GramPass: "factoring",
    _core.TrianglePass: "factoring",
    _core.GradientPass: "refining",
    _core.WhitenedPass: "refining",
    _core.LevelSumsPass: "absorbing",
    _core.RangePass: "surveying",
}


class _ChunkPass(NamedTuple):
    """One pass, as it runs on a chunk and merges. Each result comes with its row counts."""

    reader: ChunkReader
    request: _core.Pass
    model: _core.ScaledModel
    #: Whether to hash the rows separately, because the core does not in this pass.
    add_fingerprint: bool = False

    def run(self, chunk: Chunk) -> tuple[Any, RowCounts]:
        rows = self.reader.rows(chunk)
        result = rows.run(self.request, self.model)
        if self.add_fingerprint:
            result = result.replace(fingerprint=rows.fingerprint())
        return result, rows.counts

    def run_if_weighted(self, chunk: Chunk) -> Any:
        """The result, or None if the chunk has no row of positive weight."""
        result, _ = self.run(chunk)
        return result if result.weight_totals.num_rows else None

    def merge(
        self, earlier: tuple[Any, RowCounts], later: tuple[Any, RowCounts]
    ) -> tuple[Any, RowCounts]:
        return _core.merge(self.request, earlier[0], later[0]), earlier[1].merge(later[1])


def _on_chunk(reader: ChunkReader, step: LabelledStep[Result], chunk: Chunk) -> list[Result]:
    rows = reader.rows(chunk)
    return [step(rows, rows.groups(chunk.roles.later_clusters))] if rows.n_used else []


def _merge_lists(merge: Merge[Result], earlier: list[Result], later: list[Result]) -> list[Result]:
    return [merge(earlier[0], later[0])] if earlier and later else earlier or later


def _hidden_ranges(reader: ChunkReader, chunk: Chunk) -> Ranges:
    return reader.rows(chunk).hidden_ranges()


class StreamedRows(Rows):
    """Rows that stay in their source. Their counts are known once they have been solved."""

    _counts: RowCounts

    def __init__(self, specification: Specification, chunks: Chunks, settings: Settings) -> None:
        self._reader, self._head, self._cells, self._repeats = learn(
            specification, chunks, settings
        )
        self._chunks = chunks
        self._roles = self._reader.needed_roles(specification.roles)
        self._fingerprint: int | None = None
        self.encoding = self._head.encoding
        self.weighted = specification.roles.weights is not None
        self.threads = settings.threads

    def __reduce__(self) -> tuple[Any, ...]:
        reason = "was read in chunks, and a pickle does not keep its source"
        return AbsentRows, (self.encoding, self.weighted, self.counts, reason)

    @property
    def counts(self) -> RowCounts:
        return self._counts

    @property
    def has_vector_response(self) -> bool:
        return self._head.has_vector_response

    def solve(self, settings: Settings) -> SolvedSystem:
        if (width := len(self.encoding.names)) > FEW_COLUMNS:
            check_size(width, width, self.threads)
        shape = self._head.view().shape
        options = core_options(settings, self.encoding.term_structure)
        cells = None if self._cells is None else self._cells.view()
        return SolvedSystem(
            _core.solve_source(shape, self.run, options, self.threads, cells, self._repeats)
        )

    def core_source(self, system: SolvedSystem) -> CoreSource:
        return self._head.view().shape, self.run

    def with_responses(self, make: ResponseMaker) -> "StreamedRows":
        return self._with_change(partial(MemoryRows.with_responses, make=make))

    def derived(self, derivation: Derivation) -> "StreamedRows":
        return self._with_change(derivation)

    def _with_change(self, change: Change) -> "StreamedRows":
        # copy.copy would leave the source behind, as a pickle does.
        other = object.__new__(StreamedRows)
        vars(other).update(vars(self))
        other._reader, other._fingerprint = self._reader.changed(change), None
        other._head = change(self._head)
        other.encoding = other._head.encoding
        return other

    def cells(self, purpose: str) -> Cells:
        assert self._cells is not None
        return self._cells

    def run(self, request: _core.Pass, model: _core.ScaledModel) -> Any:
        """Run one pass over all the chunks, which must be as they were in the first."""
        chunks, step = self._chunks, _ChunkPass(self._reader, request, model)
        with chunks.placing_errors():
            if isinstance(request, _core.SamplePass):
                found = chunks.first(step.run_if_weighted, self._roles)
                return found or self._head.run(request, model)
            step = step._replace(add_fingerprint=not (request.takes_fingerprint or chunks.guarded))
            title = _TITLES.get(type(request), "summing residuals")
            result, self._counts = chunks.fold(step.run, step.merge, self._roles, title)
        if step.add_fingerprint or request.takes_fingerprint:
            self._check_unchanged(result.fingerprint)
        if not self._counts.n_used:
            raise nothing_to_fit(self._counts.n_dropped, self._counts.dropped)
        return result

    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> ClusterScores:
        step = partial(sum_clusters, self._reader, model, functions)
        roles = self._roles._replace(later_clusters=tuple(labels))
        with self._chunks.placing_errors():
            found = self._chunks.fold(step, merge_clusters, roles, "summing clusters")
        if found is None:
            raise self._changed()
        self._check_unchanged(found.fingerprint)
        names = tuple(map(label_name, labels, range(2)))
        width = model.dimension
        scores, sizes = [s[:, :width] for s in found.sums], [s[:, -1] for s in found.sums]
        shares = [s[:, width:-1] for s in found.sums[:2]]
        sums = ClusterScores(names, scores, sizes, shares, found.fingerprint, found.labels[:2])
        return sums.with_nesting(found.nesting, self.encoding, model, self.threads)

    def fold(
        self, step: LabelledStep[Result], merge: Merge[Result], labels: Sequence[Any], purpose: str
    ) -> Result:
        on_chunk, merge_lists = partial(_on_chunk, self._reader, step), partial(_merge_lists, merge)
        roles = self._roles._replace(later_clusters=tuple(labels))
        with self._chunks.placing_errors():
            found: list[Result] = self._chunks.fold(on_chunk, merge_lists, roles, "reading labels")
        if not found:
            raise self._changed()
        return found[0]

    def hidden_ranges(self) -> Ranges:
        step = partial(_hidden_ranges, self._reader)
        with self._chunks.placing_errors():
            return self._chunks.fold(step, merge_ranges, self._roles, "surveying")

    def in_memory(self, purpose: str) -> NoReturn:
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


class LoadedRows(MemoryRows):
    """A source's table in memory. Labels that were not loaded can still be fetched."""

    def __init__(self, loaded: Specification, chunks: Chunks, settings: Settings) -> None:
        rows = rows_to_fit(observe(loaded), settings)
        super().__init__(rows.observations, rows.threads, rows.ones_column)
        encoding = cast("FormulaEncoding", self.encoding)
        self._reader = ChunkReader.of(loaded, settings)._replace(encoding=encoding)
        self._roles = self._reader.needed_roles(loaded.roles)
        self._chunks = chunks

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryRows, (self.observations, self.threads, self.ones_column)

    def derived(self, derivation: Derivation) -> "LoadedRows":
        other = object.__new__(LoadedRows)
        vars(other).update(vars(self) | vars(derivation(self)))
        other._reader = self._reader.changed(derivation)
        return other

    def cluster_scores(
        self, model: FittedModel, labels: Sequence[Any], functions: Floats | None
    ) -> ClusterScores:
        with self._chunks.placing_errors():
            return MemoryRows.cluster_scores(self._with_columns(labels), model, labels, functions)

    def fold(
        self, step: LabelledStep[Result], merge: Merge[Result], labels: Sequence[Any], purpose: str
    ) -> Result:
        with self._chunks.placing_errors():
            return MemoryRows.fold(self._with_columns(labels), step, merge, labels, purpose)

    def with_more_columns(self, most: int) -> tuple[MemoryRows, list[str]]:
        chunks, table = self._chunks, self.observations.origin.table or ()
        unused = [name for name in chunks.label_candidates() if name not in table]
        with chunks.placing_errors():
            wider = self._with_columns(unused[:most])
        if wider is not self:
            check_unchanged(wider.fingerprint(), self.fingerprint())
        return wider, unused[most:]

    def _with_columns(self, labels: Sequence[Any]) -> MemoryRows:
        """These rows, with the columns that the label variables name."""
        table = self.observations.origin.table or ()
        is_loaded = all(name in table for name in labels if isinstance(name, str))
        if is_loaded or self.encoding.formula is None:
            return self
        # The fitted columns are read again too, so that their fingerprint proves the order.
        wider = self._chunks.load(self._roles._replace(later_clusters=tuple(labels)))
        return self._reader.rows(Chunk(wider, self._roles, 0))
