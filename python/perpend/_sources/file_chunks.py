"""CSV, TSV and Parquet files."""

from collections.abc import Callable, Generator
from typing import Any

from perpend._base.limits import check_table_size
from perpend._data.specification import Roles, Specification
from perpend._sources.chunks import Result
from perpend._sources.files.csv import CsvSource
from perpend._sources.files.engine import library
from perpend._sources.files.opening import open_source
from perpend._sources.local import LOADED_CELLS, LocalChunks, rechunked

#: Text is so much slower to read again that more of it is loaded.
_LOADED_TEXT_CELLS = 4 * LOADED_CELLS


class FileChunks(LocalChunks):
    """Some columns of files."""

    guarded = True
    remedy = "fit again once nothing writes to it"

    def __init__(self, specification: Specification) -> None:
        self._source = source = open_source(specification.data)
        self.name, self.categories = source.name, source.categories
        super().__init__(specification, source.columns, source.estimated_rows)

    def load(self, roles: Roles) -> Any:
        """The needed columns as a pyarrow table."""
        check_table_size(self._cells(roles), self.name)
        return self._source.read(self.needed(roles), lambda read: self.bar("reading").watch(read))

    def load_if_small(self, roles: Roles) -> Any:
        """The same table, or None if the files are large or chunks were asked for."""
        limit = _LOADED_TEXT_CELLS if isinstance(self._source, CsvSource) else LOADED_CELLS
        is_small = self._chunk_rows is None and self._cells(roles) <= limit
        return self.load(roles) if is_small else None

    def attempt(self, roles: Roles, work: Callable[[], Result]) -> Result:
        """Do the work, and start it again if a later row contradicts a guessed type."""
        return self._source.attempt(self.needed(roles), work)

    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield pyarrow batches or tables."""
        batches = self._source.batches(columns)
        yield from rechunked(batches, self.chunk_size(), library("pyarrow").Table.from_batches)

    def place(self, row: int) -> str:
        """Name the file, and the row in it."""
        return str(self._source.locate(row))

    def _cells(self, roles: Roles) -> int:
        return self._source.estimated_rows * len(self.needed(roles))
