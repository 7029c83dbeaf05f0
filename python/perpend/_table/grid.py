"""Formats a table's cells as strings, for the text, HTML, Markdown and LaTeX renderers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from perpend._table.display import ELLIPSIS, printable
from perpend._table.numbers import align_points, format_column, is_number

Values = Sequence[Any] | NDArray[Any]


class Contents(Protocol):
    """The members of a `Table` that its renderers read."""

    @property
    def index(self) -> Values: ...
    @property
    def index_name(self) -> str: ...
    @property
    def title(self) -> str: ...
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

    def aligned_cells(self) -> list[str]:
        """The cells, with numbers padded so that their decimal points line up."""
        return align_points(self.cells) if self.is_numeric else self.cells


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
    rows_per_end = None
    if max_rows is not None and len(table.index) > max_rows:
        rows_per_end = max(max_rows // 4, 1)
        notes.insert(0, f"Showing the first and last {rows_per_end} of {len(table.index):,} rows.")
    labels = [printable(str(label)) for label in _ends(table.index, rows_per_end)]
    columns = [Column(printable(table.index_name), labels, is_numeric=False)]
    for name, kind in table.kinds.items():
        values = _ends(table[name], rows_per_end)
        cells = [printable(cell) for cell in format_column(values, kind)]
        is_numeric = kind == "formatted" or all(v is None or is_number(v) for v in values)
        columns.append(Column(printable(name), cells, is_numeric))
    if rows_per_end is not None:
        for column in columns:
            column.cells.insert(rows_per_end, ELLIPSIS)
    footer_start = len(columns[0].cells) - table.footer
    has_footer = 0 < footer_start < len(columns[0].cells)
    return Grid(printable(table.title), columns, notes, footer_start if has_footer else None)


def as_list(values: Values) -> list[Any]:
    """Turn labels or an array into a list of Python values."""
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _ends(values: Values, rows_per_end: int | None) -> list[Any]:
    return (
        as_list(values)
        if rows_per_end is None
        else as_list(values[:rows_per_end]) + as_list(values[-rows_per_end:])
    )
