"""The windows of one table, and what `Fits` needs of them."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._api.many.faults import HARMLESS_INFLATION
from perpend._api.many.fit_set import as_position
from perpend._api.many.partition import Partition, subset
from perpend._api.many.row_fits import Coefficients, RowFits
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._data.columns import read_numbers
from perpend._data.frames import Frame
from perpend._data.native import as_vector
from perpend._data.places import RowError
from perpend._data.timeline import Timeline, WindowBounds
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._engine.windows import solve_windows
from perpend._inference.stacked import StackedEstimates, check_nobs

#: The rows are checked for edits in blocks of this many, so that one fit reads few beyond its own.
_CHECKED_ROWS = 2048


class WindowPlan(NamedTuple):
    """Which rows each window has, and the labels that decided it."""

    bounds: WindowBounds
    min_rows: int
    partition: Partition | None
    timeline: Timeline | None
    description: str

    def solve(self, rows: MemoryRows, settings: Settings) -> tuple[StackedEstimates, Floats]:
        """Solve every window, and also give the sum of its variance inflations."""
        found, nobs = self._run(rows, settings, remainders=False)
        evenness = found["evenness"] if rows.weighted else np.ones(len(nobs))
        return StackedEstimates.from_core(found, nobs, evenness), found["inflation"]

    def coefficients(self, rows: MemoryRows, settings: Settings) -> Coefficients:
        """Solve every window again, for its coefficients in two floats."""
        found, _ = self._run(rows, settings, remainders=True)
        return found["coef"], found["remainders"]

    def _run(
        self, rows: MemoryRows, settings: Settings, remainders: bool
    ) -> tuple[dict[str, Any], Positions]:
        """The core's results, and the number of observations in each window."""
        order, starts, ends, _ = self.bounds
        selection, weights = order, rows.observations.weights
        if order is not None or weights is not None:
            # The core reads these rows out of order and skips weight 0, so they are checked first.
            rows.check_values()
        if (counted := self.counted(rows)) is not None:
            selection = np.flatnonzero(counted) if order is None else order[counted]
            before = np.concatenate([[0], np.cumsum(counted)])
            starts, ends = before[starts], before[ends]
        nobs = ends - starts
        if settings.frequency and weights is not None:
            repeats = weights if selection is None else weights[selection]
            check_nobs(repeats.sum(dtype=np.float64))
            before = np.concatenate([[0], np.cumsum(repeats.astype(np.int64))])
            nobs = before[ends] - before[starts]
        if order is not None:
            nobs[order] = nobs.copy()
        bounds = starts, ends
        found = solve_windows(rows, selection, bounds, order, self.min_rows, settings, remainders)
        return found, nobs

    def counted(self, rows: MemoryRows) -> Flags | None:
        """Which of the sorted rows are observations, or None if all are."""
        observations, order = rows.observations, self.bounds.order
        counted = rows.is_used()
        if observations.weights is not None:
            counted &= observations.weights > 0
        if counted.all():
            return None
        return counted if order is None else counted[order]


