"""The second stage of two-stage least squares, which usually takes one pass.

The estimate solves X̂'W(y − X b) = 0, in the terms of `second_factor`. It is refined as the core
refines a fit, from residuals of the original rows in two floats.
"""

import math
from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import OutOfRangeError
from perpend._engine import linalg
from perpend._engine.instruments.first_stages import FirstStages, Residuals
from perpend._engine.instruments.rows import residual_rows
from perpend._engine.instruments.second_factor import SecondFactor
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._engine.system_state import padded_table
from perpend._engine.two_floats import NOISE, ROUNDOFF, TwoFloats

_MOST_PASSES = 10
#: Refinement aims at the first relative error in each coefficient, and promises the second.
_AIM, _PROMISE = 2.0**-50, 2.0**-42
#: The core makes each response and each column accurate by itself. Where they cancel each other by
#: more than this factor, the first stages or the absorbed effects get another step.
_MOST_CANCELLATION = 128


class SecondStage(NamedTuple):
    """The solution, in the user's units."""

    #: That of y on X̂. Its residual norm is of that fit, and is not the model's.
    system: SolvedSystem
    #: y − X b.
    residuals: Residuals
    #: The basis of `system`, as directions of Q.
    directions: Floats
    #: The directions of Q that X̂ leaves, and the residuals along each.
    spare_directions: Floats
    spare_residuals: Floats
    #: The slope of the residuals on those of each first stage by itself.
    residual_slopes: Floats


def solve_second_stage(rows: Rows, first: FirstStages, settings: Settings) -> SecondStage:
    """Solve it, given the rows of the first stages. It may raise `Unidentified`."""
    factor = SecondFactor(first, settings.rank_tol)
    if factor.cancellation > _MOST_CANCELLATION:
        first.refine(rows)
        factor = SecondFactor(first, settings.rank_tol)
    solver = _Solver(rows, factor)
    solver.refine()
    if solver.effects is not None and solver.cancels():
        solver.correct_effects(settings)
        solver.refine()
    return solver.result()


