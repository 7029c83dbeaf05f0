"""Turns any chunk of a source into rows that the core can read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from perpend._data.array_design import observe_arrays
from perpend._data.frames import as_frame
from perpend._data.observations import Observations
from perpend._data.row_mask import nothing_to_fit
from perpend._engine.rows import MemoryRows
from perpend._sources.chunks import Chunks, Piece, is_vector, part
from perpend._sources.job import Job

if TYPE_CHECKING:
    from perpend._formula.builder import EncodingBuilder, Survey
    from perpend._formula.encoding import FormulaEncoding

_HEAD_ROWS = 64


@dataclass(frozen=True)
class Reading:
    """It holds no rows, so it can be sent to where they are."""

    #: The formula's encoding, or the options for reading arrays.
    recipe: "FormulaEncoding | Mapping[str, Any]"
    missing: str
    #: The sides after the weights and these many labels do not decide which rows are used.
    n_groups: int
    frequency: bool
    bare: bool
    threads: int

    @classmethod
    def of(cls, job: Job, encoding: "FormulaEncoding | None", threads: int) -> "Reading":
        """Read as the job asks, and a formula by its learnt encoding."""
        arrays = {"intercept": job.intercept, "names": job.names, "several": job.bare}
        # A formula's labels are read in every pass only if they can drop rows.
        n_groups = len(job.groups) if encoding is None or job.missing == "drop" else 0
        return cls(encoding or arrays, job.missing, n_groups, job.frequency, job.bare, threads)

    @property
    def n_sides(self) -> int:
        """How many of the job's sides every pass needs."""
        return 2 + self.n_groups

    def rows(self, piece: Piece) -> MemoryRows:
        """Read one chunk, which may be empty."""
        observations = self._observe(piece)
        if self.frequency:
            observations.check_counts()
        origin = observations.origin._replace(table=as_frame(piece.table, "data"))
        return MemoryRows(
            observations._replace(origin=origin), self.threads, ones_column=not self.bare
        )

    def _observe(self, piece: Piece) -> Observations:
        y, weights, *groups = piece.sides[: self.n_sides]
        common = {"weights": weights, "missing": self.missing, "offset": piece.offset}
        if isinstance(self.recipe, Mapping):
            return observe_arrays(piece.table, y, groups=groups, **common, **self.recipe)
        return self.recipe.observe(piece.table, groups=groups, **common)


def learn(job: Job, chunks: Chunks) -> tuple[Reading, MemoryRows]:
    """Find how to read every chunk, and read the first few rows in that way."""
    head = chunks.first(_head, job.sides)
    if head is None:
        raise nothing_to_fit(0, ())
    encoding = None if job.formula is None else _learn_formula(job, chunks, head)
    reading = Reading.of(job, encoding, job.threads or int(chunks.parallel))
    return reading, reading.rows(head)


def _learn_formula(job: Job, chunks: Chunks, head: Piece) -> "FormulaEncoding":
    from perpend._formula.builder import Survey, plan

    _, weights, *groups = head.sides
    builder = plan(
        job.X,
        head.table,
        weights=weights,
        missing=job.missing,
        groups=groups,
        context=job.context,
        categories=job.categories,
        offset=head.offset,
    )
    while not builder.complete:
        survey = chunks.fold(partial(_survey, builder), Survey.merge, job.sides, "surveying")
        builder = builder.learn(survey)
    return builder.encoding()


def _survey(builder: "EncodingBuilder", piece: Piece) -> "Survey":
    builder = replace(builder, weights=piece.sides[1], groups=piece.sides[2:])
    return builder.survey(piece.table, piece.offset)


def _head(piece: Piece) -> Piece | None:
    if not len(piece.table):
        return None
    sides = tuple(
        part(side, 0, _HEAD_ROWS) if is_vector(side, position) else side
        for position, side in enumerate(piece.sides)
    )
    return Piece(part(piece.table, 0, _HEAD_ROWS), sides, piece.offset)