@dataclass(frozen=True, eq=False)
class Windows(RowFits):
    """A window for each row of a table. Its key is that row's position."""

    plan: WindowPlan
    fingerprint: int

    noun = "window"

    @property
    def keys(self) -> range:
        return range(self.all_rows.observations.n_rows)

    @property
    def key_names(self) -> tuple[str, ...]:
        return ("row",)

    def describe(self) -> str:
        encoding, partition = self.all_rows.encoding, self.plan.partition
        model = encoding.formula or f"{len(encoding.names):,} columns"
        by = "" if partition is None else f" by {', '.join(partition.names)}"
        return f"{model} in {self.plan.description}{by}"

    def position(self, key: Any) -> int | None:
        return as_position(key, len(self.keys))

    def labels(self) -> list[tuple[str, NDArray[Any]]]:
        """The pandas index or else the position, and then the groups and the times."""
        index, plan = self.all_rows.observations.origin.index, self.plan
        others = [] if plan.partition is None else plan.partition.row_labels()
        if plan.timeline is not None:
            others.append((plan.timeline.name, plan.timeline.values()))
        if index is None:
            return [("row", np.arange(len(self.keys))), *others]
        others = [each for each in others if each[0] not in index.names]
        return [(str(index.name or "row"), index), *others]

    def rows(self, position: int) -> Positions:
        """The rows of one window in its order, incomplete ones included."""
        return self._sorted_rows(*self._span(position))

    def own_rows(self, position: int) -> MemoryRows:
        """A copy of one window's rows, which must be unchanged."""
        start, end = self._span(position)
        for block in range(start // _CHECKED_ROWS, (end - 1) // _CHECKED_ROWS + 1):
            check_unchanged(self._block_fingerprint(block), self._fingerprints[block])
        return self.all_rows.of(subset(self.all_rows.observations, self._sorted_rows(start, end)))

    def dropped_rows(self) -> Positions:
        """The rows that lack a value, their group or their time."""
        unplaced = self._sorted_rows(0, self.plan.bounds.n_unplaced)
        return np.union1d(self.all_rows.dropped_rows(), unplaced)

    def most_inflated(self, inflation: Floats) -> list[int]:
        """The window whose columns are nearest to dependent once centred, if that may matter."""
        size = len(self.all_rows.encoding.names)
        suspects = np.flatnonzero(inflation >= HARMLESS_INFLATION / size)
        # Among a million windows of few rows, some are nearly dependent by chance.
        suspects = suspects[self.stack.nobs[suspects] > size + 2]
        return [int(suspects[inflation[suspects].argmax()])] if len(suspects) else []

    def fit_of_row(self) -> Positions:
        return np.arange(len(self.keys))

    def fit_of_new_row(self, frame: Frame, keys: Any) -> Positions:
        count = len(self.keys)
        if keys is None:
            if frame.n_rows != count:
                raise InputError(
                    f"new has {frame.n_rows:,} rows, but there are {count:,} windows: give a row "
                    "for each, or say which window predicts each row with keys"
                )
            return np.arange(count)
        if isinstance(keys, numbers.Real):
            keys = np.full(frame.n_rows, keys)
        given = as_vector(read_numbers(frame.pair(keys, "keys"), "keys"), "keys")
        known = ~np.isnan(given)
        # Negative keys are refused: `position - 1` would give the first row the last window.
        is_key = (given >= 0) & (given < count) & (np.floor(given) == given)
        for row in np.flatnonzero(known & ~is_key)[:1].tolist():
            raise RowError(
                f"keys is {given[row]:g} in",
                row,
                f": give the position of a window, from 0 to {count - 1}, or NaN for none",
            )
        return np.where(known, given.astype(np.float64), -1).astype(np.int64)

    def presence(self, chosen: Positions, cells: Positions, n_cells: int) -> Flags:
        order, starts, ends, _ = self.plan.bounds
        if order is not None:
            cells, chosen = cells[order], self._places[chosen]
        if (counted := self.plan.counted(self.all_rows)) is not None:
            cells = np.where(counted, cells, -1)
        starts, ends = starts[chosen], ends[chosen]
        present, before = np.empty((n_cells, len(chosen)), bool), np.zeros(len(cells) + 1, np.int64)
        for cell in range(n_cells):
            np.cumsum(cells == cell, out=before[1:])
            present[cell] = before[ends] > before[starts]
        return present.T

    def solve_again(self) -> Coefficients:
        self._check_all_rows()
        return self.plan.coefficients(self.all_rows, self.settings)

    def _check_all_rows(self) -> None:
        check_unchanged(self.all_rows.fingerprint(), self.fingerprint)

    def _span(self, position: int) -> tuple[int, int]:
        bounds = self.plan.bounds
        place = position if bounds.order is None else self._places[position]
        return int(bounds.starts[place]), int(bounds.ends[place])

    def _sorted_rows(self, start: int, end: int) -> Positions:
        order = self.plan.bounds.order
        return (
            np.arange(start, min(end, len(self.keys))) if order is None else order[start:end].copy()
        )

    def _block_fingerprint(self, block: int) -> int:
        positions = self._sorted_rows(block * _CHECKED_ROWS, (block + 1) * _CHECKED_ROWS)
        used = np.sort(positions[self._complete[positions]])
        return self.all_rows.replace(used=used).fingerprint()

    @lazy
    def _fingerprints(self) -> list[int]:
        """Check that the data are unchanged, and hash each block. Most calls never need this."""
        self._check_all_rows()
        return list(map(self._block_fingerprint, range(-(-len(self.keys) // _CHECKED_ROWS))))

    @lazy
    def _complete(self) -> Flags:
        return self.all_rows.is_used()

    @lazy
    def _places(self) -> Positions:
        """Where each input row stands among the sorted ones."""
        places = np.empty(len(self.keys), np.int64)
        places[self.plan.bounds.order] = np.arange(len(places))
        return places
