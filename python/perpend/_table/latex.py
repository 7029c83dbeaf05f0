"""Tables as LaTeX, for the booktabs package."""

import re
from typing import NamedTuple

from perpend._table.grid import Column, Contents, format_table
from perpend._table.latex_text import escape

#: A number's whole part, and the rest from its decimal point on.
_Parts = tuple[str, str]

_EXPONENT = re.compile(r"e([-+]\d+)")
_STARS = re.compile(r"\*+")
_STAR_KEY = re.compile(r"(\*+) p < (0\.\d+)")
#: The source is padded so that its columns line up, but a longer cell than this only juts out.
_MOST_PADDING = 40


class _Typeset(NamedTuple):
    """A column's part of the tabular's preamble, and the source of its heading and cells."""

    alignment: str
    lines: list[str]


def table_latex(table: Contents, dcolumn: bool) -> str:
    """Render every row as a ``tabular``, inside a ``table`` if there is a title or a note."""
    grid = format_table(table)
    columns = [_typeset(column, dcolumn) for column in grid.columns]
    padded = (_padded(column.lines) for column in columns)
    heading, *rows = (" & ".join(row) + r" \\" for row in zip(*padded, strict=True))
    if grid.footer_start is not None:
        rows.insert(grid.footer_start, r"\midrule")
    alignment = " ".join(column.alignment for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", heading, r"\midrule", *rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if grid.title or grid.notes:
        caption = [rf"\caption{{{escape(grid.title)}}}"] if grid.title else []
        caption += [rf"\label{{{table.label}}}"] if table.label else []
        caption += [r"\smallskip"] if caption else []
        notes = [r"\par\smallskip\footnotesize"] if grid.notes else []
        notes += [_note(note) + r"\par" for note in grid.notes]
        lines = [r"\begin{table}[htbp]", r"\centering", *caption, *lines, *notes, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _note(text: str) -> str:
    """A note, in which the key to the stars is set as the stars in the cells are."""
    pieces = _STAR_KEY.split(text)
    keys = (f"$^{{{n}}}p < {p}$" for n, p in zip(pieces[1::3], pieces[2::3], strict=True))
    return "".join(escape(words) + next(keys, "") for words in pieces[::3])


def _padded(lines: list[str]) -> list[str]:
    width = max((len(line) for line in lines if len(line) <= _MOST_PADDING), default=0)
    return [line.ljust(width) for line in lines]


def _typeset(column: Column, dcolumn: bool) -> _Typeset:
    texts = [column.heading, *column.cells]
    if not column.is_numeric:
        return _Typeset("l", list(map(escape, texts)))
    numbers = [None, *column.split_cells()]
    if len({len(parts[1]) for parts in numbers if parts}) <= 1:
        cells = zip(texts, numbers, strict=True)
        return _Typeset("r", [f"${_math(text)}$" if n else escape(text) for text, n in cells])
    return (_in_dcolumn if dcolumn else _in_two_columns)(texts, numbers)


def _in_dcolumn(texts: list[str], numbers: list[_Parts | None]) -> _Typeset:
    """Leave it to the package dcolumn to line up the decimal points."""
    before, after = _widths(numbers)
    lines = [
        _at_point(*parts) if parts else text and rf"\multicolumn{{1}}{{c}}{{{escape(text)}}}"
        for text, parts in zip(texts, numbers, strict=True)
    ]
    return _Typeset(f"D{{.}}{{.}}{{{before}.{max(after - 1, 0)}}}", lines)


def _at_point(whole: str, tail: str) -> str:
    """A number for dcolumn. Without a point to split it at, its tail must overhang."""
    if tail.startswith(".") or not tail:
        return _math(whole + tail)
    return rf"{_math(whole)}\rlap{{${_math(tail)}$}}"


def _in_two_columns(texts: list[str], numbers: list[_Parts | None]) -> _Typeset:
    """Let two columns meet at the decimal points, which needs no package."""
    before, after = _widths(numbers)
    # TeX gives all the spare width under a long heading to the second column. An indent of half
    # as much, at half an em for a character, centres the numbers.
    spare = max(len(text) for text, parts in zip(texts, numbers, strict=True) if not parts)
    spare -= before + after
    lines = []
    for text, parts in zip(texts, numbers, strict=True):
        if parts is None:
            lines.append(rf"\multicolumn{{2}}{{c}}{{{escape(text)}}}" if text else "&")
            continue
        whole, tail = map(_in_text, parts)
        if spare > 1 and len(parts[0]) == before:
            whole, spare = rf"\hspace{{{spare / 4:g}em}}{whole}", 0
        lines.append(f"{whole}&{tail}")
    return _Typeset("r@{}l", lines)


def _widths(numbers: list[_Parts | None]) -> tuple[int, int]:
    """The most characters before the decimal point, and from it on."""
    wholes, tails = zip(*filter(None, numbers), strict=True)
    return max(map(len, wholes)), max(len(tail) + ("e" in tail) for tail in tails)


def _math(number: str) -> str:
    """A number for math mode."""
    stars = number.count("*")
    source = _EXPONENT.sub(_power_of_ten, number.rstrip("*")).replace("inf", r"\infty")
    return source + "{}" * (stars > 0 and "^" in source) + f"^{{{'*' * stars}}}" * (stars > 0)


def _in_text(part: str) -> str:
    """Part of a number for text mode, with math only where it is needed."""
    if "e" in part or "inf" in part:
        return f"${_math(part)}$"
    return _STARS.sub(r"$^{\g<0>}$", re.sub(r"[-<]+", r"$\g<0>$", part))


def _power_of_ten(exponent: re.Match[str]) -> str:
    return rf"\times10^{{{int(exponent[1])}}}"
