"""What summaries, tables and plots show of known errors and of a noise covariance."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._inference import quality
from perpend._inference.estimate import Estimate

_BY_ROW = (
    "Each row has a known standard deviation, and the weight 1/σ². Standard errors follow from "
    "those alone, and are not rescaled by χ²/df."
)
_CORRELATED = (
    "The noise has covariance σ²V. Sums of squares, R² and the condition number have V⁻¹ in place "
    "of weights, and the likelihood includes −½ log det V. In plots, a row's weight is 1 over its "
    "own variance."
)


def noise_measures(estimate: Estimate) -> dict[str, float]:
    """The noise level or, where it is known, how well the residuals agree with it."""
    settings = estimate.settings
    if settings.sigma is None:
        return {"Sigma": estimate.sigma}
    reduced = quality.goodness_of_fit(estimate).statistic / max(estimate.df_resid, 1)
    level = {} if settings.weights_from == "sigma" else {"Sigma (known)": settings.sigma}
    return level | {"χ²/df": reduced}


def describe_errors(estimate: Estimate) -> str:
    """The errors of a fit whose weights came from `sigma` or `noise_cov`."""
    settings, weights = estimate.settings, estimate.system.weights
    if settings.sigma is None:
        return "correlated, with a covariance that is known up to a factor"
    least, greatest = (settings.sigma / math.sqrt(w) for w in (weights.greatest, weights.least))
    kind = "known and correlated" if settings.correlated else "known for each row"
    low, high = f"{least:.6g}", f"{greatest:.6g}"
    return f"{kind}, all {low}" if low == high else f"{kind}, from {low} to {high}"


def error_conventions(estimate: Estimate) -> str:
    """The rules for such a fit, as the report states them."""
    return _CORRELATED if estimate.settings.correlated else _BY_ROW


def error_bars(estimate: Estimate, precisions: Floats | None, count: int) -> Floats | None:
    """The known standard deviation of each of `count` rows, or None if the noise is estimated."""
    if (sigma := estimate.settings.sigma) is None:
        return None
    return np.full(count, sigma) if precisions is None else sigma / np.sqrt(precisions)
