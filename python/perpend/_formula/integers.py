"""Exact sums and comparisons of integers that are too large for float64."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, cast

import numpy as np

from perpend._base.arrays import Codes, Numbers
from perpend._data.label_columns import read_labels
from perpend._data.native import library_of, plain_column

#: float64 holds every integer below this size.
_EXACT_BELOW = 2.0**53
#: Integers below this size need no remainders, since a sum of 512 of them is exact in float64.
LARGE = 2.0**44
_SCALARS = (int, float, np.integer)


class LargeIntegers(np.ndarray[Any, np.dtype[np.float64]]):
    """Integers rounded to float64, each with the remainder that the rounding lost.

    A pair holds 106 bits, so no sum overflows. Any operation outside this module sees only the
    floats, and its result has no remainder.
    """

    remainder: Any = 0.0

    @classmethod
    def of(cls, rounded: Any, remainder: Any) -> Any:
        """Pair floats with their remainders. A single pair becomes a Python number."""
        if np.ndim(rounded) == 0:
            return int(rounded) + int(remainder) if _is_whole(rounded) else np.float64(rounded)
        pairs = np.asarray(rounded).view(cls)
        pairs.remainder = np.broadcast_to(remainder, pairs.shape)
        return pairs

    def __getitem__(self, rows: Any) -> Any:
        rounded, remainder = split(self)
        return self.of(rounded[rows], np.broadcast_to(remainder, self.shape)[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return LargeIntegers.of, split(self)

    def min(self, *args: Any, **options: Any) -> Any:
        """The least value, with its remainder."""
        return self._extreme(np.min, args, options)

    def max(self, *args: Any, **options: Any) -> Any:
        """The greatest value, with its remainder."""
        return self._extreme(np.max, args, options)

    def _extreme(self, function: Any, args: Any, options: Any) -> Any:
        floats, remainder = split(self)
        found = function(floats, *args, **options)
        if np.ndim(found) or np.isnan(found):
            return found
        return self.of(found, function(np.broadcast_to(remainder, self.shape)[floats == found]))


def rounded(value: Any) -> Any:
    """A value without its remainders, if it has any."""
    return np.asarray(value) if isinstance(value, LargeIntegers) else value


def split(value: Any) -> tuple[Any, Any]:
    """Numbers as floats and remainders."""
    if isinstance(value, LargeIntegers):
        return np.asarray(value), value.remainder
    if isinstance(value, int | np.integer):
        return np.float64(value), float(int(value) - int(float(value)))
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.itemsize == 8:
        low = value & 0xFFFFFFFF
        return _two_sum((value - low).astype(float), low.astype(float))
    return np.asarray(value, dtype=float), 0.0


def magnitude(values: Numbers) -> float:
    """The greatest absolute value, other than NaN."""
    values = np.asarray(values)
    least, greatest = (f.reduce(values, None, initial=0) for f in (np.fmin, np.fmax))
    return max(float(greatest), -float(least))


def with_remainders(column: Numbers, native: Any) -> Numbers:
    """Pair a column of integers with its remainders, and leave a column of floats as it is.

    Integers with gaps have been read as floats, so their digits come from the `native` column.
    """
    if column.dtype.kind in "iu":
        return cast("Numbers", LargeIntegers.of(*split(column)))
    native = plain_column(native)
    kind = str(getattr(native, "dtype", getattr(native, "type", ""))).lower()
    if "float" in kind or "double" in kind:
        return column
    if library_of(native) and "int64" in kind:
        fill = native.fillna if library_of(native) == "pandas" else native.fill_null
        remainder = split(np.asarray(fill(0), dtype=np.uint64 if "uint" in kind else np.int64))[1]
    else:
        labels = read_labels(native, "the column")
        remainder = np.array([*map(_remainder, labels.levels), 0.0])[labels.codes]
    return cast("Numbers", LargeIntegers.of(column, remainder))


def of_levels(numbers: Sequence[Any], codes: Codes) -> Any:
    """Each row's number, from that of its level. None and a missing label give NaN."""
    floats = np.array([*numbers, None], float)
    if magnitude(floats) < LARGE:
        return floats[codes]
    return LargeIntegers.of(floats, [*map(_remainder, numbers), 0.0])[codes]


def as_objects(value: Any) -> Any:
    """Large integers as Python's own, so that they can be read as labels. Other values are kept."""
    if not isinstance(value, LargeIntegers):
        return value
    return np.frompyfunc(LargeIntegers.of, 2, 1)(*split(value))


def are_large(left: Any, right: Any) -> bool:
    """Whether two operands are numbers, of which one holds large integers."""
    return (_is_large(left) or _is_large(right)) and all(
        side.dtype.kind in "biuf" if isinstance(side, np.ndarray) else isinstance(side, _SCALARS)
        for side in (left, right)
    )


def add(left: Any, right: Any) -> Any:
    """The sum, which is exact for integers."""
    (a, a_remainder), (b, b_remainder) = split(left), split(right)
    plain, error = _two_sum(a, b)
    total, remainder = _two_sum(plain, error + (a_remainder + b_remainder))
    finite = np.isfinite(total)
    # Below the limit a remainder is a fraction, which float64 arithmetic does not keep.
    kept = finite & (np.abs(total) >= _EXACT_BELOW)
    return LargeIntegers.of(np.where(finite, total, plain), np.where(kept, remainder, 0.0))


def negate(value: Any) -> Any:
    """The exact negative."""
    floats, remainder = split(value)
    return LargeIntegers.of(-floats, -remainder)


def compare(relation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Compare the floats and, where those are equal, the remainders."""
    (a, a_remainder), (b, b_remainder) = split(left), split(right)
    return np.where(a == b, relation(a_remainder, b_remainder), relation(a, b))[()]


def choose(condition: Any, left: Any, right: Any) -> Any:
    """np.where, with the remainders."""
    parts = zip(split(left), split(right), strict=True)
    return LargeIntegers.of(*(np.where(condition, a, b) for a, b in parts))


def divide(operation: Callable[[Any, Any], Any], left: LargeIntegers, right: Any) -> Any:
    """Apply // or %, in Python's integers on the rows where float64 would round an operand."""
    a, a_remainder, b, b_remainder = np.broadcast_arrays(*split(left), *split(right))
    result, remainder = operation(a, b), np.zeros(a.shape)
    whole = (np.maximum(abs(a), abs(b)) >= _EXACT_BELOW) & (a % 1 == 0) & (b % 1 == 0) & (b != 0)
    as_int = np.frompyfunc(int, 1, 1)
    exact = operation(
        as_int(a[whole]) + as_int(a_remainder[whole]), as_int(b[whole]) + as_int(b_remainder[whole])
    )
    result[whole] = exact
    remainder[whole] = exact - as_int(result[whole])
    return LargeIntegers.of(result, remainder)


def _is_large(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        is_integer = value.dtype.kind in "iu"
        return isinstance(value, LargeIntegers) or (is_integer and magnitude(value) >= LARGE)
    return isinstance(value, int | np.integer) and abs(int(value)) >= LARGE


def _is_whole(value: Any) -> bool:
    return bool(abs(value) >= LARGE) and float(value).is_integer()


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """A rounded sum and its exact error (Knuth's TwoSum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _remainder(level: Any) -> float:
    try:
        number = Decimal(level)
        return float(number - Decimal(float(level))) if abs(number) >= int(_EXACT_BELOW) else 0.0
    except (ArithmeticError, TypeError, ValueError):
        return 0.0
