"""Chooses what the summary says. It works from the factor, and never reads a row."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.wording import counted, listed
from perpend._data.observations import Encoding
from perpend._inference import collinearity, quality, wald
from perpend._inference.constraints.inequalities import CONDITIONAL_INFERENCE, ties
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_balance import balance_notes
from perpend._inference.effects import RANK_IS_A_BOUND
from perpend._inference.estimate import Estimate
from perpend._inference.parsing.names import short_levels
from perpend._report.known_errors import describe_errors, noise_measures
from perpend._report.selection import short_names
from perpend._table.display import cut_middle, printable
from perpend._table.table import Table

_BASELINES_SHOWN, _BASELINE_WIDTH = 8, 50


class Digest(NamedTuple):
    """The contents of a summary, not yet formatted."""

    title: str
    #: What was fitted, and how.
    setup: dict[str, str]
    coefficients: Table
    #: Measures of the fit, in groups that are read together.
    statistics: tuple[dict[str, float], ...]
    #: Empty if the model has only a constant or absorbed effects.
    overall_test: str
    notes: tuple[str, ...]
    #: Empty unless the noise level is known.
    goodness_of_fit: str = ""


def digest(estimate: Estimate, covariance: Covariance, level: float) -> Digest:
    """Gather the summary of a fit."""
    encoding = estimate.rows.encoding
    table = wald.coefficient_table(estimate, covariance, level)
    centring = "" if estimate.variation.centred else " (uncentred)"
    closeness = {
        f"R²{centring}": quality.r_squared(estimate),
        f"Adjusted R²{centring}": quality.adjusted_r_squared(estimate),
        **({"Within R²": quality.within_r_squared(estimate)} if encoding.absorbed else {}),
        **noise_measures(estimate),
    }
    likelihood = {
        "Log-likelihood": quality.log_likelihood(estimate),
        "AIC": quality.information_criterion(estimate, 2),
        "BIC": quality.information_criterion(estimate, math.log(estimate.nobs)),
    }
    within = " (within)" if encoding.absorbed else ""
    conditioning = {f"Condition number{within}": collinearity.condition_number(estimate)}
    groups = (closeness,) if estimate.instrumented else (closeness, likelihood)
    return Digest(
        f"{estimate.title}: {encoding.formula or encoding.response_names[0]}",
        _setup(estimate, covariance) | estimate.facts(level),
        _headed(table, encoding, level, "z" if covariance.df == math.inf else "t"),
        (*groups, conditioning) if estimate.names else groups,
        _overall_test(estimate, covariance),
        (*estimate.notes(), *_notes(estimate, covariance, table)),
        "" if estimate.settings.sigma is None else str(quality.goodness_of_fit(estimate)),
    )


def _overall_test(estimate: Estimate, covariance: Covariance) -> str:
    if estimate.rank == (estimate.variation.constant is not None):
        return ""
    test = wald.overall_test(estimate, covariance)
    return (
        str(test)
        if estimate.absorbed is None
        else f"the slopes, given the absorbed effects: {test}"
    )


def _headed(table: Table, encoding: Encoding, level: float, statistic: str) -> Table:
    """The coefficient table under headings that name the reference distribution and the level."""
    percent = f"{100 * level:.10g}%"
    headings = {"t": statistic, "ci_lower": f"{percent} lower", "ci_upper": f"{percent} upper"}
    columns = {headings.get(name, name): table[name] for name in table.columns}
    return Table(
        columns,
        index=short_names(encoding, encoding.names),
        kinds={name: "rough" for name in (statistic, "df") if name in columns},
    )


def _setup(estimate: Estimate, covariance: Covariance) -> dict[str, str]:
    rows, counts = estimate.rows, estimate.rows.counts
    sizes = f"rank {estimate.total_rank:,}, {estimate.df_resid:,} residual df"
    setup = {
        "Observations": f"{estimate.nobs:,} ({sizes})",
        **_absorbed(estimate),
        "Covariance": f"{covariance.description}; {covariance.reference}",
    }
    if estimate.settings.weights_from != "weights":
        setup["Errors"] = describe_errors(estimate)
    elif rows.weighted:
        weights = estimate.system.weights
        kind = "frequency" if estimate.settings.frequency else "precision"
        setup["Weights"] = f"{kind}, from {weights.least:.6g} to {weights.greatest:.6g}"
        if weightless := counts.n_used - weights.num_rows:
            setup["Weights"] += f"; {counted(weightless, 'row')} of weight 0 not counted"
    if counts.n_dropped:
        causes = ", ".join(f"{name} in {count:,}" for name, count in counts.dropped[:8])
        more = ", …" if len(counts.dropped) > 8 else ""
        setup["Dropped"] = f"{counted(counts.n_dropped, 'row')} with missing values: {causes}{more}"
    if named := _baselines(rows.encoding):
        setup["Baselines"] = named
    if labels := estimate.constraint_labels:
        setup["Constraints"] = listed(labels)
    if estimate.active_set is not None:
        setup["Active"] = listed(estimate.active_set.active) or "none"
    return setup


def _absorbed(estimate: Estimate) -> dict[str, str]:
    """The size of each absorbed set. The levels themselves may be many, or private."""
    if (absorbed := estimate.absorbed) is None:
        return {}
    sets = zip(estimate.rows.encoding.absorbed, absorbed.levels.tolist(), strict=True)
    facts = {"Absorbed": ", ".join(f"{each.name} ({counted(n, 'level')})" for each, n in sets)}
    if count := int(absorbed.singletons.sum()):
        facts["Singletons"] = f"{counted(count, 'row')}, which the effects fit exactly"
    return facts


def _baselines(encoding: Encoding) -> str:
    """The baselines of the first few categories."""
    if encoding.formula is None:
        return ""
    factors = (factor for crossing in encoding.crossings() for factor in crossing.factors)
    reduced = {f.text: (f.levels, f.baseline) for f in factors if f.baseline is not None}
    found = [(text, short_levels(levels)[at][1:-1]) for text, (levels, at) in reduced.items()]
    shown = (
        " = ".join(cut_middle(printable(text), _BASELINE_WIDTH) for text in pair)
        for pair in found[:_BASELINES_SHOWN]
    )
    n_more = len(found) - _BASELINES_SHOWN
    return "; ".join(shown) + (f"; and {n_more:,} more" if n_more > 0 else "")


def _notes(estimate: Estimate, covariance: Covariance, table: Table) -> Iterator[str]:
    if estimate.df_resid <= 0 and not covariance.untestable:
        yield "Adjusted R² is undefined, because there are no residual degrees of freedom."
    if estimate.absorbed is not None and not estimate.absorbed.rank_is_exact:
        yield RANK_IS_A_BOUND
    if not estimate.names:
        yield "The model has no slopes. effects() gives the absorbed effects."
    if not estimate.system.accurate:
        yield "Rounding may have left the results with fewer correct digits than promised."
    if estimate.aliased:
        outcome = (
            "The coefficients are those of least norm. Only estimable ones have a standard error."
            if estimate.settings.collinear == "min_norm"
            else "Aliased columns are left out, and those they depend on absorb their effects."
        )
        dependencies = "; ".join(collinearity.dependencies(estimate))
        yield f"The columns are dependent: {dependencies}. {outcome}"
    if estimate.active_set is not None:
        yield CONDITIONAL_INFERENCE
    if tied := ties(estimate):
        yield f"The solution may not be unique, because {tied}."
    for names in collinearity.near_dependencies(estimate)[:3]:
        yield f"The columns {listed(names)} are nearly dependent."
    if estimate.system.is_rounding(estimate.variation.total_norm):
        yield "The response does not vary, so R² is undefined."
    elif estimate.absorbed is not None and math.isnan(quality.within_r_squared(estimate)):
        yield "The absorbed effects fit the response exactly, so the within R² is undefined."
    if not estimate.variation.centred:
        yield "The model cannot fit a constant, so R² and the overall test measure from zero."
    if covariance.untestable:
        yield f"Tests and the likelihood are undefined, because {covariance.untestable}."
        return
    labels = np.array(estimate.names)
    if len(lacking := labels[np.isnan(table["se"]) & ~estimate.undetermined]):
        yield f"No standard error for {listed(lacking.tolist())}: {covariance.why_no_error()}."
    yield from balance_notes(estimate, covariance)
    if len(fixed := labels[table["se"] == 0]):
        yield f"The constraints fix {listed(fixed.tolist())}, which leaves nothing to test."
