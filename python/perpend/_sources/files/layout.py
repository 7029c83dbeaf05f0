"""Where the table is among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._data.frames import check_distinct
from perpend._data.number_text import looks_numeric
from perpend._sources.files.fields import MISSING
from perpend._sources.files.options import File, advice

#: The number of records that a layout is found from, besides those that the options skip.
HEAD_RECORDS = 100
_MAX_TITLE_ROWS = 50
_MAX_NOTE_ROWS = 5
_YEAR = re.compile(r"(1[6-9]|2[01])\d\d")


class Record(NamedTuple):
    """A row that is not empty, with tidied fields. It covers the lines `start:stop`, from 0."""

    start: int
    stop: int
    fields: list[str]
    #: Whether the first field was in quotes.
    is_quoted: bool = False

    @property
    def extent(self) -> int:
        """The number of fields, without the empty ones at the end."""
        extent = len(self.fields)
        while not self.fields[extent - 1]:
            extent -= 1
        return extent

    @property
    def has_values(self) -> bool:
        """Whether it holds something that is unlikely to be a name."""
        return any(looks_numeric(field) or field in MISSING for field in self.fields if field)

    def field(self, position: int) -> str:
        """One field, which is empty if the record ends before it."""
        return self.fields[position] if position < len(self.fields) else ""


class Layout(NamedTuple):
    """A table's header and first data rows."""

    header: Record
    #: The line, from 0, at which the data start.
    data_start: int
    #: The position of each column among a record's fields.
    positions: dict[str, int]
    #: The first column, if it has no name and so holds row labels.
    index_columns: tuple[str, ...]
    sample: list[Record]

    @property
    def width(self) -> int:
        """The number of fields up to the last column."""
        return max(self.positions.values()) + 1

    def column(self, name: str) -> list[str]:
        """The first few fields of a column."""
        position = self.positions[name]
        return [record.field(position) for record in self.sample]

    def notes(self, name: str, missing: Sequence[str]) -> list[Record]:
        """The first rows, if they hold no number and put words, such as units, above a column's."""
        top = self.sample[: _MAX_NOTE_ROWS + 1]
        count = next((n for n, row in enumerate(top) if any(map(looks_numeric, row.fields))), 0)
        if not count:
            return []
        fields = self.column(name)
        above, below = (set(part).difference(missing) for part in (fields[:count], fields[count:]))
        return top[:count] if above and below and all(map(looks_numeric, below)) else []


def find_layout(records: Sequence[Record], name: str, options: File, unit: str = "line") -> Layout:
    """Work out the layout from the first records. `unit` is what a message calls a line."""
    records = [record for record in records if record.start >= (options.skip or 0)]
    if not records:
        raise InputError(f"{name} has no header: it is empty, or a quote in it is never closed")
    if options.skip is None:
        records = _without_comments(records)
        records = records[_find_header(records) :]
    header, *below = records
    if options.skip is None and all(looks_numeric(field) for field in header.fields if field):
        raise InputError(
            f"{name} has no header: {unit} {header.start + 1} holds only numbers. Add a {unit} of "
            f"names, or if these are names, pass {advice('skip', header.start)}"
        )
    skipped = below[: options.skip_after_header]
    sample = below[options.skip_after_header :][: options.rows]
    names = header.fields
    if names[0] == "#" and sample and len(names) == len(sample[0].fields) + 1:
        names = names[1:]
    elif _has_row_names(header, sample):
        names = ["", *names]
    positions = [
        (field or f"column{position}", position)
        for position, field in enumerate(names)
        if field or any(record.field(position) for record in sample)
    ]
    check_distinct((column for column, _ in positions), name)
    index_columns = () if names[0] or positions[0][1] else (positions[0][0],)
    return Layout(header, [header, *skipped][-1].stop, dict(positions), index_columns, sample)


def _without_comments(records: list[Record]) -> list[Record]:
    """Pass over the lines that start with #, unless the last of them is the header."""
    count = next((n for n, row in enumerate(records) if not row.fields[0].startswith("#")), 0)
    if not count:
        return records
    last, first = records[count - 1 : count + 1]
    is_header = last.extent >= first.extent and (first.has_values or last.fields[0] == "#")
    return records[count - is_header :]


def _find_header(records: Sequence[Record]) -> int:
    """Pass over a title. A row that is as wide as the names below it is seldom taken for one."""
    top = records[:_MAX_TITLE_ROWS]
    extents = [record.extent for record in top]
    wide = [number for number, extent in enumerate(extents) if extent > 1]
    if not wide:
        first_value = next((number for number, record in enumerate(top) if record.has_values), 0)
        return max(first_value - 1, 0)
    widest_first = sorted(wide, key=lambda number: -extents[number])
    best = next((n for n in widest_first if _may_be_header(*records[n : n + 2])), wide[0])
    rivals = [number for number in wide if number < best and extents[number] >= extents[best]]
    if rivals == [best - 1] and _is_title_with_delimiter(*records[best - 1 : best + 2]):
        return best
    if not rivals and _is_title_apart(*records[best : best + 3]):
        return best + 1
    return wide[0] if rivals else best


def _may_be_header(record: Record, following: Record | None = None) -> bool:
    """Whether a record holds only words, or words and years above a row of other values."""
    if not record.has_values:
        return True
    if following is None or len(following.fields) < record.extent:
        return False
    years = [n for n, field in enumerate(record.fields) if looks_numeric(field)]
    return (
        len({record.fields[n] for n in years}) == len(years) > 1
        and all(_YEAR.fullmatch(record.fields[n]) for n in years)
        and not any(_YEAR.fullmatch(following.fields[n]) for n in years)
    )


def _is_title_with_delimiter(title: Record, header: Record, *data: Record) -> bool:
    """Whether a line such as ``Sales, 2024`` only happens to be as wide as the header."""
    stands_apart = title.stop < header.start or title.has_values or title.extent > header.extent
    return stands_apart and any(row.has_values and row.extent <= header.extent for row in data)


def _is_title_apart(title: Record, *below: Record) -> bool:
    """Whether words such as ``Source:,ONS`` stand above an empty line, a header and values."""
    if len(below) < 2:
        return False
    header, first = below
    return (
        title.stop < header.start
        and header.stop == first.start
        and header.extent >= first.extent
        and first.has_values
        and not header.has_values
    )


def _has_row_names(header: Record, sample: Sequence[Record]) -> bool:
    """Whether each row starts with a name that the header has no field for, as R writes them."""

    rows = [record for record in sample if len(record.fields) == len(header.fields) + 1]
    if 2 * len(rows) <= len(sample) or not any(record.fields[-1] for record in rows):
        return False
    names = [record.fields[0] for record in rows]
    # Other bare numbers are more likely the first half of a number with a decimal comma.
    counts_rows = any(names == [str(n + first) for n in range(len(names))] for first in (0, 1))
    are_names = all(record.is_quoted or not looks_numeric(record.fields[0]) for record in rows)
    return len(set(names)) == len(names) > 1 and (counts_rows or are_names)
