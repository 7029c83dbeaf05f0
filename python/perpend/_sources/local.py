"""Tables that this process reads from start to end, a little ahead of the work."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from perpend._data.native import is_dask
from perpend._data.row_mask import nothing_to_fit
from perpend._data.specification import Roles, Specification
from perpend._sources.chunks import (
    Chunk,
    Chunks,
    Merge,
    Result,
    Step,
    fold_in_tree,
    length_of,
    part,
    wrong_length,
)
from perpend._sources.files.engine import batch_rows
from perpend._sources.interrupts import interruptible
from perpend._sources.progress import Bar

#: A source is loaded whole if its used columns have up to this many cells, which take 256 MiB.
LOADED_CELLS = 1 << 25


class LocalChunks(Chunks):
    """Files or a LazyFrame, which can also be loaded whole."""

    def __init__(
        self, specification: Specification, available: tuple[str, ...], n_rows: int | None
    ) -> None:
        super().__init__(specification, available)
        self._estimated_rows = n_rows
        self._chunk_rows = specification.chunk_rows
        self._threads = 0

    def limit_threads(self, threads: int) -> None:
        self._threads = threads

    @abstractmethod
    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield these columns in chunks, whose lengths are the same in every pass."""

    def fold(self, step: Step[Result], merge: Merge[Result], roles: Roles, title: str) -> Result:
        """Apply `step` to every chunk, while another thread reads the next."""
        tables = self.tables(self.needed(roles))
        if self._threads != 1:
            tables = interruptible(_read_ahead(tables))
        with closing(tables), self.bar(title) as bar:
            return fold_in_tree(map(step, self._chunks(bar.watch(tables), roles)), merge)

    def first(self, step: Step[Result | None], roles: Roles) -> Result | None:
        with closing(self.tables(self.needed(roles))) as tables:
            results = map(step, self._chunks(tables, roles))
            return next((result for result in results if result is not None), None)

    def chunk_size(self) -> int:
        """The rows in a chunk. Only the design's columns count, so that labels change no chunk."""
        return self._chunk_rows or batch_rows(len(self._design_columns) or 1)

    def bar(self, title: str) -> Bar:
        """The bar of one pass."""
        return Bar(self._progress, title, self._estimated_rows)

    def _chunks(self, tables: Iterator[Any], roles: Roles) -> Iterator[Chunk]:
        vectors = [each.compute() if is_dask(each) else each for _, each in roles.vectors()]
        lengths = [(role, length_of(v, role)) for role, v in roles.with_vectors(vectors).vectors()]
        stop = 0
        for table in tables:
            start, stop = stop, stop + len(table)
            for role, length in lengths:
                if length < stop:
                    raise wrong_length(role, length, self.name, "more")
            yield Chunk(table, roles.with_vectors(part(v, start, stop) for v in vectors), start)
        if stop == 0:
            raise nothing_to_fit(0, ())
        for role, length in lengths:
            if length != stop:
                raise wrong_length(role, length, self.name, stop)


def rechunked(
    tables: Iterator[Any], size: int, join: Callable[[list[Any]], Any]
) -> Generator[Any, None, None]:
    """Give every chunk but the last `size` rows, however the source happens to batch them."""
    held, count = [], 0
    for table in tables:
        start = 0
        while start < len(table):
            held.append(table[start : start + size - count])
            start, count = start + len(held[-1]), count + len(held[-1])
            if count == size:
                yield held[0] if len(held) == 1 else join(held)
                held, count = [], 0
    if held:
        yield join(held)


def _read_ahead(tables: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Two reads are queued. With one, the reader would wait for the GIL between chunks."""
    with closing(tables), ThreadPoolExecutor(1, "perpend-reader") as reader:
        coming, later = (reader.submit(next, tables, None) for _ in range(2))
        try:
            while (table := coming.result()) is not None:
                coming, later = later, reader.submit(next, tables, None)
                yield table
        finally:
            later.cancel()
