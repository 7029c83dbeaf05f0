"""Finds noise that is correlated, uneven or not normal."""

import math
from collections.abc import Iterator

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import counted
from perpend._diagnostics.curvature import autocorrelation
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import Finding, Severity
from perpend._diagnostics.screening import Sample, columns_at, deviations, trend
from perpend._diagnostics.serial import durbin_watson
from perpend._diagnostics.shape import fitted_less, moment_test, moments, response_mean
from perpend._diagnostics.thresholds import LEVEL, p_text
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.heteroskedastic import Heteroskedastic
from perpend._inference.distributions import f_test
from perpend._inference.estimate import Estimate

#: The least effects that are reported.
_CORRELATION = 0.1
_SPREAD_RATIO = 1.25
_SKEWNESS = 0.5
_EXCESS_KURTOSIS = 1.0

_FITTED, _WEIGHTS = "the fitted values", "the weights"


def serial_correlation(
    model: Estimate, deletion: Deletion, covariance: Covariance
) -> Iterator[Finding]:
    """Residuals that resemble those of the row before, in a mended form of `model`."""
    estimate = deletion.estimate
    values = deletion.standardized
    correlation = autocorrelation(values[~np.isnan(values)])
    if abs(correlation) < max(_CORRELATION, 1.5 / math.sqrt(estimate.nobs)):
        return
    test = durbin_watson(estimate, "two-sided")
    if not test.p < LEVEL:
        return
    severity: Severity = "serious" if correlation > 0.3 else "warning"
    remedy = (
        "If the rows are in time order, pass cov=perpend.HAC(), or add the missing trend or lag. "
        "If they are sorted by group, pass cov=perpend.Cluster(groups)."
    )
    if covariance.allows_dependence:
        severity = "note"
        remedy = (
            "The fit's covariance allows for correlation as far as its lags or clusters reach. "
            "Modelling the dependence could still make the estimates more precise."
        )
    yield Finding(
        "serial_correlation",
        severity,
        "In the order given, the residuals are serially correlated",
        f"{_mending(model, estimate)} residuals of neighbouring rows have correlation "
        f"{correlation:.2f} (Durbin-Watson {test.statistic:.3g}, {p_text(test.p)}). This depends "
        "on the row order, and means nothing if the rows were sorted by the response.",
        remedy,
    )


def _mending(model: Estimate, fit: Estimate) -> str:
    """The start of a sentence on residuals, which says why they are not the caller's own."""
    steps = ["the missing terms added"] if len(fit.names) > len(model.names) else []
    if count := model.rows.counts.n_used - fit.rows.counts.n_used:
        steps.append(f"{counted(count, 'extreme row')} set aside")
    return f"With {' and '.join(steps)}, the" if steps else "The"


def heteroskedasticity(
    model: Estimate, fit: Estimate, sample: Sample, covariance: Covariance
) -> Iterator[Finding]:
    """Residuals of `fit` whose size changes with the fitted values, or a column of `model`."""
    sizes = np.abs(deviations(fit, sample.positions))
    sample, sizes = sample.leaving_out(sample.positions[np.isnan(sizes)]), sizes[~np.isnan(sizes)]
    # This power of a normal number is nearly symmetric, so the F test holds in small groups.
    response = np.minimum(sizes, 3) ** 0.75
    tests = [
        (*_spread_test(values, response), name)
        for name, values in _drivers(model, fit, sample)
        if values.min() < values.max()
    ]
    if not tests:
        return
    p, _, expected, name = min(tests, key=lambda test: test[:2])
    p *= len(tests)
    if p >= LEVEL or (ratio := _spread_ratio(sizes, expected)) < _SPREAD_RATIO:
        return
    size = f"{ratio:.2g} times" if ratio < 100 else "over 100 times"
    evidence = f"The residuals are {size} as large where they are wide as where they are narrow"
    severity, harm, remedy = _consequences(model, covariance)
    yield Finding(
        "heteroskedasticity",
        severity,
        f"The variance is not constant: it changes with {name}",
        f"{evidence} ({p_text(p)}).{harm}",
        remedy,
        columns=(name,) if name in model.names else (),
    )


