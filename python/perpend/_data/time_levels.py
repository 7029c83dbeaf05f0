"""Single times as the levels of a category, which must not merge where instants differ."""

import datetime
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np

from perpend._data.date_text import Span
from perpend._data.zones import DAY, YEARS_HELD

BILLION = 10**9
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": BILLION}
EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True, order=True, repr=False)
class TimeLevel:
    """A time that Python's own types cannot hold: a period, or one with nanoseconds."""

    #: "instant" (with a zone), "clock" (a date without one), "duration" or "time of day".
    kind: str
    #: Since 1970 for the first two kinds.
    nanoseconds: int
    text: str = field(default="", compare=False)
    #: The seconds by which an instant's clock is ahead of UTC.
    offset: int = field(default=0, compare=False)

    def __repr__(self) -> str:
        return self.text

    def on_clock(self) -> "TimeLevel":
        """An instant as its own clock shows it, without the zone."""
        if self.kind != "instant":
            return self
        return TimeLevel("clock", self.nanoseconds + self.offset * BILLION, self.text)


@singledispatch
def time_key(value: Any) -> TimeLevel | None:
    """What a time of any library has in common with every equal time. Other values give None."""
    # A period cannot be registered like the other types, since that would import pandas.
    if not is_period(value):
        return None
    unit = period_unit(value.freqstr)
    return time_key(np.datetime64(value.asfreq(unit, "start").ordinal, unit))


@time_key.register(TimeLevel)
def _level_key(value: TimeLevel) -> TimeLevel:
    return value


@time_key.register(datetime.timedelta)
def _duration_key(value: datetime.timedelta) -> TimeLevel:
    return TimeLevel("duration", _nanoseconds(value))


@time_key.register(datetime.datetime)
def _datetime_key(value: datetime.datetime) -> TimeLevel | None:
    if value != value:
        return None
    clock = datetime.datetime.combine(value.date(), value.time())
    total = _nanoseconds(clock - EPOCH) + getattr(value, "nanosecond", 0)
    if (offset := value.utcoffset()) is None:
        return TimeLevel("clock", total)
    return TimeLevel("instant", total - _nanoseconds(offset), "", int(offset.total_seconds()))


@time_key.register(datetime.date)
def _date_key(value: datetime.date) -> TimeLevel:
    return TimeLevel("clock", _nanoseconds(value - EPOCH.date()))


@time_key.register(datetime.time)
def _time_of_day_key(value: datetime.time) -> TimeLevel | None:
    if value.tzinfo is not None:
        return None
    return TimeLevel("time of day", _nanoseconds(datetime.datetime.combine(EPOCH, value) - EPOCH))


@time_key.register(np.datetime64)
@time_key.register(np.timedelta64)
def _numpy_key(value: Any) -> TimeLevel | None:
    if np.isnat(value):
        return None
    seconds = value.astype(f"{value.dtype.kind}8[s]")
    rest = (value - seconds).astype("m8[ns]").astype(np.int64)
    total = int(seconds.astype(np.int64)) * BILLION + int(rest)
    return TimeLevel("clock" if value.dtype.kind == "M" else "duration", total)


def printable(level: Any) -> Any:
    """A level whose repr suits a message, and can be copied into a formula: a time becomes text."""
    return str(level) if time_key(level) else level


def is_period(value: Any) -> bool:
    """Whether the value is a pandas period."""
    return type(value).__name__ == "Period" and hasattr(value, "freqstr")


def period_unit(frequency: str) -> Any:
    """A unit in which the starts of pandas periods are whole numbers."""
    base = frequency.lstrip("0123456789")
    return base if base in ("ms", "us", "ns") else "s"


def _nanoseconds(duration: datetime.timedelta) -> int:
    seconds = DAY * duration.days + duration.seconds
    return seconds * BILLION + 1000 * duration.microseconds + getattr(duration, "nanoseconds", 0)


def instant_level(seconds: int, nanoseconds: int, offset: int | None, span: Span) -> object:
    """The level for an instant. Its text is what pandas prints."""
    kind, total = "clock" if offset is None else "instant", seconds * BILLION + nanoseconds
    if seconds + (offset or 0) not in YEARS_HELD:
        return TimeLevel(kind, total, f"{seconds}.{nanoseconds:09} s from 1970")
    value = EPOCH + datetime.timedelta(0, seconds + (offset or 0), nanoseconds // 1000)
    if span == "day":
        return value.date()
    if span != "instant":
        part = {"month": f"-{value.month:02}", "quarter": f"Q{(value.month + 2) // 3}", "year": ""}
        return TimeLevel(kind, total, f"{value.year:04}{part[span]}")
    if offset is not None:
        # Python takes the two readings of a repeated hour for equal if they share a named zone.
        value = value.replace(tzinfo=datetime.timezone(datetime.timedelta(0, offset)))
    if not nanoseconds % 1000:
        return value
    text = value.isoformat(" ", "seconds")
    return TimeLevel(kind, total, f"{text[:19]}.{nanoseconds:09}{text[19:]}", offset or 0)


def duration_level(seconds: int, nanoseconds: int) -> object:
    """The level for a duration."""
    if abs(seconds) >= DAY * datetime.timedelta.max.days:
        return TimeLevel(
            "duration", seconds * BILLION + nanoseconds, f"{seconds}.{nanoseconds:09} s"
        )
    if not nanoseconds % 1000:
        return datetime.timedelta(0, seconds, nanoseconds // 1000)
    text = f"{datetime.timedelta(0, seconds)}.{nanoseconds:09}"
    return TimeLevel("duration", seconds * BILLION + nanoseconds, text)


def time_of_day_level(nanoseconds: int) -> object:
    """The level for a clock time, so many nanoseconds after midnight."""
    value = (EPOCH + datetime.timedelta(microseconds=nanoseconds // 1000)).time()
    if not nanoseconds % 1000:
        return value
    return TimeLevel("time of day", nanoseconds, f"{value:%H:%M:%S}.{nanoseconds % BILLION:09}")
