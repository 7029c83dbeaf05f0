"""Newey and West's covariance, for errors that are correlated over time."""

import math
from dataclasses import dataclass

import numpy as np

from perpend._base.checks import whole_number
from perpend._base.errors import InputError
from perpend._base.wording import counted
from perpend._engine.passes import lagged_score_products
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import GRAM_RANGE, Sandwich, gram_factor
from perpend._inference.estimate import Estimate

MAX_LAGS = 10_000


@dataclass(frozen=True)
class HAC(CovarianceKind):
    """Newey-West errors, for rows in time order, with no prewhitening or small-sample factor.

    Parameters
    ----------
    lags
        The last lag that Bartlett's kernel counts. The default is ⌊4 (n/100)^(2/9)⌋.
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags, 0, MAX_LAGS)

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the lagged products of the scores, in one pass or two."""
        if estimate.settings.frequency:
            raise InputError(
                "HAC needs the rows in time order, which frequency weights do not give: repeat "
                "the rows"
            )
        default = math.floor(4 * (estimate.nobs / 100) ** (2 / 9))
        lags = default if self.lags is None else int(self.lags)
        gram = lagged_score_products(estimate.rows, estimate.model, lags)
        factor, spread = gram_factor(gram)
        if spread > GRAM_RANGE:
            # Along the matrix's own axes, no small variance shares an entry with a large one.
            axes = np.linalg.eigh(gram).eigenvectors
            gram = lagged_score_products(estimate.rows, estimate.model.rotated(axes), lags)
            sizes = np.sqrt(np.abs(gram.diagonal()))
            units = np.where(sizes > 0, sizes, 1.0)
            factor = gram_factor(gram / units / units[:, None])[0] * sizes @ axes.T
        name = f"HAC (Newey-West, {counted(lags, 'lag')})"
        return Sandwich(estimate, name, factor, allows_dependence=True)
