"""Puts rows in the order of a column, and finds the window that ends at each."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Flags, Positions
from perpend._base.errors import InputError
from perpend._data.census import Census
from perpend._data.columns import as_numbers, read_typed
from perpend._data.labels import Labels
from perpend._data.native import as_vector
from perpend._data.observations import bad_value, column_title
from perpend._data.refusals import Subject
from perpend._data.spelt_times import spelt_times
from perpend._data.time_levels import BILLION
from perpend._data.times import Times


class WindowLength(NamedTuple):
    """A number of rows, or a duration. With neither, a window has all the rows so far."""

    rows: int | None = None
    nanoseconds: int | None = None


class Timeline(NamedTuple):
    """The column along which windows move."""

    name: str
    column: Times | Labels | NDArray[Any]
    #: Numbers in the column's order, and the nanoseconds in one of their units if they are times.
    ticks: NDArray[Any]
    tick: int | None
    missing: Flags

    @classmethod
    def read(cls, values: Any, name: str, missing: str) -> "Timeline":
        """Read times, text that spells them, numbers or an ordered category."""
        subject = Subject(column_title(name), name)
        column = read_typed(values, subject)
        if isinstance(column, Labels) and not column.ordered:
            column = _as_ordered(column, subject)
        if isinstance(column, Times):
            timeline = cls(name, column, *_ticks(column), column.missing)
        elif isinstance(column, Labels):
            timeline = cls(name, column, column.codes, None, column.codes < 0)
        else:
            numbers = as_vector(column, subject.title).copy()
            for row in np.flatnonzero(np.isinf(numbers))[:1].tolist():
                raise bad_value(subject.title, math.inf, row)
            timeline = cls(name, numbers, numbers, None, np.isnan(numbers))
        if missing == "raise" and timeline.missing.any():
            raise bad_value(subject.title, math.nan, int(timeline.missing.argmax()))
        return timeline

    def values(self) -> NDArray[Any]:
        """The column, as a table shows it."""
        if isinstance(self.column, np.ndarray):
            return self.column
        labels = self.column.labels() if isinstance(self.column, Times) else self.column
        return np.fromiter([*labels.levels, None], object).take(labels.codes)


class WindowBounds(NamedTuple):
    """The window of the input row ``order[k]`` has the rows ``order[starts[k]:ends[k]]``.

    Rows that lack their group or their time come first, and have empty windows.
    """

    #: None if the input is in order.
    order: Positions | None
    starts: Positions
    ends: Positions
    n_unplaced: int


def find_windows(
    n_rows: int, length: WindowLength, timeline: Timeline | None, groups: Codes | None
) -> WindowBounds:
    """Sort the rows by group and time, keeping the order of ties, and bound each one's window."""
    if length.nanoseconds is not None and timeline is not None and timeline.tick is None:
        raise InputError(
            f"a window of time needs dates or times, which {column_title(timeline.name)} does not "
            "hold: convert it, or give the window as a number of rows"
        )
    if timeline is not None and timeline.missing.any():
        groups = np.where(timeline.missing, np.int32(-1), np.int32(0) if groups is None else groups)
    order = _sort_order(None if timeline is None else timeline.ticks, groups)
    ends, n_unplaced = np.arange(1, n_rows + 1), 0
    firsts: Positions | int = 0
    if groups is not None:
        groups = groups if order is None else groups[order]
        sizes = np.bincount(groups + 1)
        firsts, n_unplaced = (np.cumsum(sizes) - sizes).repeat(sizes), int(sizes[0])
    if length.rows is not None:
        starts = ends - min(length.rows, n_rows)
        np.maximum(starts, firsts, out=starts)
    else:
        starts = np.zeros(n_rows, np.int64) + firsts
        if timeline is not None and n_unplaced < n_rows:
            placed = slice(n_unplaced, None)
            ticks = timeline.ticks if order is None else timeline.ticks[order]
            max_lag = None
            if length.nanoseconds is not None and timeline.tick is not None:
                max_lag = min((length.nanoseconds - 1) // timeline.tick, int(ticks.max()))
            placed_groups = None if groups is None else groups[placed]
            time_starts, time_ends = _time_bounds(ticks[placed], placed_groups, max_lag)
            ends[placed] = time_ends + n_unplaced
            if time_starts is not None:
                starts[placed] = time_starts + n_unplaced
    starts[:n_unplaced] = ends[:n_unplaced] = n_unplaced
    return WindowBounds(order, starts, ends, n_unplaced)


def _time_bounds(
    ticks: NDArray[Any], groups: Codes | None, max_lag: int | None
) -> tuple[Positions | None, Positions]:
    """Where the window of each sorted row starts and ends, within its group.

    It starts at most `max_lag` ticks earlier, and ends after the last row of the same time.
    """
    is_last = np.append(ticks[1:] != ticks[:-1], True)
    if groups is not None:
        is_last[:-1] |= groups[1:] != groups[:-1]
    tie_ends = np.flatnonzero(is_last) + 1
    ends = tie_ends.repeat(np.diff(tie_ends, prepend=0))
    if max_lag is None:
        return None, ends
    if groups is None:
        return np.searchsorted(ticks, ticks - max_lag), ends
    # A group and the rank of a time fit in one 64-bit key. A group and nanoseconds would not.
    distinct, ranks = np.unique(ticks, return_inverse=True)
    earliest = np.searchsorted(distinct, distinct - max_lag)
    offsets = groups * np.int64(len(distinct))
    return np.searchsorted(offsets + ranks, offsets + earliest[ranks]), ends


def _sort_order(ticks: NDArray[Any] | None, groups: Codes | None) -> Positions | None:
    if groups is None:
        is_sorted = ticks is None or (ticks[1:] >= ticks[:-1]).all()
    else:
        rises = groups[1:] > groups[:-1]
        stays = groups[1:] == groups[:-1]
        is_sorted = (rises | (stays if ticks is None else stays & (ticks[1:] >= ticks[:-1]))).all()
    if is_sorted:
        return None
    order = None if ticks is None else np.argsort(ticks, kind="stable")
    if groups is None:
        return order
    # NumPy's stable sort takes linear time on 16-bit keys.
    keys = groups.astype(np.int16) if groups.max() < 2**15 else groups
    if order is None:
        return np.argsort(keys, kind="stable")
    return order[np.argsort(keys[order], kind="stable")]


def _ticks(times: Times) -> tuple[NDArray[Any], int]:
    """The times as whole ticks since the earliest second, and the nanoseconds in one tick."""
    known = times.seconds[~times.missing]
    seconds = np.where(times.missing, 0, times.seconds - (known.min() if len(known) else 0))
    if not times.nanoseconds.any():
        return seconds, BILLION
    tick = next(unit for unit in (10**6, 10**3, 1) if not (times.nanoseconds % unit).any())
    if (int(seconds.max()) + 1) * (BILLION // tick) >= 2**63:
        seconds = seconds.astype(object)
    return seconds * (BILLION // tick) + times.nanoseconds // tick, tick


def _as_ordered(labels: Labels, subject: Subject) -> Times | NDArray[Any]:
    """Convert labels that spell numbers or dates. Other labels have no order to follow."""
    labels = labels._replace(declared=False)
    verdict = Census.of(labels).verdict(subject)
    if verdict == "numbers":
        return as_numbers(labels, subject)
    if verdict == "category":
        raise InputError(
            f"{subject.title} holds labels such as {labels.levels[0]!r}, whose order in time is "
            "not clear: give dates, numbers or an ordered category"
        )
    return spelt_times(labels, subject)
