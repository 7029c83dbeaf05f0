"""A triangular factor that stands in for rows which are read only once."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from perpend import _core
from perpend._engine import linalg
from perpend._engine.settings import Settings, core_options
from perpend._engine.system import SolvedSystem, WeightTotals
from perpend._engine.system_state import scaling_from

#: A solution from a factor whose relative error may be greater than this is not accurate.
UNREFINED_PROMISE = 1e-10
_ROUNDOFF = 2.0**-53
#: The most, as a share of a column's norm, that rounding moves it along the residuals.
_ALONG_RESIDUALS = 4 * _ROUNDOFF
#: A coefficient that is really 0 has no correct digits. So one is measured as if its column
#: accounted for at least this share of the response's spread.
_LEAST_EFFECT = 0.01
#: Many rows make it tiny even among nearly dependent columns. So from this many on, and in
#: proportion below, it also counts as adding that share of the residuals' spread to the others.
_MANY_ROWS = 10_000
#: Rounding errors are nearly orthogonal to the residuals, unless rows repeat: this allows for that.
_MOST_CANCELLATION = 4.0


class QrFactor:
    """The R of some rows, with their responses. Factors of the same columns merge."""

    def __init__(self, record: _core.QrFactor) -> None:
        self.record = record

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "QrFactor":
        """The factor that `state` described."""
        shape = _core.DataShape(
            num_predictors=len(state["triangle"]),
            num_responses=1,
            intercept=state["intercept"],
            ones_column=not state["intercept"],
        )
        record = _core.QrFactor(
            shape=shape,
            scaling=scaling_from(state),
            triangle=state["triangle"],
            leftover_squares=state["leftover_squares"],
            weight_totals=_core.WeightTotals(**state["weights"]),
        )
        return cls(record)

    def state(self) -> dict[str, Any]:
        """Describe the factor of one response, by names that stay fixed."""
        record, totals = self.record, self.record.weight_totals
        return {
            "intercept": record.shape.intercept,
            "column_scales": record.scaling.scale,
            "column_shifts": record.scaling.shift,
            "root_weight_scale": record.scaling.root_weight_scale,
            "triangle": record.triangle,
            "leftover_squares": record.leftover_squares,
            "weights": {name: getattr(totals, name) for name in WeightTotals._fields},
        }

    def merge(self, later: "QrFactor") -> "QrFactor":
        """The factor of the rows of both."""
        return QrFactor(_core.merge_factors(self.record, later.record))

    def reordered(self, order: list[int]) -> "QrFactor":
        """The factor that the same rows give with their predictors in another order."""
        return self if order == sorted(order) else QrFactor(_core.reordered(self.record, order))

    def solve(self, settings: Settings) -> SolvedSystem:
        """Solve with no rows to refine against. `accurate` rests on the core's crude bound."""
        options = core_options(settings)
        return SolvedSystem(_core.solve_factor(self.record, options, settings.threads))

    def solve_with_error_bound(self, settings: Settings) -> SolvedSystem:
        """Solve, and let a first-order bound decide whether the result has ten digits."""
        system, error = _allow_for_rounding(self.solve(settings), self.record, settings.frequency)
        if system.extreme_weights:
            return system
        # The core's own bound is cruder, but it alone covers the dependencies.
        confirmed = system.accurate or system.rank == len(system.coef)
        return system.with_accuracy(confirmed and error <= UNREFINED_PROMISE)


def _allow_for_rounding(
    system: SolvedSystem, factor: _core.QrFactor, frequency: bool
) -> tuple[SolvedSystem, float]:
    """Count the factor's own rounding as noise, and estimate the relative error that it leaves.

    This is the first-order perturbation bound for least squares, in the core's scaled units.
    """
    model, unit = system.record.model, system.model.response_unit
    kept, size = system.kept, len(system.coef)
    norms = linalg.row_norms(factor.triangle.T)
    coef = np.abs(model.coef.high[:, 0])
    # Once the columns are shifted, next to nothing is left for the intercept to fit.
    slopes = slice(int(factor.shape.intercept), None)
    response_norm = math.hypot(norms[size], math.sqrt(factor.leftover_squares[0]))
    if not kept or not response_norm:
        return system, 0.0
    # The factor is exact for shifted columns that are changed by this share of their norms.
    n_rows = system.n_positive_weights
    backward_error = _ROUNDOFF * (3 + math.log10(n_rows))
    noise = backward_error * (response_norm + norms[kept][slopes] @ coef[slopes])
    rounding_norm = np.array([max(system.rounding_norm, 2 * noise * unit)])
    statistics = system.record.inference.replace(rounding_norm=rounding_norm)
    system = SolvedSystem(system.record.replace(inference=statistics))

    residual = system.residual_norm / unit
    inverse = _core.unshifted_inverse(model)
    sizes = linalg.row_norms(inverse)
    sensitivity = linalg.row_norms(inverse @ (model.basis.inverse.T * norms[kept]))
    errors = noise * sizes + _ALONG_RESIDUALS * residual * sensitivity
    added = residual * sizes * min(1.0, n_rows / _MANY_ROWS)
    least = _LEAST_EFFECT * np.maximum(response_norm / norms[kept], added)
    error = (errors / np.maximum(coef, least)).max()
    in_errors = backward_error * (sensitivity / sizes).max()
    has_residuals = (system.weights.sum if frequency else n_rows) > system.rank
    if has_residuals and not system.is_rounding(system.residual_norm):
        cancellation = min(math.sqrt(max(n_rows - len(kept), 1)), _MOST_CANCELLATION)
        in_errors += noise / residual / cancellation
    return system, float(max(error, in_errors))
