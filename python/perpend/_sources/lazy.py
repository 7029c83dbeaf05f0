"""polars LazyFrames."""

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from perpend._base.errors import InputError, unstable_interface
from perpend._data.specification import Roles, Specification
from perpend._sources.local import LOADED_CELLS, LocalChunks, rechunked


class LazyChunks(LocalChunks):
    """A query, which runs again for each pass."""

    name = "the LazyFrame"
    remedy = (
        "leave its files alone during the fit, and make it give its rows in a fixed order, with "
        "maintain_order or a sort, or write it out with sink_parquet and fit that file"
    )

    def __init__(self, specification: Specification) -> None:
        self._query = specification.data
        with _explained():
            available = tuple(self._query.collect_schema().names())
        super().__init__(specification, available, None)

    def load_if_small(self, roles: Roles) -> Any:
        """The used columns as a DataFrame, or None. Only running a query tells its length."""
        if self._chunk_rows is not None:
            return None
        most = LOADED_CELLS // max(len(self.needed(roles)), 1)
        with _explained():
            query = self._query.select(_literally(self.needed(roles))).head(most + 1)
            table = query.collect(engine="streaming")
        return table if len(table) <= most else None

    def load(self, roles: Roles) -> Any:
        """The used columns as a DataFrame."""
        with _explained():
            return self._query.select(_literally(self.needed(roles))).collect(engine="streaming")

    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield DataFrames."""
        size = self.chunk_size()
        with _explained():
            batches = _whole_batches(self._query.select(_literally(columns)), size)
            yield from rechunked(batches, size, sys.modules["polars"].concat)


def _whole_batches(query: Any, size: int) -> Iterator[Any]:
    """Yield batches, and check for a sentinel row: after a panic, polars stops with no error."""
    polars, schema = sys.modules["polars"], query.collect_schema()
    mark = "_" * (1 + max(map(len, schema)))
    nulls = [polars.Series(name, [None], dtype) for name, dtype in schema.items()]
    last = polars.LazyFrame([*nulls, polars.Series(mark, [True])])
    marked = polars.concat([query.with_columns(polars.lit(False).alias(mark)), last])
    with unstable_interface("polars", "write the query out with sink_parquet and fit that file"):
        batches = marked.collect_batches(chunk_size=size)
    ended = False
    for batch in batches:
        if len(batch):
            ended = batch.drop_in_place(mark)[-1]
            yield batch[:-1] if ended else batch
    if not ended:
        raise _failed("it stopped before the last row")


def _literally(columns: list[str]) -> list[Any]:
    """Select columns by exact name. polars would take "*" or "^a$" for a pattern."""
    polars = sys.modules["polars"]
    return [polars.col(f"^{polars.escape_regex(name)}$") for name in columns]


@contextmanager
def _explained() -> Iterator[None]:
    exceptions = sys.modules["polars"].exceptions
    try:
        yield
    except (exceptions.PolarsError, exceptions.PanicException, OSError) as error:
        raise _failed(str(error)) from error


def _failed(reason: str) -> InputError:
    return InputError(
        "the LazyFrame cannot be computed: polars failed in a step of its query, or on a file "
        "that is missing, damaged or cut short. To find a bad CSV or Parquet file, pass the paths "
        f"in place of the LazyFrame. The failure in polars: {reason}"
    )
