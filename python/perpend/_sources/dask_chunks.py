"""Dask arrays and data frames, reduced in a tree on the user's scheduler."""

from collections.abc import Container
from contextlib import suppress
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

from perpend._base.errors import InputError
from perpend._data.frames import check_distinct
from perpend._data.native import is_dask
from perpend._data.sparse import is_sparse
from perpend._data.specification import Roles, Specification
from perpend._sources.chunks import (
    Chunk,
    Chunks,
    Merge,
    Result,
    Step,
    length_of,
    part,
    wrong_length,
)
from perpend._sources.dask_blocks import Blocks, dask, internals, measure
from perpend._sources.dask_graph import Graph
from perpend._sources.progress import Bar

#: Block lengths may be unknown, so a row is addressed as block * _BLOCK_STRIDE + row in the block.
_BLOCK_STRIDE = 1 << 40


class _Misaligned(InputError):
    """A vector has as many blocks as the table, but not of the same lengths."""


class DaskChunks(Chunks):
    """Each block of the table is a chunk, and the vectors are cut to match."""

    remedy = "leave its files and arrays alone during the fit, or call .persist() on it first"
    #: The blocks that the row number in an error refers to. None if the table was loaded whole.
    _last_read: Blocks | None = None

    def __init__(self, specification: Specification) -> None:
        self._table = table = specification.data
        if is_sparse(getattr(table, "_meta", None)):
            raise TypeError("X is a Dask array of sparse chunks: call .compute() to fit it")
        self._is_frame = not hasattr(table, "chunks") and table.ndim == 2
        self.name = f"the Dask {'data frame' if self._is_frame else 'array'}"
        keys = list(table.columns) if self._is_frame else []
        check_distinct(map(str, keys), self.name)
        self._keys = {str(key): key for key in keys}
        if specification.formula is not None and not self._is_frame:
            raise TypeError(
                "with a formula, data must be a Dask data frame, not an array or series"
            )
        if specification.chunk_rows is not None:
            raise InputError(
                "chunk_rows is for files and polars LazyFrames: Dask has its own chunks"
            )
        if self._is_frame and _serves_as_column(table.index.name, self._keys, specification):
            self.index_columns = (table.index.name,)
        super().__init__(specification, (*self._keys, *self.index_columns))
        self._has_formula = specification.formula is not None
        self._blocks: dict[Any, tuple[Any, Blocks]] = {}
        self._assume_aligned = True
        self.parallel = table.npartitions > 1

    def load(self, roles: Roles) -> Any:
        """The needed columns, gathered from the workers."""
        return self._selected(self._columns(roles)).compute()

    def loaded(self, specification: Specification) -> Specification:
        """Compute Dask vectors along with the table: apart, their rows could differ in order."""
        vectors = [vector for _, vector in specification.roles.vectors()]
        if not any(map(is_dask, vectors)):
            return super().loaded(specification)
        if self._is_frame:
            # Dask optimises a frame and its series separately, so they may not share a shuffle.
            raise TypeError("beside a Dask data frame, name its columns in place of Dask vectors")
        table, *computed = dask.compute(self._table, *filter(is_dask, vectors))
        vectors = [computed.pop(0) if is_dask(vector) else vector for vector in vectors]
        roles = specification.roles.with_vectors(vectors)
        return self.specify(specification._replace(roles=roles), table)

    def fold(self, step: Step[Result], merge: Merge[Result], roles: Roles, title: str) -> Result:
        """Apply `step` to every block where it lies. Only the results travel."""
        result: Result = self._reduce(step, merge, roles, slice(None), title)
        return result

    def first(self, step: Step[Result | None], roles: Roles) -> Result | None:
        """Try the first block, and then four times as many blocks at each attempt."""
        start, found = 0, None
        while found is None and start < len(self._table_blocks(roles).keys):
            found = self._reduce(
                step, _first_not_none, roles, slice(start, 4 * start + 1), "starting"
            )
            start = 4 * start + 1
        return found

    def place(self, row: int) -> str:
        """Say where a row is in the whole table, which takes the lengths of earlier blocks."""
        if self._last_read is None:
            return super().place(row)
        block, within = divmod(row, _BLOCK_STRIDE)
        row = self._last_read.rows_before(block) + within
        return f"row {row}" + (f" (in partition {block})" if self._is_frame else "")

    def _reduce(self, step: Any, merge: Any, roles: Roles, which: slice, title: str) -> Any:
        """Pair blocks of unknown length by position, and measure them only if that fails."""
        with suppress(_Misaligned):
            return self._compute(self._graph(step, roles, which), merge, title)
        self._assume_aligned = False
        return self._compute(self._graph(step, roles, which), merge, title)

    def _table_blocks(self, roles: Roles) -> Blocks:
        """The blocks of the columns that are needed."""
        columns = self._columns(roles)
        # `simplify` reads fewer columns, but renames tasks that a Dask vector may share.
        no_dask_vectors = not any(is_dask(vector) for _, vector in roles.vectors())
        if (columns, no_dask_vectors) not in self._blocks:
            table = self._selected(columns)
            with internals():
                narrowed = table.simplify() if self._is_frame and no_dask_vectors else table
            self._blocks[columns, no_dask_vectors] = table, Blocks(narrowed)
        self._last_read = self._blocks[columns, no_dask_vectors][1]
        return self._last_read

    def _columns(self, roles: Roles) -> tuple[str, ...] | None:
        return tuple(self.needed(roles)) if self._has_formula else None

    def _selected(self, columns: tuple[str, ...] | None) -> Any:
        if columns is None:
            return self._table
        return self._table[[self._keys[name] for name in columns if name in self._keys]]

    def _vector_blocks(self, vector: Any) -> Blocks:
        # Holding the vector keeps its id from being reused.
        if id(vector) not in self._blocks:
            self._blocks[id(vector)] = vector, Blocks(vector)
        return self._blocks[id(vector)][1]

    def _graph(self, step: Any, roles: Roles, which: slice) -> Graph:
        table = self._table_blocks(roles)
        graph = Graph(table)
        parts = [self._parts_of(vector, role, table, graph) for role, vector in roles.vectors()]
        # Each task gets its part of a vector as an input, and must not carry the whole vector.
        placeholders = roles.with_vectors(() for _ in parts)
        for block in range(len(table.keys))[which]:
            run = partial(_run, step, placeholders, block * _BLOCK_STRIDE)
            inputs = (each[block] for each in parts)
            graph.leaves.append(graph.add((run, table.keys[block], *inputs)))
        return graph

    def _parts_of(self, vector: Any, role: str, table: Blocks, graph: Graph) -> list[Any]:
        """For each block of the table, the key or the task that gives its rows of a vector."""
        if not is_dask(vector):
            length, (lengths,) = length_of(vector, role), measure(table)
            self._check_length(role, length, lengths)
            spans = pairwise([0, *accumulate(lengths)])
            return [(partial(_identity, part(vector, *span)),) for span in spans]
        blocks = self._vector_blocks(vector)
        graph.sources.append(blocks)
        unknown = blocks.lengths is None or table.lengths is None
        if unknown and self._assume_aligned and len(blocks.keys) == len(table.keys):
            return blocks.keys
        own, lengths = measure(blocks, table)
        self._check_length(role, sum(own), lengths)
        return blocks.keys if own == lengths else blocks.cuts(lengths)

    def _check_length(self, role: str, length: int, lengths: list[int]) -> None:
        if length != sum(lengths):
            raise wrong_length(role, length, self.name, sum(lengths))

    def _compute(self, graph: Graph, merge: Any, title: str) -> Any:
        with Bar(self._progress, title, len(graph.leaves), "chunks") as bar:
            result = graph.compute(partial(_merge, merge), bar)
        if isinstance(result, Exception):
            raise result
        return result


def _serves_as_column(
    index_name: Any, columns: Container[str], specification: Specification
) -> bool:
    """Whether a name stands for the index. In a formula, the caller's variable comes first."""
    if not isinstance(index_name, str) or index_name in columns:
        return False
    has_role = index_name in specification.roles.column_names()
    return has_role or index_name not in (specification.context or {})


def _run(step: Step[Any], roles: Roles, offset: int, table: Any, *vectors: Any) -> Any:
    """Run a step on one block. An error is returned, so that merging keeps the earliest row's."""
    for vector in vectors:
        if len(vector) != len(table):
            return _Misaligned(
                f"a chunk has {len(table)} rows, but its share of a vector has {len(vector)}: "
                "make the chunks as long as Dask says they are, or call .persist() first"
            )
    try:
        return step(Chunk(table, roles.with_vectors(vectors), offset))
    except (InputError, TypeError) as error:
        return error


def _merge(merge: Merge[Any], *results: Any) -> Any:
    errors = [result for result in results if isinstance(result, Exception)]
    return errors[0] if errors else reduce(merge, results)


def _first_not_none(first: Any, second: Any) -> Any:
    return second if first is None else first


def _identity(value: Any) -> Any:
    return value
