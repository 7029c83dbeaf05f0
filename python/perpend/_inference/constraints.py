"""Least squares under linear equalities.

A constraint that is estimable *restricts*: it moves the fit and takes a direction from the basis.
One that is not *identifies*: it picks among coefficients that all give the same fit.
"""

import math
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Flags, Floats
from perpend._base.errors import AccuracyWarning, InputError, warn
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.options import core_options
from perpend._inference.equations import Equations, read_equations
from perpend._inference.estimate import Estimate, Projection, Variation, rotated
from perpend._inference.hypothesis import (
    LOOSE_TOLERANCE,
    independent_equations,
    project_parts,
    separate,
    with_targets,
    within_range,
)

#: Loadings that the constraints shrink by more than this have lost digits.
_SHRINKAGE = 1e3
#: Each round takes off 13 digits or more, so these span float64's range.
_ROUNDS = 48
#: Each step leaves the rounding error times what the last one left.
_STEPS = 3
#: A correction within this share of its result may be computed with few digits.
_NEGLIGIBLE = 2.0**-30
#: A sum within this share of its terms is zero.
_CANCELLED = 2.0**-42
#: Rounding is multiplied by this to measure its effect, which warns if above `_PROMISE`.
_MAGNIFIED = 64.0
_PROMISE = 1e-11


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


def constrain(free: Estimate, equations: Equations) -> "ConstrainedEstimate":
    """Apply equations to the fit of all of its rows."""
    if not (free.aliased and free.rank):
        return ConstrainedEstimate(free, equations)

    def changed(**changes: Any) -> ConstrainedEstimate:
        solution = free.solution.replace(**changes)
        return ConstrainedEstimate(Estimate(free.rows, solution, free.settings), equations)

    found, weights = ConstrainedEstimate(free, equations), free.solution.dependencies
    coarse = weights + _MAGNIFIED * _remainders(free)
    if np.array_equal(coarse, weights) or found.perfect or not found.accurate:
        return found
    # A solution holds each weight in one float, which is not exact for one such as 1/3.
    if _difference(found, changed(dependencies=coarse)) <= _MAGNIFIED * _PROMISE:
        return found
    warn(
        "the constraints barely settle the dependent columns, so the result may have fewer "
        "correct digits than promised: centre those columns, or drop one of them",
        AccuracyWarning,
    )
    return changed(accurate=False)


def _difference(one: Estimate, other: Estimate) -> float:
    """The greatest relative change in a standard error, or in a coefficient above its error."""
    varying = one.unit_errors > 0
    errors = one.unit_errors[varying]
    sizes = np.fmax(np.abs(one.coef[varying]), errors * one.sigma)
    in_coef = np.abs(one.coef - other.coef)[varying] / sizes
    return float(np.fmax(in_coef, np.abs(other.unit_errors[varying] / errors - 1)).max(initial=0))


