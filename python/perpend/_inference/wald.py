"""Standard errors, intervals, contrasts and tests."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import generator, whole_number
from perpend._base.errors import InputError, RankError
from perpend._base.wording import listed
from perpend._inference.collinearity import dependencies
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, critical_value, two_sided_p
from perpend._inference.equations import Equations, read_equations
from perpend._inference.estimate import Estimate, Projection
from perpend._inference.hypothesis import (
    Hypothesis,
    independent_equations,
    orthonormal,
    within_range,
)
from perpend._inference.names import names_of
from perpend._table.table import Table


class Coefficient(NamedTuple):
    """One row of the coefficient table."""

    estimate: float
    se: float
    t: float
    p: float


#: The row of a baseline level, which is 0 by definition.
BASELINE = Coefficient(0.0, 0.0, math.nan, math.nan)


def position_of(name: str, estimate: Estimate) -> int | None:
    """Find a coefficient by its name. A baseline level has no position."""
    names = names_of(estimate.rows.encoding)
    match = names.find(name) if isinstance(name, str) else None
    if match is None:
        raise KeyError(f"there is no coefficient {name!r}: {names.help(str(name))}")
    if match.kind == "term" and len(match.positions) != 1:
        own = listed([estimate.names[position] for position in match.positions]) or "none"
        raise KeyError(f"{name!r} is a term, whose coefficients are {own}")
    return match.positions[0] if match.positions else None


def t_statistics(values: Floats, errors: Floats, covariance: Covariance) -> Floats:
    """Values over their standard errors, or NaN if the covariance allows no test."""
    return np.full(len(values), np.nan) if covariance.untestable else ratios(values, errors)


def ratios(values: Floats, errors: Floats) -> Floats:
    """Values over their errors, or NaN where the error is 0, as when constraints fix the value."""
    if np.count_nonzero(errors) < errors.size:
        errors = np.where(errors == 0, np.nan, errors)
    return values / errors


def covariance_matrix(estimate: Estimate, covariance: Covariance) -> Floats:
    """The covariance of the coefficients, with NaN for those that have no standard error."""
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = covariance.matrix(estimate.loadings)
    undefined = np.isnan(covariance.coefficient_errors(estimate))
    matrix[undefined, :] = matrix[:, undefined] = np.nan
    return matrix


def intervals(values: Floats, errors: Floats, df: float | Floats, level: float) -> Floats:
    """The lower and upper limits, along a last axis."""
    width = critical_value(level, df) * errors
    return np.stack([values - width, values + width], axis=-1)


def coefficient_table(estimate: Estimate, covariance: Covariance, level: float) -> Table:
    """The coefficients with their errors, tests against zero and intervals."""
    errors, df = covariance.coefficient_errors(estimate), covariance.coefficient_df(estimate)
    return estimate_table(estimate.names, estimate.coef, errors, df, covariance, level)


def estimate_table(
    labels: tuple[str, ...],
    values: Floats,
    errors: Floats,
    df: float | Floats,
    covariance: Covariance,
    level: float,
    notes: Sequence[str] = (),
) -> Table:
    """Values with their errors, tests against zero and intervals."""
    t = t_statistics(values, errors, covariance)
    lower, upper = intervals(values, errors, df, level).T
    columns = {"estimate": values, "se": errors, "t": t, "p": two_sided_p(t, df)}
    columns |= {"ci_lower": lower, "ci_upper": upper}
    if isinstance(df, np.ndarray):
        columns["df"] = df
    return Table(columns, index=labels, notes=notes)


@within_range("the contrast")
def contrast(estimate: Estimate, covariance: Covariance, functions: Any, level: float) -> Table:
    """Estimate linear functions of the coefficients."""
    equations = read_equations(functions, None, names_of(estimate.rows.encoding), "the contrast")
    values, loadings, _ = _estimable(estimate, equations)
    errors = covariance.errors(loadings)
    df = covariance.df_of(loadings)
    reasons = [covariance.untestable]
    if not covariance.untestable:
        reasons = [covariance.why_no_error()] * bool(np.isnan(errors).any())
        reasons += [covariance.why_no_df()] * bool((np.isnan(df) & ~np.isnan(errors)).any())
    notes = [f"A result is NaN because {reason}." for reason in reasons]
    return estimate_table(equations.labels, values, errors, df, covariance, level, notes)


@within_range("the hypothesis")
def joint_test(estimate: Estimate, covariance: Covariance, given: Any, targets: Any) -> Test:
    """Test linear equations together."""
    return covariance.test(orthonormal(estimate, *read_hypothesis(estimate, given, targets)))


def read_hypothesis(estimate: Estimate, given: Any, targets: Any) -> tuple[Floats, Floats]:
    """The matrix and targets of equations, less any that the others or the constraints imply."""
    equations = read_equations(given, targets, names_of(estimate.rows.encoding), "the hypothesis")
    _estimable(estimate, equations)
    n_constraints, combined = 0, equations
    if (constraints := estimate.constraints) is not None:
        n_constraints = len(constraints.labels)
        combined = Equations(
            np.vstack([constraints.matrix, equations.matrix]),
            np.concatenate([constraints.targets, equations.targets]),
            constraints.labels + equations.labels,
        )
    kept = [
        row for row in independent_equations(combined, "the hypothesis") if row >= n_constraints
    ]
    if not kept:
        raise InputError("the hypothesis holds whatever the data, so there is nothing to test")
    return combined.matrix[kept], combined.targets[kept]


def overall_test(estimate: Estimate, covariance: Covariance) -> Test:
    """Test the model against its absorbed effects or its mean or, if it has neither, zero."""
    constant, explained = estimate.variation.constant, estimate.variation.explained
    count = estimate.rank - (constant is not None)
    if explained is None:
        reason = "the constraints rule out the model with no effects"
        return covariance.unavailable(count, reason)
    if covariance.classical:
        return covariance.test_sum_of_squares(explained, count)
    everything = Hypothesis(np.eye(estimate.rank), explained)
    return covariance.test(
        everything if constant is None else everything.without(constant[:, None])
    )


def simulate(estimate: Estimate, covariance: Covariance, draws: Any, seed: Any) -> Floats:
    """Draw coefficients from their normal sampling distribution about the estimates."""
    draws = whole_number("draws", draws, 1)
    if estimate.df_resid <= 0 and estimate.settings.sigma is None:
        raise InputError(f"nothing can be simulated because {covariance.untestable}: give sigma")
    errors = covariance.draws(generator(seed).standard_normal((draws, estimate.rank)))
    if np.isnan(errors).any():
        raise InputError("this two-way covariance has a negative variance, so it has no draws")
    simulated: Floats = estimate.coef + errors @ estimate.loadings.T
    simulated[:, np.isnan(covariance.coefficient_errors(estimate))] = np.nan
    return simulated


def _estimable(estimate: Estimate, equations: Equations) -> Projection:
    projection = estimate.project(equations.matrix, equations.targets)
    for row in np.flatnonzero(~projection.estimable):
        raise RankError(
            f"{equations.labels[row]!r} is not estimable, because "
            f"{'; '.join(dependencies(estimate))}: drop a column, or add a constraint"
        )
    return projection
