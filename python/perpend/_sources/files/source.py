"""What every kind of file offers: its columns, and passes over its rows."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from perpend._base.errors import InputError
from perpend._data.frames import check_distinct
from perpend._data.places import CellError, ColumnError
from perpend._sources.files.joining import join_batches
from perpend._sources.files.options import File
from perpend._sources.interrupts import closed

Result = TypeVar("Result")
#: Passes batches on, as a progress bar does.
Watcher: TypeAlias = Callable[[Iterator[Any]], Iterator[Any]]


class Location(NamedTuple):
    """A file, and a row counted from 0 among its data rows."""

    path: str
    row: int

    def __str__(self) -> str:
        return f"data row {self.row} of {self.path}"


class StampedFile:
    """A file as it was when it was opened. `name` is the path as the user gave it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = os.path.realpath(name)
        self.size = os.path.getsize(self.path)
        self._stamp = self._current_stamp()

    def check_unchanged(self) -> None:
        """Refuse to mix rows from two versions of the file."""
        if self._current_stamp() != self._stamp:
            raise InputError(
                f"{self.name} changed after it was opened: fit again once it is no longer written"
            )

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Source(ABC):
    """Files with the same columns, read as one table.

    Attributes
    ----------
    columns
        The names, in the order of the first file.
    categories
        The columns that the options declare to be labels.
    estimated_rows
        Exact for Parquet. For text, judged from the sizes of the files and of their first rows.
    name
        What messages call the files.
    index_columns
        The columns that hold row labels.
    threads
        The most threads that reading may use, or 0 for as many as there are cores.
    """

    index_columns: tuple[str, ...] = ()
    threads = 0

    def __init__(
        self,
        files: Sequence[StampedFile],
        names: Sequence[Sequence[str]],
        estimated_rows: int,
        options: File,
    ) -> None:
        for file, own in zip(files, names, strict=True):
            check_distinct(own, file.name)
            if odd := sorted(set(own) ^ set(names[0])):
                raise InputError(
                    f"{file.name} and {files[0].name} have different columns: only one has "
                    f"{odd[0]!r}. Read together only files that have the same columns"
                )
        self.columns = tuple(names[0])
        self._row_limit = options.rows or sys.maxsize
        self.estimated_rows = min(estimated_rows, self._row_limit)
        others = f" and the files after it ({len(files)} in all)" if len(files) > 1 else ""
        self.name = files[0].name + others
        self._files = files
        self.categories = tuple(options.text and self._checked(options.text))

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Yield these columns as pyarrow record batches of one schema, in file order."""
        names = self._checked(columns)
        self._check_unchanged()
        self._prepare(names)
        return self._scan(names)

    def attempt(self, columns: Sequence[str], work: Callable[[], Result]) -> Result:
        """Do work that takes all the `batches` of these columns, and may have to start again.

        The columns' types then need no pass of their own.
        """
        return work()

    def read(self, columns: Sequence[str], watch: Watcher = iter) -> Any:
        """Return these columns as a pyarrow table, each in one chunk."""

        def joined() -> Any:
            with closed(self.batches(columns)) as batches, closed(watch(batches)) as watched:
                return join_batches(watched, self.estimated_rows, self.threads)

        if (table := self.attempt(columns, joined)) is None:
            raise InputError(f"{self._files[0].name} has column names but no data rows")
        return table

    def locate(self, row: int) -> Location:
        """Find the file that holds a row of the whole table."""
        rest = row
        for part, file in enumerate(self._files[:-1]):
            if rest < (count := self._count_rows(part)):
                return Location(file.name, rest)
            rest -= count
        return Location(self._files[-1].name, rest)

    def use_as_labels(self, columns: Iterable[str]) -> None:  # noqa: B027
        """Note that these columns are labels. Only a format without types needs to know."""

    def shows_fractions(self, column: str) -> bool:
        """Whether a column is known to hold fractions. Only text, which is slow to read, tells."""
        return False

    def use_as_numbers(self, columns: Iterable[str]) -> None:  # noqa: B027
        """Note that these columns are not text. Only a format with value labels needs to know."""

    def explain(self, error: CellError) -> InputError | None:
        """Restate an error about text with the option that would read it, if there is one."""
        return None

    @abstractmethod
    def _prepare(self, names: Sequence[str]) -> None:
        """Fix the type of each of these columns, for all files."""

    @abstractmethod
    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        """Yield these columns of one of the files, as record batches."""

    @abstractmethod
    def _count_rows(self, part: int) -> int:
        """The number of data rows in one of the files."""

    def _scan(self, names: Sequence[str]) -> Iterator[Any]:
        rest = self._row_limit
        for part, file in enumerate(self._files):
            # A change explains any failure that it caused, and voids any batch read after it.
            try:
                with closed(self._stream(part, names)) as batches:
                    for batch in batches:
                        file.check_unchanged()
                        yield batch if len(batch) <= rest else batch[:rest]
                        if (rest := rest - len(batch)) <= 0:
                            return
            except InputError:
                file.check_unchanged()
                raise
            file.check_unchanged()

    def _check_unchanged(self) -> None:
        for file in self._files:
            file.check_unchanged()

    def _checked(self, columns: Sequence[str]) -> list[str]:
        if not columns:
            raise InputError("columns is empty: name at least one column to read")
        known = set(self.columns)
        for name in columns:
            if name not in known:
                raise ColumnError(name, self.columns, self._files[0].name)
        return list(dict.fromkeys(columns))
