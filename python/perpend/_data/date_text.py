"""Reads text that spells dates. Each shape of text is matched once, and NumPy reads its digits."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags
from perpend._data.number_text import LONGEST
from perpend._data.text_shapes import Shapes, shape_of
from perpend._data.zones import DAY, Integers

#: What a time stands for, from the finest to the coarsest.
Span: TypeAlias = Literal["instant", "day", "month", "quarter", "year"]
SPANS: tuple[Span, ...] = ("instant", "day", "month", "quarter", "year")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_YEAR, _DAY, _GAP = "(?P<year>0000)", "(?P<day>00?)(?:st|nd|rd|th)?", r"(?:[-/]|[.,]? {0,2})"
_CLOCK = (
    r"(?:(?:[T_]|,? {1,2}| at )(?P<hour>00?):(?P<minute>00)"
    r"(?::(?P<second>00)(?:[.,](?P<fraction>0{1,9}))?)?(?:[ \u202f]?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)?))?"
)
#: Patterns for shapes. `first` and `next` are a day and a month in either order.
_SPELLINGS = (
    rf"{_YEAR}(?P<mark>[-/.])(?P<month>00?)(?P=mark)(?P<day>00?){_CLOCK}",
    rf"{_YEAR}(?P<month>00)(?P<day>00)T(?P<hour>00)(?P<minute>00)(?P<second>00)?(?P<zone>Z)?",
    rf"(?P<first>00?)(?P<mark>[-/.]|\. )(?P<next>00?)(?P=mark){_YEAR}{_CLOCK}",
    rf"(?=00[-.]00|00?/)(?P<first>00?)(?P<mark>[-/.])(?P<next>00?)(?P=mark)(?P<short>00){_CLOCK}",
    rf"{_WEEKDAY}{_DAY}{_GAP}{_NAME}{_GAP}(?:{_YEAR}|(?P<short>00)){_CLOCK}",
    rf"{_WEEKDAY}{_NAME}{_GAP}{_DAY}(?:[-/]|,? |,)(?:{_YEAR}|(?P<short>00)){_CLOCK}",
    rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY}{_CLOCK})?",
    rf"{_NAME}(?:{_GAP}{_YEAR}|-(?P<short>00))",
    rf"{_YEAR}(?:[-/](?=00)|M)(?P<month>00?)",
    rf"(?P<month>00)/{_YEAR}",
    rf"{_YEAR}[- ]?Q(?P<quarter>0)",
    rf"Q(?P<quarter>0)[- /]{_YEAR}",
)


class SpeltDates(NamedTuple):
    """What each text says as a date.

    `clock` and `valid` have two rows: for text such as 03/04/2024 the first takes the month to
    come first, and the second the day. For other text they agree.
    """

    #: The seconds from 1970-01-01 00:00 to the reading of the clock.
    clock: Integers
    valid: Flags
    nanoseconds: Integers
    offsets: Integers
    has_offset: Flags
    #: The position of each text's span in `SPANS`, or -1 if it has not the shape of a date.
    spans: Integers
    #: Whether the year has two digits, which leave its century and its place open.
    short_year: Flags


@cache
def _opening() -> re.Pattern[str]:
    """How every spelling starts. One quick match rules out most other text."""
    names = "|".join((*_MONTHS, "mon|tue|wed|thu|fri|sat|sun"))
    digits = r"00?[-/.] ?00?[-/.]|00/0000|0000(?:[-/.M]0|[- ]?Q)|0{8}T|Q0"
    return re.compile(rf"\s*(?:{digits}|0{{0,4}}(?:st|nd|rd|th)?[-/., ]{{0,3}}(?:{names}))", re.I)


@cache
def _candidates() -> re.Pattern[str]:
    """Finds the shapes that start like a date, where a null character precedes each shape."""
    return re.compile(f"\0({_opening().pattern}[^\0]*)", re.IGNORECASE)


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(rf"\s*(?a:{spelling})\s*", re.IGNORECASE) for spelling in _SPELLINGS]


def may_hold_dates(texts: Sequence[str]) -> bool:
    """Whether any text has the shape of a date. One scan settles it for most columns."""
    shapes = shape_of("\0".join(["", *texts]))
    if "00" not in shapes:
        return False
    # Identifiers have few shapes, and dropping the repeats costs less than matching them.
    shapes = "\0" + "\0".join(set(shapes.split("\0")))
    return any(_match(found[1]) for found in _candidates().finditer(shapes))


def spell_dates(texts: Sequence[str]) -> SpeltDates:
    """Read each text as a date, if it is one."""
    return read_shapes(texts, Shapes.of(texts)) or _no_dates(len(texts))


def read_shapes(texts: Sequence[str], shapes: Shapes) -> SpeltDates | None:
    """Read texts as dates, given their shapes. If no shape is that of a date, return None."""
    matches = {i: m for i, s in enumerate(shapes.distinct) if "00" in s and (m := _match(s))}
    if not matches:
        return None
    dates = _no_dates(len(texts))
    for match, members in zip(matches.values(), shapes.members([*matches]), strict=True):
        joined = "".join(map(texts.__getitem__, members.tolist())).encode("ascii", "replace")
        characters = np.frombuffer(joined, np.uint8).reshape(len(members), -1)
        for whole, part in zip(dates, _read_shape(match, characters), strict=True):
            whole[..., members] = part
    return dates


def _match(shape: str) -> re.Match[str] | None:
    if len(shape) > LONGEST or not _opening().match(shape):
        return None
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _patterns())), None)


def _no_dates(count: int) -> SpeltDates:
    return SpeltDates(
        np.zeros((2, count), np.int64),
        np.zeros((2, count), bool),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, bool),
        np.full(count, -1, np.int64),
        np.zeros(count, bool),
    )


def _read_shape(match: re.Match[str], characters: NDArray[np.uint8]) -> tuple[Any, ...]:
    """The fields of `SpeltDates` for texts of one shape, given as a row of characters each."""
    parts = {name: text for name, text in match.groupdict().items() if text}

    def number(name: str, default: int = 0) -> Integers:
        value = np.full(len(characters), 0 if name in parts else default, np.int64)
        for position in range(*match.span(name)) if name in parts else ():
            value = 10 * value + (characters[:, position] - ord("0"))
        return value

    year = number("year") if "year" in parts else 2000 + number("short")
    month = number("month", _MONTHS.index(parts.get("name", "jan")[:3].lower()) + 1)
    if "quarter" in parts:
        month = 3 * number("quarter") - 2
    months, days = np.stack([month, month]), np.stack([number("day", 1)] * 2)
    if "first" in parts:
        months = np.stack([number("first"), number("next")])
        days = months[::-1]
    since_1970 = 12 * (year - 1970) + months - 1
    start, end = ((since_1970 + k).astype("M8[M]").astype("M8[D]").view(np.int64) for k in (0, 1))
    valid = (year > 0) & (months >= 1) & (months <= 12) & (days >= 1) & (days <= end - start)
    if "first" in parts and "short" in parts:
        # The year may come first, as in 99-03-04.
        valid |= (months[1] >= 1) & (months[1] <= 12) & (year > 2000) & (year <= 2031)
    hour, minute, second = number("hour"), number("minute"), number("second")
    if "half" in parts:
        valid &= (hour >= 1) & (hour <= 12)
        hour = hour % 12 + 12 * (parts["half"].lower() == "p")
    offset = 3600 * number("zone_hour") + 60 * number("zone_minute")
    valid &= (hour < 24) & (minute < 60) & (second < 60) & (offset < DAY)
    span: Span = "quarter" if "quarter" in parts else "month"
    if "day" in parts or "first" in parts:
        span = "instant" if "hour" in parts else "day"
    return (
        (start + days - 1) * DAY + 3600 * hour + 60 * minute + second,
        valid,
        number("fraction") * 10 ** (9 - len(parts.get("fraction", ""))),
        -offset if parts.get("sign") == "-" else offset,
        "zone" in parts,
        SPANS.index(span),
        "short" in parts,
    )
