"""The sizes beyond which a formula is refused, before anything is allocated."""

import math

from perpend._base.errors import InputError
from perpend._base.limits import MAX_COLUMNS
from perpend._base.memory import usable_memory

MAX_CHARACTERS = 100_000
MAX_CATEGORIES_IN_TERM = 8
#: The number of p x p matrices of float64 that a fit holds at once.
_SQUARE_MATRICES = 6


def check_columns(term: str, own: int, total: int) -> None:
    """Refuse a design of `total` columns, of which its widest term makes `own`."""
    limit = min(MAX_COLUMNS, math.isqrt(usable_memory() // (8 * _SQUARE_MATRICES)))
    if total > limit:
        raise InputError(
            f"the term {term!r} makes {own:,} columns, and the design {total:,} or more, which "
            f"would need {8e-9 * _SQUARE_MATRICES * total**2:,.1f} GB. The limit here is "
            f"{limit:,} columns: to absorb a category of many levels, write it after a bar, as "
            "in 'y ~ x | firm'"
        )


def check_cells(term: str, cells: int) -> None:
    """Refuse to compute more numbers than half of the memory holds."""
    if 16 * cells > usable_memory():
        raise InputError(
            f"with the term {term!r}, the computed columns need {8e-9 * cells:,.1f} GB, over "
            "half of this machine's memory: use fewer terms, or fit from a file in chunks"
        )
