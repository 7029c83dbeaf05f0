"""HC0 to HC3, for errors that are independent but of uneven variance."""

import math
from dataclasses import dataclass

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._engine.clusters.rows import ClusterRows, single_rows
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import GRAM_RANGE, Sandwich, gram_factor, with_scores
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import HighLeverage, high_leverage, score_products

#: Each residual is divided by this power of one less its leverage.
LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
#: The most numbers that the bootstrap may hold once frequency weights have repeated the rows.
_MAX_REPEATED_CELLS = 1 << 28


@dataclass(frozen=True)
class Heteroskedastic(CovarianceKind):
    """One of the covariances that `LEVERAGE_POWERS` names."""

    name: str

    @property
    def allows_instruments(self) -> bool:
        """A fit with instruments has no leverage."""
        return not LEVERAGE_POWERS[self.name]

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the products of the scores, in one pass or two."""
        power = LEVERAGE_POWERS[self.name]
        sums = score_products(estimate, power)
        factor, spread = gram_factor(sums.products)
        if spread > GRAM_RANGE:
            factor = score_products(estimate, power, as_triangle=True).products
        if self.name == "HC1" and estimate.small_sample_factor:
            factor = factor * math.sqrt(estimate.informative_nobs / max(estimate.df_resid, 1))
        if (high := high_leverage(estimate, sums)) is None:
            return _RowSandwich(estimate, self.name, np.array(factor))
        return _with_high_leverage(estimate, self.name, factor, high)


class _RowSandwich(Sandwich):
    def cluster_rows(self, estimate: Estimate) -> tuple[ClusterRows, float]:
        """Each observation as a cluster of its own."""
        frequency = estimate.settings.frequency
        if frequency and estimate.nobs * (estimate.rank + 1) > _MAX_REPEATED_CELLS:
            raise InputError(
                f"the frequency weights stand for {estimate.nobs:,} observations, which are too "
                "many to draw one by one: use the fit's own tests"
            )
        found = single_rows(estimate.rows, estimate.leverage_model, estimate.basis_noise, frequency)
        return found, LEVERAGE_POWERS[self.name]


def _with_high_leverage(
    estimate: Estimate, name: str, factor: Floats, high: HighLeverage
) -> Sandwich:
    """Add the scores of the rows that `factor` omits."""
    unmeasured = high.basis[high.unit & ~high.saturated]
    if high.unit.all():
        return _RowSandwich(estimate, name, np.array(factor), unmeasured=unmeasured)
    residuals = high.inflated_residuals(LEVERAGE_POWERS[name])[~high.unit, None]
    scores = residuals * high.basis[~high.unit]
    covariance = _RowSandwich(estimate, name, with_scores(factor, scores), unmeasured=unmeasured)
    covariance.find_errors(estimate, factor, scores, residuals * high.coefficients[~high.unit])
    return covariance
