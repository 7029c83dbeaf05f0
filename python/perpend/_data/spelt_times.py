"""Reads labels whose text spells dates as times, and finds a time among levels."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from perpend._base.errors import InputError
from perpend._data.census import Census, as_texts
from perpend._data.date_text import may_hold_dates, spell_dates
from perpend._data.labels import Labels
from perpend._data.refusals import Subject
from perpend._data.time_levels import BILLION, TimeLevel, instant_level, time_key
from perpend._data.times import Times


class SpeltInstant(NamedTuple):
    """The label that all the spellings of one time share."""

    zoned: int
    seconds: int
    nanoseconds: int

    def key(self, offset: int = 0) -> TimeLevel:
        """What `time_key` gives for the time."""
        total = self.seconds * BILLION + self.nanoseconds
        return TimeLevel("instant" if self.zoned else "clock", total, "", offset)

    def __str__(self) -> str:
        offset = 0 if self.zoned else None
        time = instant_level(self.seconds, self.nanoseconds, offset, "instant")
        return str(time).removesuffix(" 00:00:00")


def spelt_times(
    labels: Labels, subject: Subject, offset: int = 0, day_first: bool | None = None
) -> Times:
    """Convert labels that must all spell dates. `day_first` is their order, if it is known."""
    kind = Census.of(labels, offset).time_kind(subject, day_first)
    # The blank at the end gives a missing time to the code -1.
    dates = spell_dates([*as_texts(labels.levels), ""])
    return Times.of_spelt(dates, bool(kind.day_first)).take(labels.codes.astype(np.intp))


def as_dates(levels: Sequence[Any]) -> tuple[Labels, bool | None] | None:
    """Label each level by its time, and say if days come first. All must be clear dates in text."""
    if not _has_text(levels) or not may_hold_dates(as_texts(levels[:1])):
        return None
    levels = list(levels)
    # Anything can be a label, so text that makes no clear column of dates stays text.
    with suppress(InputError):
        census = Census.of(Labels(np.arange(len(levels), dtype=np.int32), levels))
        day_first = census.time_kind(Subject("")).day_first
        times = Times.of_spelt(spell_dates(as_texts(levels)), bool(day_first))
        return None if times.missing.any() else (times.labels(), day_first)
    return None


def one_label_per_instant(labels: Labels) -> Labels:
    """Merge the spellings of each time. Each level is read by itself, so that chunks agree."""
    if not _has_text(labels.levels):
        return labels
    levels = list(labels.levels)
    if not (times := _clear_times(as_texts(levels), None)):
        return labels
    merged = [
        SpeltInstant(*times[code][:3]) if code in times else level
        for code, level in enumerate(levels)
    ]
    code_of = {level: code for code, level in enumerate(dict.fromkeys(merged))}
    return labels._replace(
        codes=labels.recode([*map(code_of.__getitem__, merged)]), levels=[*code_of]
    )


class TimeIndex:
    """Finds the level for a time, whatever its library, zone or unit, and also for its text."""

    def __init__(self, levels: Sequence[Any], day_first: bool | None = None) -> None:
        self._day_first = day_first
        self._codes: dict[TimeLevel, int | None] = {}
        for code, key in _keys(levels, day_first).items():
            # A time without a zone is read in the levels' zone, unless their clocks repeat it.
            for alias in {key, key.on_clock()}:
                self._codes[alias] = None if alias in self._codes else code
        self._has_zones = any(key.kind == "instant" for key in self._codes)

    def find(self, values: Sequence[Any]) -> list[int | None]:
        """The position among the levels of each value, or None."""
        found: list[int | None] = [None] * len(values)
        if self._codes:
            for position, key in _keys(values, self._day_first).items():
                # Levels without a zone count as UTC, and so match no time of another zone.
                code = self._codes.get(key)
                if code is None and not key.offset and not self._has_zones:
                    code = self._codes.get(key.on_clock())
                found[position] = code
        return found


def _has_text(levels: Sequence[Any]) -> bool:
    # Sorted levels have their text last.
    return bool(levels) and isinstance(levels[-1], str)


def _keys(values: Sequence[Any], day_first: bool | None) -> dict[int, TimeLevel]:
    """The time that each value is or spells, by its position."""
    if day_first is None and (dates := as_dates(values)):
        day_first = dates[1]
    times = _clear_times([value if isinstance(value, str) else "" for value in values], day_first)
    keys = {i: SpeltInstant(*time[:3]).key(time[3]) for i, time in times.items()}
    return keys | {i: key for i, key in enumerate(map(time_key, values)) if key}


def _clear_times(texts: Sequence[str], day_first: bool | None) -> dict[int, tuple[int, ...]]:
    """For each clear date: whether it has a zone, and its seconds, nanoseconds and offset."""
    if not may_hold_dates(texts):
        return {}
    dates = spell_dates(texts)
    clock, clear = dates.clock[int(bool(day_first))], dates.valid[int(bool(day_first))]
    if day_first is None:
        clear = dates.valid.all(axis=0) & (dates.clock[0] == dates.clock[1])
    found = np.flatnonzero(clear & ~dates.short_year)
    parts = (dates.has_offset, clock - dates.offsets, dates.nanoseconds, dates.offsets)
    rows = zip(*(part[found].tolist() for part in parts), strict=True)
    return dict(zip(found.tolist(), rows, strict=True))
