"""Reads vectors and matrices as numbers, and tells columns of numbers from columns of words."""

import datetime
import re
import sys
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Numbers
from perpend._base.errors import InputError
from perpend._data.labels import Labels, as_array, library_of, plain_column, read_labels
from perpend._data.native import arrow_values
from perpend._data.places import RowError

#: Amounts as people write them, such as "2,5", "$1,200" and "12%".
_AMOUNT = r"\s*[-+−(<>]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\s]*[%$€£)]?\s*"
_BLANKS = frozenset(["", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"])
_NOT_WORDS = _BLANKS | {"inf", "infinity"}
_DISTINCT_KEPT = 1000


def read_column(values: Any, name: str) -> Numbers | Labels:
    """Read values of a numeric type as numbers, in place if possible, and the rest as labels."""
    values = plain_column(values)
    library = library_of(values)
    array = _NUMERIC_READERS[library](values) if library else as_array(values, name)
    if array is None:
        return read_labels(values, name)
    kind = array.dtype.kind
    if kind == "c":
        raise InputError(f"{name} holds complex numbers: pass their real part or modulus")
    if kind in "mM":
        raise time_error(name)
    if kind not in "biuf":
        return read_labels(array, name)
    if isinstance(array, np.ma.MaskedArray):
        if array.mask.any():
            return np.where(array.mask, np.nan, array.data.astype(np.float64))
        array = np.asarray(array.data)
    if kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def read_numbers(values: Any, name: str, offset: int = 0) -> Numbers:
    """Read a vector or a matrix that must hold numbers, be it as objects or as text."""
    if not library_of(values):
        values = as_array(values, name)
        if values.ndim == 2 and values.dtype.kind in "OUST" and values.shape[1]:
            columns = enumerate(values.T)
            return np.column_stack(
                [read_numbers(v, f"column {j} of {name}", offset) for j, v in columns]
            )
    column = read_column(values, name)
    return as_numbers(column, name, offset) if isinstance(column, Labels) else column


def as_numbers(labels: Labels, name: str, offset: int = 0) -> Floats:
    """Convert labels that all stand for numbers."""
    if labels.declared:
        raise InputError(
            f"{name} is categorical, but must hold numbers: convert its type, or use it as a "
            "category in a formula, as in ols('y ~ x + C(g)', data)"
        )
    values = [_number(level, name) for level in labels.levels]
    if None in values:
        row = int(np.array([value is None for value in values] + [False])[labels.codes].argmax())
        raise not_a_number(name, labels.levels[labels.codes[row]], row + offset)
    return np.array([*values, np.nan]).take(labels.codes)


def not_a_number(name: str, value: Any, row: int) -> InputError:
    """The error for a word among numbers."""
    return RowError(
        f"{name} holds {value!r} in",
        row,
        ", which is not a number: correct it or mark it as missing, or, if the column holds "
        "categories, wrap it in C() in a formula, as in ols('y ~ x + C(g)', data)",
    )


class Wording(NamedTuple):
    """How much of a column of text or objects is numbers. The counts of chunks merge."""

    amount_rows: int = 0
    word_rows: int = 0
    amounts: frozenset[Any] = frozenset()
    words: frozenset[Any] = frozenset()
    #: The first row that does not convert to a number, and its value.
    stray: tuple[int, Any] | None = None

    @classmethod
    def of(cls, labels: Labels, name: str, offset: int) -> "Wording":
        """Count one chunk."""
        levels = labels.levels
        if levels and all(map(_is_plain_word, levels)):
            known = labels.codes >= 0
            row, words = int(known.argmax()), frozenset(levels[:_DISTINCT_KEPT])
            first_word = (row + offset, levels[labels.codes[row]])
            return cls(0, int(np.count_nonzero(known)), frozenset(), words, first_word)
        stray = np.array([_number(level, name) is None for level in levels], dtype=bool)
        amount, word = ~stray, np.zeros_like(stray)
        for code in np.flatnonzero(stray).tolist():
            text = str(levels[code])
            amount[code] = re.fullmatch(_AMOUNT, text[:100]) is not None
            word[code] = not amount[code] and text.strip().lower() not in _BLANKS
        amounts, words = (
            frozenset(levels[code] for code in np.flatnonzero(flags)[:_DISTINCT_KEPT].tolist())
            for flags in (amount, word)
        )
        rows = np.bincount(labels.codes + 1, minlength=len(levels) + 1)[1:]
        first = None
        if stray.any():
            row = int(np.append(stray, False)[labels.codes].argmax())
            first = (row + offset, levels[labels.codes[row]])
        return cls(int(rows[amount].sum()), int(rows[word].sum()), amounts, words, first)

    def merge(self, other: "Wording") -> "Wording":
        """The counts of both chunks."""
        strays = [stray for stray in (self.stray, other.stray) if stray]
        return Wording(
            self.amount_rows + other.amount_rows,
            self.word_rows + other.word_rows,
            self.amounts if len(self.amounts) >= _DISTINCT_KEPT else self.amounts | other.amounts,
            self.words if len(self.words) >= _DISTINCT_KEPT else self.words | other.words,
            min(strays, key=lambda stray: stray[0], default=None),
        )

    def is_numeric(self, name: str) -> bool:
        """Decide between numbers and categories, and refuse a column that is mostly numbers."""
        if self.stray is None:
            return True
        amounts, words = (min(len(found), _DISTINCT_KEPT) for found in (self.amounts, self.words))
        if amounts and (self.amount_rows >= self.word_rows or amounts > words):
            raise not_a_number(name, self.stray[1], self.stray[0])
        return False


def _is_plain_word(level: Any) -> bool:
    """A quick test that settles most columns of text."""
    return type(level) is str and level[:1].isalpha() and level.strip().lower() not in _NOT_WORDS


def _number(level: Any, name: str) -> float | None:
    if isinstance(level, str | bytes | Real | Decimal):
        # Python reads "1_2" as twelve, which nobody means in a table.
        if isinstance(level, str) and "_" in level:
            return None
        try:
            return float(level)
        except ValueError:
            return None
        except OverflowError:
            return np.inf
    if isinstance(level, complex):
        raise InputError(f"{name} holds complex numbers: pass their real part or modulus")
    times = datetime.date | datetime.time | datetime.timedelta | np.datetime64
    if isinstance(level, times) or type(level).__name__ == "Period":
        raise time_error(name)
    return None


def time_error(name: str) -> InputError:
    return InputError(
        f"{name} holds dates, times or durations, which have no unit as numbers: convert them "
        "first, as in (t - start) / np.timedelta64(1, 'D') for days, or wrap the column in C() "
        "in a formula to use it as a category"
    )


def _pandas_numbers(series: Any) -> Any:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return None if dtype.kind == "O" else series.to_numpy()
    if dtype.kind in "biuf":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.empty(0, "M8[s]") if dtype.kind in "mM" else None


def _polars_numbers(series: Any) -> Any:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer() and "128" not in str(dtype) and not series.null_count():
        return series.to_numpy()
    if dtype.is_numeric() or dtype == polars.Boolean:
        return series.cast(polars.Float64).to_numpy()
    return np.empty(0, "M8[s]") if dtype.is_temporal() else None


def _arrow_numbers(array: Any) -> Any:
    types, kind = sys.modules["pyarrow"].types, array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return np.empty(0, "M8[s]") if types.is_temporal(kind) else None
    values, missing = arrow_values(array)
    return np.where(missing, np.float64(np.nan), values) if array.null_count else values


#: Each gives an array of the column's numbers (an empty one of dates for any type of time, which
#: is refused), or None if its type is not numeric.
_NUMERIC_READERS = {"pandas": _pandas_numbers, "polars": _polars_numbers, "pyarrow": _arrow_numbers}
