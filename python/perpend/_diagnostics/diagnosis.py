"""The diagnosis of a fit: what is wrong, most important first.

One fault disturbs many statistics, so each check sees the fit with the earlier faults corrected:
outliers are set aside before a bend is sought, and the bend is fitted before the noise is judged.
"""

from collections.abc import Iterator

from perpend._base.errors import InputError
from perpend._diagnostics import curvature, factor_checks, noise, outliers
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import Finding, Findings, Skipped
from perpend._diagnostics.refit import for_tests, refit
from perpend._diagnostics.screening import draw_subsample
from perpend._diagnostics.serial import NO_ORDER
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate

_MEAN = ("nonlinearity", "influence", "outlier", "leverage")
_NOISE = ("serial_correlation", "heteroskedasticity", "non_normality")
_SEVERITIES = ("serious", "warning", "note")
#: The order among findings of equal severity.
_KINDS = (
    "perfect_fit",
    "missing_intercept",
    "nonlinearity",
    "influence",
    "outlier",
    "serial_correlation",
    "heteroskedasticity",
    "noise_level",
    "aliasing",
    "leverage",
    "collinearity",
    "non_normality",
)
_LEAST_DF = 3
_FEW_DF = f"there are fewer than {_LEAST_DF} residual degrees of freedom"
_HIDDEN = "the nonlinearity hides the noise, so mend it first"
#: A row this many standard errors from the corrected fit is too far out to blame on the correction.
_BEYOND_MISFIT = 100


def diagnose(estimate: Estimate, covariance: Covariance) -> Findings:
    """Run every check that the fit allows."""
    results = [*_from_factor(estimate), *_from_rows(estimate, covariance)]
    found = [result for result in results if isinstance(result, Finding)]
    found.sort(key=lambda each: (_SEVERITIES.index(each.severity), _KINDS.index(each.kind)))
    return Findings(found, [result for result in results if isinstance(result, Skipped)])


def _from_factor(estimate: Estimate) -> Iterator[Finding | Skipped]:
    yield from factor_checks.perfect_fit(estimate)
    yield from factor_checks.noise_level(estimate)
    yield from factor_checks.aliasing(estimate)
    if estimate.rank < estimate.unconstrained.rank:
        yield Skipped(("collinearity",), "variance inflation does not allow for the constraints")
    elif estimate.df_resid > 0:
        yield from factor_checks.collinearity(estimate)


def _from_rows(estimate: Estimate, covariance: Covariance) -> Iterator[Finding | Skipped]:
    try:
        estimate.rows.in_memory("each of these checks")
    except InputError as absence:
        yield Skipped(_MEAN + _NOISE, str(absence))
        return
    estimate = for_tests(estimate, "diagnose")
    if estimate.df_resid <= 0:
        yield Skipped(_MEAN + _NOISE, Covariance(estimate).untestable)
        return
    if estimate.why_no_leverage:
        yield from _without_leverage(estimate, covariance)
        return
    deletion = Deletion(estimate, "diagnose")
    if deletion.undefined or estimate.df_resid < _LEAST_DF:
        yield from outliers.leverage(deletion, ())
        yield Skipped(_MEAN[:-1] + _NOISE, deletion.undefined or _FEW_DF)
    else:
        yield from _from_residuals(deletion, covariance)


def _without_leverage(estimate: Estimate, covariance: Covariance) -> Iterator[Finding | Skipped]:
    """The checks that do not compare one residual's size with another's."""
    yield Skipped(_MEAN[1:] + _NOISE[1:], estimate.why_no_leverage)
    if (reason := Covariance(estimate).untestable) or estimate.df_resid < _LEAST_DF:
        yield Skipped(_MEAN[:1] + _NOISE[:1], reason or _FEW_DF)
        return
    missing = curvature.find_curvature(estimate)
    yield from curvature.describe(missing, estimate)
    if missing.hides_noise:
        yield Skipped(_NOISE[:1], _HIDDEN)
    elif estimate.settings.frequency:
        yield Skipped(_NOISE[:1], NO_ORDER)
    else:
        corrected = missing.bends[-1].estimate if missing.bends else estimate
        yield from noise.excess_serial_correlation(estimate, corrected, covariance)


def _from_residuals(deletion: Deletion, covariance: Covariance) -> Iterator[Finding | Skipped]:
    original = deletion.estimate
    suspects, trimmed = outliers.set_aside(deletion)
    extended = deletion
    missing = curvature.Curvature(None, [])
    if not trimmed.undefined:
        missing = curvature.find_curvature(trimmed.estimate)
    if missing.values:
        yield from curvature.describe(missing, original)
        extended = Deletion(refit(original, extra=missing.values), "diagnose")
        suspects, trimmed = outliers.set_aside(extended)
    if missing.bends:
        # A cubic only approximates the true curve, and misses most at rows of high leverage.
        misfit = suspects.influential & (suspects.distances < _BEYOND_MISFIT) & missing.hides_noise
        suspects = suspects.only(suspects.isolated & ~misfit)
    if missing.hides_noise:
        yield Skipped(_NOISE, _HIDDEN)
    elif trimmed.undefined:
        yield Skipped(_NOISE, f"once the faults above are mended, {trimmed.undefined}")
    else:
        results = list(_from_noise(original, trimmed, suspects, covariance))
        yield from results
        if any(isinstance(each, Finding) and each.kind != "serial_correlation" for each in results):
            suspects = suspects.only(suspects.isolated | outliers.dominant(suspects, extended))
    yield from outliers.outliers(suspects, original)
    yield from outliers.leverage(deletion, suspects.positions)


def _from_noise(
    original: Estimate, trimmed: Deletion, suspects: outliers.Suspects, covariance: Covariance
) -> Iterator[Finding | Skipped]:
    corrected = trimmed.estimate
    if original.settings.frequency:
        yield Skipped(("serial_correlation",), NO_ORDER)
    elif original.absorbed is not None:
        yield from noise.excess_serial_correlation(original, corrected, covariance)
    else:
        yield from noise.serial_correlation(original, trimmed, covariance)
    # Suspects that are not isolated stay in, since heteroskedasticity may explain them.
    subsample = draw_subsample(original).leaving_out(suspects.positions[suspects.isolated])
    uneven = list(noise.heteroskedasticity(original, corrected, subsample, covariance))
    yield from uneven
    if uneven:
        yield Skipped(("non_normality",), "a variance that changes makes the tails look heavy")
    else:
        subsample = subsample.leaving_out(suspects.positions)
        yield from noise.non_normality(corrected, subsample, len(suspects.positions))
