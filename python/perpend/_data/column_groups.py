"""The forms of design columns that the core reads without a copy."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Codes, Flags, Floats, Numbers, Positions
from perpend._data.sparse import SparseRows

_CELLS_AT_ONCE = 1 << 16


class Coded(NamedTuple):
    """The columns ``table[codes] * factor[:, None]``, which are never formed.

    `codes` is contiguous, and a negative code is a missing value. `table` has a row for each
    level. `factor` is one column, or None for a plain category.
    """

    codes: Codes
    table: Floats
    factor: Numbers | None = None


ColumnGroup: TypeAlias = Numbers | Coded | SparseRows


def group_width(group: ColumnGroup) -> int:
    """The number of columns in a group."""
    matrix = group.table if isinstance(group, Coded) else group
    return matrix.shape[1] if len(matrix.shape) == 2 else 1


def group_rows_at(group: ColumnGroup, positions: Positions) -> ColumnGroup:
    """A copy of some rows of a group."""
    if isinstance(group, Coded):
        factor = None if group.factor is None else group.factor[positions]
        return Coded(group.codes[positions], group.table, factor)
    return group.take(positions) if isinstance(group, SparseRows) else group[positions]


def column_entries(groups: Iterable[ColumnGroup], column: int, rows: Positions | slice) -> Floats:
    """Some entries of one column, which is counted through all the groups."""
    for group in groups:
        if column < group_width(group):
            return _entries(group, column, rows)
        column -= group_width(group)
    raise IndexError("the column lies beyond the data")


def rows_beyond(group: ColumnGroup, least: Floats, greatest: Floats, n_rows: int) -> Flags:
    """Which rows have an entry outside its column's limits. Incomplete rows get any answer."""
    flags = np.zeros(n_rows, bool)
    singly = np.isfinite(least) | np.isfinite(greatest)
    if isinstance(group, SparseRows):
        values, columns = group.values, group.columns
        entries = np.flatnonzero((values < least[columns]) | (values > greatest[columns]))
        flags[group.rows_of_entries(entries)] = True
        # The zeros, which are not stored, matter only in these columns.
        singly = (least > 0) | (greatest < 0)
    elif not isinstance(group, Coded) and len(least) > 1 and singly.any():
        step = max(_CELLS_AT_ONCE // len(least), 256)
        for start in range(0, n_rows, step):
            block = group[start : start + step]
            if (cells := (block < least) | (block > greatest)).any():
                flags[start : start + step] = cells.any(axis=1)
        return flags
    for column in np.flatnonzero(singly).tolist() if n_rows else ():
        values = _entries(group, column, slice(None))
        flags |= (values < least[column]) | (values > greatest[column])
    return flags


def _entries(group: ColumnGroup, column: int, rows: Positions | slice) -> Floats:
    if isinstance(group, Coded):
        values: Floats = group.table[group.codes[rows], column]
        return values if group.factor is None else values * group.factor[rows]
    if isinstance(group, SparseRows):
        return group.column(column)[rows]
    return np.asarray(group.reshape(len(group), -1)[rows, column], np.float64)
