"""Sheets of workbooks. They share the layout rules of text files, but their cells have types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

from perpend._base.errors import InputError
from perpend._sources.files.engine import batch_rows, library, text_array
from perpend._sources.files.fields import Kind, Notation, tidied
from perpend._sources.files.layout import HEAD_RECORDS, Record, find_layout
from perpend._sources.files.options import File, advice
from perpend._sources.files.source import StampedFile
from perpend._sources.files.text_source import TextSource
from perpend._sources.files.text_table import TAIL_RECORDS
from perpend._sources.files.workbook import read_sheet

_OPTIONS = (
    *("sheet", "skip", "skip_after_header", "rows"),
    *("na", "text", "decimal", "thousands", "date_format"),
)
_LEADING_ZERO = re.compile(r"0\d+")


class SheetTable:
    """A sheet as a `TextTable`. Each cell is spelled so that it reads back exactly."""

    unit = "row"

    def __init__(self, file: StampedFile, options: File) -> None:
        sheet = read_sheet(file, options.sheet)
        self.name = f"sheet {sheet.name!r} of {file.name}"
        self._notation = Notation(options)
        self._rows = dict(enumerate(sheet.rows, sheet.first_row))
        lines = [line for line, row in self._rows.items() if not all(map(_is_blank, row))]
        head = [line for line in lines if line >= (options.skip or 0)]
        head = head[: HEAD_RECORDS + options.skip_after_header]
        self.layout = find_layout(list(map(self._record, head)), self.name, options, self.unit)
        self._lines = [line for line in lines if line >= self.layout.data_start]
        self._tail = list(map(self._record, self._lines[-TAIL_RECORDS:]))
        if len(self.layout.positions) == 1 and self._lines:
            # In a table of one column, an empty row is a missing value.
            self._lines = list(range(self.layout.data_start, self._lines[-1] + 1))
        self.estimated_rows = len(self._lines)

    def cells(self, name: str) -> list[Any]:
        """A column's cells in the data rows."""
        position = self.layout.positions[name]
        return [self._rows[line][position] for line in self._lines]

    def fields(
        self, names: Sequence[str], numeric: Mapping[str, Any], threads: int
    ) -> Iterator[Any]:
        """Yield record batches of text, or of the floats or times that `numeric` asks for."""
        arrow, size = library("pyarrow"), batch_rows(len(names))
        columns = [self.cells(name) for name in names]
        for start in range(0, len(self._lines), size):
            arrays = [
                self._array(cells[start : start + size], numeric.get(name))
                for name, cells in zip(names, columns, strict=True)
            ]
            yield arrow.RecordBatch.from_arrays(arrays, names=names)

    def tail(self) -> Sequence[Record]:
        """The last data rows."""
        return self._tail

    def line(self, row: int) -> int:
        """The number that a spreadsheet shows beside a data row."""
        return self._lines[row] + 1

    def spelled(self, cell: Any) -> str:
        """A cell as text in the notation of the options."""
        if isinstance(cell, str):
            return tidied(cell)
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._notation.decimal)
        if isinstance(cell, date) and (pattern := self._notation.date_format):
            with suppress(ValueError):
                if datetime.strptime(cell.strftime(pattern), pattern) == _as_datetime(cell):
                    return cell.strftime(pattern)
        return str(cell.value if _is_error(cell) else cell)

    def _record(self, line: int) -> Record:
        return Record(line, line + 1, list(map(self.spelled, self._rows[line])))

    def _array(self, cells: list[Any], kind: Any) -> Any:
        arrow = library("pyarrow")
        if kind is not None and arrow.types.is_temporal(kind):
            return self._times(cells, kind)
        if kind == arrow.float64() and self._notation.is_plain:
            numbers = [None if cell == "" else cell for cell in cells]
            if set(map(type, numbers)) <= {float, type(None)}:
                return arrow.array(numbers, kind)
        return text_array(map(self.spelled, cells))

    def _times(self, cells: list[Any], kind: Any) -> Any:
        arrow = library("pyarrow")
        expected = timedelta if arrow.types.is_duration(kind) else date
        missing = self._notation.missing
        times = [
            cell if isinstance(cell, expected) and self.spelled(cell) not in missing else None
            for cell in cells
        ]
        if arrow.types.is_timestamp(kind):
            times = [cell and _as_datetime(cell) for cell in times]
        return arrow.array(times, kind)


class ExcelSource(TextSource):
    """A column's kind follows the types of its cells. Only a mixed one is judged as text is."""

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        options.check_honoured(_OPTIONS, files[0].name, "a workbook")
        self._sheets = [SheetTable(file, options) for file in files]
        super().__init__(files, self._sheets, options)

    def _guessed(self, names: Sequence[str]) -> Sequence[str]:
        for name in names:
            if name not in self._kinds:
                self._take_kind_from_cells(name)
        return super()._guessed(names)

    def _take_kind_from_cells(self, name: str) -> None:
        arrow, options, cells = library("pyarrow"), self._options, self._present_cells(name)
        types = set(map(type, cells))
        if types == {timedelta} or (types and types <= {date, datetime}):
            self._set_kind(name, Kind.TIME)
            of_dates = arrow.timestamp("us") if datetime in types else arrow.date32()
            self._numeric[name] = arrow.duration("us") if timedelta in types else of_dates
        elif types and types <= {int, float}:
            is_whole = all(cell % 1 == 0 for cell in cells)
            self._set_kind(name, Kind.INTEGER if is_whole else Kind.REAL)
        elif str in types:
            words = [tidied(cell) for cell in cells if isinstance(cell, str)]
            has_notation = options.decimal or options.thousands or options.date_format
            is_code = any(map(_LEADING_ZERO.fullmatch, words))
            if (types == {str} and not has_notation) or (
                is_code and self._notation.guess(words) is not Kind.TIME
            ):
                for sheet in self._sheets:
                    self._check_top(sheet, name)
                self._set_kind(name, Kind.TEXT)

    def _present_cells(self, name: str) -> list[Any]:
        """The cells that are read and are not missing. An error cell among them is refused."""
        present, missing = [], frozenset(self._notation.missing)
        placed = ((s, row, cell) for s in self._sheets for row, cell in enumerate(s.cells(name)))
        for sheet, row, cell in islice(placed, self._options.rows):
            if type(cell) is float and self._notation.is_plain:
                present.append(cell)
                continue
            if (text := sheet.spelled(cell)) in missing:
                continue
            if _is_error(cell):
                raise InputError(
                    f"column {name!r} holds the error {text} in row {sheet.line(row)} of "
                    f"{sheet.name}: correct the cell, or read it as missing with "
                    + advice("na", text)
                )
            present.append(cell)
        return present


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _is_error(cell: Any) -> bool:
    return not isinstance(cell, str | float | int | date | time | timedelta)


def _as_datetime(cell: Any) -> datetime:
    return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
