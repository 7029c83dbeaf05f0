"""Standard errors, intervals and the tests that every fit has."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.checks import generator, whole_number
from perpend._base.errors import InputError
from perpend._base.wording import listed
from perpend._inference.collinearity import dependencies
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, critical_value
from perpend._inference.estimate import Estimate, Projection
from perpend._inference.hypothesis import (
    Hypothesis,
)
from perpend._inference.margins.multiplicity import Adjusted, adjust
from perpend._inference.parsing.names import names_of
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


class Estimates(NamedTuple):
    """Functions of the coefficients, with NaN for those that are not estimable."""

    values: Floats
    errors: Floats
    #: One number for all, or one each.
    df: float | Floats
    estimable: Flags

    @classmethod
    def of(cls, projection: Projection, covariance: Covariance) -> "Estimates":
        """Give projected functions their errors and degrees of freedom."""
        estimable, loadings = projection.estimable, projection.loadings
        values = np.where(estimable, projection.values, np.nan)
        errors = np.where(estimable, covariance.errors(loadings), np.nan)
        df = covariance.df_of(loadings)
        return cls(
            values, errors, np.where(estimable, df, np.nan) if np.ndim(df) else df, estimable
        )

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """The functions of all the parts, which have the same covariance."""
        values, errors, df, estimable = zip(*parts, strict=True)
        all_df = np.concatenate(df) if np.ndim(df[0]) else df[0]
        return cls(
            np.concatenate(values), np.concatenate(errors), all_df, np.concatenate(estimable)
        )

    def t(self, covariance: Covariance) -> Floats:
        """The statistics of tests against zero."""
        return t_statistics(self.values, self.errors, covariance)

    def columns(
        self, covariance: Covariance, level: float, adjusted: Adjusted | None = None
    ) -> dict[str, Floats]:
        """The columns of a table. Unless they are `adjusted`, each row stands alone."""
        t = self.t(covariance)
        p, widths, _ = adjusted or adjust("none", t, self.df, level, 1)
        lower, upper = self.values - widths * self.errors, self.values + widths * self.errors
        columns = {"estimate": self.values, "se": self.errors, "t": t, "p": p}
        columns |= {"ci_lower": lower, "ci_upper": upper}
        return columns | {"df": self.df} if isinstance(self.df, np.ndarray) else columns

    def reasons(self, estimate: Estimate, covariance: Covariance, cause: str = "") -> list[str]:
        """A note for each cause of NaN. `cause` is that of missing errors, if it is known."""
        has_error, reasons = ~np.isnan(self.errors), [covariance.untestable]
        if not covariance.untestable:
            lacks_error = bool((self.estimable & ~has_error).any())
            reasons = [cause or covariance.why_no_error()] * lacks_error
            reasons += [covariance.why_no_df()] * bool((np.isnan(self.df) & has_error).any())
        if not self.estimable.all():
            found = "; ".join(dependencies(estimate))
            reasons.append(f"it is not estimable, since the fitted rows had {found}")
        return [f"A result is NaN because {reason}." for reason in reasons]


def coefficient_table(estimate: Estimate, covariance: Covariance, level: float) -> Table:
    """The coefficients with their errors, tests against zero and intervals."""
    errors, df = covariance.coefficient_errors(estimate), covariance.coefficient_df(estimate)
    found = Estimates(estimate.coef, errors, df, ~estimate.undetermined)
    return Table(found.columns(covariance, level), index=estimate.names)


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
    draws = whole_number("draws", draws, 1, 2**40)
    if estimate.df_resid <= 0 and estimate.settings.sigma is None:
        raise InputError(f"nothing can be simulated because {covariance.untestable}: give sigma")
    if np.isnan(covariance.scale):
        raise InputError(f"nothing can be simulated because {covariance.untestable}")
    errors = covariance.draws(generator(seed).standard_normal((draws, estimate.rank)))
    if np.isnan(errors).any():
        raise InputError("this two-way covariance has a negative variance, so it has no draws")
    simulated: Floats = estimate.coef + errors @ estimate.loadings.T
    simulated[:, np.isnan(covariance.coefficient_errors(estimate))] = np.nan
    return simulated
