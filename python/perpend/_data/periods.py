"""Puts the labels of a time variable in order, and says how far apart they are."""

import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Positions
from perpend._base.errors import InputError
from perpend._data.level_array import LevelArray, TimeArray, labels_at
from perpend._data.number_text import LONGEST, PLAIN
from perpend._data.spelt_times import SpeltInstant, as_dates
from perpend._data.time_levels import time_key


def order_periods(
    labels: Sequence[Any], observed: Positions, title: str, longest_step: int
) -> tuple[Positions, Positions]:
    """The observed codes in time order, and the step from each to the next, up to a limit.

    Whole numbers are as far apart as their values, whatever their type, since one missing value
    turns a column of integers into floats. Other times are one step apart.
    """
    steps: NDArray[Any] = np.ones(max(len(observed) - 1, 0), np.int64)
    if isinstance(labels, TimeArray):
        return observed, steps
    levels = labels_at(labels, observed)
    values = levels.values
    if values.dtype == object:
        if (numbers := _numbers(values)) is None:
            return observed[_in_order(levels, _instants(values, title), title)], steps
        values = numbers
    if values.dtype.kind not in "iu" and (np.abs(values) == np.inf).any():
        raise InputError(f"{title} is infinite in some row: give each row a finite time")
    order = _in_order(levels, values, title)
    if values.dtype.kind == "i":
        # Unsigned differences cannot overflow.
        steps = np.diff(values[order].view(np.uint64))
    elif (np.floor(values) == values).all():
        with np.errstate(over="ignore"):
            steps = np.diff(values[order])
    return observed[order], np.minimum(steps, longest_step).astype(np.int64)


def _in_order(levels: LevelArray, values: NDArray[Any], title: str) -> Positions:
    order = np.argsort(values)
    ascending = values[order]
    for tie in np.flatnonzero(ascending[1:] == ascending[:-1])[:1]:
        first, second = levels.take(order[tie : tie + 2])
        raise InputError(
            f"{title} spells one time as both {shown(first)} and {shown(second)}: spell them alike"
        )
    return order


def _numbers(levels: NDArray[Any]) -> NDArray[Any] | None:
    """The levels as exact numbers, if each is one or spells one."""
    numbers: list[Any] = []
    plain = re.compile(PLAIN, re.ASCII)
    for level in levels:
        if isinstance(level, str) and len(level) <= LONGEST and plain.fullmatch(level.strip()):
            numbers.append(int(level) if level.strip().lstrip("+-").isdigit() else float(level))
        elif isinstance(level, Real | Decimal) and not isinstance(level, np.timedelta64):
            numbers.append(level)
        else:
            return None
    return np.array(numbers, object)


def _instants(levels: NDArray[Any], title: str) -> NDArray[Any]:
    """The levels as nanoseconds. All must be times of one kind, or text that spells them."""
    times = levels.tolist()
    if texts := [i for i, level in enumerate(times) if isinstance(level, str)]:
        if (dates := as_dates(levels[texts].tolist())) is None:
            raise _not_times(title, levels[texts[0]])
        for position, code in zip(texts, dates[0].codes.tolist(), strict=True):
            times[position] = dates[0].levels[code]
    keys = [time.key() if isinstance(time, SpeltInstant) else time_key(time) for time in times]
    nanoseconds = []
    for level, key in zip(levels, keys, strict=True):
        if key is None or keys[0] is None:
            raise _not_times(title, level)
        if key.kind != keys[0].kind:
            raise InputError(
                f"{title} holds {shown(levels[0])} and {shown(level)}, which have no order: give "
                "all the times one type, and a zone to all of them or to none"
            )
        nanoseconds.append(key.nanoseconds)
    return np.array(nanoseconds, object)


def _not_times(title: str, level: Any) -> InputError:
    return InputError(
        f"{title} holds values such as {shown(level)}, whose order in time is not clear: give "
        "numbers or dates, and for dates in a file whose day and month could be swapped, their "
        "format, with File(path, date_format=...) or --date-format"
    )


def shown(level: Any) -> str:
    """A label as a message shows it."""
    return repr(level) if isinstance(level, str) else str(level)
