"""A subsample of bounded size, which is screened for patterns one variable at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._data.column_groups import column_entries
from perpend._data.effect_levels import EffectColumn
from perpend._diagnostics.absorption import leverage_at, predictable, residuals_at
from perpend._diagnostics.refit import frequencies, rows_of
from perpend._engine.cells import Cells
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import LEVERAGE_NOISE

#: This many observations are enough to see any pattern that is large enough to report.
SUBSAMPLE_SIZE = 20_000
#: A subsample by levels has about this many of them at least, if the fit has.
_LEAST_LEVELS = 1_000


class Subsample(NamedTuple):
    """Positions in the input, and their precision weights. Frequency weights repeat a position."""

    positions: Positions
    weights: Floats | None

    def leaving_out(self, positions: Positions) -> "Subsample":
        """The subsample without some rows."""
        kept = np.isin(self.positions, positions, invert=True)
        return Subsample(self.positions[kept], None if self.weights is None else self.weights[kept])


def draw_subsample(estimate: Estimate) -> Subsample:
    """All the observations, or one from each of `SUBSAMPLE_SIZE` equal runs of them."""
    observations, repeats = rows_of(estimate).observations, frequencies(estimate)
    picks = np.arange(min(estimate.nobs, SUBSAMPLE_SIZE))
    if estimate.nobs > SUBSAMPLE_SIZE:
        # An even stride could keep step with a period in the rows.
        offsets = np.random.default_rng(0).random(SUBSAMPLE_SIZE)
        picks = np.floor((picks + offsets) * (estimate.nobs / SUBSAMPLE_SIZE))
    if repeats is not None:
        picks = np.searchsorted(np.cumsum(repeats), picks, side="right")
    entries = picks.astype(np.int64)
    positions = entries if observations.used is None else observations.used[entries]
    if repeats is not None or observations.weights is None:
        return Subsample(positions, None)
    return Subsample(positions, np.asarray(observations.weights[positions], np.float64))


class WithinSample(NamedTuple):
    """A subsample, with the labels of any absorbed effects at its rows."""

    positions: Positions
    weights: Floats | None
    cells: Cells | None = None

    def within(self, columns: Floats) -> Floats:
        """What the effects leave of each column of a matrix over the subsample."""
        return columns if self.cells is None else columns - self.cells.project(columns, 1)


def draw_within_sample(estimate: Estimate) -> WithinSample:
    """A subsample that takes the largest absorbed set by levels, so that rows keep their peers."""
    if estimate.absorbed is None:
        return WithinSample(*draw_subsample(estimate))
    rows, levels = rows_of(estimate), estimate.absorbed.levels
    positions, (_, sets, weights, _) = rows.positions(), rows.cells()
    if len(positions) > SUBSAMPLE_SIZE:
        rng, largest = np.random.default_rng(0), sets[levels.argmax()]
        share = max(SUBSAMPLE_SIZE / len(positions), _LEAST_LEVELS / levels.max())
        positions = positions[(rng.random(largest.num_levels) < share)[largest.codes[positions]]]
        positions = positions[rng.random(len(positions)) * len(positions) < 2 * SUBSAMPLE_SIZE]
    own_sets = []
    for codes, _, slopes in (each.take(positions) for each in sets):
        found, recoded = np.unique(codes, return_inverse=True)
        own_sets.append(EffectColumn(recoded.astype(np.int32), len(found), slopes))
    own = None if weights is None else np.asarray(weights[positions], np.float64)
    return WithinSample(positions, own, Cells(len(positions), tuple(own_sets), own, None))


def standardized_at(estimate: Estimate, positions: Positions) -> Floats:
    """Residuals over their standard errors, for rows in the fit or left out. NaN at leverage 1."""
    observations = rows_of(estimate).observations
    values = residuals_at(estimate, positions)
    if observations.weights is not None and not estimate.settings.frequency:
        values *= np.sqrt(np.asarray(observations.weights[positions], np.float64))
    scaled: Floats = values / estimate.sigma / np.sqrt(_unit_variances(estimate, positions))
    return scaled


def independent_shares(estimate: Estimate, positions: Positions) -> Floats | None:
    """What each residual counts for, as in `even_residuals`. None without absorbed effects."""
    if estimate.absorbed is None:
        return None
    variances = _unit_variances(estimate, positions)
    return np.minimum(variances, 1 / variances)


def _unit_variances(estimate: Estimate, positions: Positions) -> Floats:
    """The variances of the scaled residuals, for a noise level of 1."""
    observations = rows_of(estimate).observations
    leverage = leverage_at(estimate, positions)
    if observations.weights is not None and estimate.settings.frequency:
        leverage /= observations.weights[positions]
    variances = 1 - leverage
    if (used := observations.used) is not None:
        outside = used.take(np.searchsorted(used, positions), mode="clip") != positions
        variances[outside] = 1 + leverage[outside]
    variances[variances <= estimate.basis_noise] = np.nan
    if estimate.absorbed is not None:
        variances[(variances <= LEVERAGE_NOISE) | ~predictable(estimate, positions)] = np.nan
    return variances


def column_at(estimate: Estimate, column: int, rows: Positions | slice) -> Floats:
    """Some entries of a column other than the intercept."""
    groups = rows_of(estimate).observations.column_groups
    return column_entries(groups, column - estimate.rows.encoding.intercept, rows)


def columns_at(estimate: Estimate, positions: Positions) -> Iterator[tuple[int, Floats]]:
    """Each column of the model that varies over some rows, with its entries there."""
    aliased = set(estimate.aliased)
    for column in range(estimate.rows.encoding.intercept, len(estimate.names)):
        if column not in aliased:
            values = column_at(estimate, column, positions)
            if values.min() < values.max():
                yield column, values


def regress(columns: tuple[Floats, ...], response: Floats, weights: Floats | None) -> SolvedSystem:
    """Regress a vector over the subsample on a constant and a few others."""
    return MemoryRows.auxiliary(columns, response, weights).solve(Settings(rank_tol=1e-9))
