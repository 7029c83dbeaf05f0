"""Comparisons in a formula's code: of numbers, of times, and of the levels of categories."""

import datetime
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from perpend._base.wording import listed
from perpend._data.columns import read_column
from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels, as_text
from perpend._data.level_matching import number_of
from perpend._data.native import as_array, library_of, plain_column
from perpend._data.time_levels import TimeLevel, time_key
from perpend._data.times import Times
from perpend._formula import integers
from perpend._formula.errors import Misuse
from perpend._formula.time_functions import time_operand, unambiguous_times
from perpend._formula.values import Category

_Relation = Callable[[Any, Any], Any]
_DATES = (datetime.date, np.datetime64, TimeLevel)
_ZERO_FRACTION = re.compile(r"^(-?\d+)\.0+$")


class Compared(NamedTuple):
    """Labels in a comparison, with what the fit learnt about their column."""

    name: str
    labels: Labels
    #: The levels from least to greatest, if the column's type or C(levels=...) ranks them.
    order: Sequence[Any] | None = None
    #: Whether the column held numbers, so that text such as "01" stands for one.
    numbers: bool = False


def learn_column(labels: Labels | None, native: Any) -> dict[str, Any]:
    """The fields of `Compared` that a fit remembers, since new rows may come in another type."""
    if labels is None:
        return {"order": None, "numbers": False}
    if len(labels.levels):
        numbers = all(isinstance(level, int | float | Decimal) for level in labels.levels)
    else:
        numbers = isinstance(read_column(native, "the column"), np.ndarray)
    return {"order": list(labels.levels) if _is_ranked(native) else None, "numbers": numbers}


def compare(relation: _Relation, left: Any, right: Any) -> Any:
    """Apply a relation such as `operator.ge` to two operands of any kind."""
    left, right = _operand(left), _operand(right)
    match left, right:
        case Times(), _:
            return left.compare(relation, time_operand(right))
        case _, Times():
            return compare(_mirrored(relation), right, left)
        case Compared(), _:
            return _compare_levels(relation, left, right)
        case _, Compared():
            return _compare_levels(_mirrored(relation), right, left)
    return _compare_numbers(relation, left, right)


def is_in(column: Any, wanted: Any, invert: bool = False) -> Any:
    """np.isin by the rules of ==. NumPy's own finds nothing in a set, or in another type."""
    wanted = [wanted] if isinstance(wanted, str | bytes) or not np.iterable(wanted) else [*wanted]
    column = _operand(column)
    if isinstance(column, Compared):
        found = _has_level(column, wanted)
    elif isinstance(column, Times | integers.LargeIntegers):
        found = _equals_any(column, wanted)
    else:
        numbers = list(map(_required_number, wanted))
        found = np.isin(column, [*numbers, *map(_as_float32, numbers)])
    return found != invert


def _equals_any(column: Any, wanted: Iterable[Any]) -> Any:
    matches = (compare(operator.eq, column, each) for each in wanted)
    return reduce(operator.or_, matches, np.zeros(len(column), bool))


def _mirrored(relation: _Relation) -> _Relation:
    return lambda left, right: relation(right, left)


def _compare_numbers(relation: _Relation, left: Any, right: Any) -> Any:
    """Compare exactly. Text beside a column of numbers must spell a number."""
    if isinstance(left, str) != isinstance(right, str) and np.ndim(left) + np.ndim(right):
        left, right = _required_number(left), _required_number(right)
    if integers.are_large(left, right):
        return integers.compare(relation, left, right)
    return relation(_unrounded(left, right), _unrounded(right, left))


def _as_float32(number: Any) -> Any:
    """What a column of float32 holds for a short decimal such as 0.1. Other values are kept."""
    is_short = isinstance(number, float) and float(f"{number:.6g}") == number
    return float(np.float32(number)) if is_short and 1e-30 < abs(number) < 1e6 else number


def _unrounded(column: Any, number: Any) -> Any:
    """The column, with `number` in place of its rounding to float32, so that the two are equal."""
    if isinstance(number, float) and np.ndim(column) and (stored := _as_float32(number)) != number:
        return np.where(column == stored, number, column)
    return column


def _is_ranked(native: Any) -> bool:
    """Whether a column's type ranks its levels. Other categorical types only list them."""
    native = plain_column(native)
    kind = getattr(native, "dtype", getattr(native, "type", None))
    if library_of(native) == "polars":
        return type(kind).__name__ == "Enum"
    return bool(getattr(kind, "ordered", False))


def _operand(value: Any) -> Any:
    """View text and the value of C() as labels."""
    if isinstance(value, Category):
        return Compared("g", value.labels, value.order)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUS" and value.ndim == 1:
        return Compared("g", read_labels(value, "a compared value"))
    return value


def _compare_levels(relation: _Relation, column: Compared, other: Any) -> Any:
    is_equality = relation(0, 1) == relation(1, 0)
    if is_equality:
        return relation(_equal_rows(column, other), True)
    order = column.order or (other.order if isinstance(other, Compared) else None)
    if order and not (_ascends(order) and number_of(other) is not None):
        return relation(_ranks(column, order), _ranks(other, order))
    return compare(relation, _unranked(column), _unranked(other))


