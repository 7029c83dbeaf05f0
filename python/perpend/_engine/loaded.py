"""The rows of a source that is small enough to be read once and kept."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from perpend import _core
from perpend._data.frames import Frame
from perpend._engine.chunk_reader import Reading
from perpend._engine.observe import observe
from perpend._engine.rows import ClusterSums, MemoryRows
from perpend._sources.chunks import Piece
from perpend._sources.job import Job
from perpend._sources.local import SerialChunks

if TYPE_CHECKING:
    from perpend._formula.encoding import FormulaEncoding


class LoadedRows(MemoryRows):
    """A table in memory, which can go back to its source for labels that were not loaded."""

    def __init__(self, job: Job, chunks: SerialChunks, table: Any) -> None:
        observations = observe(
            *((table, job.y) if job.formula is None else (job.X, table)),
            intercept=job.intercept,
            names=job.names,
            weights=job.weights,
            missing=job.missing,
            groups=job.groups,
            several=job.bare,
            context=job.context,
            categories=job.categories,
            source_columns=chunks.available,
        )
        if job.frequency:
            observations.check_counts()
        super().__init__(observations, job.threads, ones_column=not job.bare)
        self._job = job._replace(context=None)
        self._chunks = chunks

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryRows, (self.observations, self.threads, self.ones_column)

    def cluster_sums(self, model: _core.ScaledModel, labels: Sequence[Any]) -> ClusterSums:
        """Run the clusters pass for one or two label variables."""
        job, table = self._job, cast(Frame, self.observations.origin.table)
        with self._chunks.placing_errors():
            if job.formula is None or all(x in table for x in labels if isinstance(x, str)):
                return super().cluster_sums(model, labels)
            # The fitted columns are read again too, so that their fingerprint proves the order.
            piece = Piece(self._chunks.load((*job.sides, *labels)), job.sides, 0)
            reading = Reading.of(job, cast("FormulaEncoding", self.encoding), self.threads)
            return reading.rows(piece).cluster_sums(model, labels)
