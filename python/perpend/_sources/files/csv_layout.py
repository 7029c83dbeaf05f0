"""Finds a text file's delimiter and header.

DuckDB's own detection is not used: it takes ragged data rows for a title, and skips them.
"""

import csv
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._sources.files.csv_values import MISSING, looks_numeric, tidied

#: In order of preference. Commas come late because they also occur in numbers and in prose.
_DELIMITERS = "\t;,|"
_MAX_TITLE_ROWS = 50


class Record(NamedTuple):
    """A row that is not empty, and the lines that it covers."""

    start: int
    stop: int
    fields: list[str]

    @property
    def extent(self) -> int:
        """The number of fields, without the empty ones at the end."""
        return max(position for position, field in enumerate(self.fields, 1) if field)

    @property
    def has_values(self) -> bool:
        """Whether it holds something that is unlikely to be a name."""
        return any(looks_numeric(field) or field in MISSING for field in self.fields if field)


class Layout(NamedTuple):
    """Where the table is in a file. `sample` holds its first rows."""

    delimiter: str
    header: Record
    width: int
    positions: dict[int, str]
    sample: list[Record]


def find_layout(lines: Sequence[str], name: str, delimiter: str | None, skip: int | None) -> Layout:
    """Work out the layout from the first lines of a file."""
    splits = {each: _split(lines, each, skip or 0) for each in delimiter or _DELIMITERS}
    delimiter = max(splits, key=lambda each: _agreement(splits[each]))
    if len(splits) > 1 and not _agreement(splits[delimiter]):
        delimiter = ","
    records = splits[delimiter]
    if not records:
        raise InputError(f"{name} has no header: it is empty, or a quote in it is never closed")
    header, *sample = records[_find_header(records) if skip is None else 0 :]
    if skip is None and all(looks_numeric(field) for field in header.fields if field):
        raise InputError(
            f"{name} has no header: line {header.start + 1} holds only numbers. Add a line of "
            f"names, or if these are names, pass File(path, skip={header.start}) or "
            f"--skip {header.start}"
        )
    positions = {
        position: field or f"column{position}"
        for position, field in enumerate(header.fields)
        if field or any(any(row.fields[position : position + 1]) for row in sample)
    }
    return Layout(delimiter, header, max(positions) + 1, positions, sample)


def _split(lines: Sequence[str], delimiter: str, skip: int) -> list[Record]:
    reader = csv.reader(lines[skip:], delimiter=delimiter, skipinitialspace=True)
    records, start = [], skip
    try:
        for row in reader:
            fields = list(map(tidied, row))
            if any(fields):
                records.append(Record(start, skip + reader.line_num, fields))
            start = skip + reader.line_num
    except csv.Error:
        # The rows before an overlong field are sample enough; the full read judges the rest.
        pass
    return records


def _agreement(records: Sequence[Record]) -> int:
    """How many rows have the commonest number of fields above one."""
    widths = Counter(len(record.fields) for record in records if len(record.fields) > 1)
    return max(widths.values(), default=0)


def _find_header(records: Sequence[Record]) -> int:
    """Pass over a title. A row that is as wide as the names below it is never taken for one."""
    top = records[:_MAX_TITLE_ROWS]
    wide = [number for number, record in enumerate(top) if record.extent > 1]
    if not wide:
        first_value = next((number for number, record in enumerate(top) if record.has_values), 0)
        return max(first_value - 1, 0)
    names = [number for number in wide if not top[number].has_values]
    best = max(names, key=lambda number: top[number].extent, default=wide[0])
    rivals = [number for number in wide if number < best and top[number].extent >= top[best].extent]
    if rivals == [best - 1] and _is_title_with_delimiter(*records[best - 1 : best + 2]):
        return best
    return wide[0] if rivals else best


def _is_title_with_delimiter(title: Record, header: Record, *data: Record) -> bool:
    """Whether a line such as ``Sales, 2024`` only happens to be as wide as the header."""
    stands_apart = title.stop < header.start or title.has_values or title.extent > header.extent
    return stands_apart and any(row.has_values and row.extent <= header.extent for row in data)
