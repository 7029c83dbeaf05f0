"""Least squares under linear equalities.

An estimable constraint *restricts*: it changes the fitted values and removes one direction from the
basis. Any other *identifies*: it chooses among coefficients that all give the same fitted values.

An equation is stored as a row ``[weights, target]``, and ``high + low`` holds it in two floats.
"""

import math
from contextlib import suppress

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.errors import OutOfRangeError
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.bounded import solve_bounded
from perpend._engine.equality_steps import Equalities, refine
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.system import SolvedSystem
from perpend._inference.constraints.region import Region
from perpend._inference.estimate import Estimate, Projection, Variation
from perpend._inference.hypothesis import (
    LOOSE_TOLERANCE,
    project_parts,
    separate,
    with_targets,
    within_range,
)
from perpend._inference.noise import residual_df
from perpend._inference.ordinary import project_on
from perpend._inference.parsing.equations import Equations

#: Loadings that the constraints shrink by more than this factor have lost digits to cancellation.
_MAX_SHRINKAGE = 1e3
#: Each round of `_project_exactly` cancels 13 digits or more, so 48 cover the range of float64.
_MAX_ROUNDS = 48
#: Each step of refinement multiplies the remaining error by about the unit roundoff.
_REFINEMENTS = 3
#: A correction below this fraction of the result needs no extra precision.
_NEGLIGIBLE = 2.0**-30
#: A smaller error beside its coefficient could overflow t, as under ``a + 1e-308 b = 1``.
_LEAST_RELATIVE_ERROR = 2.0**-1010
#: The search takes about equalities² × columns operations, and up to this many it is the quicker.
_QUICK_SEARCH = 20_000


