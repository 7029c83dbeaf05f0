"""Finds noise that is correlated, uneven or not normal."""

import math
from collections.abc import Iterator

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import counted
from perpend._diagnostics.absorption import sorting_variable
from perpend._diagnostics.curvature import autocorrelation, robust_kind
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import ALPHA, Finding, Severity, p_text
from perpend._diagnostics.screening import (
    Subsample,
    columns_at,
    independent_shares,
    regress,
    standardized_at,
)
from perpend._diagnostics.serial import durbin_watson, durbin_watson_with_mean
from perpend._diagnostics.shape import fitted_index, moment_test, moments
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.heteroskedastic import Heteroskedastic
from perpend._inference.distributions import Test, f_test
from perpend._inference.estimate import Estimate

#: Smaller effects than these are not reported, however significant.
_CORRELATION = 0.1
_SPREAD_RATIO = 1.25
_SKEWNESS = 0.5
_EXCESS_KURTOSIS = 1.0

_FITTED, _WEIGHTS = "the fitted values", "the weights"


def serial_correlation(
    original: Estimate, deletion: Deletion, covariance: Covariance
) -> Iterator[Finding]:
    """Report lag-1 autocorrelation. `deletion` is of the corrected form of `original`."""
    corrected = deletion.estimate
    values = deletion.standardized
    correlation = autocorrelation(values[~np.isnan(values)])
    if abs(correlation) < max(_CORRELATION, 1.5 / math.sqrt(corrected.nobs)):
        return
    test = durbin_watson(corrected, "two-sided")
    if not test.p < ALPHA:
        return
    remedy = (
        "If the rows are in time order, pass cov=perpend.HAC(), or add the missing trend or lag. "
        "If they are sorted by group, pass cov=perpend.Cluster(groups)."
    )
    opening = _corrections_text(original, corrected)
    yield _serial_finding(opening, correlation, "", test, remedy, covariance)


def excess_serial_correlation(
    original: Estimate, corrected: Estimate, covariance: Covariance
) -> Iterator[Finding]:
    """Report lag-1 autocorrelation beyond what absorbed effects give to independent errors."""
    test, mean = durbin_watson_with_mean(corrected, "two-sided")
    correlation = (mean - test.statistic) / 2
    if not (test.p < ALPHA and abs(correlation) >= _CORRELATION):
        return
    remedy = "Pass cov=perpend.Cluster(groups), for the groups that the rows are sorted by"
    if (name := sorting_variable(original)) is not None:
        remedy = f"Pass cov=perpend.Cluster({name!r})"
    remedy += ", or add the missing trend."
    opening, beyond = _corrections_text(original, corrected), " beyond what the effects cause"
    yield _serial_finding(opening, correlation, beyond, test, remedy, covariance)


def _serial_finding(
    opening: str, correlation: float, beyond: str, test: Test, remedy: str, covariance: Covariance
) -> Finding:
    severity: Severity = "serious" if correlation > 0.3 else "warning"
    if covariance.allows_dependence:
        severity = "note"
        remedy = (
            "The fit's covariance allows for correlation as far as its lags or clusters reach. "
            "Modelling the dependence could still make the estimates more precise."
        )
    return Finding(
        "serial_correlation",
        severity,
        "In the order given, the residuals are serially correlated",
        f"{opening} residuals of neighbouring rows have correlation {correlation:.2f}{beyond} "
        f"(Durbin-Watson {test.statistic:.3g}, {p_text(test.p)}). This depends "
        "on the row order, and means nothing if the rows were sorted by the response.",
        remedy,
    )


def _corrections_text(original: Estimate, corrected: Estimate) -> str:
    """The opening words of the evidence, which say how `corrected` differs from `original`."""
    steps = ["the missing terms added"] if len(corrected.names) > len(original.names) else []
    if count := original.rows.counts.n_used - corrected.rows.counts.n_used:
        steps.append(f"{counted(count, 'extreme row')} set aside")
    return f"With {' and '.join(steps)}, the" if steps else "The"


def heteroskedasticity(
    original: Estimate, corrected: Estimate, subsample: Subsample, covariance: Covariance
) -> Iterator[Finding]:
    """Report residuals of `corrected` whose size changes with a column, the mean or the weights."""
    sizes = np.abs(standardized_at(corrected, subsample.positions))
    subsample, sizes = (
        subsample.leaving_out(subsample.positions[np.isnan(sizes)]),
        sizes[~np.isnan(sizes)],
    )
    # This power of a normal number is nearly symmetric, so the F test holds in small groups.
    response = np.minimum(sizes, 3) ** 0.75
    shares = independent_shares(corrected, subsample.positions)
    tests = [
        (*_spread_test(values, response, shares), name)
        for name, values in _variance_predictors(original, corrected, subsample)
        if values.min() < values.max()
    ]
    if not tests:
        return
    p, _, expected, name = min(tests, key=lambda test: test[:2])
    p *= len(tests)
    if p >= ALPHA or (ratio := _spread_ratio(sizes, expected)) < _SPREAD_RATIO:
        return
    size = f"{ratio:.2g} times" if ratio < 100 else "over 100 times"
    evidence = f"The residuals are {size} as large where they are wide as where they are narrow"
    severity, harm, remedy = _consequences(original, covariance)
    yield Finding(
        "heteroskedasticity",
        severity,
        f"The variance is not constant: it changes with {name}",
        f"{evidence} ({p_text(p)}).{harm}",
        remedy,
        columns=(name,) if name in original.names else (),
    )


