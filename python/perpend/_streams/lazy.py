"""polars LazyFrames."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from perpend._errors import InputError
from perpend._files.engine import batch_rows
from perpend._streams.job import Job
from perpend._streams.serial import LOADED_CELLS, SerialChunks, rechunked


class LazyChunks(SerialChunks):
    """A query, which runs again for each pass."""

    name = "the LazyFrame"
    remedy = (
        "leave its files alone during the fit, and make it give its rows in a fixed order, with "
        "maintain_order or a sort, or write it out with sink_parquet and fit that file"
    )

    def __init__(self, job: Job) -> None:
        self._query = job.table
        with _explained():
            available = tuple(self._query.collect_schema().names())
        super().__init__(job, available, None)

    def load_if_small(self, sides: Sequence[Any]) -> Any:
        """The used columns as a DataFrame, or None. Only running a query tells its length."""
        if self._chunk_rows is not None:
            return None
        most = LOADED_CELLS // max(len(self.needed(sides)), 1)
        with _explained():
            query = self._query.select(_literally(self.needed(sides))).head(most + 1)
            table = query.collect(engine="streaming")
        return table if len(table) <= most else None

    def load(self, sides: Sequence[Any]) -> Any:
        """The used columns as a DataFrame."""
        with _explained():
            return self._query.select(_literally(self.needed(sides))).collect(engine="streaming")

    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield DataFrames."""
        size = self._chunk_rows or batch_rows(len(self._columns) or 1)
        with _explained():
            batches = self._query.select(_literally(columns)).collect_batches(chunk_size=size)
            yield from rechunked(batches, size, sys.modules["polars"].concat)


def _literally(columns: list[str]) -> list[Any]:
    """polars would take a name such as "*" or "^a$" for a pattern."""
    polars = sys.modules["polars"]
    return [polars.col(f"^{polars.escape_regex(name)}$") for name in columns]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sys.modules["polars"].exceptions.PolarsError, OSError) as error:
        raise InputError(f"the LazyFrame cannot be computed: {error}") from error
