"""One text file, as a relation of text fields that DuckDB can query."""

import codecs
import csv
import gzip
import io
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, repeat

from perpend._base.errors import InputError
from perpend._sources.files.csv_layout import find_layout
from perpend._sources.files.csv_values import trimmed
from perpend._sources.files.engine import literal, path_literal
from perpend._sources.files.options import File, advice
from perpend._sources.files.source import StampedFile

_HEAD_LINES = 200
#: DuckDB refuses a longer line.
_MAX_LINE = 2_000_000


class CsvFile:
    """DuckDB reads the file where it lies if it can, and otherwise a tidied temporary copy."""

    def __init__(self, file: StampedFile, options: File) -> None:
        self.name = file.name
        self._file = file
        self._encoding = codecs.lookup(options.encoding or "utf-8").name
        self._copy: str | None = None
        with open(file.path, "rb") as stream:
            self._is_compressed = stream.read(2) == b"\x1f\x8b"
        with self._lines() as lines:
            head = list(islice(lines, _HEAD_LINES + (options.skip or 0)))
        self.layout = find_layout(head, file.name, options.delimiter, options.skip)
        self.positions = {name: position for position, name in self.layout.positions.items()}
        self._header_bytes = len("".join(head[: self.layout.header.stop]).encode())
        size = self._uncompressed_size() if self._is_compressed else file.size
        self.estimated_rows = self._estimate_rows(head, size)
        if not self._suits_duckdb(head):
            self.tidy()

    @cached_property
    def may_have_underscores(self) -> bool:
        """Searching the bytes once is far quicker than testing every number for one."""
        if self._copy or self._is_compressed:
            return True
        with self._bytes() as stream:
            stream.seek(self._header_bytes)
            return any(b"_" in chunk for chunk in _chunks(stream))

    def field(self, name: str) -> str:
        """SQL for a column's text. Users' names never enter a query."""
        return f"field{self.positions[name]}"

    def relation(self, names: Sequence[str] = ()) -> str:
        """SQL for the data rows, with a trimmed copy of each of these columns."""
        copies = "".join(f", {trimmed(f)} AS {f}_trimmed" for f in map(self.field, names))
        fields = [f"field{position}" for position in range(self.layout.width)]
        types = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
        if self._copy:
            place = f"{path_literal(self._copy)}, delim = ','"
        else:
            place = (
                f"{path_literal(self._file.path)}, skip = {self.layout.header.start}"
                f", delim = {literal(self.layout.delimiter)}"
                f", compression = '{'gzip' if self._is_compressed else 'none'}'"
            )
        return (
            f"(SELECT *{copies} FROM read_csv({place}, columns = {{{types}}}, "
            "auto_detect = false, quote = '\"', "
            "escape = '\"', header = true, strict_mode = true, hive_partitioning = false) "
            f"WHERE {'true' if self._copy else _is_data(fields)})"
        )

    def sample(self, name: str) -> list[str]:
        """The first few fields of a column."""
        position = self.positions[name]
        return [row.fields[position] for row in self.layout.sample if position < len(row.fields)]

    def tidy(self) -> None:
        """Rewrite the rows as plain UTF-8 CSV, or say which line is at fault.

        This copes with mixed line endings, lines of spaces and every encoding, as DuckDB does not.
        """
        if self._copy:
            return
        handle, copy = tempfile.mkstemp(prefix="perpend-", suffix=".csv")
        weakref.finalize(self, os.remove, copy)
        with open(handle, "w", encoding="utf-8", newline="") as out, self._lines() as lines:
            # DuckDB takes the first line break for the ending of all lines, even inside quotes.
            writer = csv.writer(out)
            writer.writerow(range(self.layout.width))
            writer.writerows(self._checked_rows(lines))
        self._copy = copy

    def _checked_rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        delimiter, header, width = self.layout[:3]
        # The strict reader refuses spaces after a closing quote.
        padding = re.compile(rf'(?<=") +(?={re.escape(delimiter)}|\r|$)(?! )')
        lines = (padding.sub("", line) for line in islice(lines, header.stop, None))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line, blanks = header.stop + 1, 0
        try:
            for row in reader:
                if "".join(row).strip():
                    # With one column, an empty row above a value is itself a missing value.
                    yield from repeat([""], blanks if width == 1 else 0)
                    blanks = 0
                    if len(row) < width or "".join(row[width:]).strip():
                        raise self._ragged(line, row)
                    yield row[:width]
                else:
                    blanks += 1
                line = header.stop + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"line {line} of {self.name} has a misplaced or unclosed quote ({error}): "
                "mend the line, or fetch the file again if it was cut short"
            ) from error

    def _ragged(self, line: int, row: list[str]) -> InputError:
        delimiter, header, width = self.layout[:3]
        remedy = (
            f"put quotes around values that hold {delimiter!r}"
            if len(row) > width
            else "complete or remove the line, or fetch the file again if it was cut short"
        )
        return InputError(
            f"line {line} of {self.name} has {len(row)} fields, but the header on line "
            f"{header.start + 1} has {width}: {remedy}. It reads {delimiter.join(row)[:80]!r}"
        )

    def _suits_duckdb(self, head: list[str]) -> bool:
        """Whether DuckDB splits the first lines just as they were split to find the header."""
        endings = {line[len(line.rstrip("\r\n")) :] for line in head} - {""}
        return (
            self._encoding in ("utf-8", "utf-8-sig")
            and self.layout.delimiter not in " \\"
            and len(endings) == 1
            # DuckDB's globs take a backslash for a separator on every system.
            and "\\" not in self._file.path.replace(os.sep, "/")
            and not any('"' in line for line in head[: self.layout.header.start])
            and not any('  "' in line for line in head[: self.layout.header.stop])
        )

    def _estimate_rows(self, head: list[str], size: int) -> int:
        sample_bytes = len("".join(head[self.layout.header.stop :]).encode())
        return round((size - self._header_bytes) * len(self.layout.sample) / max(sample_bytes, 1))

    def _uncompressed_size(self) -> int:
        """Reading to the end also tests the checksum, which DuckDB ignores."""
        with self._bytes() as stream:
            return sum(map(len, _chunks(stream)))

    @contextmanager
    def _bytes(self) -> Iterator[gzip.GzipFile | io.BufferedReader]:
        path = self._file.path
        try:
            with gzip.GzipFile(path) if self._is_compressed else open(path, "rb") as stream:
                yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is damaged or cut short: {error}") from error

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with self._bytes() as stream, io.TextIOWrapper(stream, self._encoding, newline="") as text:
            try:
                yield self._checked_lines(text)
            except UnicodeError as error:
                raise self._misencoded(str(error)) from error

    def _checked_lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
            if "\0" in line:
                raise self._misencoded(f"line {number} has a zero byte")
            if len(line) == _MAX_LINE:
                raise InputError(
                    f"line {number} of {self.name} passes the limit of {_MAX_LINE:,} characters: "
                    "save the table as Parquet"
                )
            yield line.removeprefix("\ufeff")

    def _misencoded(self, cause: str) -> InputError:
        return InputError(
            f"{self.name} is damaged, or its encoding is not {self._encoding} ({cause}). For a "
            f"Western Windows file, pass {advice('encoding', 'cp1252')}. For Excel's Unicode "
            "text, the encoding is utf-16"
        )


def _is_data(fields: Sequence[str]) -> str:
    """SQL for whether a row is not empty. With one column, only `tidy` can judge an empty one."""
    empty = "false" if len(fields) > 1 else "error('a row is empty')"
    # The first test spares most rows the second.
    return (
        f"CASE WHEN {fields[0]} >= '!' AND {fields[0]} < '~' THEN true "
        f"WHEN regexp_matches(concat({', '.join(fields)}), '[^\\s\\pZ]') THEN true ELSE {empty} END"
    )


def _chunks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.read(1 << 18), b"")
