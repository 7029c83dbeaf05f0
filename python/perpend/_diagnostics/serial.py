"""Tests of serial correlation. The observations count as consecutive, in the order of the rows."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._diagnostics.quadratic_form import chance_of_negative
from perpend._diagnostics.refit import extend, precisions, rows_of, unit_residuals
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, chi2_test, special
from perpend._inference.estimate import Estimate
from perpend._inference.hat import on_effects, project

Alternative: TypeAlias = Literal["two-sided", "positive", "negative"]

MAX_ORDER = 1_000
#: The Durbin-Watson p-value is exact up to this many residual degrees of freedom.
EXACT_DF = 400
NO_ORDER = "frequency weights give the observations no order"
#: With absorbed effects the exact p-value needs a matrix of rows × df, of at most this many cells.
_EXACT_CELLS = 1 << 22
#: Otherwise it takes random vectors: about this many cells of them, within limits.
_PROBE_CELLS, _FEWEST_PROBES, _MOST_PROBES = 1 << 21, 4, 256
#: Users seed their own noise with small numbers, and the probes must not repeat it.
_PROBE_SEED = 0x5E71A1
#: A shift of this many standard deviations takes a test at 5% to about 8%.
_MOST_EXCESS = 0.2


class _Tails(NamedTuple):
    """The chances of a smaller and of a larger statistic, and its mean, for independent errors."""

    below: float
    above: float
    mean: float


def breusch_godfrey(estimate: Estimate, order: int) -> Test:
    """Test whether earlier residuals help to predict each one. Those before the first are 0."""
    _check_ordered(estimate)
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, order, reason)
    if order >= estimate.df_resid:
        return chi2_test(math.nan, order, "the lags leave no residual degrees of freedom")
    if estimate.absorbed is not None and _excess_from_effects(estimate, order) > _MOST_EXCESS:
        raise InputError(
            "the absorbed effects have so few rows each that they correlate the residuals, and "
            "this test would report that as a fault: use durbin_watson, which allows for it"
        )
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


def _excess_from_effects(estimate: Estimate, order: int) -> float:
    """The standard deviations by which the effects raise the statistic, for independent errors.

    The effects take degrees of freedom, and their projection P gives the residuals a correlation
    at each lag, which is that diagonal's sum in P over the degrees of freedom.
    """
    n, df, weights = estimate.nobs, estimate.df_resid + estimate.rank, precisions(estimate)
    roots = 1.0 if weights is None else np.sqrt(weights)[:, None]
    probes = _random_signs(n)
    fitted = roots * on_effects(estimate, probes / roots)
    sums = [np.einsum("ij,ij", fitted[lag:], fitted[:-lag]) for lag in range(1, order + 1)]
    correlations = np.array(sums) / (probes.shape[1] * df)
    return float(order * (n / df - 1) + n * correlations @ correlations) / math.sqrt(2 * order)


def _random_signs(n_rows: int) -> Floats:
    """Seeded columns of ±1, for Hutchinson's estimator of a trace."""
    count = min(max(_PROBE_CELLS // n_rows, _FEWEST_PROBES), _MOST_PROBES)
    bits = np.random.default_rng(_PROBE_SEED).integers(0, 2, (count, n_rows), np.int8)
    signs: Floats = bits.T * 2.0 - 1
    return signs


def durbin_watson(estimate: Estimate, alternative: Alternative) -> Test:
    """Test for lag-1 autocorrelation, by the statistic's distribution for this design."""
    return durbin_watson_with_mean(estimate, alternative)[0]


def durbin_watson_with_mean(estimate: Estimate, alternative: Alternative) -> tuple[Test, float]:
    """The test, and the mean of its statistic for independent errors."""
    _check_ordered(estimate)
    if reason := Covariance(estimate).untestable:
        return Test(math.nan, (), math.nan, "DW", reason), math.nan
    steps = np.diff(unit_residuals(estimate))
    statistic = float(steps @ steps) / estimate.nobs
    is_small = estimate.absorbed is None or estimate.nobs * estimate.df_resid <= _EXACT_CELLS
    is_exact = is_small and estimate.df_resid <= EXACT_DF
    tails = (_exact_tails if is_exact else _beta_tails)(estimate, statistic)
    if tails is None:
        reason = "the design leaves it only one possible value"
        return Test(math.nan, (), math.nan, "DW", reason), math.nan
    below, above, mean = tails
    p = {"positive": below, "negative": above, "two-sided": min(2 * below, 2 * above, 1.0)}
    return Test(statistic, (), p[alternative], "DW"), mean


def _check_ordered(estimate: Estimate) -> None:
    if estimate.settings.frequency:
        raise InputError(f"the test needs rows in time order, and {NO_ORDER}: repeat the rows")


def _basis(estimate: Estimate) -> Iterator[Floats]:
    """The orthonormal basis of the weighted columns, a few rows at a time."""
    rows, weights = rows_of(estimate), precisions(estimate)
    for part in rows.parts():
        basis = estimate.basis_rows(rows.positions(part), "the test")
        yield basis if weights is None else basis * np.sqrt(weights[part, None])


def _residuals_of(estimate: Estimate, noise: Floats) -> Floats:
    """The scaled residuals that each column of a matrix of scaled errors would leave."""
    weights = precisions(estimate)
    if weights is None:
        return noise - project(estimate, noise, None)
    roots = np.sqrt(weights)[:, None]
    return noise - roots * project(estimate, noise / roots, weights)


def _residual_basis(estimate: Estimate) -> Floats:
    """Orthonormal columns that span the scaled residuals."""
    if estimate.absorbed is None:
        basis = np.vstack(list(_basis(estimate)))
        return np.linalg.qr(basis, mode="complete").Q[:, estimate.rank :]
    # The spare columns keep the span of the random ones well conditioned.
    shape = estimate.nobs, estimate.df_resid + 10
    spanning = _residuals_of(estimate, np.random.default_rng(_PROBE_SEED).standard_normal(shape))
    axes: Floats = np.linalg.svd(spanning, full_matrices=False).U[:, : estimate.df_resid]
    return axes


def _exact_tails(estimate: Estimate, statistic: float) -> _Tails | None:
    steps = np.diff(_residual_basis(estimate), axis=0)
    roots = np.linalg.eigvalsh(steps.T @ steps)
    if roots[-1] - roots[0] <= 16 * estimate.basis_noise:
        return None
    # The smaller tail is computed directly, since 1 − p would lose its digits.
    if statistic < (mean := float(roots.mean())):
        below = chance_of_negative(roots - statistic)
        return _Tails(below, 1 - below, mean)
    above = chance_of_negative(statistic - roots)
    return _Tails(1 - above, above, mean)


def _beta_tails(estimate: Estimate, statistic: float) -> _Tails:
    """Both tails of the beta distribution on (0, 4) with the statistic's mean and variance."""
    moments = (_exact_moments if estimate.absorbed is None else _probed_moments)(estimate)
    mean, variance = moments[0] / 4, moments[1] / 16
    # In a paired design all the eigenvalues can be nearly equal.
    size = mean * (1 - mean) / max(variance, estimate.basis_noise) - 1
    arguments = mean * size, (1 - mean) * size, statistic / 4
    below, above = special().betainc(*arguments), special().betaincc(*arguments)
    return _Tails(float(below), float(above), moments[0])


def _probed_moments(estimate: Estimate) -> tuple[float, float]:
    """The statistic's mean and variance, by Hutchinson's estimator of the traces.

    The variance includes that of the estimated mean, so that the test keeps its level.
    """
    probes = _residuals_of(estimate, _random_signs(estimate.nobs))
    count, df = probes.shape[1], estimate.df_resid
    steps, squares = np.diff(probes, axis=0), np.einsum("ij,ij", probes, probes)
    mean = float(np.einsum("ij,ij", steps, steps) / squares)
    # (A − mean) applied to each probe, where e'Ae sums the squared differences of e.
    probes *= -mean
    probes[1:] += steps
    probes[:-1] -= steps
    centred = _residuals_of(estimate, probes)
    spread = float(np.einsum("ij,ij", centred, centred) / squares)
    return mean, 2 * spread / (df + 2) * (1 + 1 / count)


def _exact_moments(estimate: Estimate) -> tuple[float, float]:
    """The statistic's mean and variance."""
    n, df = estimate.nobs, estimate.df_resid
    inner, outer = _difference_products(estimate)
    trace = 2 * (n - 1) - np.trace(inner)
    trace_of_square = 6 * n - 8 - 2 * outer + np.square(inner).sum()
    return trace / df, 2 * (trace_of_square - trace * trace / df) / (df * (df + 2))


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
