"""Leave-one-out statistics, in closed form where that is accurate and otherwise by refitting."""

import math
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.frozen import lazy
from perpend._diagnostics import absorption
from perpend._diagnostics.refit import rows_of, scaled_residuals, without
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import LEVERAGE_NOISE, cancelled_gaps

#: The fit is redone without a row if the share of the residual sum of squares left without it is
#: below this. The closed form would lose over five digits to cancellation.
_CANCELLED = 1e-5


class Deleted(NamedTuple):
    """The fit without one row, and the row's loadings in that fit times its root weight."""

    estimate: Estimate
    loadings: Floats


class _LeftOut(NamedTuple):
    """A row against the fit without it. Each member is multiplied by the row's root weight."""

    residual: float
    loadings: Floats
    #: The standard error of the row's prediction, for a noise level of 1.
    unit_error: float


class Influence(NamedTuple):
    """How far each row moves the coefficients, and its own fitted value."""

    cooks_distance: Floats
    dffits: Floats


class Deletion:
    """The leave-one-out statistics of a fit, as vectors over the used rows.

    An *entry* is an index into these vectors, and a *position* is an index into the input. With
    frequency weights, one repeat of a row is deleted. Every statistic but `leverage` is NaN at
    weight 0 or leverage 1. Those that need residuals are all NaN if `undefined` gives a reason.
    """

    def __init__(self, estimate: Estimate, purpose: str) -> None:
        self.estimate = estimate
        self.undefined = Covariance(estimate).untestable
        unit = math.nan if self.undefined else estimate.sigma
        self.standardized = scaled_residuals(estimate, unit, purpose)
        self.leverage = estimate.leverage()
        #: This is kept apart from `leverage`, because a refit gives it more accurately near 0.
        self.one_minus_leverage = 1 - self.leverage
        #: The refits, by the entry that each leaves out.
        self.deleted: dict[int, Deleted] = {}
        weights = rows_of(estimate).weights()
        if weights is not None:
            self.one_minus_leverage[weights == 0] = np.nan
        near_one = cancelled_gaps(estimate, self.one_minus_leverage)
        #: The entries of leverage 1, without which the rank would fall.
        self.essential = self._essential(near_one)
        self.one_minus_leverage[near_one] = np.nan
        #: The ratio of sigma² without each row to sigma² with it.
        self.variance_ratio = np.sqrt(self.one_minus_leverage)
        self.standardized /= self.variance_ratio
        cancelled = self._set_variance_ratio()
        for entry in np.union1d(np.setdiff1d(near_one, self.essential), cancelled):
            self._delete(int(entry))

    @lazy
    def studentized(self) -> Floats:
        """Each residual over its standard error in the fit without its row."""
        values = np.sqrt(self.variance_ratio)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(self.standardized, values, out=values)

    @lazy
    def slope_leverage(self) -> Floats:
        """The leverage less that of any absorbed effects, which is large in every small level."""
        estimate = self.estimate
        return self.leverage if estimate.absorbed is None else absorption.slope_leverage(estimate)

    def slope_odds(self, entries: Positions | slice = slice(None)) -> Floats:
        """`slope_leverage` over 1 − leverage."""
        return self.slope_leverage[entries] / self.one_minus_leverage[entries]

    def influence(self) -> Influence:
        """The influence of each row on the whole model."""
        return self._influence(slice(None), self.leverage, self.estimate.total_rank)

    def slope_influence(self, entries: Positions) -> Influence:
        """The influence of some rows on the coefficients, without that on absorbed effects."""
        return self._influence(entries, self.slope_leverage, self.estimate.rank)

    def _influence(self, entries: Positions | slice, leverage: Floats, rank: int) -> Influence:
        with np.errstate(all="ignore"):
            odds = leverage[entries] / self.one_minus_leverage[entries]
            cooks_distance = np.square(self.standardized[entries])
            cooks_distance *= odds
            cooks_distance /= rank
            dffits = np.sqrt(odds, out=odds)
            dffits *= self.studentized[entries]
        return Influence(cooks_distance, dffits)

    def without(self, entries: Positions) -> "Deletion":
        """The statistics of the fit without some entries."""
        known = self.deleted.get(int(entries[0])) if len(entries) == 1 else None
        return Deletion(known.estimate if known else without(self.estimate, entries), "a refit")

    def _essential(self, near_one: Positions) -> Positions:
        """The entries among `near_one` that the other rows cannot predict."""
        estimate = self.estimate
        noise = estimate.basis_noise
        if estimate.absorbed is not None:
            noise = max(noise, LEVERAGE_NOISE)
        ones = near_one[self.one_minus_leverage[near_one] <= noise]
        if not len(ones) or len(ones) == estimate.system.n_positive_weights:
            return ones
        # A wild value, such as 1e12 among single digits, also rounds its leverage to 1.
        rows = rows_of(estimate)
        positions = rows.positions()[ones]
        if estimate.absorbed is None:
            return ones[~without(estimate, ones).project(rows.design(positions)).estimable]
        if absorption.singletons(estimate)[ones].all():
            return ones
        return ones[~absorption.predictable(without(estimate, ones), positions)]

    def _set_variance_ratio(self) -> Positions:
        """Fill in the closed form, and return the entries at which it cancels."""
        ratio, df = self.variance_ratio, self.estimate.df_resid
        known = self.estimate.settings.sigma is not None
        if known or df <= 1:
            ratio[:] = 1 if known else np.nan
            return np.empty(0, np.int64)
        np.square(self.standardized, out=ratio)
        np.subtract(df, ratio, out=ratio)
        ratio /= df - 1
        return np.flatnonzero(ratio < _CANCELLED)

    def _delete(self, entry: int) -> None:
        """Set the statistics of one entry from a refit without it."""
        estimate, rows = self.estimate, rows_of(self.estimate)
        observations, position = rows.observations, rows.positions(slice(entry, entry + 1))
        refitted = without(estimate, entry)
        root = 1.0 if observations.weights is None else math.sqrt(observations.weights[position[0]])
        if (left_out := _left_out(refitted, position, root)) is None:
            self.essential = np.union1d(self.essential, [entry])
            self.one_minus_leverage[entry] = self.standardized[entry] = self.variance_ratio[
                entry
            ] = np.nan
            return
        self.deleted[entry] = Deleted(refitted, left_out.loadings)
        prediction_scale = math.hypot(1, left_out.unit_error)
        self.one_minus_leverage[entry] = prediction_scale**-2
        if not self.undefined:
            self.standardized[entry] = left_out.residual / estimate.sigma / prediction_scale
            exact = refitted.perfect and refitted.df_resid > 0 and estimate.settings.sigma is None
            self.variance_ratio[entry] = 0 if exact else (refitted.sigma / estimate.sigma) ** 2


def _left_out(refitted: Estimate, position: Positions, root: float) -> _LeftOut | None:
    """One row against the fit without it, or None if that fit cannot predict the row."""
    rows = rows_of(refitted)
    if refitted.absorbed is None:
        response = np.asarray(rows.observations.response[position], np.float64)
        excess, loadings, null_components = refitted.project(rows.design(position), response)
        found = _LeftOut(-root * excess[0], root * loadings[0], root * linalg.norm(loadings[0]))
        return None if null_components.any() else found
    if not absorption.predictable(refitted, position)[0]:
        return None
    return _LeftOut(
        root * absorption.residuals_at(refitted, position)[0],
        root * rows.evaluate_as_new(refitted.model, "whitened", position)[0],
        math.sqrt(absorption.leverage_at(refitted, position)[0]),
    )
