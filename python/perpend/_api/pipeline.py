"""The steps that every way of fitting shares: specify, read the rows, solve, and report faults."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from perpend._api.fit import Fit
from perpend._api.label_arguments import with_effects
from perpend._data.specification import Roles, Specification
from perpend._engine.inherited_error import TOLERATED_BOUND
from perpend._engine.label_coding import code_labels
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import NEARLY_DEPENDENT, SolvedSystem
from perpend._inference.collinearity import report_collinearity
from perpend._inference.constraints import ConstrainedEstimate, read_constraints
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.estimate import Estimate, OrdinaryEstimate
from perpend._inference.names import names_of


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


def fit_rows(kind: CovarianceKind, constraints: Any, rows: Rows, settings: Settings) -> Fit:
    """Make the full fit of some rows, and say what is wrong with it."""
    equations = None
    if constraints is not None:
        equations = read_constraints(constraints, names_of(rows.encoding))
        # A constraint that identifies multiplies a dependency's error by coefficients of any size.
        settings = settings._replace(exact_dependencies=True)
    system = solve_rows(rows, settings)
    estimate: Estimate = OrdinaryEstimate(rows, system, settings)
    if equations is not None:
        estimate = ConstrainedEstimate(estimate, equations)
        if system.accurate and estimate.dependency_error() > TOLERATED_BOUND:
            estimate.system = system.with_accuracy(False)
            rows.report_inaccuracy(system)
    if system.least_independence <= NEARLY_DEPENDENT or estimate.rank < len(estimate.names):
        report_collinearity(estimate)
    return with_covariance(estimate, kind)


def with_covariance(estimate: Estimate, kind: CovarianceKind) -> Fit:
    """The fit of an estimate, with the labels that were read with its rows."""
    if groupings := estimate.rows.groupings:
        kind = kind.with_groupings(groupings)
    return Fit(estimate, kind.estimate(estimate))


def _variables_of_caller() -> Mapping[str, Any]:
    frame = sys._getframe(3)
    return ChainMap(frame.f_locals, frame.f_globals)
