"""A least-squares estimate, and the geometry from which every statistic follows.

An estimate has a basis Z of the fitted space that is orthonormal under the weights. A linear
function ``a @ coef`` of the coefficients has *loadings* z in that basis, and its variance is
``sigma**2 * z @ z``. Working with z keeps the digits that ``a @ vcov @ a`` would cancel.

Absorbed effects have no coefficients here. Z then spans only what the slopes add to them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import InputError, LeverageLimitError
from perpend._base.frozen import lazy
from perpend._engine.absorbed import AbsorbedEffects
from perpend._engine.correlated import needs_independent_rows
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.noise import noise_level

if TYPE_CHECKING:
    from perpend._inference.constraints.active_set import ActiveSet
    from perpend._inference.parsing.equations import Equations

RowResult: TypeAlias = Literal["fitted", "residuals", "leverage"]

#: These work from the factor, or allow for correlated noise themselves.
_UNDER_CORRELATION = frozenset(
    ["anova", "compare", "condition_indices", "diagnose", "predict_interval", "vif"]
)


class Projection(NamedTuple):
    """Linear functions of the coefficients, one to a row."""

    values: Floats
    loadings: Floats
    #: How each function changes along each direction in which the coefficients are free.
    null_components: Floats

    @property
    def estimable(self) -> Flags:
        """Whether the fit determines each function."""
        return np.logical_not(self.null_components.any(axis=1))


class Variation(NamedTuple):
    """How the response varies about its mean or, if not `centred`, about zero."""

    centred: bool
    total_norm: float
    #: The constant's direction in the basis, if the columns can fit a constant.
    constant: Floats | None
    #: The fit less the mean, in the basis. None if constraints rule out the model of the mean.
    explained: Floats | None
    #: The norm of what absorbed effects explain besides that. None if there are none.
    absorbed_norm: float | None = None

    @property
    def fits_constant(self) -> bool:
        """Whether the model can fit a constant, by its columns or by absorbed effects."""
        return self.constant is not None or self.absorbed_norm is not None


class Estimate(ABC):
    """The fit of one response, in the user's units. Statistics are written against this class.

    A subclass sets the attributes below in its constructor, or computes them when first read.
    """

    rows: Rows
    #: The solution for the design as it stands, before any constraint.
    system: SolvedSystem
    settings: Settings
    names: tuple[str, ...]
    #: Under ``collinear="drop"``, those of aliased columns are NaN.
    coef: Floats
    #: The standard errors for a noise level of 1.
    unit_errors: Floats
    #: The loadings of the coefficients themselves.
    loadings: Floats
    residual_norm: float
    nobs: int
    #: The dimension of the basis.
    rank: int
    df_resid: int
    variation: Variation
    absorbed: AbsorbedEffects | None = None
    #: If the basis spans fits on instruments, the same solution on the model's own columns.
    structural: "Estimate | None" = None
    #: Whether the basis is already known to be determined without any one of the clusters.
    needs_no_cluster = False
    #: The equalities that hold: those that were stated, and the inequalities that bind.
    constraints: "Equations | None" = None
    #: Set if there are bounds or inequalities. `refit` keeps the binding ones, and drops this.
    active_set: "ActiveSet | None" = None
    #: Whether constraints change the fitted values, and do not only identify aliased columns.
    restricted = False
    #: Under constraints, the axes of this basis in the basis of the unconstrained fit.
    directions: Floats | None = None
    #: With instruments, the fit is no projection: its sums of squares do not add up, and it has no
    #: likelihood.
    instrumented = False
    #: Whether HC1 and CR1 have their factors for the size of the sample.
    small_sample_factor = True

    @property
    @abstractmethod
    def model(self) -> FittedModel:
        """The coefficients and the basis, for passes over rows."""

    @property
    @abstractmethod
    def aliased(self) -> list[int]:
        """The positions of the columns that depend on others, and that stay unidentified."""

    @property
    @abstractmethod
    def unconstrained(self) -> "Estimate":
        """The fit of the same rows without constraints."""

    @abstractmethod
    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        """Evaluate ``functions @ coef - targets``, with no cancellation in the difference."""

    @abstractmethod
    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit."""

    @abstractmethod
    def null_space(self) -> Floats:
        """For each aliased column, a change in the coefficients that leaves the fit as it is."""

    @abstractmethod
    def refit(self, rows: Rows, system: SolvedSystem | None = None) -> "Estimate":
        """Fit the same model to other rows, which may have more columns after its own.

        `system` is their solution, if that is at hand.
        """

    def refit_each(self, rows: Rows, system: SolvedSystem, count: int) -> Iterator["Estimate"]:
        """Fit the same model to each of the `count` responses of some solved rows."""
        return (self.refit(rows, system.for_response(j)) for j in range(count))

    @property
    def own_loadings(self) -> Floats | None:
        """The loadings, if they do not follow from `system` and so have to be saved."""
        return None

    @property
    def basis_gives_loadings(self) -> bool:
        """Whether the loadings of a new row are its row of Z, and give all of its variance."""
        return False

    def homogeneous(self) -> "Estimate":
        """A fit whose refits have 0 on the right of every constraint, and so are projections."""
        return self

    @property
    def title(self) -> str:
        """What the summary, the report and `repr` call this kind of fit."""
        if self.settings.correlated:
            return "Generalised least squares"
        return "Weighted least squares" if self.rows.weighted else "Least squares"

    def facts(self, level: float) -> dict[str, str]:
        """What this kind of fit adds to the lines above the summary's table."""
        return {}

    def notes(self) -> list[str]:
        """What it adds to the summary's notes."""
        return []

    def first_stage_strengths(self) -> dict[str, float]:
        """The F of the instruments for each endogenous column, if there are any."""
        return {}

    def remarks(self, label: Callable[[str], str]) -> list[str]:
        """What it adds to the notes of a table of several fits, without full stops."""
        return []

    def require_ordinary(self, purpose: str) -> None:
        """Raise `InputError` if the public member `purpose` would not be that of this kind of fit.

        Members whose formulas assume plain least squares call this first. By default only
        correlated noise rules any out.
        """
        if self.settings.correlated and purpose not in _UNDER_CORRELATION:
            raise InputError(needs_independent_rows(purpose))

    @lazy
    def undetermined(self) -> Flags:
        """Which coefficients have no standard error."""
        if self.settings.collinear == "min_norm":
            return self.loose_coefficients()
        flags = np.zeros(len(self.names), bool)
        flags[self.aliased] = True
        return flags

    def hide_undetermined(self) -> None:
        """Put NaN in place of the coefficients and errors that the rows do not give."""
        self.unit_errors = np.where(self.undetermined, np.nan, self.unit_errors)
        if self.settings.collinear != "min_norm":
            self.coef = np.where(self.undetermined, np.nan, self.coef)

    @property
    def constraint_labels(self) -> tuple[str, ...]:
        """All the bounds and constraints that the fit was given."""
        if self.active_set is not None:
            return self.active_set.description
        return () if self.constraints is None else self.constraints.labels

    @property
    def total_rank(self) -> int:
        """The rank with the absorbed effects counted in."""
        return self.rank if self.absorbed is None else self.rank + self.absorbed.rank

    @property
    def informative_nobs(self) -> int:
        """The number of observations less the singletons, which carry no information."""
        return self.nobs - (0 if self.absorbed is None else int(self.absorbed.singletons.sum()))

    @lazy
    def leverage_model(self) -> FittedModel:
        """The model for passes that need the leverage. With many effects, this is an error."""
        if self.absorbed is None:
            return self.model
        return self.rows.with_effect_leverage(self.model, "the leverage of absorbed effects")

    @lazy
    def why_no_leverage(self) -> str:
        """Why absorbed effects put the leverage out of reach. Empty if they do not."""
        try:
            _ = self.leverage_model
        except LeverageLimitError as error:
            return str(error)
        return ""

    @lazy
    def explaining_sets(self) -> dict[int, tuple[str, ...]]:
        """The absorbed sets that explain each aliased column, filled in as they are found."""
        return {}

    @property
    def full_rank(self) -> bool:
        """Whether the design's own columns are independent, whatever constraints there are."""
        return self.system.rank == len(self.names)

    @property
    def sigma(self) -> float:
        """The noise level: known, or estimated without bias in its square."""
        sigma: float = noise_level(self.residual_norm, self.df_resid, self.settings.sigma)
        return sigma

    @property
    def accurate(self) -> bool:
        """Whether the solution and its basis keep the promised digits."""
        accurate: bool = self.system.accurate
        return accurate

    @property
    def rounding_norm(self) -> float:
        """The residual norm that rounding the inputs could leave."""
        norm: float = self.system.rounding_norm
        return norm

    @property
    def perfect(self) -> bool:
        """Whether rounding the inputs could account for all of the residuals."""
        found = self.active_set
        # Bounds can keep the coefficients, and so their rounding, far below the free ones.
        if found is not None and self.residual_norm > self.system.rounding_norm_of(found.coef):
            return False
        return self.system.is_rounding(self.residual_norm)

    @property
    def basis_noise(self) -> float:
        """The relative size below which a quantity in the basis is indistinguishable from 0."""
        return self.system.basis_noise

    def values(self, functions: Floats) -> Floats:
        """Evaluate ``functions @ coef``, with NaN where that is not estimable."""
        values = self.model.values(functions, None, self.rows.threads)
        # Loadings cost p² a row, and a lower bound on their norm clears most rows in p.
        doubtful = self.system.null_space.components(functions, None).any(axis=1)
        if doubtful.any():
            projection = self.project(functions[doubtful])
            values[doubtful] = np.where(projection.estimable, projection.values, np.nan)
        return values

    def orthonormal_null_space(self) -> Floats:
        """Orthonormal columns that span `null_space`."""
        directions = self.null_space()
        others = np.setdiff1d(np.arange(len(directions)), self.aliased)
        if len(others) >= len(self.aliased):
            return np.linalg.qr(directions).Q
        # The aliased rows form an identity matrix, from which the thinner complement follows.
        complement = np.zeros((len(directions), len(others)))
        complement[others] = np.eye(len(others))
        complement[self.aliased] = -directions[others].T
        return np.linalg.qr(complement, mode="complete").Q[:, len(others) :]

    # Results for each row. They need the rows in memory, and `purpose` names them in that error.

    def check_unchanged(self, purpose: str) -> None:
        """Read the rows, only to see that they are as they were."""
        check_unchanged(self.rows.in_memory(purpose).fingerprint(), self.model.fingerprint)

    def rows_fingerprint(self, purpose: str) -> int:
        """The hash that `rows` have if they are as they were fitted."""
        return self.model.fingerprint

    def per_row(self, what: RowResult, purpose: str) -> Floats:
        """An entry for each used row. The leverage is that of all repeats of a row together."""
        return self.rows.in_memory(purpose).evaluate_unchanged(self._model_for(what), what)[:, 0]

    def at_rows(self, what: RowResult, positions: Positions, purpose: str) -> Floats:
        """An entry for each of some input rows, fitted or not. Edits are not detected."""
        return self.rows.in_memory(purpose).evaluate(self._model_for(what), what, positions)[:, 0]

    def _model_for(self, what: RowResult) -> FittedModel:
        return self.leverage_model if what == "leverage" else self.model

    def basis_rows(self, positions: Positions, purpose: str) -> Floats:
        """Z at some of the fitted rows, which are not checked for edits."""
        return self.rows.in_memory(purpose).evaluate(self.model, "whitened", positions)

    def basis_times(self, directions: Floats | None, purpose: str) -> Floats:
        """``Z @ directions`` at the used rows, or with None Z itself."""
        model = self.model if directions is None else self.model.rotated(directions)
        return self.rows.in_memory(purpose).evaluate_unchanged(model, "whitened")

    def leverage(self) -> Floats:
        """The leverage of each used row or, with frequency weights, of one of its repeats."""
        leverage = self.per_row("leverage", "leverage")
        counts = self.rows.in_memory("leverage").weights() if self.settings.frequency else None
        return leverage if counts is None else leverage / np.maximum(counts, 1)
