"""HC0 to HC3, for errors that are independent but of uneven variance."""

import math
from dataclasses import dataclass

import numpy as np

from perpend._engine import passes
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import GRAM_RANGE, Sandwich, gram_factor
from perpend._inference.estimate import Estimate

#: Each residual is divided by this power of one less its leverage.
LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True)
class Heteroskedastic(CovarianceKind):
    """One of the covariances that `LEVERAGE_POWERS` names."""

    name: str

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the products of the scores, in one pass or two."""
        sums = score_products(estimate, LEVERAGE_POWERS[self.name])
        factor, spread = gram_factor(sums.products)
        if spread > GRAM_RANGE:
            factor = score_products(estimate, LEVERAGE_POWERS[self.name], as_triangle=True).products
        if self.name == "HC1":
            factor = factor * math.sqrt(estimate.informative_nobs / max(estimate.df_resid, 1))
        unmeasured = np.array(sums.unit_leverage_rows) if len(sums.unit_leverage_rows) else None
        return Sandwich(estimate, self.name, np.array(factor), unmeasured=unmeasured)


def score_products(
    estimate: Estimate, power: float, as_triangle: bool = False
) -> passes.ScoreProducts:
    """Run the pass over the residuals, each divided by a power of one less its leverage."""
    return passes.score_products(
        estimate.rows,
        estimate.leverage_model if power else estimate.model,
        power=power,
        frequency=estimate.settings.frequency,
        unit_gap=estimate.basis_noise,
        as_triangle=as_triangle,
    )