def _remainders(free: Estimate) -> Floats:
    """What the dependencies lack or, if there were no rows to refine them, a draw of it."""
    solution, frame = free.solution, free.model.scaling
    if solution.remainders.size:
        return solution.remainders
    (kept, aliased), weights = linalg.split_columns(solution), solution.dependencies
    sizes = solution.norms[kept] @ np.abs(weights) + solution.norms[aliased]
    noise = np.random.default_rng(0).standard_normal(weights.shape) * 2.0**-55 * sizes
    loadings = free.loadings[kept] / frame.scale[kept, None] / frame.root_weight_scale
    draw: Floats = loadings @ noise * (weights != 0)
    return draw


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
        whole = with_targets(matrix, targets)
        leaks = free.project(matrix).leaks
        identifying, restricting, _ = linalg.independent_columns(leaks.T, LOOSE_TOLERANCE)
        self._identify(whole[identifying], leaks[identifying])
        self._restrict(whole[restricting])
        self._identified = project_parts(self._unrotated, self._identifying)
        self._set_coefficients()

    def _identify(self, equations: Floats, leaks: Floats) -> None:
        settled, self._loose, self._freedom = linalg.independent_columns(leaks, LOOSE_TOLERANCE)
        self._identifying = equations
        # A function less its multiples of these rows no longer leaks along the settled directions.
        self._multiples = np.zeros(leaks.shape[::-1])
        self._multiples[settled] = np.linalg.inv(self._exact_leaks(equations)[:, settled])

    def _restrict(self, high: Floats) -> None:
        free, low = self.free, np.zeros_like(high)
        self.restricted = len(high) > 0
        sides = np.abs(high[:, -1])
        for _ in range(_STEPS if self.restricted and len(self._identifying) else 0):
            multiples = self._exact_leaks(high, low) @ self._multiples
            high, low = _less(high, low, multiples, self._identifying)
        self._homogeneous = bool((np.abs(high[:, -1]) <= _CANCELLED * sides).all())
        self._restricting = known = separate(free, high, low)
        directions, gaps = known.hypothesis
        #: The directions that are left, in the unconstrained basis.
        self.directions = np.linalg.qr(directions.T, mode="complete").Q[:, len(high) :]
        self.rank = free.rank - len(high)
        self.df_resid = self.nobs - self.rank
        self.residual_norm = math.hypot(free.residual_norm, linalg.norm(gaps))
        moving = Estimate(free.rows, free.solution, free.settings)
        for _ in range(_STEPS if self.restricted else 0):
            moving.model = _moved(moving.model, gaps @ directions / -free.response_unit)
            gaps = known.mixing @ project_parts(moving, known.high, known.low).values
        #: The constrained coefficients, in the unconstrained basis.
        self._unrotated = moving
        self._model = rotated(moving.model, self.directions) if self.restricted else free.model

    def _set_coefficients(self) -> None:
        matrix, targets, _ = self.equations
        alone = _core.solve(linalg.view(matrix, targets), core_options("qr", None, False, False), 1)
        self._allowed_moves = _core.null_space(alone)
        identity = np.eye(len(self.names))
        values, self._loadings, self._leaks = self.project(identity)
        if self.settings.collinear == "min_norm" and self.aliased:
            values = linalg.residuals(self.null_space(), values)[:, 0]
        self.coef = np.where(self._pinned(identity), alone.coef[:, 0], values)
        self.unit_errors = linalg.row_norms(self._loadings)
        self.hide_undetermined()

    @lazy
    def model(self) -> _core.ScaledModel:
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
            lost = linalg.norm(constant - self.directions @ (constant @ self.directions))
            constant = constant @ self.directions if lost <= self.noise else None
        if not self._homogeneous or effects is None:
            return Variation(centred, total_norm, constant, None)
        if centred and constant is None:
            centred, effects = False, self.uncentred_effects()
            total_norm = math.hypot(linalg.norm(effects), self.free.residual_norm)
        return Variation(centred, total_norm, constant, effects @ self.directions)

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        """Evaluate ``functions @ coef - targets``."""
        plain = self._unrotated.project(functions, targets)
        leaks = _cancelled_product(functions * self._scale, self._null_vectors)
        values, loadings, rough = self._settle(plain._replace(leaks=leaks))
        pinned = self._pinned(functions)
        rough &= ~pinned
        if rough.any():
            sides = None if targets is None else targets[rough]
            values[rough], loadings[rough] = self._reduce(with_targets(functions[rough], sides))
        loadings[pinned] = 0
        return Projection(values, loadings, _cancelled_product(plain.leaks, self._freedom))

    def _settle(self, plain: Projection) -> tuple[Floats, Floats, Flags]:
        """The values and loadings under the constraints, and which of them may have lost digits."""
        known, multiples = self._identified, plain.leaks @ self._multiples
        values = plain.values - multiples @ known.values
        loadings = plain.loadings - multiples @ known.loadings
        if self.restricted:
            loadings = loadings @ self.directions
        sizes, shares = linalg.row_norms(loadings), np.abs(multiples)
        rough = sizes < linalg.row_norms(plain.loadings) / _SHRINKAGE
        rough |= shares @ linalg.row_norms(known.loadings) > _NEGLIGIBLE * sizes
        rough |= shares @ np.abs(known.values) > _NEGLIGIBLE * np.abs(values)
        return values, loadings, rough

    def _reduce(self, high: Floats) -> tuple[Floats, Floats]:
        """Evaluate functions less the multiples of the constraints that dominate them.

        Those multiples are zero in the constrained fit, but their rounding would swamp the rest.
        """
        known, low = self._restricting, np.zeros_like(high)
        equations = np.vstack([self._identifying, known.high])
        values, loadings = np.empty(len(high)), np.empty((len(high), self.rank))
        rows = np.arange(len(high))
        for _ in range(_ROUNDS):
            plain = project_parts(self._unrotated, high, low)
            plain = plain._replace(leaks=self._exact_leaks(high, low))
            values[rows], loadings[rows], rough = self._settle(plain)
            if not rough.any():
                break
            rows, multiples = rows[rough], plain.leaks[rough] @ self._multiples
            estimable = plain.loadings[rough] - multiples @ self._identified.loadings
            shares = estimable @ known.hypothesis.directions.T @ known.mixing
            high, low = high[rough], low[rough] - shares @ known.low
            high, low = _less(high, low, np.hstack([multiples, shares]), equations)
        return values, loadings

    @lazy
    def _scale(self) -> Floats:
        return self.solution.model.scaling.scale[: len(self.names)]

    @lazy
    def _null_vectors(self) -> Floats:
        """The design's null space, in scaled units."""
        kept, aliased = linalg.split_columns(self.solution)
        vectors = np.zeros((len(self.names), len(aliased)))
        vectors[kept], vectors[aliased] = -self.solution.dependencies, np.eye(len(aliased))
        return vectors

    def _exact_leaks(self, *parts: Floats) -> Floats:
        """The leaks of a sum of equations, with none taken for noise, however small it is."""
        leaks = np.zeros((len(parts[0]), len(self.free.aliased)))
        for part in parts if leaks.size else ():
            leaks += linalg.long_product(part[:, :-1] * self._scale, self._null_vectors)[0]
        return leaks

    def _pinned(self, functions: Floats) -> Flags:
        """Which functions the constraints fix outright."""
        return np.logical_not(_cancelled_product(functions, self._allowed_moves).any(axis=1))

    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit or breaking a constraint."""
        loose: Flags = np.count_nonzero(self._leaks, axis=1) > 0
        return loose

    def null_space(self) -> Floats:
        """The directions of the design's null space that the constraints leave free."""
        scale = self.solution.model.scaling.scale[self.free.aliased]
        freedom = self._freedom * scale[:, None] / scale[self._loose]
        return _cancelled_product(self.free.null_space(), freedom)


def _less(high: Floats, low: Floats, multiples: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """``high + low - multiples @ rows``, in two floats."""
    change, remainder = linalg.long_product(-multiples, rows)
    high, lost = linalg.long_sum(high, change)
    return linalg.long_sum(high, low + lost + remainder)


def _moved(model: _core.ScaledModel, step: Floats) -> _core.ScaledModel:
    """The model whose scaled fit is this one's plus ``Z @ step``."""
    basis = model.basis
    corrected = basis.correction @ step if len(basis.correction) else step
    # Rounding this product would move the fit sideways, where no later step looks.
    parts = linalg.long_product(basis.inverse, corrected[:, None])
    model = model.replace(basis=_core.OrthonormalBasis(inverse=np.eye(len(corrected))))
    for part in parts:
        model = _core.moved(model, part[:, 0])
    return model.replace(basis=basis)


def _cancelled_product(left: Floats, right: Floats) -> Floats:
    """The product, with 0 wherever its terms cancel to within rounding."""
    product = left @ right
    return np.where(np.abs(product) > _CANCELLED * (np.abs(left) @ np.abs(right)), product, 0.0)
