"""The characters of a text file, decompressed and decoded."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TextIO

from perpend._base.errors import InputError
from perpend._sources.files.engine import library
from perpend._sources.files.options import advice
from perpend._sources.files.source import StampedFile

MAX_LINE = 2_000_000
_SIGNATURES = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "zstd": rb"\x28\xb5\x2f\xfd"}
#: So much is decompressed to judge the size of the whole.
_SAMPLE_BYTES = 1 << 23
#: A zero, or a byte that could not be decoded.
_DAMAGE = re.compile("[\0\ud800-\udfff]")
_TOO_LONG = f"passes the limit of {MAX_LINE:,} characters: save the table as Parquet"


class TextFile:
    """Every line ending reads as a line feed. A byte that is not decoded is `damage`."""

    def __init__(self, file: StampedFile, encoding: str | None) -> None:
        self._file = file
        self._encoding = codecs.lookup(encoding or "utf-8").name
        with open(file.path, "rb") as stream:
            start = stream.read(10)
        self._codec = next(
            (name for name, mark in _SIGNATURES.items() if re.match(mark, start)), None
        )

    def size(self) -> int:
        """The number of bytes, which is an estimate if the file is compressed."""
        if self._codec is None:
            return self._file.size
        with self._bytes() as (stream, stored):
            return int(len(stream.read(_SAMPLE_BYTES)) * self._file.size / stored.tell())

    def head(self, skip: int, n_lines: int) -> list[str]:
        """The first lines after those skipped, each with its line feed."""
        lines = []
        with self.opened(skip) as stream:
            for line in islice(iter(lambda: stream.readline(MAX_LINE + 1), ""), n_lines):
                lines.append(line.removeprefix("\ufeff").removesuffix("\n") + "\n")
                if len(line) > MAX_LINE:
                    break
        return lines

    def unquoted_blocks(self, skip: int, size: int) -> Generator[bytes, None, int]:
        """Yield whole lines undecoded, from a line on, while they are UTF-8 without quotes.

        Return the byte at which the rest starts, or 0 if the lines could not even be skipped.
        """
        if self._codec or self._encoding != "utf-8":
            return 0
        with open(self._file.path, "rb") as stream:
            for _ in range(skip):
                line = stream.readline(MAX_LINE)
                if not line.endswith(b"\n") or b"\r" in line[:-2]:
                    return 0
            while (start := stream.tell()) < self._file.size:
                # Finding the end of the block first saves a copy.
                stream.seek(start + size)
                length = min(size + len(stream.readline(MAX_LINE)), self._file.size - start)
                stream.seek(start)
                block = stream.read(length)
                if b'"' in block or not block.endswith(b"\n"):
                    break
                if b"\r" in block:
                    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                yield block
        return start

    @contextmanager
    def opened(self, skip: int, start: int = 0) -> Iterator[TextIO]:
        """The text from the byte `start` on, less its first `skip` lines."""
        with (
            self._bytes() as (stream, _),
            io.TextIOWrapper(stream, self._encoding, "surrogateescape") as text,
        ):
            if start:
                stream.seek(start)
            try:
                while skip and (line := text.readline(MAX_LINE)):
                    skip -= line.endswith("\n")
                yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self._file.name} is not in the encoding {self._encoding} ({error}): "
                    "pass the one that it was saved in. UTF-16 with no byte-order mark is utf-16-le"
                ) from error

    def check(self, text: str, line: int) -> None:
        """Refuse text, which starts at a line, if it has any damage."""
        if damage := self.damage(text):
            raise InputError(f"line {line + damage[0] + 1} of {self._file.name} {damage[1]}")

    def damage(self, text: str) -> tuple[int, str] | None:
        """The first line that is too long or was not decoded, from 0, and what is wrong with it."""
        if found := _DAMAGE.search(text):
            start = text.rfind("\n", 0, found.start()) + 1
            n_zeros = text.count("\0", start, text.index("\n", start))
            return text.count("\n", 0, start), self._misencoded(n_zeros)
        if len(text) > MAX_LINE:
            lengths = enumerate(map(len, text.split("\n")))
            return next(((n, _TOO_LONG) for n, length in lengths if length > MAX_LINE), None)
        return None

    def _misencoded(self, n_zeros: int) -> str:
        fault = f"is not in the encoding {self._encoding}"
        if n_zeros == 1:
            return "has a zero byte, which is not text: remove it, or fetch the file again"
        if n_zeros:
            return (
                f"{fault}: it has zero bytes, as UTF-16 has. For that encoding, which Excel calls "
                f"Unicode text, pass {advice('encoding', 'utf-16')}"
            )
        return f"{fault}. For a Western Windows file, pass {advice('encoding', 'cp1252')}"

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, Any]]:
        """The decompressed stream, and the stored one that it reads."""
        if self._codec is None:
            with open(self._file.path, "rb") as stored:
                yield stored, stored
            return
        arrow = library("pyarrow")
        try:
            with (
                arrow.OSFile(self._file.path) as stored,
                arrow.CompressedInputStream(stored, self._codec) as stream,
            ):
                yield stream, stored
        except OSError as error:
            raise InputError(f"{self._file.name} is damaged or cut short: {error}") from error
