"""Both stages of a fit, in the form that covariances read."""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import CollinearityWarning, RankError, warn
from perpend._base.frozen import lazy
from perpend._base.wording import counted, listed
from perpend._engine.instruments.first_stages import FirstStages, Residuals
from perpend._engine.instruments.rows import encoding_of, scored_rows
from perpend._engine.instruments.second_factor import Unidentified
from perpend._engine.instruments.second_stage import SecondStage, solve_second_stage
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._formula.instrumented import too_few_instruments
from perpend._inference.collinearity import dependencies
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate


class StageScores(OrdinaryEstimate):
    """What a covariance reads: some residuals on the first stages' rows, and a basis for them.

    The basis is that of the first stages, or some `directions` of it. `system` has the coefficients
    whose errors are wanted in that basis, if there are any.
    """

    def __init__(
        self,
        rows: Rows,
        design: Estimate,
        residuals: Residuals,
        directions: Floats | None = None,
        system: SolvedSystem | None = None,
    ) -> None:
        super().__init__(rows, design.system, design.settings)
        self._residuals, self._directions, self._coefficients = residuals, directions, system
        self.residual_norm = residuals.norm
        if directions is not None:
            self.rank = directions.shape[1]

    @lazy
    def model(self) -> FittedModel:
        """The residuals and the basis, for passes over rows."""
        model = self._residuals.model
        return model if self._directions is None else model.rotated(self._directions)

    @lazy
    def loadings(self) -> Floats:
        """The loadings of the coefficients or, without any, of the directions themselves."""
        return np.eye(self.rank) if self._coefficients is None else self._coefficients.loadings

    @property
    def rounding_norm(self) -> float:
        """The residual norm that rounding the inputs could leave."""
        return self._residuals.rounding_norm

    @property
    def perfect(self) -> bool:
        """Whether rounding the inputs could account for all of the residuals."""
        return self._residuals.negligible


class Stages(NamedTuple):
    """The solutions of both stages."""

    #: The fit of the first endogenous column, whose rows and system have every response.
    design: Estimate
    first: FirstStages
    second: SecondStage

    @classmethod
    def solve(cls, rows: Rows, system: SolvedSystem, settings: Settings) -> "Stages":
        """Go on from the solution of the first stages. An unidentified model is a `RankError`."""
        design, encoding = OrdinaryEstimate(rows, system, settings), encoding_of(rows)
        _check_instruments(design)
        first = FirstStages(system, encoding.n_exogenous)
        try:
            return cls(design, first, solve_second_stage(rows, first, settings))
        except Unidentified as error:
            raise _unidentified(design, *error.args) from None

    @property
    def instrument_directions(self) -> Floats:
        """The directions that the instruments add to the first stages' basis, one to a row."""
        rank, start = self.design.rank, self.first.exogenous_rank
        return np.eye(rank - start, rank, start)

    def scores(self, residuals: Residuals) -> StageScores:
        """The scores of a fit on the exogenous columns and the instruments."""
        return StageScores(self.design.rows, self.design, residuals, None, self.design.system)

    def structural_scores(self, estimate: Estimate) -> StageScores:
        """The scores of the model itself: its residuals times the basis of the fitted columns."""
        rows, second = scored_rows(self.design.rows), self.second
        scores = StageScores(rows, self.design, second.residuals, second.directions, second.system)
        scores.df_resid = estimate.df_resid
        # A copy, since the estimate keeps these scores and a cycle would keep the rows alive.
        scores.structural = OrdinaryEstimate(estimate.rows, second.system, estimate.settings)
        return scores


def _check_instruments(design: Estimate) -> None:
    """Refuse instruments that add nothing. A term may lose some columns, as nested levels do."""
    encoding = encoding_of(design.rows)
    lost = [column for column in design.aliased if column >= encoding.n_exogenous]
    if not lost:
        return
    if design.df_resid <= 0:
        raise RankError(
            f"the first stage has {len(design.names) + design.total_rank - design.rank:,} columns "
            f"and effects, but only {counted(design.nobs, 'row')}: use "
            "fewer instruments or columns"
        )
    names, why = [design.names[j] for j in lost], "; ".join(dependencies(design, lost))
    found = (
        f"the other columns explain the instrument{'s' * (len(lost) > 1)} {listed(names)}: {why}"
    )
    aliased = set(lost)
    is_idle = any(aliased.issuperset(t.columns) for t in encoding.instrument_terms if t.columns)
    if is_idle or design.settings.collinear == "raise":
        raise RankError(f"{found}. Each must add something to them: remove or replace it")
    kept = tuple(design.names[j] for j in design.system.kept if j >= encoding.n_exogenous)
    if len(kept) < len(encoding.endogenous_names):
        raise RankError(f"{found}. So {too_few_instruments(encoding.endogenous_names, kept)}")
    warn(f"{found}. The fit uses the rest of the term", CollinearityWarning)


def _unidentified(design: Estimate, position: int) -> RankError:
    encoding = encoding_of(design.rows)
    names, others = encoding.endogenous_names, ["the exogenous columns"]
    others += ["the absorbed effects"] * bool(encoding.absorbed)
    others += [f"the fit of {listed(names[:position])}"] * bool(position)
    return RankError(
        f"the instruments do not identify {names[position]!r}, since they explain nothing in it "
        f"beyond {' and '.join(others)}: remove it if it depends on those, or add an instrument "
        "that moves it"
    )
