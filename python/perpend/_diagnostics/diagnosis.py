"""The diagnosis of a fit: what is wrong, most important first.

One fault disturbs many statistics, so each check sees the fit with the earlier faults corrected:
outliers are set aside before a bend is sought, and the bend is fitted before the noise is judged.
"""

from collections.abc import Iterator

from perpend._base.errors import InputError
from perpend._diagnostics import curvature, factor_checks, noise, outliers
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.dependence import Shared, Structure
from perpend._diagnostics.finding import Finding, Findings, Skipped
from perpend._diagnostics.refit import refit
from perpend._diagnostics.screening import draw_subsample
from perpend._diagnostics.serial import NO_ORDER
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate

_MEAN = ("nonlinearity", "influence", "outlier", "leverage")
_DEPENDENCE = ("dependence", "serial_correlation")
_SPREAD = ("heteroskedasticity", "non_normality")
_NOISE = _DEPENDENCE + _SPREAD
_SEVERITIES = ("serious", "warning", "note")
#: The order among findings of equal severity.
_KINDS = (
    "perfect_fit",
    "missing_intercept",
    "nonlinearity",
    "influence",
    "outlier",
    "panel",
    "dependence",
    "few_clusters",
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
    results, structure = list(_from_factor(estimate, covariance)), None
    try:
        estimate.rows.in_memory("each of these checks")
        estimate.require_ordinary("each of these checks")
    except InputError as absence:
        results.append(Skipped(_MEAN + _NOISE, str(absence)))
    else:
        structure = Structure(estimate, covariance)
        results += _from_rows(structure)
    found = [result for result in results if isinstance(result, Finding)]
    found.sort(key=lambda each: (_SEVERITIES.index(each.severity), _KINDS.index(each.kind)))
    skipped = [result for result in results if isinstance(result, Skipped)]
    omitted = {kind for each in skipped for kind in each.kinds}
    omitted.update(_inapplicable(estimate, structure, "nonlinearity" in omitted))
    if covariance.effective_clusters is None:
        omitted.add("few_clusters")
    checked = [kind for kind in _KINDS if kind not in omitted]
    categories = [each.name for each in structure.tested] if structure else []
    return Findings(found, skipped, checked, categories if "dependence" in checked else ())


def _inapplicable(estimate: Estimate, structure: Structure | None, no_mean: bool) -> list[str]:
    """The kinds that this fit gives nothing to check for."""
    applies = {
        "missing_intercept": not (estimate.variation.centred or no_mean),
        "noise_level": estimate.settings.sigma is not None,
        "collinearity": estimate.df_resid > 0,
        "dependence": structure and structure.tested,
        "panel": structure and structure.has_lags and structure.categories,
    }
    return [kind for kind, holds in applies.items() if not holds]


def _from_factor(estimate: Estimate, covariance: Covariance) -> Iterator[Finding | Skipped]:
    yield from factor_checks.perfect_fit(estimate)
    yield from factor_checks.noise_level(estimate)
    yield from factor_checks.few_clusters(estimate, covariance)
    yield from factor_checks.aliasing(estimate)
    if estimate.rank < estimate.unconstrained.rank:
        yield Skipped(("collinearity",), "variance inflation does not allow for the constraints")
    elif estimate.df_resid > 0:
        yield from factor_checks.collinearity(estimate)


def _from_rows(structure: Structure) -> Iterator[Finding | Skipped]:
    estimate = structure.estimate
    yield from structure.unordered_panel()
    if estimate.df_resid <= 0:
        yield Skipped(_MEAN + _NOISE, Covariance(estimate).untestable)
        return
    if estimate.why_no_leverage:
        yield from _without_leverage(structure)
        return
    deletion = Deletion(estimate, "diagnose")
    if deletion.undefined or estimate.df_resid < _LEAST_DF:
        yield from outliers.leverage(deletion, ())
        yield Skipped(_MEAN[:-1] + _NOISE, deletion.undefined or _FEW_DF)
    else:
        yield from _from_residuals(deletion, structure)


def _without_leverage(structure: Structure) -> Iterator[Finding | Skipped]:
    """The checks that do not compare one residual's size with another's."""
    estimate = structure.estimate
    yield Skipped(_MEAN[1:] + _SPREAD, estimate.why_no_leverage)
    if (reason := Covariance(estimate).untestable) or estimate.df_resid < _LEAST_DF:
        yield Skipped(_MEAN[:1] + _DEPENDENCE, reason or _FEW_DF)
        return
    missing, shared = _find_curvature(estimate, structure)
    yield from curvature.describe(missing, estimate)
    corrected = missing.bends[-1].estimate if missing.bends else estimate
    if missing.hides_noise:
        yield Skipped(_DEPENDENCE, _HIDDEN)
        return
    shared = structure.find_shared(corrected) if missing.values else shared
    yield from structure.describe(shared)
    if estimate.settings.frequency:
        yield Skipped(("serial_correlation",), NO_ORDER)
    else:
        yield from noise.excess_serial_correlation(corrected, structure, shared)


def _find_curvature(
    estimate: Estimate, structure: Structure
) -> tuple[curvature.Curvature, Shared | None]:
    """Seek dependence first, because noise that rows share can look like a bend."""
    shared = structure.find_shared(estimate)
    clusters = structure.clusters if shared is None else shared.groupings
    return curvature.find_curvature(estimate, clusters), shared


def _from_residuals(deletion: Deletion, structure: Structure) -> Iterator[Finding | Skipped]:
    original = deletion.estimate
    suspects, trimmed = outliers.set_aside(deletion)
    extended = deletion
    missing, shared = curvature.Curvature(None, []), None
    if not trimmed.undefined:
        missing, shared = _find_curvature(trimmed.estimate, structure)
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
        shared = structure.find_shared(trimmed.estimate) if missing.values else shared
        results = list(_from_noise(trimmed, suspects, structure, shared))
        yield from results
        if any(isinstance(each, Finding) and each.kind in _SPREAD for each in results):
            suspects = suspects.only(suspects.isolated | outliers.dominant(suspects, extended))
        elif shared is not None:
            # Rows that share noise are off the fit together, and are no masked group for that.
            suspects = suspects.only(suspects.isolated | ~suspects.masked)
    yield from outliers.outliers(suspects, original)
    yield from outliers.leverage(deletion, suspects.positions)


def _from_noise(
    trimmed: Deletion, suspects: outliers.Suspects, structure: Structure, shared: Shared | None
) -> Iterator[Finding | Skipped]:
    original, corrected = structure.estimate, trimmed.estimate
    yield from structure.describe(shared)
    if original.settings.frequency:
        yield Skipped(("serial_correlation",), NO_ORDER)
    elif original.absorbed is not None:
        yield from noise.excess_serial_correlation(corrected, structure, shared)
    else:
        yield from noise.serial_correlation(trimmed, structure, shared)
    # Suspects that are not isolated stay in, since heteroskedasticity may explain them. A masked
    # group lies at one end of a column, where it would pass for heteroskedasticity by itself.
    apart = suspects.positions[suspects.isolated | suspects.masked]
    subsample = draw_subsample(original).leaving_out(apart)
    uneven = list(noise.heteroskedasticity(corrected, subsample, structure, shared))
    yield from uneven
    if uneven:
        yield Skipped(("non_normality",), "a variance that changes makes the tails look heavy")
    else:
        subsample = subsample.leaving_out(suspects.positions)
        yield from noise.non_normality(corrected, subsample, len(suspects.positions))
