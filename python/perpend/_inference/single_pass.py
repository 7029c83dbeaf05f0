"""The accuracy of a fit that is made from a factor, with no rows to refine it against."""

import math

import numpy as np

from perpend import _core
from perpend._engine import linalg
from perpend._inference.estimate import Estimate

_ROUNDOFF = 2.0**-53
#: The most, as a share of a column's norm, that rounding moves it along the residuals.
_ALONG_RESIDUALS = 4 * _ROUNDOFF
#: A coefficient that is really 0 has no correct digits. So one is measured as if its column
#: accounted for at least this share of the response's spread.
_LEAST_EFFECT = 0.01
#: Many rows make it tiny even among nearly dependent columns. So from this many on, and in
#: proportion below, it also counts as adding that share of the residuals' spread to the others.
_MANY_ROWS = 10_000
#: Rounding errors are nearly orthogonal to the residuals, unless rows repeat: this allows for that.
_MOST_CANCELLATION = 4.0


def allow_for_rounding(
    estimate: Estimate, factor: _core.QrFactor
) -> tuple[_core.SolveResult, float]:
    """Count the factor's own rounding as noise, and estimate the relative error that it leaves.

    This is the first-order perturbation bound for least squares, in the core's scaled units.
    """
    solution, model, unit = estimate.solution, estimate.model, estimate.response_unit
    kept, size = linalg.split_columns(solution)[0], len(estimate.names)
    norms = linalg.row_norms(factor.triangle.values.T)
    coef = np.abs(model.coef.high[:, 0])
    # Once the columns are shifted, next to nothing is left for the intercept to fit.
    slopes = slice(int(factor.shape.intercept), None)
    response_norm = math.hypot(norms[size], math.sqrt(factor.triangle.squares[0]))
    if not kept or not response_norm:
        return solution, 0.0
    # The factor is exact for shifted columns that are changed by this share of their norms.
    n_rows = solution.weight_totals.num_rows
    backward_error = _ROUNDOFF * (3 + math.log10(n_rows))
    noise = backward_error * (response_norm + norms[kept][slopes] @ coef[slopes])
    rounding_norm = max(estimate.rounding_norm, 2 * noise * unit)
    inference = solution.inference.replace(rounding_norm=np.array([rounding_norm]))
    solution = solution.replace(inference=inference)
    estimate = Estimate(estimate.rows, solution, estimate.settings)

    residual = estimate.residual_norm / unit
    inverse = _core.unshifted_inverse(model)
    sizes = linalg.row_norms(inverse)
    leaks = linalg.row_norms(inverse @ (model.basis.inverse.T * norms[kept]))
    errors = noise * sizes + _ALONG_RESIDUALS * residual * leaks
    added = residual * sizes * min(1.0, n_rows / _MANY_ROWS)
    least = _LEAST_EFFECT * np.maximum(response_norm / norms[kept], added)
    error = (errors / np.maximum(coef, least)).max()
    in_errors = backward_error * (leaks / sizes).max()
    if not estimate.perfect and estimate.df_resid > 0:
        cancellation = min(math.sqrt(max(n_rows - len(kept), 1)), _MOST_CANCELLATION)
        in_errors += noise / residual / cancellation
    return solution, float(max(error, in_errors))
