"""Turns any chunk of a source into rows that the core can read."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.array_design import observe_arrays
from perpend._data.effect_levels import EffectLevels
from perpend._data.frames import as_frame
from perpend._data.row_mask import nothing_to_fit
from perpend._data.specification import LABEL_ROLES, Roles, Specification
from perpend._engine.cell_scan import CellScan
from perpend._engine.cells import Cells
from perpend._engine.rows import MemoryRows, rows_to_fit
from perpend._engine.settings import Settings
from perpend._sources.chunks import Chunk, Chunks, part

if TYPE_CHECKING:
    from perpend._formula.builder import EncodingBuilder, ScanResult
    from perpend._formula.encoding import FormulaEncoding

_HEAD_ROWS = 64
Change: TypeAlias = Callable[[MemoryRows], MemoryRows]


class ChunkReader(NamedTuple):
    """The rules for reading a chunk. They hold no data, so they can be sent to where it is."""

    specification: Specification
    settings: Settings
    #: The formula's encoding, once it is learnt. Arrays need none.
    encoding: "FormulaEncoding | None" = None
    #: The levels of absorbed effects. Until they are learnt, each chunk has levels of its own.
    sets: tuple[EffectLevels, ...] = ()
    #: What is done to each chunk's rows once they are read, such as giving them other responses.
    changes: tuple[Change, ...] = ()

    @classmethod
    def of(cls, specification: Specification, settings: Settings) -> "ChunkReader":
        """Take the rules from a specification, and leave its data and variables behind."""
        return cls(specification._replace(data=None, roles=Roles(), context=None), settings)

    def needed_roles(self, roles: Roles) -> Roles:
        """The roles that every pass reads. A formula's labels matter only if they can drop rows."""
        if self.specification.formula is None or self.specification.missing == "drop":
            return roles
        return roles._replace(**dict.fromkeys(LABEL_ROLES, ()))

    def specify(self, chunk: Chunk) -> Specification:
        """The specification of one chunk."""
        return self.specification._replace(data=chunk.table, roles=chunk.roles, offset=chunk.offset)

    def rows(self, chunk: Chunk) -> MemoryRows:
        """Read one chunk, which may be empty."""
        if self.encoding is None:
            observations = observe_arrays(self.specify(chunk), self.sets)
        else:
            observations = self.encoding.absorbing(self.sets).observe(self.specify(chunk))
        if self.sets and observations.weights is None:
            # Cells always have weights, and the core gives rows their scale only if rows have some.
            observations = observations._replace(weights=np.broadcast_to(1.0, observations.n_rows))
        origin = observations.origin._replace(table=as_frame(chunk.table, "data"))
        rows = rows_to_fit(observations._replace(origin=origin), self.settings)
        for change in self.changes:
            rows = change(rows)
        return rows

    def changed(self, change: Change) -> "ChunkReader":
        """The reader that also makes this change."""
        return self._replace(changes=(*self.changes, change))


class Survey(NamedTuple):
    """What is known of a source before it is solved."""

    reader: ChunkReader
    #: The first few rows.
    head: MemoryRows
    #: The distinct cells of absorbed effects, and the number of observations in each.
    cells: Cells | None
    repeats: Floats | None


def learn(specification: Specification, chunks: Chunks, settings: Settings) -> Survey:
    """Find how to read every chunk, and read the first few rows in that way."""
    head = chunks.first(_head, specification.roles)
    if head is None:
        raise nothing_to_fit(0, ())
    # Chunks that are worked on at once get one thread each.
    settings = settings._replace(threads=settings.threads or int(chunks.parallel))
    reader = ChunkReader.of(chunks.specify(specification, None), settings)
    if specification.formula is not None:
        from perpend._formula.builder import ScanResult, plan

        builder = plan(reader.specify(head)._replace(context=specification.context))
        while not builder.complete:
            step = partial(_scan, builder, reader)
            builder = builder.learn(
                chunks.fold(step, ScanResult.merge, specification.roles, "surveying")
            )
        reader = reader._replace(encoding=builder.encoding())
    head, cells, repeats = head._replace(roles=reader.needed_roles(head.roles)), None, None
    if specification.absorbed:
        roles, named = reader.needed_roles(specification.roles), reader.rows(head).encoding.absorbed
        found = chunks.fold(partial(_scan_cells, reader), CellScan.merge, roles, "finding levels")
        sets, cells, repeats = found.finish(named)
        reader = reader._replace(sets=sets)
    return Survey(reader, reader.rows(head), cells, repeats)


def _scan_cells(reader: ChunkReader, chunk: Chunk) -> CellScan:
    return CellScan.of(reader.rows(chunk), reader.settings.frequency)


def _scan(builder: "EncodingBuilder", reader: ChunkReader, chunk: Chunk) -> "ScanResult":
    return builder.scan(reader.specify(chunk))


def _head(chunk: Chunk) -> Chunk | None:
    if not len(chunk.table):
        return None
    vectors = (part(vector, 0, _HEAD_ROWS) for _, vector in chunk.roles.vectors())
    return Chunk(part(chunk.table, 0, _HEAD_ROWS), chunk.roles.with_vectors(vectors), chunk.offset)
