"""The range of the fitted rows, which judges extrapolation, and their PRESS."""

import math
from typing import NamedTuple

from perpend._base.arrays import Floats
from perpend._engine.passes import column_ranges
from perpend._inference.covariance.heteroskedastic import score_products
from perpend._inference.estimate import Estimate


class FittedRange(NamedTuple):
    """The range of the fitted rows, and how well each is predicted from the others."""

    #: The least and greatest value in each column.
    least: Floats
    greatest: Floats
    #: The greatest norm of any row's loadings.
    max_row_norm: float
    #: The root of PRESS. NaN if a row has leverage 1.
    press_norm: float


def measure_range(estimate: Estimate) -> FittedRange:
    """Read the rows, which must be unchanged."""
    sums = score_products(estimate, 1.0)
    fitted_exactly = len(sums.unit_leverage_rows) + sums.n_saturated_rows
    press_norm = math.nan if fitted_exactly else sums.residual_norm
    return FittedRange(*column_ranges(estimate.rows, estimate.model), sums.max_row_norm, press_norm)