class _Solver:
    """The estimate as it is refined, in the core's scaled units."""

    def __init__(self, rows: Rows, factor: SecondFactor) -> None:
        self.rows, self.factor, self.first = rows, factor, factor.first
        self.record = record = self.first.system.record
        self.start, self.effects = self.first.exogenous_rank, record.model.effects
        self.reduced_form = self.first.coordinates(self.first.coef[:, -1:])[:, 0]
        self.model = _core.moved(factor.model_of_zeros(), self.reduced_form @ factor.directions)
        # Unless the first stages have a correction, that of W is the identity.
        corrected = slice(0 if len(record.model.basis.correction) else self.start, None)
        self.loadings = np.array(_core.unshifted_inverse(self.model))
        self.loadings[:, corrected] = self.loadings @ factor.correction[:, corrected]
        self.unit_errors = linalg.row_norms(self.loadings)
        #: The norms of the first stages' residuals V, and last that of y on their design.
        self.noise_norms = record.residual_norm[: len(self.first.units)] / self.first.units

    def refine(self) -> None:
        """Step until the coefficients and the sum of squares have settled."""
        first, rank, previous = self.first, self.first.system.rank, math.inf
        contraction = self.record.inference.basis_error + 64 * ROUNDOFF
        for _ in range(_MOST_PASSES):
            products, square = first.products(self.rows, self._on_first_stages().record)
            self.products = products[:rank]
            self.on_noise = (products[rank:] - first.coef[:, :-1].T @ self.products).high[:, 0]
            step = self.factor.whitened(self.products)
            self.model = _core.moved(self.model, step)
            change, size = self.loadings[self.start :] @ step, linalg.norm(step)
            self.square = max(square - 2 * float(change @ self.on_noise), 0.0)
            # Beyond that linear term, the step changes the sum by at most the square of this.
            change_bound = size + float(np.abs(change) @ self.noise_norms[:-1])
            least = float((np.abs(self.model.coef.high[:, 0]) / self.unit_errors).min())
            settled = (
                change_bound**2 <= ROUNDOFF * self.square and contraction * size <= _AIM * least
            )
            if settled or not size < previous / 2:
                break
            previous = size
        self.accurate = settled or size <= max(_PROMISE * least, 64 * NOISE * self._magnitude())

    def cancels(self) -> bool:
        """Whether the residuals are far smaller than the within columns that make them up."""
        coef = np.abs(self.model.coef.high[:, 0])
        terms = coef @ linalg.row_norms(self.factor.triangle.T)
        terms += np.append(coef[self.start :], 1) @ self.noise_norms
        return bool(terms > _MOST_CANCELLATION * math.sqrt(self.square))

    def correct_effects(self, settings: Settings) -> None:
        """Fit the absorbed effects to the residuals, and add that to the effects of y."""
        assert self.effects is not None
        rows = residual_rows(self.rows, self._on_first_stages())
        column, high = self.first.responses[-1], self.effects.high.copy()
        left = rows.solve(settings).model.effects() * self.record.model.scaling.scale[column]
        low = self.effects.low.copy() if self.effects.low.size else np.zeros_like(high)
        high[:, column], low[:, column] = linalg.long_sum(high[:, column], low[:, column] + left)
        self.effects = self.effects.replace(high=high, low=low)

    def result(self) -> SecondStage:
        """The solution as it stands."""
        first, factor, magnitude = self.first, self.factor, self._magnitude()
        unit, noise_norms = float(first.units[-1]), self.noise_norms[:-1]
        norm = 0.0 if self.square <= (NOISE * magnitude) ** 2 else math.sqrt(self.square) * unit
        rounding_norm = 2 * ROUNDOFF * magnitude * unit
        slopes = self.on_noise / np.where(noise_norms > 0, noise_norms, np.inf) ** 2
        return SecondStage(
            self._system(rounding_norm),
            first.residuals(self._on_first_stages(), norm, rounding_norm),
            factor.directions,
            factor.spare,
            first.whitened(self.products)[:, 0] @ factor.spare * unit,
            slopes * unit / first.units[:-1],
        )

    def _magnitude(self) -> float:
        """The norm of y plus those of the terms of its fit."""
        terms = self.factor.norms @ np.abs(self.model.coef.high[:, 0])
        return float(self.record.norms[self.first.responses[-1]] + terms)

    def _on_first_stages(self) -> FittedModel:
        """The same coefficients, with zeros for the instruments."""
        coef, start = TwoFloats.from_core(self.model.coef), self.start
        zeros = TwoFloats.of(np.zeros((self.first.system.rank - start, 1)))
        return self.first.model_of(coef[:start].above(zeros).above(coef[start:]), -1, self.effects)

    def _system(self, rounding_norm: float) -> SolvedSystem:
        """The core's record of the fit of y on X̂."""
        record, model, factor, start = self.record, self.model, self.factor, self.start
        n_exogenous, size = self.first.n_exogenous, len(factor.norms)
        coef, unit_errors = self._in_user_units()
        norms, absorbed = record.norms[factor.columns], record.absorbed
        if absorbed is None:
            unshifted = factor.triangle[:, start:].T + np.outer(
                factor.shifting.shifts[start:], factor.triangle[:, 0]
            )
            norms[n_exogenous:-1] = linalg.row_norms(unshifted)
        else:
            total, within = absorbed.total_norm[-1:], absorbed.within_norm[-1:]
            absorbed = absorbed.replace(total_norm=total, within_norm=within)
            model = model.replace(effects=self._own_effects())
        # The aliased columns of W come first, and depend on W alone.
        lost = slice(n_exogenous - start)

        def of_exogenous(weights: Floats) -> Floats:
            return np.vstack([weights[:start, lost], np.zeros((size - start, lost.stop))])

        unexplained = linalg.norm(self.reduced_form @ factor.spare) * self.first.units[-1]
        remainders = record.remainders
        return SolvedSystem(
            _core.SolveResult(
                method=record.method,
                coef=coef[:, None],
                residual_norm=[
                    math.hypot(self.first.system.responses.residual_norm[-1], unexplained)
                ],
                accurate=record.accurate and self.accurate,
                inference=self._statistics(unit_errors, rounding_norm),
                weight_totals=record.weight_totals,
                model=model,
                triangle=factor.triangle,
                norms=norms,
                independence=np.append(record.independence[:n_exogenous], factor.independence),
                dependencies=of_exogenous(record.dependencies),
                remainders=of_exogenous(remainders) if remainders.size else remainders,
                slack=record.slack[lost],
                absorbed=absorbed,
            )
        )

    def _in_user_units(self) -> tuple[Floats, Floats]:
        """The coefficients, and their errors for a noise level of 1."""
        scaling, scaled = self.model.scaling, self.model.coef.high[:, 0]
        kept, exponents = self.model.order[: len(scaled)], np.frexp(scaling.scale)[1]
        coef, errors = np.zeros(len(exponents) - 1), np.full(len(exponents) - 1, np.nan)
        with np.errstate(over="ignore", under="ignore"):
            coef[kept] = np.ldexp(scaled, exponents[kept] - exponents[-1])
            errors[kept] = self.unit_errors * scaling.root_weight_scale * scaling.scale[kept]
        sizes = np.abs(np.append(coef[kept][scaled != 0], errors[kept]))
        if not 2.0**-1022 <= sizes.min() <= sizes.max() < math.inf:
            raise OutOfRangeError("a coefficient is beyond the range of float64: rescale the data")
        return coef, errors

    def _statistics(self, unit_errors: Floats, rounding_norm: float) -> _core.FitStatistics:
        inference, system, factor = self.record.inference, self.first.system, self.factor
        effects, centring = inference.effects[:, -1], {}
        if (constant := system.constant) is not None:
            mean = inference.mean_effects[len(self.first.responses) - 1]
            # Without an intercept, the instruments may span a constant that X̂ does not.
            if linalg.norm(constant @ factor.spare) <= system.basis_noise:
                centring = {"constant": constant @ factor.directions, "mean_effects": [mean]}
            else:
                effects = effects + mean * constant
        effects = effects @ factor.directions
        return _core.FitStatistics(
            unit_errors=unit_errors,
            explained_norm=[linalg.norm(effects) * self.first.units[-1]],
            rounding_norm=[rounding_norm],
            effects=effects[:, None],
            basis_error=inference.basis_error,
            **centring,
        )

    def _own_effects(self) -> _core.EffectValues:
        """The absorbed effects of X and y."""
        effects, columns = self.effects, self.factor.columns
        assert effects is not None
        high, low = (padded_table(table, columns) for table in (effects.high, effects.low))
        shift = effects.shift[columns]
        return _core.EffectValues(structure=effects.structure, shift=shift, high=high, low=low)
