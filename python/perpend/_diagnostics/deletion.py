"""What deleting each observation would do, in closed form wherever that keeps its digits."""

import math
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.frozen import lazy
from perpend._diagnostics.refit import rows_of, scaled_residuals, without
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate

#: A row that leaves less than this of 1 − leverage, or of the sum of squares, is really deleted.
#: The closed forms would lose more than five digits to the subtraction.
_CANCELLED = 1e-5


class Deleted(NamedTuple):
    """A fit that lacks one row, and that row's loadings in it, times its root weight."""

    fit: Estimate
    loadings: Floats


class Deletion:
    """Vectors over the used rows. With frequency weights, one repeat of a row is deleted.

    All but `leverage` are NaN where a row has weight 0 or leverage 1, and all that need residuals
    are NaN if `undefined` gives a reason.
    """

    def __init__(self, estimate: Estimate, purpose: str) -> None:
        self.estimate = estimate
        self.undefined = Covariance(estimate).untestable
        unit = math.nan if self.undefined else estimate.sigma
        self.standardized = scaled_residuals(estimate, unit, purpose)
        self.leverage = estimate.leverage()
        #: One less the leverage.
        self.slack = 1 - self.leverage
        #: The entries that were really deleted.
        self.deleted: dict[int, Deleted] = {}
        weights = rows_of(estimate).weights()
        if weights is not None:
            self.slack[weights == 0] = np.nan
        close = np.flatnonzero(self.slack < _CANCELLED)
        #: The entries of leverage 1, without which the rank would fall.
        self.essential = self._essential(close)
        self.slack[close] = np.nan
        #: The noise level without each row, squared, relative to that with it.
        self.variance_ratio = np.sqrt(self.slack)
        self.standardized /= self.variance_ratio
        dominant = self._set_variance_ratio()
        for entry in np.union1d(np.setdiff1d(close, self.essential), dominant):
            self._delete(int(entry))

    @lazy
    def studentized(self) -> Floats:
        """Each residual over its standard error in the fit without its row."""
        values = np.sqrt(self.variance_ratio)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(self.standardized, values, out=values)

    def without(self, entries: Positions) -> "Deletion":
        """The same for the fit that lacks some entries."""
        known = self.deleted.get(int(entries[0])) if len(entries) == 1 else None
        return Deletion(known.fit if known else without(self.estimate, entries), "a refit")

    def _essential(self, close: Positions) -> Positions:
        estimate = self.estimate
        ones = close[self.slack[close] <= estimate.basis_noise]
        if not len(ones) or len(ones) == estimate.system.n_positive_weights:
            return ones
        # A wild value, such as 1e12 among single digits, also rounds its leverage to 1.
        rows = rows_of(estimate)
        design = rows.design(rows.positions()[ones])
        return ones[~without(estimate, ones).project(design).estimable]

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
        estimate, rows = self.estimate, rows_of(self.estimate)
        observations, position = rows.observations, rows.positions(slice(entry, entry + 1))
        rest = without(estimate, entry)
        response = np.asarray(observations.response[position], np.float64)
        excess, loadings, null_components = rest.project(rows.design(position), response)
        if null_components.any():
            self.essential = np.union1d(self.essential, [entry])
            self.slack[entry] = self.standardized[entry] = self.variance_ratio[entry] = np.nan
            return
        root = 1.0 if observations.weights is None else math.sqrt(observations.weights[position[0]])
        self.deleted[entry] = Deleted(rest, root * loadings[0])
        stretch = math.hypot(1, root * linalg.norm(loadings[0]))
        self.slack[entry] = stretch**-2
        if not self.undefined:
            self.standardized[entry] = -root * excess[0] / estimate.sigma / stretch
            exact = rest.perfect and rest.df_resid > 0 and estimate.settings.sigma is None
            self.variance_ratio[entry] = 0 if exact else (rest.sigma / estimate.sigma) ** 2
