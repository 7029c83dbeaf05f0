"""Estimates and tests of the linear functions that a user states."""

from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import choice
from perpend._base.errors import InputError, RankError
from perpend._inference.collinearity import dependencies
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test
from perpend._inference.estimate import Estimate, Projection
from perpend._inference.hypothesis import (
    estimable_part,
    independent_equations,
    orthonormal,
    within_range,
)
from perpend._inference.margins.multiplicity import GENERAL, adjust
from perpend._inference.parsing.equations import Equations, read_equations
from perpend._inference.parsing.names import names_of
from perpend._inference.parsing.tokens import TokenReader
from perpend._inference.wald import Estimates
from perpend._table.table import Table


@within_range("the contrast")
def contrast(
    estimate: Estimate, covariance: Covariance, functions: Any, level: float, method: str
) -> Table:
    """Estimate linear functions of the coefficients, which form one family."""
    choice("adjust", method, GENERAL)
    equations = read_equations(functions, None, names_of(estimate.rows.encoding), "the contrast")
    found = Estimates.of(_estimable(estimate, equations), covariance)
    adjusted = adjust(method, found.t(covariance), found.df, level, len(found.values))
    notes = [adjusted.note] * bool(adjusted.note) + found.reasons(estimate, covariance)
    return Table(found.columns(covariance, level, adjusted), index=equations.labels, notes=notes)


@within_range("the hypothesis")
def joint_test(estimate: Estimate, covariance: Covariance, given: Any, targets: Any) -> Test:
    """Test linear equations together."""
    if estimate.aliased and estimate.constraints is None and targets is None:
        # As in `anova`, a term with an aliased column is tested on what it adds to the others.
        columns = _whole_terms(estimate, given)
        if len((part := estimable_part(estimate, np.eye(len(estimate.names))[columns])).directions):
            return covariance.test(part)
    return covariance.test(orthonormal(estimate, *read_hypothesis(estimate, given, targets)))


def _whole_terms(estimate: Estimate, given: Any) -> list[int]:
    """The columns of a hypothesis that names whole terms and nothing else. Otherwise none."""
    texts = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        return []
    names, columns = names_of(estimate.rows.encoding), set[int]()
    for token in TokenReader(", ".join(texts), names, "the hypothesis").all_tokens():
        match = names.find(token.text) if token.positions else None
        if (match and match.kind == "term") or token.text in ("", ",", "=", "==", "0"):
            columns.update(token.positions)
        else:
            return []
    return sorted(columns)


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


def _estimable(estimate: Estimate, equations: Equations) -> Projection:
    projection = estimate.project(equations.matrix, equations.targets)
    for row in np.flatnonzero(~projection.estimable):
        raise RankError(
            f"{equations.labels[row]!r} is not estimable, because "
            f"{'; '.join(dependencies(estimate))}: drop a column, or add a constraint"
        )
    return projection
