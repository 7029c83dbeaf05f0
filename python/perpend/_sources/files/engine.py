"""The calls into DuckDB."""

import glob
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from types import ModuleType
from typing import Any

import numpy as np

from perpend._base.errors import InputError, require

BATCH_ROWS = 1 << 18
_BATCH_CELLS = 1 << 22

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": True,
    # Otherwise DuckDB keeps what it has read in memory, and spills into the working folder.
    "enable_external_file_cache": False,
    "temp_directory": "",
    # The first would compute a CASE's costly fallback for every row. The second makes a join of
    # each IN, and planning those takes time that grows with the square of the columns.
    "disabled_optimizers": "common_subexpressions,in_clause",
}


class UnreadableError(InputError):
    """DuckDB could not finish a query on a file."""


def library(module: str) -> ModuleType:
    """Import a part of the extra ``files``."""
    return require(module, extra="files", purpose="Reading files")


def batch_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a batch, and few enough to bound its memory."""
    return min(BATCH_ROWS, max(_BATCH_CELLS >> (n_columns - 1).bit_length(), 4096))


def text_array(strings: Iterable[str]) -> Any:
    """An Arrow array of text. `pyarrow.array` and `pyarrow.scalar` would import pandas."""
    arrow, encoded = library("pyarrow"), [string.encode() for string in strings]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, arrow.py_buffer(offsets), arrow.py_buffer(b"".join(encoded))]
    return arrow.Array.from_buffers(arrow.string(), len(encoded), buffers)


def literal(text: str) -> str:
    """Quote text for SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def path_literal(path: str) -> str:
    """Quote a path so that DuckDB takes it for neither a glob nor an address."""
    return literal(glob.escape(os.path.realpath(path)))


class Engine:
    """Has a database only while it works, so that a source at rest holds no threads."""

    def __init__(self) -> None:
        self._duckdb = library("duckdb")
        self._arrow = library("pyarrow")
        self._lock = threading.RLock()
        self._database: Any = None
        self._users = 0

    @contextmanager
    def running(self) -> Iterator[Any]:
        """Let the queries inside share a database, whose start costs more than a small query."""
        with self._lock:
            if not self._users:
                self._database = self._duckdb.connect(config=_SETTINGS)
            self._users += 1
        try:
            yield self._database
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._database.close()

    def stream(self, query: str, name: str, size: int = BATCH_ROWS) -> Iterator[Any]:
        """Yield the result as record batches. `name` is the file that an error blames."""
        try:
            with self.running() as database, database.cursor() as cursor:
                cursor.execute("SET enable_progress_bar = false")
                yield from cursor.sql(query).to_arrow_reader(size)
        except (self._duckdb.OutOfMemoryException, MemoryError) as error:
            raise MemoryError(f"out of memory while reading {name}") from error
        except (self._duckdb.Error, self._arrow.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UnreadableError(f"{name} is damaged or cut short: {cause}") from error

    def rows(self, query: str, name: str) -> list[tuple[Any, ...]]:
        """Return a small result as tuples. Its columns must have distinct names."""
        batches = self.stream(query, name)
        return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
