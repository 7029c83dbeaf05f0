"""What a formula can do with times: subtract them, compare them, and turn them into numbers."""

import datetime
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Floats
from perpend._data.date_text import spell_dates
from perpend._data.time_columns import read_times
from perpend._data.time_levels import BILLION
from perpend._data.times import Times
from perpend._formula.errors import Misuse

#: The functions whose values are whole numbers.
CALENDAR = ("year", "quarter", "month", "weekday")
TIME_ADVICE = (
    "times have no unit as numbers. Write days(d) for a date d, days(end - start) for a "
    "duration, or year(d), quarter(d), month(d) or weekday(d), and compute with those"
)


def _time_function(name: str) -> Callable[[Any], Floats]:
    """The function of a formula that calls the method `name` of `Times`."""

    def function(value: Any, /) -> Floats:
        times = read_times(value) if isinstance(value, np.ndarray) else value
        if not isinstance(times, Times):
            held = "numbers" if np.asarray(value).dtype.kind in "biuf" else "text or categories"
            raise Misuse(
                f"{name}() takes times, not {held}. Convert the column before the fit, as in "
                "pandas.to_datetime(data['d'].astype(str), format='%Y%m%d') with its own format, "
                f"or use it without {name}()"
            )
        numbers: Floats = getattr(times, name)()
        return numbers

    function.__name__ = function.__qualname__ = name
    return function


TIME_FUNCTIONS = {name: _time_function(name) for name in ("days", *CALENDAR)}


def unambiguous_times(texts: Sequence[str]) -> Times | None:
    """The times that some texts spell, or None unless each is a date with only one reading."""
    dates = spell_dates(texts)
    times = Times.of_spelt(dates)
    is_clear = not times.missing.any() and (dates.clock[0] == dates.clock[1]).all()
    return times if is_clear and len(texts) else None


def time_operand(value: Any) -> Times | str:
    """The other operand of times. A single date, of whatever type, becomes its text."""
    if isinstance(value, Times):
        return value
    if isinstance(value, str | datetime.date | np.datetime64):
        return str(value)
    raise Misuse(f"{TIME_ADVICE}. A date goes in quotes, as in I(d >= '2024-03-04')")


def subtract_times(left: Any, right: Any) -> Times:
    """The exact difference of two operands, of which at least one holds times."""
    if isinstance(left, Times):
        return left.minus(time_operand(right))
    # The date is read in the column's zone, so this negates the column minus the date.
    gap: Times = right.minus(time_operand(left))
    zero = gap.minus(gap)
    return zero.minus(gap)


def as_numpy(times: Times) -> NDArray[Any]:
    """Times in UTC for the caller's functions, in microseconds unless that would round them."""
    unit, scale = ("ns", BILLION) if (times.nanoseconds % 1000).any() else ("us", 10**6)
    if np.abs(times.seconds).max(initial=0) >= 2**63 // scale:
        raise Misuse("the times span more than NumPy can hold: pass days() of them")
    ticks = times.seconds * scale + times.nanoseconds // (BILLION // scale)
    array: NDArray[Any] = ticks.view(f"{'m' if times.is_duration else 'M'}8[{unit}]")
    array[times.missing] = "NaT"
    return array
