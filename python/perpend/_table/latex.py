"""Tables as LaTeX, for the booktabs package."""

import re
import unicodedata

from perpend._table.display import ELLIPSIS
from perpend._table.grid import Column, Contents, format_table
from perpend._table.numbers import split_at_point

# pdfLaTeX rejects these characters, which are common in variable names, so they become commands.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SYMBOLS = {"−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty"}


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.capitalize() if letter.isupper() else name.lower())


_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {char: "{" + char + "}" for char in "[]*"}
    | {letter: rf"\ensuremath{{{_greek_command(letter)}}}" for letter in _GREEK}
    | {char: rf"\ensuremath{{{command}}}" for char, command in _SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "²": r"\textsuperscript{2}",
        ELLIPSIS: r"\ldots{}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_EXPONENT = re.compile(r"e([-+]\d+)")
_STARS = re.compile(r"\*+")


def _escape(text: str) -> str:
    """Make printable text literal in LaTeX's text mode."""
    return _LIGATURE.sub(r"\1{}", text.translate(_ESCAPES))


def table_latex(table: Contents) -> str:
    """Render every row as a ``tabular``, inside a ``table`` if there is a title or a note."""
    grid = format_table(table)
    alignment = "".join("r" if column.is_numeric else "l" for column in grid.columns)
    heading, *rows = (
        " & ".join(row) + r" \\" for row in zip(*map(_cells, grid.columns), strict=True)
    )
    if grid.footer_start is not None:
        rows.insert(grid.footer_start, r"\midrule")
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", heading, r"\midrule", *rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if grid.title or grid.notes:
        caption = [rf"\caption{{{_escape(grid.title)}}}\smallskip"] if grid.title else []
        notes = [rf"\par\smallskip{{\footnotesize {_escape(note)}}}" for note in grid.notes]
        lines = [r"\begin{table}", r"\centering", *caption, *lines, *notes, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _cells(column: Column) -> list[str]:
    heading = _escape(column.heading)
    if not column.is_numeric:
        return [heading, *map(_escape, column.cells)]
    parts = [split_at_point(cell) for cell in column.cells]
    plain = (part[1] for part in parts if part and "e" not in part[1])
    longest = max(map(len, plain), default=0)
    cells = zip(column.cells, parts, strict=True)
    return [heading, *(_number(*part, longest) if part else _escape(c) for c, part in cells)]


def _number(whole: str, tail: str, tail_length: int) -> str:
    """Typeset a number. Invisible zeros line up the points of those without an exponent."""
    filler = "" if "e" in tail else ".".ljust(tail_length, "0")[len(tail) : tail_length]
    phantom = rf"\phantom{{{filler}}}" if filler else ""
    tail = _EXPONENT.sub(lambda power: rf"\times10^{{{int(power[1])}}}", tail)
    return "$" + whole.replace("inf", r"\infty") + _STARS.sub(r"{}^{\g<0>}", tail) + phantom + "$"
