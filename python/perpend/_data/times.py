"""Columns of instants or durations, held exactly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Flags, Floats, Positions
from perpend._base.errors import InputError
from perpend._data.date_text import SPANS, Span, SpeltDates, spell_dates
from perpend._data.labels import Labels
from perpend._data.time_levels import BILLION, TICKS_PER_SECOND, duration_level, instant_level
from perpend._data.zones import (
    DAY,
    OWN_OFFSETS,
    Integers,
    offset_name,
    offsets_at,
    offsets_of_clock,
)


class TimeKind(NamedTuple):
    """What a fit keeps of a column of times, so that it reads other rows alike."""

    is_duration: bool = False
    zone: str | None = None
    #: Whether text such as 03/04/2024 has the day first, if the fitted text showed that.
    day_first: bool | None = None


@dataclass(frozen=True, eq=False)
class Times:
    """Instants since 1970-01-01 UTC, or durations, as whole seconds plus nanoseconds.

    One 64-bit count of nanoseconds would span only 584 years. Times without a zone count as UTC.
    A missing row holds zeros. Columns of one row combine with columns of any length.
    """

    seconds: Integers
    #: From 0 to 999,999,999.
    nanoseconds: Integers
    missing: Flags
    is_duration: bool = False
    zone: str | None = None
    span: Span = "instant"
    #: Each row's seconds ahead of UTC, if the zone is `OWN_OFFSETS`.
    own_offsets: Integers | None = None

    @classmethod
    def of_ticks(cls, ticks: Integers, unit: str, missing: Flags, **kind: Any) -> "Times":
        """Times from counts of a unit: "D", "s", "ms", "us" or "ns"."""
        ticks = np.where(missing, 0, ticks).astype(np.int64, copy=False)
        if unit == "D":
            return cls(ticks * DAY, np.zeros_like(ticks), missing, **kind)
        seconds, rest = np.divmod(ticks, TICKS_PER_SECOND[unit])
        return cls(seconds, rest * (BILLION // TICKS_PER_SECOND[unit]), missing, **kind)

    @classmethod
    def of_seconds(cls, seconds: Floats, kind: TimeKind) -> "Times":
        """Times of a fitted kind, from finite seconds since 1970-01-01 UTC."""
        whole, fraction = np.divmod(seconds, 1)
        parts = whole.astype(np.int64), np.minimum(fraction * BILLION, BILLION - 1).astype(np.int64)
        zone = None if kind.zone == OWN_OFFSETS else kind.zone
        return cls(*parts, np.zeros(len(seconds), bool), kind.is_duration, zone)

    @classmethod
    def of_spelt(cls, dates: SpeltDates, day_first: bool = False) -> "Times":
        """The times that some texts spell. Text that is no date is missing."""
        valid = dates.valid[int(day_first)] & ~dates.short_year
        offsets = np.where(valid, dates.offsets, 0)
        seconds = np.where(valid, dates.clock[int(day_first)] - offsets, 0)
        span = SPANS[dates.spans[valid].min(initial=len(SPANS) - 1)]
        times = cls(seconds, np.where(valid, dates.nanoseconds, 0), ~valid, span=span)
        return times.with_offsets(offsets) if dates.has_offset[valid].any() else times

    def with_offsets(self, offsets: Integers) -> "Times":
        """The same instants, on clocks that are so many seconds ahead of UTC in each row."""
        stated = offsets[~self.missing]
        zone = offset_name(int(stated[0])) if (stated == stated[0]).all() else OWN_OFFSETS
        return replace(self, zone=zone, own_offsets=offsets if zone == OWN_OFFSETS else None)

    def __len__(self) -> int:
        return len(self.seconds)

    def take(self, rows: Positions) -> "Times":
        """Some of the rows."""
        return replace(
            self,
            seconds=self.seconds[rows],
            nanoseconds=self.nanoseconds[rows],
            missing=self.missing[rows],
            own_offsets=None if self.own_offsets is None else self.own_offsets[rows],
        )

    def conform(self, kind: TimeKind, title: str) -> "Times":
        """These times in the zone of a fitted column. Times without a zone are read in it."""
        if self.missing.all():
            return replace(self, is_duration=kind.is_duration, zone=None, own_offsets=None)
        if self.is_duration != kind.is_duration:
            fitted = "durations" if kind.is_duration else "dates"
            raise InputError(f"{title} held {fitted} in the fit: give it {fitted} here too")
        if self.zone == kind.zone or (self.zone and kind.zone == OWN_OFFSETS):
            return self
        if kind.zone is None and self.offsets()[~self.missing].any():
            raise InputError(f"{title} had no time zone in the fit: remove its zone here too")
        if self.zone is not None:
            return replace(self, zone=kind.zone, own_offsets=None)
        if kind.zone is None or kind.zone == OWN_OFFSETS:
            raise InputError(f"{title} had offsets from UTC in the fit: give it a zone here too")
        return self._read_in(kind.zone)

    def days(self) -> Floats:
        """Days since 1970-01-01 UTC, or of a duration, correctly rounded. Missing rows give NaN."""
        # A quotient of two exact floats is correctly rounded, and so is one of Python's integers.
        scale = next(k for k in TICKS_PER_SECOND.values() if self._is_whole_in(k))
        exact = np.abs(self.seconds) < 2**53 // scale - 1
        ticks = np.where(exact, self.seconds, 0) * scale + self.nanoseconds // (BILLION // scale)
        days: Floats = ticks / (DAY * scale)
        if not exact.all():
            total = self.seconds[~exact].astype(object) * BILLION + self.nanoseconds[~exact]
            days[~exact] = total / (DAY * BILLION)
        days[self.missing] = np.nan
        return days

    def year(self) -> Floats:
        """The year in the column's zone. Every part of a missing date is NaN."""
        return self._with_gaps(self._months() // 12 + 1970)

    def quarter(self) -> Floats:
        """The quarter in the column's zone, from 1 to 4."""
        return self._with_gaps(self._months() % 12 // 3 + 1)

    def month(self) -> Floats:
        """The month in the column's zone, from 1 to 12."""
        return self._with_gaps(self._months() % 12 + 1)

    def weekday(self) -> Floats:
        """The day of the week in the column's zone, from 0 for Monday to 6."""
        return self._with_gaps((self._dates() + 3) % 7)

    def minus(self, other: "Times | str") -> "Times":
        """The exact difference. It is an instant only for an instant minus a duration."""
        left, right = self._aligned(other) if isinstance(other, str) else (self, other)
        if not right.is_duration:
            left._check_like(right)
        missing = left.missing | right.missing
        borrow, nanoseconds = np.divmod(left.nanoseconds - right.nanoseconds, BILLION)
        seconds = left.seconds - right.seconds + borrow
        parts = np.where(missing, 0, seconds), np.where(missing, 0, nanoseconds), missing
        if left.is_duration == right.is_duration:
            return Times(*parts, is_duration=True)
        return Times(*parts, zone=left.zone, own_offsets=left.own_offsets)

    def compare(self, relation: Callable[[Any, int], Any], other: "Times | str") -> Flags:
        """Apply a relation such as `operator.ge`. It is false where either side is missing."""
        left, right = self._aligned(other) if isinstance(other, str) else (self, other)
        left._check_like(right)
        gap = left.minus(right)
        sign = np.where(gap.seconds == 0, np.sign(gap.nanoseconds), np.sign(gap.seconds))
        holds: Flags = relation(sign, 0) & ~gap.missing
        return holds

    def labels(self) -> Labels:
        """One label for each instant or duration, in time order."""
        codes, distinct = self.distinct()
        return Labels(codes, distinct.levels())

    def distinct(self) -> tuple[Codes, "Times"]:
        """The rank of each row, or -1 if it is missing, and the distinct times in order."""
        known = np.flatnonzero(~self.missing)
        key = self.seconds[known]
        if self.nanoseconds.any():
            key = np.unique(key, return_inverse=True)[1] * BILLION + self.nanoseconds[known]
        distinct, inverse = np.unique(key, return_inverse=True)
        codes, row_of_level = np.full(len(self), -1, np.int32), np.empty(len(distinct), np.intp)
        codes[known], row_of_level[inverse] = inverse, known
        return codes, self.take(row_of_level)

    def levels(self) -> list[Any]:
        """Each row as the level of a category. No row may be missing."""
        seconds, nanoseconds = self.seconds.tolist(), self.nanoseconds.tolist()
        if self.is_duration:
            return list(map(duration_level, seconds, nanoseconds))
        offsets = [None] * len(self) if self.zone is None else self.offsets().tolist()
        return list(map(instant_level, seconds, nanoseconds, offsets, [self.span] * len(self)))

    def offsets(self) -> Integers:
        """How many seconds each row's clock is ahead of UTC."""
        if self.own_offsets is not None:
            return self.own_offsets
        return offsets_at(self.seconds, self.zone or "UTC")

    def _is_whole_in(self, ticks_per_second: int) -> bool:
        return not (self.nanoseconds % (BILLION // ticks_per_second)).any()

    def _dates(self) -> Integers:
        if self.is_duration:
            raise InputError("a duration has no year, quarter, month or weekday: use days()")
        return (self.seconds + self.offsets()) // DAY

    def _months(self) -> Integers:
        return self._dates().view("M8[D]").astype("M8[M]").view(np.int64)

    def _with_gaps(self, values: Integers) -> Floats:
        return np.where(self.missing, np.nan, values)

    def _aligned(self, text: str) -> tuple["Times", "Times"]:
        """This column and a date, which is read in the column's zone unless it has an offset."""
        dates = spell_dates([text])
        is_ambiguous = dates.valid.all() and dates.clock[0, 0] != dates.clock[1, 0]
        other = Times.of_spelt(dates, day_first=not dates.valid[0, 0])
        if other.missing[0] or is_ambiguous:
            raise InputError(
                f"{text!r} is not a clear date: write it as in '2024-03-04' or '2024-03-04 09:30'"
            )
        if self.zone is None or other.zone is not None:
            return self, other
        if self.own_offsets is not None:
            clock = self.seconds + self.own_offsets
            return Times(clock, self.nanoseconds, self.missing), other
        return self, other._read_in(self.zone)

    def _read_in(self, zone: str) -> "Times":
        """The instants at which a zone's clocks show these times."""
        offsets, once = offsets_of_clock(self.seconds, zone)
        # A day starts at its first instant, even where the clocks change at midnight.
        if self.span == "instant" and len(unclear := np.flatnonzero(~once & ~self.missing)):
            (shown,) = self.take(unclear[:1]).levels()
            raise InputError(
                f"the clocks of {zone} skip or repeat {shown}: add its offset from UTC"
            )
        return replace(self, seconds=np.where(self.missing, 0, self.seconds - offsets), zone=zone)

    def _check_like(self, other: "Times") -> None:
        if self.is_duration != other.is_duration:
            raise InputError("a duration cannot be set against a date: use days() on the duration")
        if self.missing.all() or other.missing.all():
            return
        if (self.zone is None) != (other.zone is None):
            raise InputError(
                "a time with a zone cannot be set against one without: give both a zone, or neither"
            )
