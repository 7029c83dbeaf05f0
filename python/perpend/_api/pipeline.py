"""The steps that every way of fitting shares: specify, read the rows, solve, and report faults."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from perpend._api.fit import Fit
from perpend._api.label_arguments import with_effects
from perpend._base.checks import choice, flag
from perpend._base.errors import AccuracyWarning, warn
from perpend._data.specification import Roles, Specification
from perpend._engine.inherited_error import TOLERATED_BOUND
from perpend._engine.label_coding import code_labels
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import NEARLY_DEPENDENT, SolvedSystem
from perpend._inference.collinearity import report_collinearity
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate

if TYPE_CHECKING:
    from perpend._engine.bounded import Optimum
    from perpend._inference.constraints.region import Region
    from perpend._inference.parsing.equations import Equations


def response_or_table(X: Any, y: Any, data: Any, usage: str) -> Any:
    """The second argument of a fit. After a formula it is the table, which may come as `data`."""
    if (y is None) == (data is None) or (data is not None and not isinstance(X, str)):
        raise TypeError(f"{usage}, or a formula and a table")
    return y if data is None else data


def specify(
    X: Any,
    y: Any,
    weights: Any,
    kind: CovarianceKind,
    intercept: bool = True,
    several_responses: bool = False,
    progress: bool = True,
    names: Any = None,
    missing: str = "raise",
    chunk_rows: int | None = None,
    absorb: Any = None,
) -> Specification:
    """Give the arguments their roles: a design and a response, or a formula and its data.

    Only a public function may call this, since a formula sees the variables of that one's caller.
    """
    # The defaults skip their checks, which a tiny fit would notice.
    if intercept is not True or progress is not True:
        intercept, progress = flag("intercept", intercept), flag("progress", progress)
    if type(missing) is not str or missing != "raise":
        choice("missing", missing, ("raise", "drop"))
    formula, data, response, context = None, X, y, None
    if isinstance(X, str):
        formula, data, response, context = X, y, None, _variables_of_caller()
    roles = kind.add_roles(Roles(response, weights))
    specification = Specification(
        formula,
        data,
        roles,
        intercept,
        several_responses,
        progress,
        names,
        missing,
        context,
        chunk_rows,
        code_labels,
    )
    if absorb is None and (formula is None or "|" not in formula):
        return specification
    return with_effects(specification, absorb)


def solve_rows(rows: Rows, settings: Settings) -> SolvedSystem:
    """Solve, and say if the solution does not keep the accuracy promise."""
    system = rows.solve(settings)
    if not system.accurate:
        rows.report_inaccuracy(system)
    return system


def solve_freely(rows: Rows, settings: Settings) -> SolvedSystem:
    """The same where no constraint follows, so that the user gets these very coefficients."""
    system = solve_rows(rows, settings)
    if settings.collinear == "min_norm" and system.least_norm_cancels():
        warn_cancelling()
    return system


def warn_cancelling(where: str = "") -> None:
    """Say that the least-norm coefficients do not reproduce the fit."""
    warn(
        "the coefficients of least norm are so large, and cancel so far, that X @ coef in float64 "
        f"does not give the fit{where}: centre or remove a dependent column, or use "
        "collinear='drop' with ols",
        AccuracyWarning,
    )


def solve_within(rows: Rows, region: Region, settings: Settings) -> tuple[SolvedSystem, Optimum]:
    """Solve without and then within a region. Only the second has to keep the promise."""
    system = rows.solve(settings)
    optimum = region.solve(rows, system, settings.rank_tol)
    if not optimum.accurate:
        rows.report_inaccuracy(system)
    return system, optimum


def fit_rows(
    kind: CovarianceKind, constraints: Any, bounds: Any, rows: Rows, settings: Settings
) -> Fit:
    """Make the full fit of some rows, and say what is wrong with it."""
    region = None
    if constraints is not None or bounds is not None:
        from perpend._inference.constraints.region_reading import read_region

        region = read_region(constraints, bounds, rows.encoding)
        # A constraint that identifies multiplies a dependency's error by coefficients of any size.
        settings = settings._replace(exact_dependencies=True)
    if region is not None and region.has_inequalities:
        from perpend._inference.constraints.inequalities import fit_within, report_ties

        system = rows.solve(settings)
        estimate = fit_within(OrdinaryEstimate(rows, system, settings), region)
        report_ties(estimate)
    else:
        system = (solve_freely if region is None else solve_rows)(rows, settings)
        estimate = OrdinaryEstimate(rows, system, settings)
        if region is not None and region.stated is not None:
            estimate = _constrain(estimate, region, region.stated)
    is_shortest = region is not None and settings.collinear == "min_norm" and estimate.aliased
    if is_shortest and estimate.system.least_norm_cancels(estimate.coef, estimate.residual_norm):
        warn_cancelling()
    if system.least_independence <= NEARLY_DEPENDENT or estimate.rank < len(estimate.names):
        report_collinearity(estimate)
    return with_covariance(estimate, kind)


def _constrain(free: Estimate, region: Region, equations: Equations) -> Estimate:
    from perpend._inference.constraints.equalities import ConstrainedEstimate

    estimate = ConstrainedEstimate(free, equations)
    if free.system.accurate and estimate.dependency_error() > TOLERATED_BOUND:
        estimate.system = free.system.with_accuracy(False)
        free.rows.report_inaccuracy(free.system)
    elif free.system.accurate and free.full_rank:
        estimate.coef = estimate.refined_coef(region)
    return estimate


def with_covariance(estimate: Estimate, kind: CovarianceKind) -> Fit:
    """The fit of an estimate, with the labels that were read with its rows."""
    if groupings := estimate.rows.groupings:
        kind = kind.with_groupings(groupings)
    return Fit(estimate, kind.estimate(estimate))


def _variables_of_caller() -> Mapping[str, Any]:
    frame = sys._getframe(3)
    return ChainMap(frame.f_locals, frame.f_globals)
