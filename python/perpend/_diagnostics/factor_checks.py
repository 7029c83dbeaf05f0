"""Findings that need only the triangular factor, and so no rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._data.terms import Term
from perpend._diagnostics.derived_terms import main_terms, product_terms
from perpend._diagnostics.finding import ALPHA, Finding, p_text
from perpend._diagnostics.inflation import log_inflation
from perpend._inference.collinearity import dependencies
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_balance import too_few_clusters
from perpend._inference.distributions import chi2_test
from perpend._inference.estimate import Estimate

#: Variance inflation, for each degree of freedom, that is worth a note and a warning.
_NOTABLE_INFLATION, _HIGH_INFLATION = 10, 100
#: Inflations this close, relatively, are tied. Those of a model's only two columns are equal.
_TIE = 1e-9
#: A stated noise level may be off by this factor.
_SIGMA_MARGIN = 1.1


def perfect_fit(estimate: Estimate) -> Iterator[Finding]:
    """Report a fit with no residual degrees of freedom, or with only rounding in its residuals."""
    if estimate.df_resid <= 0:
        yield Finding(
            "perfect_fit",
            "serious",
            "The model can fit any response",
            f"It has as many free coefficients as observations ({estimate.nobs:,}), so nothing is "
            "left to measure the noise or to check the model.",
            "Use fewer terms or more rows.",
        )
    elif estimate.perfect:
        yield Finding(
            "perfect_fit",
            "serious",
            "The fit is perfect",
            "The residuals are no larger than the rounding of the data.",
            "Check whether the response is constant, or was computed from the predictors. If an "
            "exact relation is what you expect, use the coefficients alone.",
        )


def aliasing(estimate: Estimate) -> Iterator[Finding]:
    """Report columns that depend exactly on others."""
    if not estimate.aliased:
        return
    chosen = estimate.settings.collinear == "min_norm"
    yield Finding(
        "aliasing",
        "note" if chosen else "warning",
        "Some columns are exactly collinear",
        f"{'; '.join(dependencies(estimate))}. The fitted values are determined, but the separate "
        "effects of these columns are not.",
        "Remove a column from each dependency, or identify the model with constraints.",
        columns=tuple(estimate.names[column] for column in estimate.aliased),
    )


def collinearity(estimate: Estimate) -> Iterator[Finding]:
    """Report main effects that nearly depend on each other.

    Interactions, powers and other functions of a variable are left out: they are collinear with it
    by construction, harmlessly.
    """
    terms = main_terms(estimate.rows.encoding)
    log_inflations, notable = _inflated(estimate, terms)
    if products := product_terms(estimate, terms, notable):
        terms = [term for term in terms if term not in products]
        log_inflations, notable = _inflated(estimate, terms)
    if not len(notable):
        return
    worst = notable[_descending(log_inflations[notable], _TIE + estimate.basis_noise)]
    most = np.exp(log_inflations[worst[0]])
    yield Finding(
        "collinearity",
        "warning" if most > _HIGH_INFLATION else "note",
        "Some columns are nearly collinear",
        f"The variance inflation of {terms[worst[0]].name} is {most:.3g}, so its standard error is "
        f"{math.sqrt(most):.3g} times what unrelated columns would give. Predictions within the "
        "range of the data do not suffer.",
        "Test these terms together with fit.test(), or drop or combine some of them.",
        columns=tuple(terms[j].name for j in worst),
    )


def _inflated(estimate: Estimate, terms: Sequence[Term]) -> tuple[Floats, Positions]:
    """The logarithm of each term's inflation for one degree of freedom, and the notable ones."""
    logs, df = log_inflation(estimate.unconstrained, terms)
    logs /= df
    return logs, np.flatnonzero(logs > math.log(_NOTABLE_INFLATION))


def _descending(values: Floats, tolerance: float) -> Positions:
    """The order from the largest value down. Values within `tolerance` keep their given order."""
    order = (-values).argsort()
    ordered, ranks = values[order], np.zeros(len(values))
    ranks[order[1:]] = (ordered[:-1] - ordered[1:] > tolerance).cumsum()
    return ranks.argsort(kind="stable")


def few_clusters(estimate: Estimate, covariance: Covariance) -> Iterator[Finding]:
    """Report coefficients whose default clustered errors rest on too few or too uneven clusters."""
    effective = covariance.effective_clusters
    columns = np.flatnonzero(too_few_clusters(estimate, covariance))
    if effective is None or not len(columns):
        return
    columns = columns[np.argsort(effective[columns], kind="stable")]
    names = tuple(estimate.names[j] for j in columns)
    bootstrap = f"fit.bootstrap({names[0] + ' = 0'!r})"
    remedy = (
        f'Add kind="CR2" to Cluster(...). Unless only a few clusters are treated, {bootstrap} '
        "also gives a better test."
    )
    if len(covariance.clusters) == 2:
        remedy = (
            'Cluster in one way alone, by the one with fewer clusters, and add kind="CR2" to '
            "Cluster(...). Report the larger of the two standard errors."
        )
    yield Finding(
        "few_clusters",
        "warning",
        "The clusters are too few or too uneven for the default errors",
        f"The fit is {covariance.description}. For {names[0]} they count as only "
        f"{effective[columns[0]]:.1f} equal clusters, so its test may reject too often.",
        remedy,
        columns=names,
    )


def noise_level(estimate: Estimate) -> Iterator[Finding]:
    """Report a known sigma that the residuals contradict."""
    sigma, df = estimate.settings.sigma, estimate.df_resid
    if sigma is None or df <= 0 or estimate.perfect:
        return
    ratio = estimate.residual_norm / math.sqrt(df) / sigma
    above = chi2_test(df * ratio * ratio, df).p
    p = 2 * min(above, 1 - above)
    if p < ALPHA and not 1 / _SIGMA_MARGIN < ratio < _SIGMA_MARGIN:
        stated, remedy = f"{sigma:.4g}", "Leave out sigma, so that it is estimated"
        if estimate.settings.weights_from == "sigma":
            stated, remedy = "errors", "Pass weights=1 / sigma**2, so that their scale is estimated"
        yield Finding(
            "noise_level",
            "serious" if ratio > 1 else "warning",
            "The residuals contradict the stated sigma",
            f"They give a noise level {ratio:.3g} times the stated {stated} ({p_text(p)}), and "
            "the standard errors are off by the same factor.",
            f"{remedy}, or look for a term that the model lacks.",
        )
