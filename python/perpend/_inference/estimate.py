"""A least-squares estimate, and the geometry from which every statistic follows.

The core gives a basis Z of the fitted space that is orthonormal under the weights. A linear
function ``a @ coef`` of the coefficients has *loadings* z in that basis, and its variance is
``sigma**2 * z @ z``. Working with z keeps the digits that ``a @ vcov @ a`` would cancel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.rows import PerRow, Rows, check_unchanged
from perpend._inference.settings import Settings

#: A function is estimable if it misses each dependency by no more than this many slacks.
_SLACKS = 16.0
#: Beyond this ratio, the rounding of the heavy rows says nothing of the light ones' residuals.
_UNEVEN_WEIGHTS = 2.0**52


class Projection(NamedTuple):
    """Linear functions of the coefficients, one to a row."""

    values: Floats
    loadings: Floats
    #: How each function changes along each direction in which the coefficients are free.
    leaks: Floats

    @property
    def estimable(self) -> Flags:
        """Whether the fit determines each function."""
        return np.logical_not(self.leaks.any(axis=1))


class Variation(NamedTuple):
    """How the response varies about its mean or, if not `centred`, about zero."""

    centred: bool
    total_norm: float
    #: The constant's direction in the basis, if the model can fit a constant.
    constant: Floats | None
    #: The fit less the mean, in the basis. None if constraints rule out the model of no effects.
    effects: Floats | None


class Estimate:
    """The fit of one response, without constraints."""

    #: The constraints as the summary shows them.
    constraints: tuple[str, ...] = ()

    def __init__(self, rows: Rows, solution: _core.SolveResult, settings: Settings) -> None:
        self.rows = rows
        self.solution = solution
        self.settings = settings
        self.names = rows.encoding.names
        (
            self.coef,
            self.rank,
            self.accurate,
            self.residual_norm,
            self.nobs,
            self.least_independence,
            self.rounding_norm,
            self.unit_errors,
        ) = _core.headline(solution)
        if settings.frequency:
            self.nobs = round(solution.weight_totals.sum)
        self.df_resid = self.nobs - self.rank
        if self.rank < len(self.names):
            self.hide_undetermined()

    def hide_undetermined(self) -> None:
        """Put NaN in place of the coefficients and errors that the rows do not give."""
        self.unit_errors = np.where(self.undetermined, np.nan, self.unit_errors)
        if self.settings.collinear != "min_norm":
            self.coef = np.where(self.undetermined, np.nan, self.coef)

    @lazy
    def model(self) -> _core.ScaledModel:
        """What passes over the rows apply."""
        return self.solution.model

    @lazy
    def full_rank(self) -> bool:
        """Whether the design's own columns are independent, whatever constraints there are."""
        return not len(self.solution.slack)

    @lazy
    def aliased(self) -> list[int]:
        """The positions of the columns that depend on earlier ones."""
        return linalg.split_columns(self.solution)[1]

    @lazy
    def undetermined(self) -> Flags:
        """Which coefficients have no standard error."""
        if self.settings.collinear == "min_norm":
            return self.loose_coefficients()
        flags = np.zeros(len(self.names), bool)
        flags[self.aliased] = True
        return flags

    @property
    def sigma(self) -> float:
        """The noise level: known, or estimated without bias in its square."""
        if self.settings.sigma is not None:
            return self.settings.sigma
        return self.residual_norm / math.sqrt(self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def perfect(self) -> bool:
        """Whether rounding the inputs could account for all of the residuals."""
        return self.residual_norm <= self.rounding_norm and self.is_rounding(self.residual_norm)

    def is_rounding(self, norm: float) -> bool:
        """Whether a vector of this weighted norm could be rounding noise in the response."""
        tally = self.solution.weight_totals
        return bool(norm <= rounding_limit(self.rounding_norm, tally.least / tally.greatest))

    @lazy
    def response_unit(self) -> float:
        """What turns a weighted norm in the core's scaled units into the caller's."""
        frame = self.solution.model.scaling
        return 1 / frame.root_weight_scale / float(frame.scale[len(self.names)])

    @lazy
    def noise(self) -> float:
        """The relative size below which a quantity in the basis is indistinguishable from 0."""
        return 16 * self.solution.inference.basis_error + 2.0**-46

    @lazy
    def variation(self) -> Variation:
        """How the response varies."""
        inference = self.solution.inference
        centred = len(inference.constant) > 0
        return Variation(
            centred,
            math.hypot(inference.explained_norm[0], self.solution.residual_norm[0]),
            inference.constant if centred else None,
            inference.effects[:, 0] * self.response_unit,
        )

    def uncentred_effects(self) -> Floats:
        """The unconstrained fit in the unconstrained basis."""
        inference = self.solution.inference
        effects: Floats = inference.effects[:, 0]
        if len(inference.constant):
            effects = effects + inference.mean_effects[0] * inference.constant
        return effects * self.response_unit

    @lazy
    def loadings(self) -> Floats:
        """Those of the coefficients themselves, with zeros for the aliased ones."""
        model = self.solution.model
        kept = linalg.split_columns(self.solution)[0]
        inverse = _core.unshifted_inverse(model)
        if len(model.basis.correction):
            inverse = inverse @ model.basis.correction
        loadings = np.zeros((len(self.names), len(kept)))
        loadings[kept] = inverse * model.scaling.root_weight_scale * model.scaling.scale[kept, None]
        return loadings

    def whiten(self, functions: Floats) -> Floats:
        """The loadings of rows of the design, or of any estimable functions."""
        # The plain route shifts by a multiple of the first entry, which is exact only for 0 and 1.
        model, first = self.model, functions[:, 0]
        if not model.basis.compensated and not ((first == 0) | (first == 1)).all():
            model = model.replace(basis=model.basis.replace(compensated=True))
        loadings = _core.evaluate(model, linalg.view(functions), "whitened", self.rows.threads)
        loadings *= model.scaling.root_weight_scale
        return loadings

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        """Evaluate ``functions @ coef - targets``, with no cancellation in the difference."""
        loadings = self.whiten(functions)
        values = gaps(self.model, functions, targets, self.rows.threads)
        return Projection(values, loadings, self.leaks(functions, loadings))

    def values(self, functions: Floats) -> Floats:
        """Evaluate ``functions @ coef``, with NaN where that is not estimable."""
        values = gaps(self.model, functions, None, self.rows.threads)
        # Loadings cost p² a row, and a lower bound on their norm clears most rows in p.
        doubtful = self.leaks(functions, None).any(axis=1)
        if doubtful.any():
            projection = self.project(functions[doubtful])
            values[doubtful] = np.where(projection.estimable, projection.values, np.nan)
        return values

    def leaks(self, functions: Floats, loadings: Floats | None) -> Floats:
        """Apply functions to the scaled null space, given their unconstrained loadings.

        Without the loadings, some rounding noise may remain.
        """
        if self.full_rank:
            return np.empty((len(functions), 0))
        solution = self.solution
        kept, aliased = linalg.split_columns(solution)
        frame = solution.model.scaling
        scaled = functions * frame.scale[: len(self.names)]
        known = scaled[:, kept]
        if loadings is None:
            shares = np.abs(known) / solution.norms[kept]
            sizes = shares.max(axis=1, initial=0) * frame.root_weight_scale
        else:
            sizes = linalg.row_norms(loadings)
        leaks = scaled[:, aliased] - known @ solution.dependencies
        return self._without_noise(leaks, sizes, solution.slack)

    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit."""
        kept, aliased = linalg.split_columns(self.solution)
        flags = np.ones(len(self.names), bool)
        flags[kept] = self._involved(list(range(len(aliased)))).any(axis=1)
        return flags

    def relations(self, columns: list[int]) -> Floats:
        """For each of some aliased columns, the weights of the others in it, without noise."""
        kept, aliased = linalg.split_columns(self.solution)
        scale = self.solution.model.scaling.scale
        involved = self._involved([aliased.index(column) for column in columns])
        relations = np.zeros((len(self.names), len(columns)))
        with np.errstate(over="ignore"):
            relations[kept] = involved * scale[kept, None] / scale[columns]
        return relations

    def _involved(self, which: list[int]) -> Floats:
        solution = self.solution
        kept = linalg.split_columns(solution)[0]
        sizes = solution.inference.unit_errors[kept] / solution.model.scaling.scale[kept]
        weights = solution.dependencies[:, which]
        clear = self._without_noise(weights, sizes, solution.slack[which])
        # Among nearly dependent columns no one weight need be certain, though their sum is.
        return np.where(clear.any(axis=0), clear, weights)

    def _without_noise(self, leaks: Floats, sizes: Floats, slack: Floats) -> Floats:
        # A dependency is known only to within its slack, as a norm over the fitted rows.
        allowed = _SLACKS / self.solution.model.scaling.root_weight_scale * slack
        return np.where(np.abs(leaks) > sizes[:, None] * allowed, leaks, 0.0)

    def null_space(self) -> Floats:
        """The directions in which the coefficients can move without changing the fit."""
        return _core.null_space(self.solution)

    def orthonormal_null_space(self) -> Floats:
        """Orthonormal columns that span `null_space`."""
        directions = self.null_space()
        others = np.setdiff1d(np.arange(len(directions)), self.aliased)
        if len(others) >= len(self.aliased):
            return np.linalg.qr(directions).Q
        # The aliased rows are the identity, which gives away the much thinner complement.
        complement = np.zeros((len(directions), len(others)))
        complement[others] = np.eye(len(others))
        complement[self.aliased] = -directions[others].T
        return np.linalg.qr(complement, mode="complete").Q[:, len(others) :]

    def run(self, model: _core.ScaledModel | None = None, **request: Any) -> _core.Partial:
        """Run a pass over the fitted rows, which must be unchanged."""
        partial = self.rows.run(_core.Pass(**request), model or self.model)
        check_unchanged(partial.fingerprint, self.solution.fingerprint)
        return partial

    def per_row(self, what: PerRow, purpose: str, model: _core.ScaledModel | None = None) -> Floats:
        """A matrix with a row for each used row, which must be unchanged."""
        rows = self.rows.in_memory(purpose)
        return rows.evaluate_unchanged(model or self.model, what, self.solution.fingerprint)

    def check_unchanged(self, purpose: str) -> None:
        """Read the rows, only to see that they are as they were."""
        check_unchanged(self.rows.in_memory(purpose).fingerprint(), self.solution.fingerprint)

    def basis_rows(self, positions: Positions, purpose: str) -> Floats:
        """Z at some of the fitted rows, which are not checked for edits."""
        basis = self.rows.in_memory(purpose).evaluate(self.model, "whitened", positions)
        basis *= self.model.scaling.root_weight_scale
        return basis

    def leverage(self) -> Floats:
        """That of each used row or, with frequency weights, of one of its repeats."""
        leverage = self.per_row("leverage", "leverage")[:, 0]
        counts = self.rows.in_memory("leverage").weights() if self.settings.frequency else None
        return leverage if counts is None else leverage / np.maximum(counts, 1)


def rounding_limit(rounding_norm: Any, evenness: Any) -> Any:
    """The greatest norm that counts as noise, given the least weight over the greatest."""
    return rounding_norm * np.sqrt(np.minimum(1.0, _UNEVEN_WEIGHTS * evenness))


def gaps(
    model: _core.ScaledModel, functions: Floats, targets: Floats | None, threads: int
) -> Floats:
    """``functions @ coef - targets`` for a model's coefficients, in two-float arithmetic."""
    if targets is None:
        return _core.evaluate(model, linalg.view(functions), "fitted", threads)[:, 0]
    return 0 - _core.evaluate(model, linalg.view(functions, targets), "residuals", threads)[:, 0]


def rotated(model: _core.ScaledModel, directions: Floats) -> _core.ScaledModel:
    """The model whose basis is ``Z @ directions``."""
    correction = model.basis.correction
    return model.replace(
        basis=model.basis.replace(
            correction=correction @ directions if len(correction) else directions
        )
    )
