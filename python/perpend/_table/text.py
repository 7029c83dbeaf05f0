"""Tables as aligned text."""

from collections.abc import Iterator

from perpend._table.display import WIDTH, display_width, pad, shorten, wrap
from perpend._table.grid import Column, Contents, Grid, format_table

_GAP = "  "
#: The width for row labels in a table that is split into panels.
_LABEL_WIDTH = 32
#: Row labels shrink to this width if that keeps the table in one panel.
_LEAST_LABEL_WIDTH = 16

#: The heading and the cells of one column, all of one width.
_Padded = list[str]


def table_text(table: Contents, *, max_rows: int | None = None) -> str:
    """Lay a table out in `WIDTH` cells. Columns that do not fit go into further panels."""
    grid = format_table(table, max_rows)
    labels = [grid.columns[0].heading, *grid.columns[0].cells]
    widths = [display_width(label) for label in labels]
    padded, room = _fit_columns(grid.columns[1:], min(max(widths), _LEAST_LABEL_WIDTH))
    label_width = max((width for width in widths if width <= room), default=0)
    panels = ["\n".join(_lines(grid, labels, label_width, p)) for p in _panels(padded, label_width)]
    notes = [line for note in grid.notes for line in wrap(note, WIDTH)]
    return "\n".join([*wrap(grid.title, WIDTH), "\n\n".join(panels), *notes])


def _fit_columns(columns: list[Column], label_width: int) -> tuple[list[_Padded], int]:
    """Pad the columns, and return them with the width that is left for row labels.

    Decimal points are left unaligned if that keeps the table in one panel.
    """
    headings = shorten([column.heading for column in columns], _LABEL_WIDTH)
    columns = [c._replace(heading=heading) for heading, c in zip(headings, columns, strict=True)]
    for aligned in (True, False):
        padded = [_padded(column, aligned) for column in columns]
        if (room := WIDTH - sum(map(_room_for, padded))) >= label_width:
            return padded, room
    return [_padded(column, aligned=True) for column in columns], _LABEL_WIDTH


def _padded(column: Column, aligned: bool) -> _Padded:
    cells = column.aligned_cells() if aligned else column.cells
    lines = shorten([column.heading, *cells], WIDTH - _LABEL_WIDTH - len(_GAP))
    width = max(map(display_width, lines))
    return [pad(line, width, right=column.is_numeric) for line in lines]


def _room_for(column: _Padded) -> int:
    return len(_GAP) + display_width(column[0])


def _panels(padded: list[_Padded], label_width: int) -> list[list[_Padded]]:
    """Group columns into panels that fit beside the row labels."""
    panels: list[list[_Padded]] = [[]]
    for column in padded:
        if label_width + sum(map(_room_for, [*panels[-1], column])) > WIDTH:
            panels.append([])
        panels[-1].append(column)
    return panels


def _lines(grid: Grid, labels: list[str], label_width: int, panel: list[_Padded]) -> Iterator[str]:
    """One panel. A label that is too long for its column is written in full above its row."""
    rule = "-" * (label_width + sum(map(_room_for, panel)))
    for row, (label, *cells) in enumerate(zip(labels, *panel, strict=True), start=-1):
        if row == grid.footer_start:
            yield rule
        if display_width(label) > label_width:
            yield from wrap(label, WIDTH)
            label = ""
        yield _GAP.join([pad(label, label_width), *cells]).rstrip()
        if row < 0:
            yield rule