def _drivers(model: Estimate, fit: Estimate, sample: Sample) -> Iterator[tuple[str, Floats]]:
    for column, values in columns_at(model, sample.positions):
        yield model.names[column], values
    if model.rank - model.variation.centred > 1:
        yield _FITTED, fitted_less(fit, response_mean(fit), sample.positions)
    if sample.weights is not None:
        yield _WEIGHTS, np.log(sample.weights)


def _spread_test(values: Floats, response: Floats) -> tuple[float, float, Floats]:
    """The p-value, residual norm and fit of a parabola in a bounded form of `values`."""
    # The bound keeps the few largest values of a skewed variable from deciding the test.
    unit = values - np.median(values[:: len(values) // 1000 + 1])
    unit = np.arctan(unit / (2 * np.abs(unit).mean()))
    square = unit * unit
    system = trend((unit, square), response, None)
    count, left = system.rank - 1, system.residual_norm
    explained, df = system.explained_norm, len(response) - count - 1
    expected = system.coef[1] * unit + system.coef[2] * square
    if df <= 0 or explained < 1e-6:
        return 1.0, left, expected
    scale = df / max(left, 1e-12) ** 2
    p = f_test(explained * explained * scale / count, count, df).p
    if count == 2:
        # A steady rise or fall is the usual pattern, and has its own test. The two overlap.
        coordinates = system.coordinates(centred=True)
        rise = float(coordinates[1] / np.linalg.norm(coordinates))
        p = 1.6 * min(p, f_test((rise * explained) ** 2 * scale, 1, df).p)
    return p, left, expected


def _spread_ratio(sizes: Floats, expected: Floats) -> float:
    """The mean size in about the third of the rows where it should be greatest, over the least."""
    centred, margin = expected - expected.mean(), expected.std() / 2
    wide, narrow = centred > margin, centred < -margin
    # A rare category has only one side.
    wide, narrow = wide if wide.any() else ~narrow, narrow if narrow.any() else ~wide
    return float(sizes[wide].mean() / max(sizes[narrow].mean(), 1e-12))


def _consequences(fit: Estimate, covariance: Covariance) -> tuple[Severity, str, str]:
    """The severity, the harm to the standard errors, and the remedy."""
    weighted = fit.rows.weighted and not fit.settings.frequency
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
    loadings = fit.loadings
    with np.errstate(invalid="ignore"):
        ratios = Heteroskedastic("HC3").estimate(fit).errors(loadings) / Covariance(fit).errors(
            loadings
        )
    remedy = f'Pass cov="HC3". {cure}'
    if np.isnan(ratios).all():
        return "warning", "", remedy
    worst = int(np.nanargmax(np.abs(np.log(ratios))))
    harm = (
        f" The robust standard error of {fit.names[worst]} is {ratios[worst]:.2f} times the "
        "classical one."
    )
    return "warning" if 2 / 3 < ratios[worst] < 3 / 2 else "serious", harm, remedy


def non_normality(fit: Estimate, sample: Sample, set_aside: int) -> Iterator[Finding]:
    """A skewed distribution or unusual tails, even without the rows that were set aside."""
    values = deviations(fit, sample.positions)
    values = values[~np.isnan(values)]
    skewness, excess = moments(values)
    # The test is too quick to reject in small samples, hence the lower level.
    if not (p := moment_test(skewness, excess, len(values)).p) < LEVEL / 10:
        return
    if abs(skewness) > _SKEWNESS:
        shape = f"skewed to the {'right' if skewness > 0 else 'left'}"
    elif abs(excess) > _EXCESS_KURTOSIS:
        shape = f"{'heavy' if excess > 0 else 'light'}-tailed"
    else:
        return
    apart = f", even without the {set_aside:,} most extreme" if set_aside else ""
    few = fit.df_resid < 100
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
