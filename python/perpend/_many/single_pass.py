"""The accuracy of a fit that is made from a factor, with no rows to refine it against."""

import math

import numpy as np

from perpend import _core
from perpend._solver import small
from perpend._stats.estimate import Estimate

#: The factor is exact for shifted columns that are changed by about this share of their norms.
_BACKWARD_ERROR = 4 * 2.0**-53
#: A coefficient that is really 0 has no correct digits. So one is measured as if its column
#: accounted for at least this share of the response's spread, and added at least this share of the
#: residuals' spread to what the other columns explain.
_LEAST_EFFECT = 0.01


def allow_for_rounding(estimate: Estimate, factor: _core.Factor) -> tuple[_core.Solution, float]:
    """Count the factor's own rounding as noise, and estimate the relative error that it leaves.

    This is the first-order perturbation bound for least squares, in the core's scaled units.
    """
    solution, model, unit = estimate.solution, estimate.model, estimate.response_unit
    kept, size = small.split_columns(solution)[0], len(estimate.names)
    norms = small.row_norms(factor.triangle.values.T)
    coef = np.abs(model.coef.high[:, 0])
    # Once the columns are shifted, next to nothing is left for the intercept to fit.
    slopes = slice(int(factor.shape.intercept), None)
    response_norm = math.hypot(norms[size], math.sqrt(factor.triangle.squares[0]))
    if not kept or not response_norm:
        return solution, 0.0
    noise = _BACKWARD_ERROR * (response_norm + norms[kept][slopes] @ coef[slopes])
    rounding_norm = max(estimate.rounding_norm, 2 * noise * unit)
    inference = solution.inference.replace(rounding_norm=np.array([rounding_norm]))
    solution = solution.replace(inference=inference)
    estimate = Estimate(estimate.rows, solution, estimate.settings)

    residual = estimate.residual_norm / unit
    inverse = _core.unshifted_inverse(model)
    sizes = small.row_norms(inverse)
    leaks = small.row_norms(inverse @ (model.basis.inverse.T * norms[kept]))
    errors = noise * sizes + _BACKWARD_ERROR * residual * leaks
    least = _LEAST_EFFECT * np.maximum(response_norm / norms[kept], residual * sizes)
    error = (errors / np.maximum(coef, least)).max()
    if estimate.perfect or estimate.df_resid <= 0:
        return solution, float(error)
    # Most of the noise is orthogonal to the residuals, and so adds only its square to theirs.
    share = noise / residual
    return solution, float(max(error, share / math.sqrt(estimate.df_resid) + share * share))