def _equal_rows(column: Compared, other: Any) -> Any:
    """Whether each row's label equals one value, or the same row of another column."""
    if isinstance(other, Compared):
        return _equal_labels(column, other)
    if np.ndim(other) == 0:
        return _has_level(column, [other])
    other = (
        other if isinstance(other, integers.LargeIntegers) else as_array(other, "a compared value")
    )
    if other.dtype.kind not in "biuf":
        return _equal_labels(column, Compared("", read_labels(other, "a compared value")))
    # A word becomes NaN, which equals nothing.
    numbers = integers.of_levels([*map(number_of, column.labels.levels)], column.labels.codes)
    return _compare_numbers(operator.eq, numbers, other)


def _equal_labels(left: Compared, right: Compared) -> Any:
    """Whether two columns agree in each row. Beside numbers, text counts as the one it spells."""
    code_of: dict[Any, int] = {}

    def shared_code(level: Any) -> int:
        number = number_of(level) if left.numbers or right.numbers else None
        key = (time_key(level) or _spelling(level)) if number is None else number
        return code_of.setdefault(key, len(code_of))

    first, second = (c.labels.recode([*map(shared_code, c.labels.levels)]) for c in (left, right))
    return first == second


def _has_level(column: Compared, wanted: Sequence[Any]) -> Any:
    """Whether each row has one of the levels. A number on either side matches any spelling."""
    levels, codes = column.labels.levels, column.labels.codes
    spellings, numbers = set(map(_spelling, wanted)), set(map(number_of, wanted)) - {None}
    are_times = any(isinstance(each, _DATES) for each in (*levels[:1], *wanted[:1]))
    if are_times and (times := unambiguous_times(list(map(str, levels)))) is not None:
        return _equals_any(times.take(codes.astype(np.intp)), spellings) & (codes >= 0)
    in_lower_case = {spelling.lower() for spelling in spellings}
    matches = [
        _spelling(level) in spellings
        or (isinstance(level, bool) and str(level).lower() in in_lower_case)
        or ((column.numbers or not isinstance(level, str | bytes)) and number_of(level) in numbers)
        # Equal durations or intervals may be printed differently.
        or (not isinstance(level, str | bytes | int | float) and level in wanted)
        for level in levels
    ]
    return np.array([*matches, False])[codes]


def _ascends(order: Sequence[Any]) -> bool:
    """Whether levels are numbers in their own order, so that any number has a place among them."""
    return all(isinstance(level, int | float) for level in order) and list(order) == sorted(order)


def _ranks(value: Any, order: Sequence[Any]) -> Any:
    """The position of each row's level in an order, or of a single level."""
    position_of: dict[Any, int] = {number_of(level): k for k, level in enumerate(order)}
    position_of.pop(None, None)
    position_of.update({_spelling(level): k for k, level in enumerate(order)})

    def rank(level: Any) -> int:
        found = position_of.get(_spelling(level), position_of.get(number_of(level)))
        if found is None:
            raise Misuse(
                f"{level!r} is not among the declared levels ({listed(order, 10)}): correct it, "
                "or fit with an order that includes it"
            )
        return found

    if np.isscalar(value) or not np.iterable(value):
        return rank(value)
    if not isinstance(value, Compared):
        value = Compared("", read_labels(integers.as_objects(value), "a compared value"))
    if value.order and list(map(_spelling, value.order)) != list(map(_spelling, order)):
        raise Misuse("its two sides declare different orders: give them the same levels")
    labels = value.labels
    present = zip(labels.levels, labels.present(), strict=True)
    ranks = [rank(level) if used else 0 for level, used in present]
    return np.array([*ranks, np.nan])[labels.codes]


def _unranked(value: Any) -> Any:
    """The numbers or times that labels without an order spell. Words have no order."""
    if not isinstance(value, Compared):
        return value
    levels, codes = value.labels.levels, value.labels.codes
    if None not in (numbers := list(map(number_of, levels))):
        return integers.of_levels(numbers, codes)
    if (times := unambiguous_times(list(map(str, levels)))) is not None:
        return times.take(codes.astype(np.intp))
    name = value.name if value.name.isidentifier() else f"`{value.name}`"
    shown = ", ".join(repr(_spelling(level)) for level in levels[:10])
    raise Misuse(
        "it ranks levels that have no declared order. List them all from least to greatest, by "
        f"putting C({name}, levels=[{shown}]), rearranged, in place of {name}, or give the "
        "column an ordered type"
    )


def _spelling(level: Any) -> str:
    """A level's text, which is the same for 1, 1.0, "1" and b"1"."""
    return _ZERO_FRACTION.sub(r"\1", unicodedata.normalize("NFC", str(as_text(level))))


def _required_number(value: Any) -> Any:
    """An operand that is compared with numbers, which may be one in quotes."""
    if isinstance(value, str) and (number := number_of(value)) is None:
        raise Misuse(
            f"it compares numbers with the text {value!r}: write a number, or give the column "
            "the type that is meant"
        )
    return number if isinstance(value, str) else value
