"""Rounds numbers for display, and aligns their decimal points."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

#: A rounded number, perhaps with brackets or stars. The second group starts at the decimal point.
_NUMBER = re.compile(r"([(<]?-?(?:\d+|inf))((?:\.\d+)?(?:e[-+]\d+)?\)?\**)", re.ASCII)


def format_number(value: float, digits: int = 6) -> str:
    """Round to significant digits, with an exponent for very large and very small values."""
    if math.isnan(value):
        return "NaN"
    if value == 0:
        return "0"
    # In this range, the whole number is no longer than its form with an exponent.
    if 10 ** (digits - 1) <= abs(value) < 10 ** (digits + 4):
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def format_p(value: float) -> str:
    """Round a p-value. One that has underflowed is shown as a bound, never as zero."""
    return "<1e-300" if value < 1e-300 else format_number(value, digits=4)


def is_number(value: object) -> bool:
    """Whether a cell holds a number. Booleans count as words."""
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def format_column(values: Sequence[Any], kind: str) -> list[str]:
    """Format the cells of a column. Counts stay whole, even when NaN has made them floats."""
    finite = (value for value in values if is_number(value) and math.isfinite(value))
    are_counts = all(abs(value) < 1e12 and value == int(value) for value in finite)
    return [_format_cell(value, kind, are_counts) for value in values]


def _format_cell(value: Any, kind: str, is_count: bool) -> str:
    if not is_number(value):
        return "" if value is None else str(value)
    if kind == "level":
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    if kind == "p":
        return format_p(value)
    if isinstance(value, int | np.integer) or (is_count and math.isfinite(value)):
        return str(int(value))
    return format_number(value, 4 if kind == "rough" else 6)


def split_at_point(cell: str) -> tuple[str, str] | None:
    """Split a formatted number before where its decimal point is or would be. Words give None."""
    match = _NUMBER.fullmatch(cell)
    return (match[1], match[2]) if match else None
