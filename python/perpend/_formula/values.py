"""The values that a factor takes on some rows, and the samples of them that a fit keeps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Numbers
from perpend._data.labels import Labels

_MAX_SPOT_CHECKS = 4


class Numeric(NamedTuple):
    """The value of a numeric factor: one column, or a matrix with a field for each column."""

    values: Numbers
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False


class Category(NamedTuple):
    """The value of a categorical factor, with the options of C()."""

    labels: Labels
    contrasts: Any = None
    order: Sequence[Any] | None = None
    spans_intercept: bool = True


FactorValue: TypeAlias = Numeric | Category


class SpotCheck(NamedTuple):
    """A few fitted rows and a factor's value on them, which shows if the caller's code changes."""

    inputs: Mapping[str, Any]
    n_rows: int
    value: FactorValue


def merge_spot_checks(
    earlier: tuple[SpotCheck, ...], later: tuple[SpotCheck, ...]
) -> tuple[SpotCheck, ...]:
    """Keep the checks of a few chunks, among them the first and the last."""
    checks = earlier + later
    return tuple(checks[position] for position in spaced(len(checks), _MAX_SPOT_CHECKS))


def spaced(length: int, count: int) -> list[int]:
    """Up to `count` evenly spaced positions, from the first to the last."""
    count = min(count, length)
    return [step * (length - 1) // max(count - 1, 1) for step in range(count)]


def agree(found: FactorValue, expected: FactorValue, rows: slice, noise: float = 0) -> bool:
    """Whether `found` equals some rows of `expected`, but for rounding.

    `noise` is an absolute tolerance, as a share of the largest value in each column.
    """
    if isinstance(found, Numeric) and isinstance(expected, Numeric):
        # Vector and scalar routines may round differently.
        wanted = np.asarray(expected.values[rows], dtype=float)
        tolerance = 1e-11 * np.abs(wanted) + noise * np.abs(wanted).max(axis=0)
        same_columns = found.fields == expected.fields
        return same_columns and bool((np.abs(found.values - wanted) <= tolerance).all())
    if isinstance(found, Category) and isinstance(expected, Category):
        first, second = found.labels, expected.labels
        pairs = zip(first.codes, second.codes[rows], strict=True)
        return all(a >= 0 and first.levels[a] == second.levels[b] for a, b in pairs)
    return False
