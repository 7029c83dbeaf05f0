"""Chooses what the summary says. It works from the factor, and never reads a row."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._stats import collinearity, inference, quality
from perpend._stats.covariance import Covariance
from perpend._stats.estimate import Estimate
from perpend._stats.hypothesis import listed
from perpend._table import Table


class Digest(NamedTuple):
    """The contents of a summary, not yet formatted."""

    title: str
    #: What was fitted, and how.
    setup: dict[str, str]
    coefficients: Table
    level: float
    statistics: dict[str, float]
    overall_test: str
    notes: tuple[str, ...]


def digest(estimate: Estimate, covariance: Covariance, level: float) -> Digest:
    """Gather the summary of a fit."""
    encoding = estimate.rows.encoding
    errors = inference.standard_errors(estimate, covariance)
    table = inference.estimate_table(estimate.names, estimate.coef, errors, covariance, level)
    centring = "" if estimate.variation.centred else " (uncentred)"
    statistics = {
        f"R²{centring}": quality.r_squared(estimate),
        f"Adjusted R²{centring}": quality.adjusted_r_squared(estimate),
        "Sigma" if estimate.settings.sigma is None else "Sigma (known)": estimate.sigma,
        "Log-likelihood": quality.log_likelihood(estimate),
        "AIC": quality.information_criterion(estimate, 2),
        "BIC": quality.information_criterion(estimate, math.log(estimate.nobs)),
        "Condition number": collinearity.condition_number(estimate),
    }
    kind = "Weighted least squares" if estimate.rows.weighted else "Least squares"
    return Digest(
        f"{kind}: {encoding.formula or encoding.response_names[0]}",
        _setup(estimate, covariance),
        table,
        level,
        statistics,
        str(inference.overall_test(estimate, covariance)),
        tuple(_notes(estimate, covariance, table)),
    )


def _setup(estimate: Estimate, covariance: Covariance) -> dict[str, str]:
    rows = estimate.rows
    reference = "normal tests" if covariance.df == math.inf else f"t tests on {covariance.df:,} df"
    setup = {
        "Observations": f"{estimate.nobs:,} (rank {estimate.rank}, {estimate.df_resid:,} residual df)",
        "Covariance": f"{covariance.description}; {reference}",
    }
    if rows.weighted:
        tally = estimate.solution.tally
        kind = "frequency" if estimate.settings.frequency else "precision"
        setup["Weights"] = f"{kind}, from {tally.least:.6g} to {tally.greatest:.6g}"
        if weightless := rows.n_used - tally.num_rows:
            setup["Weights"] += f"; {_count(weightless, 'row')} of weight 0 not counted"
    if rows.n_dropped:
        causes = ", ".join(f"{name} in {count:,}" for name, count in rows.dropped[:8])
        more = ", …" if len(rows.dropped) > 8 else ""
        setup["Dropped"] = f"{_count(rows.n_dropped, 'row')} with missing values: {causes}{more}"
    if estimate.constraints:
        setup["Constraints"] = listed(estimate.constraints)
    return setup


def _notes(estimate: Estimate, covariance: Covariance, table: Table) -> Iterator[str]:
    if not estimate.accurate:
        yield "The columns are so nearly dependent that the results may lack the promised digits."
    if estimate.aliased:
        outcome = (
            "The coefficients are those of least norm, and any that is not estimable has no error."
            if estimate.settings.collinear == "min_norm"
            else "Aliased columns are left out, and the columns they depend on absorb their effects."
        )
        yield f"The columns are dependent: {'; '.join(collinearity.dependencies(estimate))}. {outcome}"
    for names in collinearity.near_dependencies(estimate)[:3]:
        yield f"The columns {listed(names)} are nearly dependent."
    if estimate.is_rounding(estimate.variation.total_norm):
        yield "The response does not vary, so R² is undefined."
    if covariance.untestable:
        yield f"Tests and the likelihood are undefined, because {covariance.untestable}."
        return
    names = np.array(estimate.names)
    if len(lacking := names[np.isnan(table["se"]) & ~estimate.undetermined]):
        yield f"No standard error for {listed(lacking.tolist())}: {covariance.gaps_in_errors()}."
    if len(fixed := names[table["se"] == 0]):
        yield f"The constraints fix {listed(fixed.tolist())}, which leaves nothing to test."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
