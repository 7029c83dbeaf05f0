"""The fits of the endogenous columns D and the response y on the exogenous W and the instruments.

They are one solution with several responses. Its basis Q has the directions of W first, and then
those that the instruments add. Unless a docstring says otherwise, numbers here are in the core's
scaled units, and coefficients are on the kept columns, unshifted.
"""

import math
from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine.model import FittedModel
from perpend._engine.passes import gradient
from perpend._engine.rows import Rows
from perpend._engine.system import SolvedSystem, rounding_limit
from perpend._engine.two_floats import TwoFloats

#: The rank rule lets each step of `coordinates` gain about two digits or more.
_MOST_STEPS = 30
_SETTLED = 2.0**-48


class Residuals(NamedTuple):
    """What some combination of the columns leaves of one response, in the user's units."""

    #: Gives those residuals, and some basis, in passes over the rows of the first stages.
    model: FittedModel
    norm: float
    #: The norm that rounding the inputs could leave, and whether that accounts for them.
    rounding_norm: float
    negligible: bool


class Shifting(NamedTuple):
    """S, for which X S is X less its shifts. Any shift implies that column 0 is the intercept."""

    shifts: Floats

    def times(self, coef: TwoFloats) -> TwoFloats:
        """S times coefficients on the shifted columns, which gives those on the unshifted ones."""
        if not self.shifts.any():
            return coef
        return (coef[:1] - TwoFloats.of(self.shifts[None, :]) @ coef).above(coef[1:])

    def transposed_times(self, products: TwoFloats) -> TwoFloats:
        """S' times products with the unshifted columns, which gives those with the shifted ones."""
        if not self.shifts.any():
            return products
        return products - TwoFloats.of(self.shifts[:, None]) @ products[:1]

    def inverse(self) -> "Shifting":
        """S⁻¹."""
        return Shifting(-self.shifts)


class FirstStages:
    """The solution, with the first `n_exogenous` columns of its design as W."""

    def __init__(self, system: SolvedSystem, n_exogenous: int) -> None:
        self.system, self.n_exogenous = system, n_exogenous
        model, kept = system.record.model, system.kept
        #: The number of directions of Q that W has.
        self.exogenous_rank = int(np.searchsorted(kept, n_exogenous))
        #: The positions of D and y among the columns of the rows.
        self.responses = list(range(len(system.coef), len(system.coef) + model.coef.high.shape[1]))
        self.coef = TwoFloats.from_core(model.coef)
        self.inverse, correction = model.basis.inverse, model.basis.correction
        self.correction = correction if len(correction) else np.eye(len(kept), order="F")
        self._shifting = Shifting(model.scaling.shift[kept])
        #: The user's unit of each response's weighted norm.
        self.units = 1 / model.scaling.root_weight_scale / model.scaling.scale[self.responses]

    def coordinates(self, coef: TwoFloats) -> Floats:
        """Combinations of the kept columns in Q, to full precision however the columns cancel."""
        rest, inverse = self._shifting.inverse().times(coef), TwoFloats.of(self.inverse)
        found = np.zeros(coef.high.shape)
        for _ in range(_MOST_STEPS):
            step = self.system.record.triangle @ rest.high
            found += step
            # With weak instruments, their part is far smaller than the whole.
            if all(
                (np.abs(step[part]).max(axis=0) <= _SETTLED * np.abs(found[part]).max(axis=0)).all()
                for part in (slice(None), slice(self.exogenous_rank, None))
            ):
                break
            rest -= inverse @ TwoFloats.of(self.correction @ step)
        return found

    def whitened(self, products: TwoFloats) -> Floats:
        """Q'We, from the products of some vectors e with the kept columns."""
        shifted = TwoFloats.of(self.inverse.T) @ self._shifting.transposed_times(products)
        whitened: Floats = self.correction.T @ shifted.high
        return whitened

    def products(self, rows: Rows, model: _core.ScaledModel) -> tuple[TwoFloats, float]:
        """Read the rows, for X'We of a model's columns X and residuals e, and the first e'We."""
        return gradient(rows, model, self.system.model.fingerprint, model.basis.compensated)

    def refine(self, rows: Rows) -> None:
        """Refine once more, for when the coefficients of different responses cancel."""
        model = self.system.record.model.replace(coef=self.coef.to_core())
        products, _ = self.products(rows, model)
        back = TwoFloats.of(-self.correction @ self.whitened(products))
        self.coef -= self._shifting.times(TwoFloats.of(self.inverse) @ back)

    def of_endogenous(self, position: int) -> tuple[Residuals, Floats]:
        """A first stage's residuals, and the instruments' part of its fit in the user's units."""
        own, results = self.coef[:, position : position + 1], self.system.responses
        norm = float(results.residual_norm[position])
        rounding = float(results.rounding_norm[position])
        residuals = self.residuals(self.model_of(own, position), norm, rounding)
        return residuals, self._instruments_part(own, position)

    def of_difference(self, rows: Rows, slope: float) -> tuple[Residuals, Floats]:
        """The same for y less `slope` times the only endogenous column, which takes a pass."""
        scaled = TwoFloats.of(np.array([[slope * self.units[0] / self.units[1]]]))
        own = self.coef[:, 1:] - self.coef[:, :1] @ scaled
        model = self.model_of(own.above(scaled), 1)
        norm = math.sqrt(self.products(rows, model.record)[1]) * float(self.units[1])
        rounding = float(self.system.responses.rounding_norm @ [abs(slope), 1])
        return self.residuals(model, norm, rounding), self._instruments_part(own, 1)

    def model_of(
        self, coef: TwoFloats, position: int, effects: _core.EffectValues | None = None
    ) -> FittedModel:
        """A model of one response with the basis Q. Coefficients past the kept columns are of D."""
        record, rank = self.system.record.model, self.system.rank
        extra, target = len(coef.high) - rank, self.responses[position]
        order = [column for column in record.order if column != target]
        order.insert(rank + extra, target)
        basis = record.basis
        if extra:
            # The core is slow to copy a large matrix that is not in its own order.
            inverse = np.zeros((rank + extra, rank + extra), order="F")
            correction = np.zeros((rank + extra, rank), order="F")
            inverse[:rank, :rank], correction[:rank] = self.inverse, self.correction
            basis = _core.OrthonormalBasis(
                inverse=inverse, correction=correction, compensated=basis.compensated
            )
        record = record.replace(
            order=order, coef=coef.to_core(), basis=basis, effects=effects or record.effects
        )
        return FittedModel(record, target, self.system.model.fingerprint)

    def residuals(self, model: FittedModel, norm: float, rounding_norm: float) -> Residuals:
        """A model's residuals, judged against the rounding of their response."""
        weights = self.system.weights
        limit = rounding_limit(rounding_norm, weights.least / weights.greatest)
        return Residuals(model, norm, rounding_norm, bool(norm <= limit))

    def _instruments_part(self, coef: TwoFloats, position: int) -> Floats:
        part: Floats = self.coordinates(coef)[self.exogenous_rank :, 0] * self.units[position]
        return part
