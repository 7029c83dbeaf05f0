"""Tables as aligned text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perpend._present.grid import MAX_ROWS, Column, format_table
from perpend._present.labels import display_width, pad, shorten, wrap
from perpend._present.numbers import align_points

if TYPE_CHECKING:
    from perpend._table import Table

WIDTH = 100
_GAP = "  "
#: Long row labels are cut to leave room for the other columns, but to no less than this.
_LABEL_WIDTH = 32


def table_text(table: Table, *, max_rows: int | None = MAX_ROWS) -> str:
    """Lay a table out in `WIDTH` cells. Columns that do not fit go into further panels."""
    grid = format_table(table, max_rows)
    labels, *columns = grid.columns
    column_limit = WIDTH - _LABEL_WIDTH - len(_GAP)
    headings = shorten([column.heading for column in columns], _LABEL_WIDTH)
    strips = [
        _strip(column._replace(heading=heading), column_limit)
        for heading, column in zip(headings, columns, strict=True)
    ]
    spare = WIDTH - sum(map(_room_for, strips))
    lines = wrap(grid.title, WIDTH)
    for number, panel in enumerate(_panels(_strip(labels, max(spare, _LABEL_WIDTH)), strips)):
        heading, *rows = (_GAP.join(row) for row in zip(*panel, strict=True))
        lines += [""] if number else []
        lines += [heading, "-" * display_width(heading), *rows]
    for note in grid.notes:
        lines += wrap(note, WIDTH)
    return "\n".join(line.rstrip() for line in lines)


def _strip(column: Column, limit: int) -> list[str]:
    """The heading and the cells of one column, all of one width."""
    cells = align_points(column.cells) if column.is_numeric else column.cells
    lines = shorten([column.heading, *cells], limit)
    width = max(map(display_width, lines))
    return [pad(line, width, right=column.is_numeric) for line in lines]


def _room_for(strip: list[str]) -> int:
    return len(_GAP) + display_width(strip[0])


def _panels(labels: list[str], strips: list[list[str]]) -> list[list[list[str]]]:
    """Group columns into panels that fit the width, each led by the row labels."""
    panels = [[labels]]
    for strip in strips:
        if sum(map(_room_for, [*panels[-1], strip])) > WIDTH + len(_GAP):
            panels.append([labels])
        panels[-1].append(strip)
    return panels
