"""Refits on fewer rows or more columns, without copying the data, and their scaled residuals."""

import copy
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._diagnostics.absorption import informative
from perpend._engine.rows import MemoryRows
from perpend._inference.anova import without_columns
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis
from perpend._inference.leverage import LEVERAGE_NOISE


def rows_of(estimate: Estimate) -> MemoryRows:
    """The rows of a fit that is known to have them in memory."""
    return estimate.rows.in_memory("this diagnostic")


def refit(
    estimate: Estimate, used: Positions | None = None, extra: Sequence[Floats] = ()
) -> Estimate:
    """Fit again, on the rows at `used` or with `extra` columns that are as long as the input."""
    rows = rows_of(estimate)
    observations = rows.observations
    names = (*estimate.names, *(f"added column {j}" for j in range(len(extra))))
    encoding = observations.encoding
    observations = observations._replace(
        column_groups=(*observations.column_groups, *extra),
        encoding=dataclasses.replace(encoding, names=names) if extra else encoding,
        used=observations.used if used is None else used,
    )
    return estimate.refit(rows.of(observations))


def without(estimate: Estimate, entries: Positions | int) -> Estimate:
    """Fit again without some entries of the used rows."""
    return refit(estimate, np.delete(rows_of(estimate).positions(), entries))


def extend(estimate: Estimate, extra: Sequence[Floats]) -> tuple[Estimate, Hypothesis]:
    """The fit with `extra` columns, and the hypothesis that they add nothing."""
    larger = refit(estimate, extra=extra)
    return larger, without_columns(larger, range(len(estimate.names), len(larger.names)))


def for_tests(estimate: Estimate, purpose: str) -> Estimate:
    """The fit that residual tests use: without singletons or rows of weight 0, and sigma estimated.

    A refit cannot tell that the data have changed, so that is checked here.
    """
    estimate.require_ordinary(purpose)
    estimate.check_unchanged(purpose)
    if estimate.settings.sigma is not None:
        estimate = copy.copy(estimate)
        estimate.settings = estimate.settings._replace(sigma=None)
    kept = informative(estimate)
    return estimate if kept.all() else refit(estimate, rows_of(estimate).positions()[kept])


def precisions(estimate: Estimate) -> Floats | None:
    """The weights of the used rows, if they are precisions."""
    return None if estimate.settings.frequency else rows_of(estimate).weights()


def frequencies(estimate: Estimate) -> Floats | None:
    """The weights of the used rows, if they are frequencies."""
    return rows_of(estimate).weights() if estimate.settings.frequency else None


def scaled_residuals(estimate: Estimate, unit: float, purpose: str) -> Floats:
    """The residuals of the used rows times their root precisions, as multiples of `unit`."""
    residuals = estimate.per_row("residuals", purpose)
    weights = precisions(estimate)
    if weights is not None:
        residuals *= np.sqrt(weights)
    residuals /= unit
    return residuals


def unit_residuals(estimate: Estimate) -> Floats:
    """The scaled residuals whose mean square is 1."""
    return scaled_residuals(estimate, estimate.residual_norm / math.sqrt(estimate.nobs), "a test")


def even_residuals(estimate: Estimate) -> tuple[Floats, Floats | None]:
    """Residuals of mean square 1, and the number of independent observations that each stands for.

    With absorbed effects the residuals are standardized, and each counts for 1 − leverage. That
    bounds the variance of any sum of their powers, whatever their correlations.
    """
    values, repeats = unit_residuals(estimate), frequencies(estimate)
    if estimate.absorbed is None:
        return values, repeats
    shares = 1 - estimate.leverage()
    shares[shares <= max(estimate.basis_noise, LEVERAGE_NOISE)] = 0
    values *= np.sqrt(estimate.df_resid / estimate.nobs / np.where(shares > 0, shares, np.inf))
    return values, shares if repeats is None else shares * repeats


def independent_count(estimate: Estimate) -> int:
    """The number of observations that all of `even_residuals` stand for."""
    return estimate.nobs if estimate.absorbed is None else estimate.df_resid