def _variance_predictors(
    original: Estimate, corrected: Estimate, subsample: Subsample
) -> Iterator[tuple[str, Floats]]:
    for column, values in columns_at(original, subsample.positions):
        yield original.names[column], values
    if original.total_rank - original.variation.centred > 1:
        yield _FITTED, fitted_index(corrected, subsample.positions)
    if subsample.weights is not None:
        yield _WEIGHTS, np.log(subsample.weights)


def _spread_test(
    values: Floats, response: Floats, shares: Floats | None
) -> tuple[float, float, Floats]:
    """Fit a parabola in arctan of `values`. Return its p-value, residual norm and fitted values."""
    # The arctan keeps the few largest values of a skewed variable from deciding the test.
    unit = values - np.median(values[:: len(values) // 1000 + 1])
    unit = np.arctan(unit / (2 * np.abs(unit).mean()))
    square = unit * unit
    system = regress((unit, square), response, shares)
    count, residual_norm = system.rank - 1, system.residual_norm
    size = len(response) if shares is None else round(shares.sum())
    explained, df = system.explained_norm, size - count - 1
    expected = system.coef[1] * unit + system.coef[2] * square
    if df <= 0 or explained < 1e-6:
        return 1.0, residual_norm, expected
    scale = df / max(residual_norm, 1e-12) ** 2
    p = f_test(explained * explained * scale / count, count, df).p
    if count == 2:
        # A monotone trend is the usual pattern, so the slope is also tested alone. The two tests
        # are correlated, so the lesser p-value is multiplied by less than Bonferroni's 2.
        coordinates = system.coordinates(centred=True)
        rise = float(coordinates[1] / np.linalg.norm(coordinates))
        p = 1.6 * min(p, f_test((rise * explained) ** 2 * scale, 1, df).p)
    return p, residual_norm, expected


def _spread_ratio(sizes: Floats, expected: Floats) -> float:
    """The ratio of the mean sizes in roughly the top and bottom thirds of `expected`."""
    centred, margin = expected - expected.mean(), expected.std() / 2
    wide, narrow = centred > margin, centred < -margin
    # A rare category leaves one group empty, and then all the other rows stand in for it.
    wide, narrow = wide if wide.any() else ~narrow, narrow if narrow.any() else ~wide
    return float(sizes[wide].mean() / max(sizes[narrow].mean(), 1e-12))


def _consequences(estimate: Estimate, covariance: Covariance) -> tuple[Severity, str, str]:
    """The severity, the harm to the standard errors, and the remedy."""
    weighted = estimate.rows.weighted and not estimate.settings.frequency
    cure = "Other weights" if weighted else "Weights of one over the variance"
    cure += (
        ", or a transformed response, would also give better estimates and prediction intervals."
    )
    if not covariance.classical:
        return (
            "note",
            "",
            "The standard errors already allow for this. " + cure.replace(" also", ""),
        )
    kind = robust_kind(estimate)
    with np.errstate(invalid="ignore"):
        robust = Heteroskedastic(kind).estimate(estimate).errors(estimate.loadings)
        ratios = robust / Covariance(estimate).errors(estimate.loadings)
    remedy = f'Pass cov="{kind}". {cure}'
    if np.isnan(ratios).all():
        return "warning", "", remedy
    worst = int(np.nanargmax(np.abs(np.log(ratios))))
    harm = (
        f" The robust standard error of {estimate.names[worst]} is {ratios[worst]:.2f} times the "
        "classical one."
    )
    return "warning" if 2 / 3 < ratios[worst] < 3 / 2 else "serious", harm, remedy


def non_normality(estimate: Estimate, subsample: Subsample, set_aside: int) -> Iterator[Finding]:
    """Report skew or unusual tails that remain after `set_aside` outliers were removed."""
    values = standardized_at(estimate, subsample.positions)
    shares = independent_shares(estimate, subsample.positions[~np.isnan(values)])
    values = values[~np.isnan(values)]
    skewness, excess = moments(values, shares)
    count = len(values) if shares is None else shares.sum()
    # The test is too quick to reject in small samples, hence the lower level.
    if not (p := moment_test(skewness, excess, count).p) < ALPHA / 10:
        return
    if abs(skewness) > _SKEWNESS:
        shape = f"skewed to the {'right' if skewness > 0 else 'left'}"
    elif abs(excess) > _EXCESS_KURTOSIS:
        shape = f"{'heavy' if excess > 0 else 'light'}-tailed"
    else:
        return
    apart = f", even without the {set_aside:,} most extreme" if set_aside else ""
    few = estimate.df_resid < 100
    yield Finding(
        "non_normality",
        "warning" if few else "note",
        f"The residuals are not normal: they are {shape}",
        f"They have skewness {skewness:.2f} and excess kurtosis {excess:.2f} ({p_text(p)}){apart}.",
        "Do not rely on prediction intervals, or transform the response. "
        + (
            "With so few rows, p-values and confidence intervals are only approximate."
            if few
            else "With this many rows, the inference on coefficients is little affected."
        ),
    )
