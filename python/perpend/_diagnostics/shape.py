"""Tests of the shape of the mean, and of the shape of the residuals' distribution."""

import math

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._diagnostics.refit import (
    even_residuals,
    extend,
    frequencies,
    independent_count,
    rows_of,
)
from perpend._diagnostics.screening import column_at
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate

#: Absorbed effects of a greater mean leverage than this hold too much of each row's own noise.
_NOISY_EFFECTS = 0.05


def reset(estimate: Estimate) -> Test:
    """Test whether the square and the cube of the fitted values improve the fit."""
    covariance = Covariance(estimate)
    if covariance.untestable:
        return covariance.unavailable(2, covariance.untestable)
    origin = response_mean(estimate)
    fitted = fitted_less(estimate, origin)
    with np.errstate(over="ignore", invalid="ignore"):
        unit = standardize(fitted, estimate)
        # With the model's columns, these span the same space as the raw powers, but cancel less.
        multiplier = unit if estimate.variation.fits_constant else fitted + origin
        powers = [multiplier * unit, multiplier * unit * unit]
    larger, hypothesis = extend(estimate, powers)
    if is_flat(estimate, fitted) or not len(hypothesis.discrepancies):
        return covariance.unavailable(2, "the powers of the fitted values add no column")
    return Covariance(larger).test(hypothesis)


def response_mean(estimate: Estimate) -> float:
    """The weighted mean of the response."""
    rows = rows_of(estimate)
    weights = rows.weights()
    shares = None if weights is None else weights / weights.max()
    return float(np.average(rows.response(), weights=shares))


def fitted_less(estimate: Estimate, origin: float, positions: Positions | None = None) -> Floats:
    """The fitted values minus `origin`, rounded once, at `positions` or at every input row."""
    return rows_of(estimate).fitted_less(estimate.model, origin, positions)


def fitted_index(estimate: Estimate, positions: Positions | None) -> Floats:
    """The fitted values less a constant, at `positions` or at every input row.

    The effects of small levels are left out. They hold each row's own noise, so uneven noise would
    look like a bend, and skewed noise like a changing variance.
    """
    if estimate.absorbed is None or estimate.absorbed.rank <= _NOISY_EFFECTS * estimate.nobs:
        return fitted_less(estimate, response_mean(estimate), positions)
    rows, first = rows_of(estimate), rows_of(estimate).positions(slice(1))
    total = np.zeros(rows.observations.n_rows if positions is None else len(positions))
    with np.errstate(over="ignore", invalid="ignore"):
        for j in np.flatnonzero(np.nan_to_num(estimate.coef)).tolist():
            values = column_at(estimate, j, slice(None) if positions is None else positions)
            total += estimate.coef[j] * (values - column_at(estimate, j, first))
    return total


def is_flat(estimate: Estimate, fitted: Floats) -> bool:
    """Whether the fitted values of the input's rows differ only by rounding."""
    lightest = math.sqrt(estimate.system.weights.least)
    return estimate.system.is_rounding(float(np.ptp(rows_of(estimate).take(fitted))) * lightest)


def standardize(values: Floats, estimate: Estimate | None = None) -> Floats:
    """Shift and scale a vector to mean 0 and range 1, over the observations of any `estimate`.

    The other rows can overflow, so a caller that gives `estimate` sets `np.errstate`.
    """
    used = values if estimate is None else rows_of(estimate).take(values)
    # Under constraints the powers span a space that depends on the centre, so repeats must count.
    repeats = None if estimate is None else frequencies(estimate)
    unit: Floats = values - (used.mean() if repeats is None else used @ (repeats / repeats.sum()))
    unit /= np.ptp(used) or 1.0
    return unit


def jarque_bera(estimate: Estimate) -> Test:
    """Test whether the residuals have the skewness and kurtosis of a normal distribution."""
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 2, reason)
    skewness, excess = moments(*even_residuals(estimate))
    return moment_test(skewness, excess, independent_count(estimate))


def moments(values: Floats, repeats: Floats | None = None) -> tuple[float, float]:
    """The skewness and excess kurtosis of values of size near 1, or NaN if they are all equal."""
    centred = values - np.average(values, weights=repeats)
    squares = centred * centred
    variance = float(np.average(squares, weights=repeats))
    if variance < 2.0**-90:
        return math.nan, math.nan
    third = float(np.average(squares * centred, weights=repeats))
    fourth = float(np.average(squares * squares, weights=repeats))
    return third / variance**1.5, fourth / variance**2 - 3


def moment_test(skewness: float, excess: float, count: float) -> Test:
    """Jarque and Bera's test, from the moments of `count` values."""
    reason = "the residuals are all equal" if math.isnan(skewness) else ""
    return chi2_test(count * (skewness * skewness / 6 + excess * excess / 24), 2, reason)
