"""The calls into DuckDB."""

import glob
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from perpend._errors import InputError, require

BATCH_ROWS = 1 << 18
_BATCH_CELLS = 1 << 22

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": True,
    # Otherwise DuckDB keeps what it has read in memory, and spills into the working folder.
    "enable_external_file_cache": False,
    "temp_directory": "",
    # This optimizer would compute a CASE's costly fallback for every row.
    "disabled_optimizers": "common_subexpressions",
}


class UnreadableError(InputError):
    """DuckDB could not finish a query on a file."""


def library(module: str) -> ModuleType:
    """Import a part of the extra ``files``."""
    return require(module, extra="files", purpose="Reading files")


def batch_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a batch, and few enough to bound its memory."""
    return min(BATCH_ROWS, max(_BATCH_CELLS >> (n_columns - 1).bit_length(), 4096))


def literal(text: str) -> str:
    """Quote text for SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def path_literal(path: str) -> str:
    """Quote a path so that DuckDB takes it for neither a glob nor an address."""
    return literal(glob.escape(os.path.realpath(path)))


class Engine:
    """Gives each query a database of its own, so that a source at rest holds no threads."""

    def __init__(self) -> None:
        self._duckdb = library("duckdb")
        self._arrow = library("pyarrow")

    def stream(self, query: str, name: str, size: int = BATCH_ROWS) -> Iterator[Any]:
        """Yield the result as record batches. `name` is the file that an error blames."""
        try:
            with self._duckdb.connect(config=_SETTINGS) as database:
                database.execute("SET enable_progress_bar = false")
                yield from database.sql(query).to_arrow_reader(size)
        except (self._duckdb.OutOfMemoryException, MemoryError) as error:
            raise MemoryError(f"out of memory while reading {name}") from error
        except (self._duckdb.Error, self._arrow.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UnreadableError(f"{name} is damaged or cut short: {cause}") from error

    def rows(self, query: str, name: str) -> list[tuple[Any, ...]]:
        """Return a small result as tuples. Its columns must have distinct names."""
        batches = self.stream(query, name)
        return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
