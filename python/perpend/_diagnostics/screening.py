"""A subsample of bounded size, which is screened for patterns one variable at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._data.column_groups import Coded
from perpend._diagnostics.refit import frequencies, rows_of
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate

#: This many observations are enough to see any pattern that is large enough to report.
SUBSAMPLE_SIZE = 20_000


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


def standardized_at(estimate: Estimate, positions: Positions) -> Floats:
    """Residuals over their standard errors, for rows in the fit or left out. NaN at leverage 1."""
    observations = rows_of(estimate).observations
    values = estimate.at_rows("residuals", positions, "a test")
    leverage = estimate.at_rows("leverage", positions, "a test")
    if observations.weights is not None:
        weights = np.asarray(observations.weights[positions], np.float64)
        if estimate.settings.frequency:
            leverage /= weights
        else:
            values *= np.sqrt(weights)
    variances = 1 - leverage
    if (used := observations.used) is not None:
        outside = used.take(np.searchsorted(used, positions), mode="clip") != positions
        variances[outside] = 1 + leverage[outside]
    variances[variances <= estimate.basis_noise] = np.nan
    scaled: Floats = values / estimate.sigma / np.sqrt(variances)
    return scaled


def column_at(estimate: Estimate, column: int, rows: Positions | slice) -> Floats:
    """Some entries of a column other than the intercept."""
    column -= estimate.rows.encoding.intercept
    for group in rows_of(estimate).observations.column_groups:
        source = group.table if isinstance(group, Coded) else group.reshape(len(group), -1)
        if column >= source.shape[1]:
            column -= source.shape[1]
        elif not isinstance(group, Coded):
            return np.asarray(source[rows, column], np.float64)
        else:
            values: Floats = source[group.codes[rows], column]
            return values if group.factor is None else values * group.factor[rows]
    raise IndexError("the column lies beyond the data")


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
