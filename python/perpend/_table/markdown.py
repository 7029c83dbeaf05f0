"""Tables as GitHub-flavoured Markdown."""

import re

from perpend._table.display import display_width, pad
from perpend._table.grid import Column, Contents, format_table

# HTML's special characters become entities, because some dialects ignore a backslash before them.
_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "\\`*_[]{}|$~^#"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=\s|-|$)")


def _escape(text: str) -> str:
    """Make printable text literal inside a line of Markdown."""
    return text.translate(_ESCAPES)


def table_markdown(table: Contents) -> str:
    """Render every row, with the title above and each note as a paragraph below."""
    grid = format_table(table)
    rows = zip(*map(_padded, grid.columns), strict=True)
    blocks = [f"**{_escape(grid.title.strip())}**"] if grid.title.strip() else []
    blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks += [_LIST_MARKER.sub(r"\1\\\2", _escape(note.strip())) for note in grid.notes]
    return "\n\n".join(blocks) + "\n"


def _padded(column: Column) -> list[str]:
    """The heading, the rule and the cells of one column, all of one width."""
    lines = [_escape(line) for line in (column.heading, *column.aligned_cells())]
    width = max(4, *map(display_width, lines))
    dashes = "-" * (width - 1)
    lines.insert(1, f"{dashes}:" if column.is_numeric else f":{dashes}")
    return [pad(line, width, right=column.is_numeric) for line in lines]
