"""The forms of design columns that the core reads without a copy."""

from typing import NamedTuple, TypeAlias

from perpend._base.arrays import Codes, Floats, Numbers


class Coded(NamedTuple):
    """The columns ``table[codes] * factor[:, None]``, which are never formed.

    `codes` is contiguous, and a negative code is a missing value. `table` has a row for each
    level. `factor` is one column, or None for a plain category.
    """

    codes: Codes
    table: Floats
    factor: Numbers | None = None


ColumnGroup: TypeAlias = Numbers | Coded


def group_width(group: ColumnGroup) -> int:
    """The number of columns in a group."""
    matrix = group.table if isinstance(group, Coded) else group
    return matrix.shape[1] if matrix.ndim == 2 else 1
