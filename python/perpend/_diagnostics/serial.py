"""Tests of serial correlation. The observations count as consecutive, in the order of the rows."""

import math
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._diagnostics.quadratic_form import chance_of_negative
from perpend._diagnostics.refit import extend, precisions, rows_of, unit_residuals
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, chi2_test, special
from perpend._inference.estimate import Estimate

Alternative: TypeAlias = Literal["two-sided", "positive", "negative"]

MAX_ORDER = 1_000
#: The Durbin-Watson p-value is exact up to this many residual degrees of freedom.
EXACT_DF = 400
NO_ORDER = "frequency weights give the observations no order"


def breusch_godfrey(estimate: Estimate, order: int) -> Test:
    """Test whether earlier residuals help to predict each one. Those before the first are 0."""
    _check_ordered(estimate)
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, order, reason)
    if order >= estimate.df_resid:
        return chi2_test(math.nan, order, "the lags leave no residual degrees of freedom")
    padded = np.append(np.zeros(order), unit_residuals(estimate))
    weights, rows = precisions(estimate), rows_of(estimate)
    lags = (padded[order - lag : -lag] for lag in range(1, order + 1))
    if weights is not None:
        roots = np.sqrt(weights)
        lags = (lag / roots for lag in lags)
    discrepancies = extend(estimate, [rows.spread(lag) for lag in lags])[1].discrepancies
    share = (linalg.norm(discrepancies) / estimate.residual_norm) ** 2
    reason = "" if len(discrepancies) else "the lagged residuals are aliased with the columns"
    return chi2_test(estimate.nobs * share, len(discrepancies), reason)


def durbin_watson(estimate: Estimate, alternative: Alternative) -> Test:
    """Test for lag-1 autocorrelation, by the statistic's distribution for this design."""
    _check_ordered(estimate)
    if reason := Covariance(estimate).untestable:
        return Test(math.nan, (), math.nan, "DW", reason)
    steps = np.diff(unit_residuals(estimate))
    statistic = float(steps @ steps) / estimate.nobs
    tails = (_exact_tails if estimate.df_resid <= EXACT_DF else _beta_tails)(estimate, statistic)
    if tails is None:
        return Test(math.nan, (), math.nan, "DW", "the design leaves it only one possible value")
    below, above = tails
    p = {"positive": below, "negative": above, "two-sided": min(2 * below, 2 * above, 1.0)}
    return Test(statistic, (), p[alternative], "DW")


def _check_ordered(estimate: Estimate) -> None:
    if estimate.settings.frequency:
        raise InputError(f"the test needs rows in time order, and {NO_ORDER}: repeat the rows")


def _basis(estimate: Estimate) -> Iterator[Floats]:
    """The orthonormal basis of the weighted columns, a few rows at a time."""
    rows, weights = rows_of(estimate), precisions(estimate)
    for part in rows.parts():
        basis = estimate.basis_rows(rows.positions(part), "the test")
        yield basis if weights is None else basis * np.sqrt(weights[part, None])


def _exact_tails(estimate: Estimate, statistic: float) -> tuple[float, float] | None:
    basis = np.vstack(list(_basis(estimate)))
    steps = np.diff(np.linalg.qr(basis, mode="complete").Q[:, estimate.rank :], axis=0)
    roots = np.linalg.eigvalsh(steps.T @ steps)
    if roots[-1] - roots[0] <= 16 * estimate.basis_noise:
        return None
    # The smaller tail is computed directly, since 1 − p would lose its digits.
    if statistic < roots.mean():
        below = chance_of_negative(roots - statistic)
        return below, 1 - below
    above = chance_of_negative(statistic - roots)
    return 1 - above, above


def _beta_tails(estimate: Estimate, statistic: float) -> tuple[float, float]:
    """Both tails of the beta distribution on (0, 4) with the statistic's mean and variance."""
    n, df = estimate.nobs, estimate.df_resid
    inner, outer = _difference_products(estimate)
    trace = 2 * (n - 1) - np.trace(inner)
    trace_of_square = 6 * n - 8 - 2 * outer + np.square(inner).sum()
    mean = trace / df / 4
    variance = 2 * (trace_of_square - trace * trace / df) / (df * (df + 2)) / 16
    # In a paired design all the eigenvalues can be nearly equal.
    size = mean * (1 - mean) / max(variance, estimate.basis_noise) - 1
    arguments = mean * size, (1 - mean) * size, statistic / 4
    return float(special().betainc(*arguments)), float(special().betaincc(*arguments))


def _difference_products(estimate: Estimate) -> tuple[Floats, float]:
    """Z'AZ and |AZ|² for the basis Z, where e'Ae sums the squared differences of e."""
    inner, outer = np.zeros((estimate.rank,) * 2), 0.0
    last_row, last_step = None, np.zeros(estimate.rank)
    for basis in _basis(estimate):
        steps = np.empty_like(basis)
        steps[0] = 0 if last_row is None else basis[0] - last_row
        np.subtract(basis[1:], basis[:-1], out=steps[1:])
        inner += steps.T @ steps
        second_steps = np.diff(steps, axis=0)
        outer += (
            np.einsum("ij,ij", second_steps, second_steps) + np.square(steps[0] - last_step).sum()
        )
        last_row, last_step = basis[-1], steps[-1]
    return inner, outer + float(last_step @ last_step)
