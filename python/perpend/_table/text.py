"""Tables as aligned text."""

from collections.abc import Iterator

from perpend._table.display import WIDTH, display_width, pad, shorten, wrap
from perpend._table.grid import Column, Contents, Grid, format_table
from perpend._table.numbers import align_points

_GAP = "  "
#: What row labels may keep when the columns go into panels, and what they give way to before that.
_LABEL_WIDTH, _LEAST_LABEL_WIDTH = 32, 16

#: The heading and the cells of one column, all of one width.
_Strip = list[str]


def table_text(table: Contents, *, max_rows: int | None = None) -> str:
    """Lay a table out in `WIDTH` cells. Columns that do not fit go into further panels."""
    grid = format_table(table, max_rows)
    labels = [grid.columns[0].heading, *grid.columns[0].cells]
    widths = [display_width(label) for label in labels]
    strips, room = _fit_columns(grid.columns[1:], min(max(widths), _LEAST_LABEL_WIDTH))
    label_width = max((width for width in widths if width <= room), default=0)
    panels = ["\n".join(_lines(grid, labels, label_width, p)) for p in _panels(strips, label_width)]
    notes = [line for note in grid.notes for line in wrap(note, WIDTH)]
    return "\n".join([*wrap(grid.title, WIDTH), "\n\n".join(panels), *notes])


def _fit_columns(columns: list[Column], label_width: int) -> tuple[list[_Strip], int]:
    """The strips and the room left for labels. One panel matters more than aligned points."""
    headings = shorten([column.heading for column in columns], _LABEL_WIDTH)
    columns = [c._replace(heading=heading) for heading, c in zip(headings, columns, strict=True)]
    for aligned in (True, False):
        strips = [_strip(column, aligned) for column in columns]
        if (room := WIDTH - sum(map(_room_for, strips))) >= label_width:
            return strips, room
    return [_strip(column, aligned=True) for column in columns], _LABEL_WIDTH


def _strip(column: Column, aligned: bool) -> _Strip:
    cells = align_points(column.cells) if column.is_numeric and aligned else column.cells
    lines = shorten([column.heading, *cells], WIDTH - _LABEL_WIDTH - len(_GAP))
    width = max(map(display_width, lines))
    return [pad(line, width, right=column.is_numeric) for line in lines]


def _room_for(strip: _Strip) -> int:
    return len(_GAP) + display_width(strip[0])


def _panels(strips: list[_Strip], label_width: int) -> list[list[_Strip]]:
    """Group columns into panels that fit beside the row labels."""
    panels: list[list[_Strip]] = [[]]
    for strip in strips:
        if label_width + sum(map(_room_for, [*panels[-1], strip])) > WIDTH:
            panels.append([])
        panels[-1].append(strip)
    return panels


def _lines(grid: Grid, labels: list[str], label_width: int, panel: list[_Strip]) -> Iterator[str]:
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