class ConstrainedEstimate(Estimate):
    """The fit of one response under independent, consistent equations."""

    constraints: Equations
    directions: Floats

    @within_range("constraints")
    def __init__(self, free: Estimate, equations: Equations) -> None:
        self.rows, self.system, self.settings = free.rows, free.system, free.settings
        self.names, self.nobs, self.absorbed = free.names, free.nobs, free.absorbed
        self.constraints = equations
        self._free = free
        matrix, targets, _ = equations
        augmented = with_targets(matrix, targets)
        components = matrix[:, :0] if free.full_rank else free.project(matrix).null_components
        identifying, restricting, _ = linalg.independent_columns(components.T, LOOSE_TOLERANCE)
        self._identify(augmented[identifying], components[identifying])
        self._restrict(augmented[restricting])
        self._identifying_projection = project_parts(self._project_unrotated, self._identifying)
        self._set_coefficients()

    def _identify(self, equations: Floats, components: Floats) -> None:
        """Find which null directions the identifying equations fix.

        A function's null components times `_multiples` say how much of each equation to subtract
        from it, so that it no longer changes along those directions.
        """
        fixed, self._still_free, self._free_directions = linalg.independent_columns(
            components, LOOSE_TOLERANCE
        )
        self._identifying = equations
        self._multiples = np.zeros(components.shape[::-1])
        self._multiples[fixed] = np.linalg.inv(self._exact_components(equations)[:, fixed])

    def _restrict(self, high: Floats) -> None:
        """Move the fit onto the restricting equations, and remove their directions from Z."""
        free, low = self._free, np.zeros_like(high)
        self.restricted = len(high) > 0
        target_sizes = np.abs(high[:, -1])
        for _ in range(_REFINEMENTS if self.restricted and len(self._identifying) else 0):
            multiples = self._exact_components(high, low) @ self._multiples
            high, low = _subtract_multiples(high, low, multiples, self._identifying)
        self._homogeneous = bool((np.abs(high[:, -1]) <= linalg.CANCELLED * target_sizes).all())
        self._restricting = restricting = separate(free, high, low, complete=True)
        directions, discrepancies = restricting.hypothesis
        self.directions = restricting.complement
        self.rank = free.rank - len(high)
        self.df_resid = residual_df(self.nobs, self.total_rank)
        self.residual_norm = math.hypot(free.residual_norm, linalg.norm(discrepancies))
        #: The constrained coefficients, with the unconstrained basis.
        self._unrotated = free.model
        for _ in range(_REFINEMENTS if self.restricted else 0):
            self._unrotated = self._unrotated.moved(-(discrepancies @ directions))
            remaining = sum(
                self._unrotated.values(part[:, :-1], part[:, -1], self.rows.threads)
                for part in (restricting.high, *filter(np.any, [restricting.low]))
            )
            discrepancies = restricting.mixing @ remaining
        self._model = free.model
        if self.restricted:
            self._model = self._unrotated.restricted(high[:, :-1], self.directions)

    def refined_coef(self, region: Region) -> Floats:
        """The coefficients of a design of full rank, refined on the rows if that can be confirmed.

        The move onto the equalities has only the digits of the basis. `region` restates them.
        """
        rows, system = self.rows, self.system
        high, low, mixing, hypothesis, _ = self._restricting
        is_large = len(high) ** 2 * len(self.names) > _QUICK_SEARCH
        if is_large and rows.readable and not self.settings.correlated and not low.any():
            stated = Equalities(high[:, :-1], high[:, -1], mixing, hypothesis.directions)
            with suppress(FloatingPointError), np.errstate(all="raise"):
                coef = refine(rows, system, self._unrotated, stated, self._held_at_zero)
                if coef is not None:
                    return coef
        # The search needs each equation's terms to be within float64's range of each other.
        with suppress(OutOfRangeError):
            found = solve_bounded(rows, system, region.limits, self.settings.rank_tol)
            if found.accurate and not found.conflict:
                return np.where(self._held_at_zero, 0.0, found.coef[:, 0])
        return self.coef

    def _project_unrotated(self, functions: Floats, targets: Floats | None) -> Projection:
        return project_on(self._unrotated, self._free, functions, targets)

    def _set_coefficients(self) -> None:
        identity = np.eye(len(self.names))
        values, self.loadings, self._null_components = self.project(identity)
        if self.settings.collinear == "min_norm" and self.aliased:
            values = linalg.residuals(self.null_space(), values)[:, 0]
        fixed = self._is_fixed(identity, self.loadings)
        self.coef = np.where(fixed, self._solved.particular, values) if fixed.any() else values
        self._held_at_zero = fixed & (self.coef == 0)
        self.unit_errors = linalg.row_norms(self.loadings)
        is_tiny = self.unit_errors * self.sigma < _LEAST_RELATIVE_ERROR * np.abs(self.coef)
        if self.sigma > 0 and (is_tiny & (self.unit_errors > 0)).any():
            raise FloatingPointError
        self.hide_undetermined()

    @property
    def model(self) -> FittedModel:
        return self._model

    @property
    def aliased(self) -> list[int]:
        """The positions of the dependent columns that the constraints do not identify."""
        return [self._free.aliased[direction] for direction in self._still_free]

    @property
    def unconstrained(self) -> Estimate:
        return self._free

    @lazy
    def variation(self) -> Variation:
        centred, total_norm, constant, explained, absorbed_norm = self._free.variation
        if constant is not None:
            lost = linalg.norm(constant - self.directions @ (constant @ self.directions))
            constant = constant @ self.directions if lost <= self.basis_noise else None
        if not self._homogeneous or explained is None:
            return Variation(centred, total_norm, constant, None, absorbed_norm)
        if centred and constant is None and absorbed_norm is None:
            centred, explained = False, self.system.coordinates(centred=False)
            total_norm = math.hypot(linalg.norm(explained), self._free.residual_norm)
        return Variation(centred, total_norm, constant, explained @ self.directions, absorbed_norm)

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        direct = self._project_unrotated(functions, targets)
        components = self.system.null_space.rounded_components(functions)
        values, loadings, inexact = self._constrain(direct._replace(null_components=components))
        is_fixed = self._is_fixed(functions, loadings)
        inexact &= ~is_fixed
        if inexact.any():
            again = with_targets(functions[inexact], None if targets is None else targets[inexact])
            values[inexact], loadings[inexact] = self._project_exactly(again)
        if is_fixed.any():
            loadings[is_fixed] = 0
            # Refinement leaves a trace in a coefficient that is held at 0.
            particular, moves = self._solved
            vanishes = is_fixed & ~functions[:, (particular != 0) | moves.any(axis=1)].any(axis=1)
            values[vanishes] = 0 if targets is None else 0 - targets[vanishes]
        still_free = linalg.cancelled_product(direct.null_components, self._free_directions)
        return Projection(values, loadings, still_free)

    def _constrain(self, direct: Projection) -> tuple[Floats, Floats, Flags]:
        """Return the constrained values and loadings, and flags for those that lost digits."""
        identifying = self._identifying_projection
        multiples = direct.null_components @ self._multiples
        values = direct.values - multiples @ identifying.values
        loadings = direct.loadings
        if len(self._identifying):
            loadings = loadings - multiples @ identifying.loadings
        if self.restricted:
            loadings = loadings @ self.directions
        sizes, shares = linalg.row_norms(loadings), np.abs(multiples)
        inexact = sizes < linalg.row_norms(direct.loadings) / _MAX_SHRINKAGE
        inexact |= shares @ linalg.row_norms(identifying.loadings) > _NEGLIGIBLE * sizes
        inexact |= shares @ np.abs(identifying.values) > _NEGLIGIBLE * np.abs(values)
        return values, loadings, inexact

    def _project_exactly(self, high: Floats) -> tuple[Floats, Floats]:
        """Evaluate functions that are close to combinations of the constraints.

        Such a combination is zero in the constrained fit, but its rounding error would swamp the
        rest of the function. So it is first subtracted in two floats, as often as needed.
        """
        restricting, low = self._restricting, np.zeros_like(high)
        equations = np.vstack([self._identifying, restricting.high])
        values, loadings = np.empty(len(high)), np.empty((len(high), self.rank))
        rows = np.arange(len(high))
        for _ in range(_MAX_ROUNDS):
            direct = project_parts(self._project_unrotated, high, low)
            direct = direct._replace(null_components=self._exact_components(high, low))
            values[rows], loadings[rows], inexact = self._constrain(direct)
            if not inexact.any():
                break
            rows, multiples = rows[inexact], direct.null_components[inexact] @ self._multiples
            estimable = direct.loadings[inexact] - multiples @ self._identifying_projection.loadings
            shares = estimable @ restricting.hypothesis.directions.T @ restricting.mixing
            high, low = high[inexact], low[inexact] - shares @ restricting.low
            high, low = _subtract_multiples(high, low, np.hstack([multiples, shares]), equations)
        return values, loadings

    def dependency_error(self) -> float:
        """A first-order bound on the relative error that rounded dependencies leave in the results.

        The error in a dependency acts like a change in the response, in proportion to the
        coefficient of its aliased column.
        """
        if self.full_rank or self.perfect:
            return 0.0
        aliased, misses = self._free.aliased, self.system.null_space.rounding_norms()
        coef, errors = np.abs(np.nan_to_num(self.coef)), np.nan_to_num(self.unit_errors)
        varies = errors > 0
        # A coefficient near zero is judged against its standard error.
        sizes = np.fmax(coef[varies] / errors[varies], self.sigma)
        return float(
            max(misses @ errors[aliased], misses @ coef[aliased] / sizes.min(initial=np.inf))
        )

    def _exact_components(self, *parts: Floats) -> Floats:
        """The null components of a sum of equations, however small they are."""
        found = [self.system.null_space.exact_components(part[:, :-1]) for part in parts]
        total: Floats = np.sum(found, axis=0)
        return total

    @lazy
    def _solved(self) -> linalg.GeneralSolution:
        return linalg.general_solution(*self.constraints[:2])

    def _is_fixed(self, functions: Floats, loadings: Floats) -> Flags:
        """Which functions have a value that the constraints alone determine.

        Solving the equations can cost more than the fit, so it waits for a function whose
        constrained `loadings` are small beside its terms. An aliased column's terms are NaN.
        """
        terms = np.abs(functions) @ self.system.unit_errors
        fixed = ~(linalg.row_norms(loadings) > terms / _MAX_SHRINKAGE)
        if fixed.any():
            changes = linalg.cancelled_product(functions[fixed], self._solved.null_space)
            fixed[fixed] = ~changes.any(axis=1)
        return fixed

    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit or breaking a constraint."""
        loose: Flags = np.count_nonzero(self._null_components, axis=1) > 0
        return loose

    def null_space(self) -> Floats:
        """The directions of the design's null space that the constraints leave free."""
        return self.system.null_space.mixed_vectors(self._free_directions, self._still_free)

    def homogeneous(self) -> Estimate:
        zeros = np.zeros_like(self.constraints.targets)
        return ConstrainedEstimate(self._free, self.constraints._replace(targets=zeros))

    def refit(self, rows: Rows, system: SolvedSystem | None = None) -> Estimate:
        """Fit the same model to other rows. The constraints leave any added columns free."""
        equations = self.constraints.widened(len(rows.encoding.names))
        return ConstrainedEstimate(self._free.refit(rows, system), equations)


def _subtract_multiples(
    high: Floats, low: Floats, multiples: Floats, rows: Floats
) -> tuple[Floats, Floats]:
    """``high + low - multiples @ rows``, in two floats."""
    change, remainder = linalg.long_product(-multiples, rows)
    high, lost = linalg.long_sum(high, change)
    return linalg.long_sum(high, low + lost + remainder)
