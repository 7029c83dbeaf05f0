"""Least squares under linear equalities.

A constraint that is estimable *restricts*: it moves the fit and takes a direction from the basis.
One that is not *identifies*: it picks among coefficients that all give the same fit.
"""

import math
from typing import Any

import numpy as np

from perpend import _core
from perpend._errors import InputError
from perpend._frozen import lazy
from perpend._input.blocks import Flags, Floats
from perpend._solver import small
from perpend._solver.options import core_options
from perpend._stats.equations import Equations, read_equations
from perpend._stats.estimate import Estimate, Projection, Variation, rotated
from perpend._stats.hypothesis import (
    LOOSE_TOLERANCE,
    independent_equations,
    orthonormal,
    project_parts,
    separate,
    within_range,
)

#: Loadings that the constraints shrink by more than this have lost digits.
_SHRINKAGE = 1e3
#: Each round takes off 13 digits or more, so these span float64's range.
_ROUNDS = 48


@within_range("constraints")
def read_constraints(given: Any, names: tuple[str, ...]) -> Equations:
    """Read text or a pair ``(C, d)``, and leave out equations that the others imply."""
    if isinstance(given, list | tuple) and len(given) == 2 and not isinstance(given[0], str):
        equations = read_equations(given[0], given[1], names, "constraints")
    elif isinstance(given, str | list | tuple) and all(isinstance(part, str) for part in given):
        equations = read_equations(given, None, names, "constraints")
    else:
        raise TypeError("constraints must be text such as 'a + b = 1', or a pair (C, d)")
    kept = independent_equations(equations, "constraints")
    if not kept:
        raise InputError("constraints involves no coefficient")
    matrix, targets, labels = equations
    return Equations(matrix[kept], targets[kept], tuple(labels[row] for row in kept))


