"""Single times as the levels of a category, which must not merge where instants differ."""

import datetime
from dataclasses import dataclass, field

from perpend._data.date_text import Span

BILLION = 10**9
EPOCH = datetime.datetime(1970, 1, 1)
#: The seconds since 1970 of the years 1 to 9999, which Python's datetime holds.
_YEARS_HELD = range(-62_135_596_800, 253_402_300_800)


@dataclass(frozen=True, order=True, repr=False)
class TimeLevel:
    """A time that Python's own types cannot hold: a period, or one with nanoseconds."""

    #: "instant" (with a zone), "clock" (a date without one), "duration" or "time of day".
    kind: str
    #: Since 1970 for the first two kinds.
    nanoseconds: int
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def instant_level(seconds: int, nanoseconds: int, offset: int | None, span: Span) -> object:
    """The level for an instant. Its text is what pandas prints."""
    kind, total = "clock" if offset is None else "instant", seconds * BILLION + nanoseconds
    if seconds + (offset or 0) not in _YEARS_HELD:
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
    return TimeLevel(kind, total, f"{text[:19]}.{nanoseconds:09}{text[19:]}")


def duration_level(seconds: int, nanoseconds: int) -> object:
    """The level for a duration."""
    if not nanoseconds % 1000:
        return datetime.timedelta(0, seconds, nanoseconds // 1000)
    text = f"{datetime.timedelta(0, seconds)}.{nanoseconds:09}"
    return TimeLevel("duration", seconds * BILLION + nanoseconds, text)
