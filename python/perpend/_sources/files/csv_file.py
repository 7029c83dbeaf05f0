"""One text file, which pyarrow parses a block at a time.

The blocks are cut here, not by pyarrow's streaming reader. That bounds the threads and the memory,
and lets a single block be tidied, or be read as text, without starting the file again.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from perpend._sources.files.csv_syntax import BLANKS, QuoteError, split_head
from perpend._sources.files.csv_text import MAX_LINE, TextFile
from perpend._sources.files.engine import library, map_ahead, text_array
from perpend._sources.files.fields import Notation
from perpend._sources.files.layout import HEAD_RECORDS, Record, find_layout
from perpend._sources.files.options import File
from perpend._sources.files.source import StampedFile
from perpend._sources.files.text_table import TAIL_RECORDS, RowFault
from perpend._sources.interrupts import interruptible

BLOCK_CHARACTERS = 1 << 20
#: Each column of a block has a fixed cost, so a wide file has longer blocks.
_MAX_BLOCK_SCALE = 16
_COLUMNS_PER_SCALE = 32
#: A long file has longer blocks too, while they need no decoding and are many enough for threads.
_MAX_UNQUOTED_BYTES = 1 << 22
_LEAST_BLOCKS = 64


class _Quoted(NamedTuple):
    """Whole records. If the quotes are not plain, pyarrow cannot be trusted with them."""

    text: str
    are_plain: bool


#: Lines of UTF-8 without quotes stay bytes, since they seldom need decoding.
_Block: TypeAlias = bytes | _Quoted


class _Fault(NamedTuple):
    """A bad line, counted from the start of its block, and what is wrong with it."""

    line: int
    reason: str
    is_footer: bool = False


class _Parsed(NamedTuple):
    """The rows of a block, up to its first fault."""

    batch: Any
    text: str | bytes
    n_lines: int
    fault: _Fault | None = None
    #: The empty lines after the last row, which in a file of one column may be missing values.
    n_empty: int = 0


class CsvFile:
    """A `TextTable` in a delimited file."""

    unit = "line"

    def __init__(self, file: StampedFile, options: File) -> None:
        self.name = file.name
        self._file = TextFile(file, options.encoding)
        self._notation = Notation(options)
        skip, n_records = options.skip or 0, HEAD_RECORDS + options.skip_after_header
        lines = self._file.head(skip, 2 * n_records)
        self._syntax, records = split_head("".join(lines), skip, options.delimiter, n_records)
        self._file.check("".join(lines[:1]), skip)
        self.layout = layout = find_layout(records, file.name, options)
        self._file.check("".join(lines[: layout.header.stop - skip]), skip)
        self._width = layout.width
        self._unquoted_size = min(file.size // _LEAST_BLOCKS, _MAX_UNQUOTED_BYTES)
        #: Rows may end with delimiters, and so with more fields than there are columns.
        self._n_fields = max([self._width, *(len(row.fields) for row in layout.sample[:1])])
        self._tail: list[Record] | None = None
        stop = layout.sample[-1].stop if layout.sample else layout.data_start
        sample = "".join(lines[layout.data_start - skip : stop - skip])
        n_bytes = len(sample.encode(errors="replace"))
        self.estimated_rows = round(self._file.size() * len(layout.sample) / max(n_bytes, 1))

    def fields(
        self, names: Sequence[str], numeric: Mapping[str, Any], threads: int
    ) -> Iterator[Any]:
        """Yield these columns as record batches, or raise `RowFault` at a bad line."""
        parse = partial(self._parse, names, numeric if self._notation.is_plain else {})
        line, n_empty, last_texts = self.layout.data_start, 0, deque[str | bytes](maxlen=2)
        with closing(interruptible(map_ahead(parse, self._blocks(), threads))) as blocks:
            for parsed in blocks:
                if len(parsed.batch):
                    if n_empty and self._width == 1:
                        gaps = [text_array([""] * n_empty)]
                        yield library("pyarrow").RecordBatch.from_arrays(gaps, names=names)
                    yield parsed.batch
                    n_empty = 0
                    last_texts.append(parsed.text)
                if fault := parsed.fault:
                    self._keep_tail(last_texts)
                    message = f"line {line + fault.line + 1} of {self.name} {fault.reason}"
                    raise RowFault(message, is_footer=fault.is_footer)
                line, n_empty = line + parsed.n_lines, n_empty + parsed.n_empty
        self._keep_tail(last_texts)

    def tail(self) -> Sequence[Record]:
        """The last rows that `fields` gave."""
        return self._tail or ()

    def line(self, row: int) -> int:
        """The line of a data row, as an editor counts it."""
        line, names = self.layout.data_start, list(self.layout.positions)[:1]
        for block in self._blocks():
            parsed = self._parse(names, {}, block)
            if row < len(parsed.batch):
                if self._width > 1:
                    row = next(islice(self._syntax.records(_decoded(parsed.text)), row, None)).start
                break
            row -= parsed.n_lines if self._width == 1 else len(parsed.batch)
            line += parsed.n_lines
        return line + row + 1

    def _blocks(self) -> Iterator[_Block]:
        size = BLOCK_CHARACTERS * min(1 + self._width // _COLUMNS_PER_SCALE, _MAX_BLOCK_SCALE)
        rest, skip = "", self.layout.data_start
        start = yield from self._file.unquoted_blocks(skip, max(size, self._unquoted_size))
        with self._file.opened(0 if start else skip, start) as stream:
            while len(rest) <= MAX_LINE and (more := stream.read(size)):
                text = rest + more
                stop, is_plain = self._syntax.cut(text)
                if stop:
                    yield _Quoted(text[:stop], is_plain)
                rest = text[stop:]
        if rest:
            yield _Quoted(rest + "\n", are_plain=False)

    def _parse(self, names: Sequence[str], numeric: Mapping[str, Any], block: _Block) -> _Parsed:
        types = {name: numeric.get(name) for name in names}
        text, is_plain = (block, True) if isinstance(block, bytes) else block
        if is_plain and (parsed := self._parse_plain(types, text)):
            return parsed
        return self._parse_untidy(types, _decoded(text))

    def _encoded(self, text: str | bytes) -> bytes | None:
        """Valid UTF-8 with one delimiter between fields, or None if the text cannot be made so."""
        if isinstance(text, bytes) and text.isascii() and self._syntax.delimiter != BLANKS:
            return text
        spaced = self._syntax.single_spaced(_decoded(text))
        try:
            return None if spaced is None else spaced.encode()
        except UnicodeError:
            return None

    def _parse_plain(self, types: Mapping[str, Any], text: str | bytes) -> _Parsed | None:
        """Parse a block as it stands, or give None if it needs tidying or has a fault."""
        encoded = self._encoded(text)
        if encoded is None or b"\0" in encoded or not self._syntax.delimiter.isascii():
            return None
        batch = self._read(types, encoded, self._syntax.delimiter, self._n_fields)
        if batch is None:
            return None
        n_lines = _count_lines(encoded)
        if self._width == 1 and len(batch) < n_lines:
            return None
        string = library("pyarrow").string()
        is_full = any(column.type != string and not column.null_count for column in batch.columns)
        if not is_full and self._syntax.has_empty_row(_decoded(text)):
            return None
        return _Parsed(batch, text, n_lines)

    def _parse_untidy(self, types: Mapping[str, Any], text: str) -> _Parsed:
        """Write the rows again as plain CSV, up to the first one that is at fault."""
        plain, width = io.StringIO(), self._width
        writer = csv.writer(plain, lineterminator="\n")
        n_lines, stop, fault = text.count("\n"), 0, None
        if damage := self._file.damage(text):
            fault = _Fault(*damage)
        records = self._syntax.records(text)
        try:
            for record in records:
                if fault and record.stop > fault.line:
                    break
                if len(record.fields) < width or record.extent > width:
                    fault = self._ragged(record, record.start > stop, text)
                    break
                if width == 1:
                    writer.writerows([[""]] * (record.start - stop))
                writer.writerow(record.fields[:width])
                stop = record.stop
        except QuoteError as error:
            if fault is None or error.args[0] < fault.line:
                fault = _Fault(error.args[0], _MISQUOTED)
        if fault:
            text = "".join(line + "\n" for line in text.split("\n", stop)[:stop])
        batch = self._read(types, plain.getvalue().encode() or b"\n", ",", width)
        return _Parsed(batch, text, n_lines, fault, n_lines - stop)

    def _read(self, types: Mapping[str, Any], text: bytes, delimiter: str, n_fields: int) -> Any:
        """The columns in their types if all fit, or else as text. None means a ragged row."""
        arrow, parser = library("pyarrow"), library("pyarrow.csv")
        keys = [str(self.layout.positions[name]) for name in types]
        extras = [str(position) for position in range(self._width, n_fields)]
        as_text = dict.fromkeys(keys + extras, arrow.string())
        typed = {key: each for key, each in zip(keys, types.values(), strict=True) if each}
        if _may_misread(text, arrow.int64() in typed.values()):
            typed = {}
        # A thread of Arrow's that frees Python's memory would abort an interpreter that is exiting.
        buffer = arrow.allocate_buffer(len(text))
        arrow.FixedSizeBufferWriter(buffer).write(text)
        has_quotes = b'"' in text
        for column_types in [as_text | typed, as_text] if typed else [as_text]:
            try:
                # `read_csv` would take over Ctrl-C, and sometimes lose it.
                table = parser.open_csv(
                    arrow.BufferReader(buffer),
                    parser.ReadOptions(
                        column_names=list(map(str, range(n_fields))),
                        use_threads=False,
                        block_size=len(text) + 1,
                    ),
                    parser.ParseOptions(
                        delimiter=delimiter,
                        quote_char=has_quotes and '"',
                        newlines_in_values=has_quotes,
                    ),
                    parser.ConvertOptions(
                        column_types=column_types,
                        include_columns=keys + extras,
                        null_values=self._notation.missing,
                        decimal_point=self._notation.decimal,
                        check_utf8=False,
                    ),
                ).read_all()
            except arrow.ArrowInvalid:
                continue
            if any(table[key].unique().to_pylist() not in ([], [""]) for key in extras):
                return None
            batches = table.select(keys).rename_columns(list(types)).combine_chunks().to_batches()
            return batches[0] if batches else ()
        return None

    def _ragged(self, record: Record, stands_apart: bool, text: str) -> _Fault:
        delimiter, width, count = self._syntax.delimiter, self._width, len(record.fields)
        remedy = (
            f"put quotes around values that hold {delimiter!r}"
            if count > width
            else "complete or remove the line, or fetch the file again if it was cut short"
        )
        reason = (
            f"has {count} field{'s' * (count > 1)}, but the header on line "
            f"{self.layout.header.start + 1} has {width}: {remedy}. "
            f"It reads {delimiter.join(record.fields)[:80]!r}"
        )
        rest = text.split("\n", record.stop)[-1]
        below = list(islice(self._syntax.records(rest, strict=False), TAIL_RECORDS))
        n_data = sum(len(row.fields) >= width and row.has_values for row in below)
        return _Fault(record.start, reason, stands_apart or 2 * n_data <= len(below))

    def _keep_tail(self, texts: Sequence[str | bytes]) -> None:
        if self._tail is not None:
            return
        text = "".join(map(_decoded, texts))
        start = len(text.rstrip(f" \t\n{self._syntax.delimiter}"))
        for _ in range(2 * TAIL_RECORDS):
            start = max(text.rfind("\n", 0, start), 0)
        start, _ = self._syntax.cut(text[: start + 1]) if start else (0, True)
        self._tail = list(deque(self._syntax.records(text[start:]), TAIL_RECORDS))


_MISQUOTED = (
    "has a misplaced or unclosed quote: mend the line, or fetch the file again if it was cut short"
)


def _decoded(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def _count_lines(text: bytes) -> int:
    """Faster than `bytes.count`. Short parts keep the flags in the cache."""
    parts = np.array_split(np.frombuffer(text, np.uint8), 1 + (len(text) >> 18))
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)


def _may_misread(text: bytes, has_integers: bool) -> bool:
    """Whether pyarrow could take a field for a number that is not a plain one: 0x1F or nan(1)."""
    if b"(" in text and b"nan(" in text.lower():
        return True
    return has_integers and any(letter in text and b"0" + letter in text for letter in (b"x", b"X"))
