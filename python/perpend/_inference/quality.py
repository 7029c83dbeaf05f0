"""How well the model fits. Ratios are taken of norms, whose squares may be out of range."""

import math
from typing import TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._inference.covariance.classical import NO_RESIDUAL_DF
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate

Norms: TypeAlias = float | Floats


def explained_squares(estimate: Estimate) -> float:
    """The total sum of squares less the residual one."""
    total, explained = estimate.variation.total_norm, _explained_norm(estimate)
    if explained is None:
        return (total - estimate.residual_norm) * (total + estimate.residual_norm)
    return explained * explained


def r_squared(estimate: Estimate) -> float:
    """The share of the variation that the model explains, or NaN if there is none."""
    return _share(estimate, _explained_norm(estimate), estimate.variation.total_norm)


def within_r_squared(estimate: Estimate) -> float:
    """The share that the slopes explain of what absorbed effects leave. NaN without effects."""
    if estimate.absorbed is None:
        return math.nan
    system = estimate.system
    explained = None if estimate.instrumented else estimate.variation.explained
    total = math.hypot(system.explained_norm, system.residual_norm)
    return _share(estimate, None if explained is None else linalg.norm(explained), total)


def _explained_norm(estimate: Estimate) -> float | None:
    variation = estimate.variation
    if variation.explained is None or estimate.instrumented:
        return None
    return math.hypot(linalg.norm(variation.explained), variation.absorbed_norm or 0.0)


def _share(estimate: Estimate, explained: float | None, total: float) -> float:
    if estimate.system.is_rounding(total):
        return math.nan
    if explained is None:
        ratio = estimate.residual_norm / total
        return 1 - ratio * ratio
    return float(explained_share(explained, estimate.residual_norm, total))


def explained_share(explained: Norms, residual: Norms, total: Norms) -> Floats:
    """R² of one fit or of many, from whichever of the two parts loses no digits."""
    return np.where(residual < total / 2, 1 - (residual / total) ** 2, (explained / total) ** 2)


def adjusted_r_squared(estimate: Estimate) -> float:
    """R² with each sum of squares divided by its degrees of freedom."""
    if estimate.df_resid <= 0:
        return math.nan
    df_total = estimate.nobs - estimate.variation.centred
    return 1 - (1 - r_squared(estimate)) * df_total / estimate.df_resid


def log_likelihood(estimate: Estimate) -> float:
    """The normal log-likelihood at its maximum, which a perfect fit does not have."""
    nobs, sigma = estimate.nobs, estimate.settings.sigma
    if sigma is None:
        if estimate.df_resid <= 0 or estimate.perfect or estimate.instrumented:
            return math.nan
        sigma = estimate.residual_norm / math.sqrt(nobs)
    misfit = estimate.residual_norm / sigma
    log_weights = 0.0 if estimate.settings.frequency else estimate.system.weights.sum_of_logs
    standardised = (log_weights - nobs * math.log(2 * math.pi) - misfit * misfit) / 2
    return standardised - nobs * math.log(sigma)


def goodness_of_fit(estimate: Estimate) -> Test:
    """The test that the residuals are no larger than a known noise level explains."""
    sigma, df = estimate.settings.sigma, estimate.df_resid
    if sigma is None:
        return chi2_test(math.nan, df, "the noise level is estimated, and not given as sigma")
    misfit = estimate.residual_norm / sigma
    return chi2_test(misfit * misfit, df, "" if df > 0 else NO_RESIDUAL_DF)


def information_criterion(estimate: Estimate, penalty: float) -> float:
    """Minus twice the log-likelihood, plus `penalty` for each parameter estimated."""
    parameters = estimate.total_rank + (estimate.settings.sigma is None)
    return penalty * parameters - 2 * log_likelihood(estimate)
