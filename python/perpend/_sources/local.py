"""Tables that this process reads from start to end, one chunk ahead of the work."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from perpend._data.labels import is_dask
from perpend._data.row_mask import nothing_to_fit
from perpend._sources.chunks import (
    Chunks,
    Piece,
    Result,
    fold_in_tree,
    is_vector,
    length_of,
    part,
    with_named,
    wrong_length,
)
from perpend._sources.job import Job
from perpend._sources.progress import Bar

#: A source is loaded whole if its used columns have up to this many cells, which take 256 MiB.
LOADED_CELLS = 1 << 25


class SerialChunks(Chunks):
    """Files or a LazyFrame, which can also be loaded whole."""

    def __init__(self, job: Job, available: tuple[str, ...], n_rows: int | None) -> None:
        self.available = available
        with self.placing_errors():
            self._columns = job.columns(available)
        self._estimated_rows = n_rows
        self._progress = job.progress
        self._chunk_rows = job.chunk_rows

    @abstractmethod
    def load(self, sides: Sequence[Any]) -> Any:
        """The used columns as one table."""

    @abstractmethod
    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield these columns in chunks, whose lengths are the same in every pass."""

    def fold(
        self,
        step: Callable[[Piece], Result],
        merge: Callable[[Result, Result], Result],
        sides: Sequence[Any],
        title: str,
    ) -> Result:
        """Apply `step` to every chunk, while another thread reads the next."""
        tables = _read_ahead(self.tables(self.needed(sides)))
        with closing(tables), self.bar(title) as bar:
            return fold_in_tree(map(step, self._pieces(bar.watch(tables), sides)), merge)

    def first(self, step: Callable[[Piece], Result | None], sides: Sequence[Any]) -> Result | None:
        """The first result that is not None."""
        with closing(self.tables(self.needed(sides))) as tables:
            results = map(step, self._pieces(tables, sides))
            return next((result for result in results if result is not None), None)

    def needed(self, sides: Sequence[Any]) -> list[str]:
        """The columns to read. One is read even if none is used, since it counts the rows."""
        return with_named(self._columns, sides, self.available) or list(self.available[:1])

    def bar(self, title: str) -> Bar:
        """The bar of one pass."""
        return Bar(self._progress, title, self._estimated_rows)

    def _pieces(self, tables: Iterator[Any], sides: Sequence[Any]) -> Iterator[Piece]:
        sides = [side.compute() if is_dask(side) else side for side in sides]
        lengths = {at: length_of(side, at) for at, side in enumerate(sides) if is_vector(side, at)}
        stop = 0
        for table in tables:
            start, stop = stop, stop + len(table)
            shares = list(sides)
            for position, length in lengths.items():
                if length < stop:
                    raise wrong_length(position, length, self.name, "more")
                shares[position] = part(sides[position], start, stop)
            yield Piece(table, tuple(shares), start)
        if stop == 0:
            raise nothing_to_fit(0, ())
        for position, length in lengths.items():
            if length != stop:
                raise wrong_length(position, length, self.name, stop)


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
    with closing(tables), ThreadPoolExecutor(1, "perpend-reader") as reader:
        coming = reader.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = reader.submit(next, tables, None)
            yield table
