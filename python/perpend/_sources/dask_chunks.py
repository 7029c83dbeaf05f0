"""Dask arrays and data frames, reduced in a tree on the user's scheduler."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

from perpend._base.errors import InputError
from perpend._data.frames import check_distinct
from perpend._data.labels import is_dask
from perpend._sources.chunks import (
    Chunks,
    Piece,
    Result,
    is_vector,
    length_of,
    part,
    with_named,
    wrong_length,
)
from perpend._sources.dask_blocks import Blocks, measure
from perpend._sources.dask_graph import Graph
from perpend._sources.job import Job
from perpend._sources.progress import Bar

#: The lengths of blocks may be unknown, so a row's position is its block times this, plus its row.
_BLOCK = 1 << 40


class _Misaligned(InputError):
    """A vector has as many blocks as the table, but not of the same lengths."""


class DaskChunks(Chunks):
    """Each block of the table is a chunk, and the vectors are cut to match."""

    remedy = "leave its files and arrays alone during the fit, or call .persist() on it first"
    #: The table's blocks as they were last read, to which an error's row refers.
    _latest: Blocks

    def __init__(self, job: Job) -> None:
        self._table = table = job.table
        self._progress = job.progress
        self._is_frame = not hasattr(table, "chunks") and table.ndim == 2
        self.name = f"the Dask {'data frame' if self._is_frame else 'array'}"
        keys = list(table.columns) if self._is_frame else []
        check_distinct(map(str, keys), self.name)
        self._keys = {str(key): key for key in keys}
        self._available = tuple(self._keys)
        if job.formula is not None and not self._is_frame:
            raise TypeError(
                "with a formula, data must be a Dask data frame, not an array or series"
            )
        self._columns = None if job.formula is None else job.columns(self._available)
        self._blocks: dict[Any, tuple[Any, Blocks]] = {}
        self._aligned = True
        self.parallel = table.npartitions > 1

    def fold(
        self,
        step: Callable[[Piece], Result],
        merge: Callable[[Result, Result], Result],
        sides: Sequence[Any],
        title: str,
    ) -> Result:
        """Apply `step` to every block where it lies. Only the results travel."""
        result: Result = self._reduce(step, merge, sides, slice(None), title)
        return result

    def first(self, step: Callable[[Piece], Result | None], sides: Sequence[Any]) -> Result | None:
        """Try the first block, and then ever more of them at once."""
        start, found = 0, None
        while found is None and start < len(self._table_blocks(sides).keys):
            found = self._reduce(step, _earlier, sides, slice(start, 4 * start + 1), "starting")
            start = 4 * start + 1
        return found

    def place(self, row: int) -> str:
        """Count the rows of the earlier blocks."""
        block, within = divmod(row, _BLOCK)
        row = self._latest.rows_before(block) + within
        return f"row {row}" + (f" (in partition {block})" if self._is_frame else "")

    def _reduce(self, step: Any, merge: Any, sides: Sequence[Any], which: slice, title: str) -> Any:
        with suppress(_Misaligned):
            return self._compute(self._graph(step, sides, which), merge, title)
        self._aligned = False
        return self._compute(self._graph(step, sides, which), merge, title)

    def _table_blocks(self, sides: Sequence[Any]) -> Blocks:
        """The blocks of the columns that are needed."""
        table, columns = self._table, None
        if self._columns is not None:
            columns = tuple(with_named(self._columns, sides, self._available))
        # Pushing the choice of columns down would part the table from vectors that share its graph.
        alone = not any(map(is_dask, sides))
        if (columns, alone) not in self._blocks:
            if columns is not None:
                table = table[[self._keys[name] for name in columns]]
            blocks = Blocks(table.simplify() if self._is_frame and alone else table)
            self._blocks[columns, alone] = table, blocks
        self._latest = self._blocks[columns, alone][1]
        return self._latest

    def _vector_blocks(self, vector: Any) -> Blocks:
        # Holding the vector keeps its id from being reused.
        if id(vector) not in self._blocks:
            self._blocks[id(vector)] = vector, Blocks(vector)
        return self._blocks[id(vector)][1]

    def _graph(self, step: Any, sides: Sequence[Any], which: slice) -> Graph:
        table = self._table_blocks(sides)
        graph = Graph(table)
        shares = {
            position: self._shares(side, position, table, graph)
            for position, side in enumerate(sides)
            if is_vector(side, position)
        }
        named = tuple(None if position in shares else side for position, side in enumerate(sides))
        for block in range(len(table.keys))[which]:
            run = partial(_run, step, named, tuple(shares), block * _BLOCK)
            inputs = (each[block] for each in shares.values())
            graph.leaves.append(graph.add((run, table.keys[block], *inputs)))
        return graph

    def _shares(self, vector: Any, position: int, table: Blocks, graph: Graph) -> list[Any]:
        """For each block of the table, the key or the task that gives its rows of a vector."""
        if not is_dask(vector):
            length, (lengths,) = length_of(vector, position), measure(table)
            self._check_length(position, length, lengths)
            spans = pairwise([0, *accumulate(lengths)])
            return [(partial(_given, part(vector, *span)),) for span in spans]
        blocks = self._vector_blocks(vector)
        graph.sources.append(blocks)
        unknown = blocks.lengths is None or table.lengths is None
        if unknown and self._aligned and len(blocks.keys) == len(table.keys):
            return blocks.keys
        own, lengths = measure(blocks, table)
        self._check_length(position, sum(own), lengths)
        return blocks.keys if own == lengths else blocks.cuts(lengths)

    def _check_length(self, position: int, length: int, lengths: list[int]) -> None:
        if length != sum(lengths):
            raise wrong_length(position, length, self.name, sum(lengths))

    def _compute(self, graph: Graph, merge: Any, title: str) -> Any:
        with Bar(self._progress, title, len(graph.leaves), "chunks") as bar:
            result = graph.compute(partial(_merge, merge), bar)
        if isinstance(result, Exception):
            raise result
        return result


def _run(
    step: Callable[[Piece], Any],
    named: tuple[Any, ...],
    positions: tuple[int, ...],
    offset: int,
    table: Any,
    *vectors: Any,
) -> Any:
    """Errors are returned, so that the first bad row is the one reported, whichever ran first."""
    sides = list(named)
    for position, vector in zip(positions, vectors, strict=True):
        if len(vector) != len(table):
            return _Misaligned(
                f"a chunk has {len(table)} rows, but its share of a vector has {len(vector)}: "
                "make the chunks as long as Dask says they are, or call .persist() first"
            )
        sides[position] = vector
    try:
        return step(Piece(table, tuple(sides), offset))
    except (InputError, TypeError) as error:
        return error


def _merge(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    errors = [result for result in results if isinstance(result, Exception)]
    return errors[0] if errors else reduce(merge, results)


def _earlier(first: Any, second: Any) -> Any:
    return second if first is None else first


def _given(value: Any) -> Any:
    return value
