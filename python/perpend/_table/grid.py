"""Formats a table's cells as strings, for the text, HTML, Markdown and LaTeX renderers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from perpend._table.display import ELLIPSIS, printable
from perpend._table.numbers import format_column, is_number, split_at_point
from perpend._table.row_labels import Values, is_pandas_index, label_levels, level_names, with_dates


class Contents(Protocol):
    """The members of a `Table` that its renderers read."""

    @property
    def _index(self) -> Any: ...
    @property
    def _blanks(self) -> Mapping[str, NDArray[Any]]: ...
    @property
    def index_name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def notes(self) -> Sequence[str]: ...
    @property
    def kinds(self) -> dict[str, str]: ...
    @property
    def footer(self) -> int: ...
    def __getitem__(self, name: str) -> Values: ...


class Column(NamedTuple):
    """A heading and its cells, printable but not yet escaped or padded."""

    heading: str
    cells: list[str]
    is_numeric: bool
    #: From this row on, whole numbers are counts that stand apart from the decimal points above.
    counts_from: int | None = None

    def split_cells(self) -> list[tuple[str, str] | None]:
        """Each number split at its decimal point, and None for the cells that do not line up."""
        parts = [split_at_point(cell) for cell in self.cells]
        if (start := self.counts_from) is not None:
            parts[start:] = [part if part and part[1] else None for part in parts[start:]]
        return parts

    def aligned_cells(self) -> list[str]:
        """The cells, with numbers padded so that their points line up when right-aligned."""
        if not self.is_numeric:
            return self.cells
        parts = self.split_cells()
        longest = max((len(part[1]) for part in parts if part), default=0)
        # The words and counts of a footer end under the last digits, and not under the stars.
        digits = max((len(part[1].rstrip(")*")) for part in parts if part), default=0)
        margin = "" if self.counts_from is None else " " * (longest - digits)
        return [
            part[0] + part[1].ljust(longest) if part else cell + margin
            for cell, part in zip(self.cells, parts, strict=True)
        ]


class Grid(NamedTuple):
    """A formatted table. The first column holds the row labels."""

    title: str
    columns: list[Column]
    notes: list[str]
    #: The position of the row that has a rule above it, if any has.
    footer_start: int | None


def format_table(table: Contents, max_rows: int | None = None) -> Grid:
    """Format every row, or only the two ends of a table of more than `max_rows`."""
    notes = [printable(note) for note in table.notes]
    rows_per_end, length = None, len(table._index)
    if max_rows is not None and length > max_rows:
        rows_per_end = max(max_rows // 4, 1)
        notes.insert(0, f"Showing the first and last {rows_per_end} of {length:,} rows.")
    footer_start = (length if rows_per_end is None else 2 * rows_per_end + 1) - table.footer
    has_footer = table.footer > 0 and footer_start > 0
    levels = label_levels(_ends(table._index, rows_per_end))
    columns = [
        Column(printable(name), [_label_text(label) for label in as_list(labels)], is_numeric=False)
        for name, labels in zip(level_names(table._index, table.index_name), levels, strict=True)
    ]
    for name, kind in table.kinds.items():
        values = as_list(with_dates(_ends(table[name], rows_per_end)))
        if name in table._blanks:
            for row in np.flatnonzero(_ends(table._blanks[name], rows_per_end)):
                values[row] = None
        cells = [printable(cell) for cell in format_column(values, kind)]
        is_numeric = kind == "formatted" or all(v is None or is_number(v) for v in values)
        counts_from = footer_start if has_footer and kind == "formatted" else None
        columns.append(Column(printable(name), cells, is_numeric, counts_from))
    if rows_per_end is not None:
        for column in columns:
            column.cells.insert(rows_per_end, ELLIPSIS)
    return Grid(printable(table.title), columns, notes, footer_start if has_footer else None)


def as_list(values: Values) -> list[Any]:
    """Turn labels or an array into a list of Python values."""
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _label_text(label: Any) -> str:
    return "" if label is None else printable(str(label))


def _ends(values: Any, rows_per_end: int | None) -> Any:
    if rows_per_end is None:
        return values
    rows = [*range(rows_per_end), *range(-rows_per_end, 0)]
    takes_list = isinstance(values, np.ndarray) or is_pandas_index(values)
    return values[rows] if takes_list else [values[row] for row in rows]
