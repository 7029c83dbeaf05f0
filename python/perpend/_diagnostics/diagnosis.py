"""The diagnosis of a fit: what is wrong, most important first.

One fault disturbs many statistics, so each check sees the fit with the earlier faults mended:
outliers are set aside before a bend is sought, and the bend is fitted before the noise is judged.
"""

from collections.abc import Iterator

from perpend._base.errors import InputError
from perpend._diagnostics import curvature, factor_checks, noise, outliers
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.finding import Finding, Findings, Skipped
from perpend._diagnostics.refit import observed, refit
from perpend._diagnostics.screening import draw_sample
from perpend._diagnostics.serial import NO_ORDER
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate

__all__ = ["Finding", "Findings", "diagnose"]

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
#: A row this many standard errors off a mended fit is reported, however rough the mending.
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
    estimate = observed(estimate, "diagnose")
    if estimate.df_resid <= 0:
        yield Skipped(_MEAN + _NOISE, Covariance(estimate).untestable)
        return
    whole = Deletion(estimate, "diagnose")
    if whole.undefined or estimate.df_resid < _LEAST_DF:
        yield from outliers.leverage(whole, ())
        reason = whole.undefined or f"there are fewer than {_LEAST_DF} residual degrees of freedom"
        yield Skipped(_MEAN[:-1] + _NOISE, reason)
    else:
        yield from _from_residuals(whole, covariance)


def _from_residuals(whole: Deletion, covariance: Covariance) -> Iterator[Finding | Skipped]:
    model = whole.estimate
    suspects, rest = outliers.set_aside(whole)
    mended = whole
    lack = (
        curvature.Curvature(None, []) if rest.undefined else curvature.find_curvature(rest.estimate)
    )
    if lack.values:
        yield from curvature.describe(lack, model)
        mended = Deletion(refit(model, extra=lack.values), "diagnose")
        suspects, rest = outliers.set_aside(mended)
    if lack.bends:
        # A cubic is only a rough cure, and is at its worst in rows of high leverage.
        misfit = suspects.influential & (suspects.distances < _BEYOND_MISFIT) & lack.hides_noise
        suspects = suspects.only(suspects.isolated & ~misfit)
    if lack.hides_noise:
        yield Skipped(_NOISE, "the nonlinearity hides the noise, so mend it first")
    elif rest.undefined:
        yield Skipped(_NOISE, f"once the faults above are mended, {rest.undefined}")
    else:
        results = list(_from_noise(model, rest, suspects, covariance))
        yield from results
        if any(isinstance(each, Finding) and each.kind != "serial_correlation" for each in results):
            suspects = suspects.only(suspects.isolated | outliers.dominant(suspects, mended))
    yield from outliers.outliers(suspects, model)
    yield from outliers.leverage(whole, suspects.positions)


def _from_noise(
    model: Estimate, rest: Deletion, suspects: outliers.Suspects, covariance: Covariance
) -> Iterator[Finding | Skipped]:
    fit = rest.estimate
    if model.settings.frequency:
        yield Skipped(("serial_correlation",), NO_ORDER)
    else:
        yield from noise.serial_correlation(model, rest, covariance)
    # Suspects that are not isolated may be the widest part of uneven noise, so they count here.
    sample = draw_sample(model).leaving_out(suspects.positions[suspects.isolated])
    uneven = list(noise.heteroskedasticity(model, fit, sample, covariance))
    yield from uneven
    if uneven:
        yield Skipped(("non_normality",), "a variance that changes makes the tails look heavy")
    else:
        sample = sample.leaving_out(suspects.positions)
        yield from noise.non_normality(fit, sample, len(suspects.positions))
