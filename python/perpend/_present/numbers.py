"""Numbers as people read them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

#: A rounded number, split where a column of them lines up.
_NUMBER = re.compile(r"(<?-?(?:\d+|inf|NaN))(.*)", re.DOTALL)


def format_number(value: float, digits: int = 6) -> str:
    """Round to significant digits, with an exponent for very large and very small values."""
    if math.isnan(value):
        return "NaN"
    if value == 0:
        return "0"
    return f"{value:#.{digits}g}".removesuffix(".")


def format_p(value: float) -> str:
    """Round a p-value. One that has underflowed is shown as a bound, never as zero."""
    return "<1e-300" if value < 1e-300 else format_number(value, digits=4)


def is_number(value: object) -> bool:
    """Whether a cell holds a number. Booleans count as words."""
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def format_column(values: Sequence[Any], kind: str = "number") -> list[str]:
    """Format the cells of a column. Counts stay whole, even when NaN has made them floats."""
    finite = (value for value in values if is_number(value) and math.isfinite(value))
    are_counts = all(abs(value) < 1e12 and value == int(value) for value in finite)
    return [_format_cell(value, kind, are_counts) for value in values]


def _format_cell(value: Any, kind: str, is_count: bool) -> str:
    if not is_number(value):
        return "" if value is None else str(value)
    if kind == "p":
        return format_p(value)
    if isinstance(value, int | np.integer) or (is_count and math.isfinite(value)):
        return str(int(value))
    return format_number(value)


def split_at_point(cell: str) -> tuple[str, str]:
    """Split a formatted number before its decimal point, or before where that would be."""
    match = _NUMBER.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def align_points(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up when right-aligned."""
    tails = [len(split_at_point(cell)[1]) for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]
