"""CSV, TSV and Parquet files."""

from collections.abc import Generator, Sequence
from typing import Any

from perpend._sources.files.csv import CsvSource
from perpend._sources.files.engine import batch_rows, library
from perpend._sources.files.source import Source
from perpend._sources.job import Job
from perpend._sources.local import LOADED_CELLS, SerialChunks, rechunked

#: Text is so much slower to read again that more of it is loaded.
_LOADED_TEXT_CELLS = 4 * LOADED_CELLS


class FileChunks(SerialChunks):
    """Some columns of files."""

    guarded = True
    remedy = "fit again once nothing writes to it"

    def __init__(self, job: Job, source: Source) -> None:
        self.name = source.name
        super().__init__(job, source.columns, source.estimated_rows)
        self._source = source
        self._is_text = isinstance(source, CsvSource)

    def is_small(self, sides: Sequence[Any]) -> bool:
        """Whether to load the files whole."""
        cells = self._source.estimated_rows * len(self.needed(sides))
        limit = _LOADED_TEXT_CELLS if self._is_text else LOADED_CELLS
        return self._chunk_rows is None and cells <= limit

    def load(self, sides: Sequence[Any]) -> Any:
        """The used columns as a pyarrow table."""
        return self._source.read(self.needed(sides), lambda read: self.bar("reading").watch(read))

    def tables(self, columns: list[str]) -> Generator[Any, None, None]:
        """Yield pyarrow batches or tables."""
        batches = self._source.batches(columns)
        # The used columns alone set the size, so that reading labels too changes no chunk.
        size = self._chunk_rows or batch_rows(len(self._columns) or 1)
        yield from rechunked(batches, size, library("pyarrow").Table.from_batches)

    def place(self, row: int) -> str:
        """Name the file, and the row in it."""
        return str(self._source.locate(row))
