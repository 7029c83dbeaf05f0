"""Rounds the estimates of one row of a paper's table to the same decimals."""

import math
from collections.abc import Iterable

USUAL_DECIMALS = 3
#: A row that needs more decimals than this, or holds a number this large, gets exponents.
_MOST_DECIMALS, _TOO_LARGE = 8, 1e12


def row_format(pairs: Iterable[tuple[float, float]], digits: int | None) -> str:
    """The format for some estimates, each with its standard error, which may be NaN.

    Without `digits` there are three decimals: more if the smallest error needs them to show two
    digits, and fewer if it would show more than four.
    """
    least, greatest = math.inf, 0.0
    for estimate, error in pairs:
        sizes = [size for size in (error, abs(estimate)) if 0 < size < math.inf]
        if sizes:
            least, greatest = min(least, sizes[0]), max(greatest, *sizes)
    decimals = USUAL_DECIMALS if digits is None else digits
    if greatest >= _TOO_LARGE:
        return f".{decimals}e"
    if digits is not None or not greatest:
        return f"z.{decimals}f"
    first_digit = -math.floor(math.log10(least))
    if first_digit + 1 > _MOST_DECIMALS:
        return f".{decimals}e"
    return f"z.{max(first_digit + 1, min(decimals, first_digit + 3), 0)}f"


def rounded(value: float, spec: str) -> str:
    """A number in the format of its row."""
    return "NaN" if math.isnan(value) else format(value, spec)