class ConstrainedEstimate(Estimate):
    """The fit of one response under independent, consistent equations."""

    @within_range("constraints")
    def __init__(self, free: Estimate, equations: Equations) -> None:
        self.rows, self.solution, self.settings = free.rows, free.solution, free.settings
        self.names, self.nobs, self.accurate = free.names, free.nobs, free.accurate
        self.least_independence, self.rounding_norm = free.least_independence, free.rounding_norm
        self.free = free
        self.equations = equations
        self.constraints = equations.labels
        matrix, targets, _ = equations
        leaks = free.project(matrix).leaks
        identifying, _, relations = small.independent_columns(leaks.T, LOOSE_TOLERANCE)
        self._restrict(relations.T @ matrix, relations.T @ targets)
        self._identify(matrix[identifying], targets[identifying], leaks[identifying])
        self._set_coefficients()

    def _restrict(self, matrix: Floats, targets: Floats) -> None:
        free = self.free
        self.restricted = len(matrix) > 0
        self._homogeneous = not targets.any()
        self._restricting = separate(free, matrix, targets)
        hypothesis = self._restricting.hypothesis
        #: The directions that are left, in the unconstrained basis.
        self.directions = np.linalg.qr(hypothesis.directions.T, mode="complete").Q[:, len(matrix) :]
        self.rank = free.rank - len(matrix)
        self.df_resid = self.nobs - self.rank
        self.residual_norm = math.hypot(free.residual_norm, small.norm(hypothesis.gaps))
        moving = Estimate(free.rows, free.solution, free.settings)
        # Each step leaves the basis's error times the last one.
        for _ in range(3 if self.restricted else 0):
            step = hypothesis.gaps @ hypothesis.directions / -free.response_unit
            moving.model = _moved(moving.model, step)
            hypothesis = orthonormal(moving, matrix, targets)
        #: The constrained coefficients, in the unconstrained basis.
        self._unrotated = moving
        self._model = rotated(moving.model, self.directions) if self.restricted else free.model

    def _identify(self, matrix: Floats, targets: Floats, leaks: Floats) -> None:
        settled, self._loose, self._freedom = small.independent_columns(leaks, LOOSE_TOLERANCE)
        # A function less its multiples of these rows no longer leaks along the settled directions.
        self._multiples = np.zeros(leaks.shape[::-1])
        self._multiples[settled] = np.linalg.inv(leaks[:, settled])
        self._identifying = np.column_stack([matrix, targets])
        self._identified = self._unrotated.project(matrix, targets)

    def _set_coefficients(self) -> None:
        matrix, targets, _ = self.equations
        alone = _core.solve(small.view(matrix, targets), core_options("qr", None, False, False), 1)
        self._allowed_moves = _core.null_space(alone)
        identity = np.eye(len(self.names))
        values, self._loadings, self._leaks = self.project(identity)
        if self.settings.collinear == "min_norm" and self.aliased:
            values = small.residuals(self.null_space(), values)[:, 0]
        self.coef = np.where(self._pinned(identity), alone.coef[:, 0], values)
        self.unit_errors = small.row_norms(self._loadings)
        self.hide_undetermined()

    @lazy
    def model(self) -> _core.Model:
        """What passes over the rows apply."""
        return self._model

    @lazy
    def aliased(self) -> list[int]:
        """The positions of the dependent columns that the constraints do not settle."""
        return [self.free.aliased[direction] for direction in self._loose]

    @lazy
    def loadings(self) -> Floats:
        """Those of the coefficients themselves."""
        return self._loadings

    @lazy
    def variation(self) -> Variation:
        """How the response varies."""
        centred, total_norm, constant, effects = self.free.variation
        if constant is not None:
            lost = small.norm(constant - self.directions @ (constant @ self.directions))
            constant = constant @ self.directions if lost <= self.noise else None
        if not self._homogeneous or effects is None:
            return Variation(centred, total_norm, constant, None)
        if centred and constant is None:
            centred, effects = False, self.uncentred_effects()
            total_norm = math.hypot(small.norm(effects), self.free.residual_norm)
        return Variation(centred, total_norm, constant, effects @ self.directions)

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        """Evaluate ``functions @ coef - targets``."""
        plain = self._unrotated.project(functions, targets)
        values, loadings, cancelled = self._settle(plain)
        pinned = self._pinned(functions)
        rows = np.flatnonzero(cancelled & ~pinned)
        if len(rows):
            sides = np.zeros(len(rows)) if targets is None else targets[rows]
            values[rows], loadings[rows] = self._reduce(np.column_stack([functions[rows], sides]))
        loadings[pinned] = 0
        return Projection(values, loadings, _cancelled_product(plain.leaks, self._freedom))

    def _settle(self, plain: Projection) -> tuple[Floats, Floats, Flags]:
        """The values and loadings under the constraints, and which of them have lost digits."""
        multiples = plain.leaks @ self._multiples
        loadings = plain.loadings - multiples @ self._identified.loadings
        sizes = np.maximum(small.row_norms(plain.loadings), small.row_norms(loadings))
        if self.restricted:
            loadings = loadings @ self.directions
        cancelled = small.row_norms(loadings) < sizes / _SHRINKAGE
        return plain.values - multiples @ self._identified.values, loadings, cancelled

    def _reduce(self, high: Floats) -> tuple[Floats, Floats]:
        """Evaluate functions less the multiples of the constraints that dominate them.

        Those multiples are zero in the constrained fit, but their rounding would swamp the rest.
        """
        known, low = self._restricting, np.zeros_like(high)
        equations = np.vstack([self._identifying, known.high])
        plain = project_parts(self._unrotated, high)
        for _ in range(_ROUNDS):
            multiples = plain.leaks @ self._multiples
            estimable = plain.loadings - multiples @ self._identified.loadings
            shares = estimable @ known.hypothesis.directions.T @ known.mixing
            change, remainder = small.long_product(-np.hstack([multiples, shares]), equations)
            high, lost = small.long_sum(high, change)
            high, low = small.long_sum(high, low + lost + remainder - shares @ known.low)
            plain = project_parts(self._unrotated, high, low)
            values, loadings, cancelled = self._settle(plain)
            if not cancelled.any():
                break
        return values, loadings

    def _pinned(self, functions: Floats) -> Flags:
        """Which functions the constraints fix outright."""
        return np.logical_not(_cancelled_product(functions, self._allowed_moves).any(axis=1))

    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit or breaking a constraint."""
        loose: Flags = np.count_nonzero(self._leaks, axis=1) > 0
        return loose

    def null_space(self) -> Floats:
        """The directions of the design's null space that the constraints leave free."""
        scale = self.solution.model.frame.scale[self.free.aliased]
        freedom = self._freedom * scale[:, None] / scale[self._loose]
        return _cancelled_product(self.free.null_space(), freedom)


def _moved(model: _core.Model, step: Floats) -> _core.Model:
    """The model whose scaled fit is this one's plus ``Z @ step``."""
    basis = model.basis
    polished = basis.polish @ step if len(basis.polish) else step
    # Rounding this product would move the fit sideways, where no later step looks.
    parts = small.long_product(basis.inverse, polished[:, None])
    model = model.replace(basis=_core.Basis(inverse=np.eye(len(polished))))
    for part in parts:
        model = _core.moved(model, part[:, 0])
    return model.replace(basis=basis)


def _cancelled_product(left: Floats, right: Floats) -> Floats:
    """The product, with 0 wherever its terms cancel to within rounding."""
    product = left @ right
    return np.where(np.abs(product) > 2.0**-42 * (np.abs(left) @ np.abs(right)), product, 0.0)
