"""Finds noise that is correlated, uneven or not normal."""

import math
from collections.abc import Iterator

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import counted
from perpend._diagnostics.curvature import autocorrelation, robust_kind
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.dependence import Shared, Structure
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

#: Neighbours and categories are two searches for dependence, and they share one level.
_SERIAL_LEVEL = ALPHA / 2

_FITTED, _WEIGHTS = "the fitted values", "the weights"


def serial_correlation(
    deletion: Deletion, structure: Structure, shared: Shared | None
) -> Iterator[Finding]:
    """Report likeness of neighbouring rows. `deletion` is of the corrected form of the fit."""
    corrected = deletion.estimate
    values = deletion.standardized
    correlation = autocorrelation(values[~np.isnan(values)])
    if abs(correlation) < max(_CORRELATION, 1.5 / math.sqrt(corrected.nobs)):
        return
    test = durbin_watson(corrected, "two-sided")
    if test.p < _SERIAL_LEVEL:
        yield _serial_finding(corrected, correlation, test, structure, shared)


def excess_serial_correlation(
    corrected: Estimate, structure: Structure, shared: Shared | None
) -> Iterator[Finding]:
    """Report likeness of neighbours beyond what absorbed effects give to independent errors."""
    test, mean = durbin_watson_with_mean(corrected, "two-sided")
    correlation = (mean - test.statistic) / 2
    if test.p < _SERIAL_LEVEL and abs(correlation) >= _CORRELATION:
        yield _serial_finding(corrected, correlation, test, structure, shared)


def _serial_finding(
    corrected: Estimate, correlation: float, test: Test, structure: Structure, shared: Shared | None
) -> Finding:
    severity: Severity = "serious" if correlation > 0.3 else "warning"
    if structure.allows_for_neighbours:
        severity = "note"
        remedy = (
            "The fit's covariance allows for correlation as far as its lags or clusters reach. "
            "Modelling the dependence could still make the estimates more precise."
        )
    else:
        remedy = _serial_remedy(structure, shared)
    beyond = "" if corrected.absorbed is None else " beyond what the effects cause"
    return Finding(
        "serial_correlation",
        severity,
        f"Neighbouring rows have {'similar' if correlation > 0 else 'opposite'} residuals",
        f"{_corrections_text(structure.estimate, corrected)} residuals of neighbouring rows have "
        f"correlation {correlation:.2f}{beyond} (Durbin-Watson {test.statistic:.3g}, "
        f"{p_text(test.p)}). This depends on the row order, and means nothing if the rows were "
        "sorted by the response.",
        remedy,
    )


def _serial_remedy(structure: Structure, shared: Shared | None) -> str:
    """Advice for each thing that the order of the rows may stand for."""
    runs = [each for each in structure.tested if structure.holds_neighbours(each.grouping)]
    advice = "cov=perpend.Cluster(groups)"
    if shared is not None and any(each is way for each in runs for way in shared.ways):
        advice = structure.advice(shared.ways)
    elif runs:
        advice = structure.advice([max(runs, key=lambda each: each.num_levels)])
    if runs and (structure.panel or structure.estimate.absorbed is not None):
        return f"Pass {advice}, or add the missing trend."
    remedy = (
        "Ask what the rows are sorted by: neighbours may share something that the model lacks. "
        f"If it is a group, pass {advice}."
    )
    if structure.estimate.absorbed is None and not structure.panel:
        remedy += " If it is time, pass cov=perpend.HAC(), or add the missing trend or lag."
    return remedy


def _corrections_text(original: Estimate, corrected: Estimate) -> str:
    """The opening words of the evidence, which say how `corrected` differs from `original`."""
    steps = ["the missing terms added"] if len(corrected.names) > len(original.names) else []
    if count := original.rows.counts.n_used - corrected.rows.counts.n_used:
        steps.append(f"{counted(count, 'extreme row')} set aside")
    return f"With {' and '.join(steps)}, the" if steps else "The"


def heteroskedasticity(
    corrected: Estimate, subsample: Subsample, structure: Structure, shared: Shared | None
) -> Iterator[Finding]:
    """Report residuals of `corrected` whose size changes with a column, the mean or the weights."""
    original = structure.estimate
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
    severity, harm, remedy = _consequences(structure, shared)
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


def _consequences(structure: Structure, shared: Shared | None) -> tuple[Severity, str, str]:
    """The severity, the harm to the standard errors, and the remedy."""
    estimate, covariance = structure.estimate, structure.covariance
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
    if shared is not None:
        return (
            "warning",
            "",
            f"Pass {structure.advice(shared.ways)}, which allows for this too. {cure}",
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
