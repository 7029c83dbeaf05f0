"""The mapping between the core's solution and the section ``solution`` of a saved model."""

import sys
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._storage.values import Section, expect, write_matrix, write_number, write_vector

FINITE = sys.float_info.max
#: No scaled quantity is larger, which keeps the square of a product of two within range.
SCALED = 2.0**240

_ROUTES = {
    "cholesky": _core.SolveMethod.cholesky,
    "qr": _core.SolveMethod.qr,
    "svd": _core.SolveMethod.svd,
}


def write_solution(solution: _core.SolveResult) -> dict[str, Any]:
    """Describe the unconstrained fit of the first response."""
    model, inference = solution.model, solution.inference
    # The predictors and the response. A column of ones that the core may have added is left out.
    columns = slice(len(solution.coef) + 1)
    has_constant = len(inference.constant) > 0
    return {
        "route": next(name for name, route in _ROUTES.items() if route == solution.method),
        "accurate": solution.accurate,
        "kept": linalg.split_columns(solution)[0],
        "coefficients": write_vector(solution.coef[:, 0]),
        "unit_errors": write_vector(inference.unit_errors),
        "residual_norm": write_number(solution.residual_norm[0]),
        "explained_norm": write_number(inference.explained_norm[0]),
        "rounding_norm": write_number(inference.rounding_norm[0]),
        "column_scales": write_vector(model.scaling.scale[columns]),
        "column_shifts": write_vector(model.scaling.shift[columns]),
        "root_weight_scale": write_number(model.scaling.root_weight_scale),
        "column_norms": write_vector(solution.norms[columns]),
        "scaled_high": write_vector(model.coef.high[:, 0]),
        "scaled_low": write_vector(model.coef.low[:, 0]),
        "triangle": write_matrix(solution.triangle),
        "inverse": write_matrix(model.basis.inverse),
        "correction": write_matrix(model.basis.correction) if len(model.basis.correction) else None,
        "compensated": model.basis.compensated,
        "basis_error": write_number(inference.basis_error),
        "effects": write_vector(inference.effects[:, 0]),
        "constant": write_vector(inference.constant) if has_constant else None,
        "mean_effect": write_number(inference.mean_effects[0]) if has_constant else None,
        "independence": write_vector(solution.independence),
        "dependencies": write_matrix(solution.dependencies),
        "dependency_slack": write_vector(solution.slack),
    }


def read_solution(saved: Section, size: int, tally: _core.WeightTotals) -> _core.SolveResult:
    """Rebuild the solution for `size` predictors."""
    kept = saved.items("kept", int)
    saved.expect(kept == sorted(set(kept) & set(range(size))), "kept", "ascending positions")
    rank = len(kept)
    saved.expect(saved.typed("route", str) in _ROUTES, "route", "a known route")
    solution = _core.SolveResult(
        method=_ROUTES[saved["route"]],
        accurate=saved.typed("accurate", bool),
        coef=saved.vector("coefficients", size, FINITE)[:, None],
        residual_norm=np.array([saved.number("residual_norm", 0)]),
        inference=_read_inference(saved, size, rank),
        weight_totals=tally,
        model=_read_model(saved, size, kept),
        triangle=saved.matrix("triangle", rank, rank, SCALED),
        norms=saved.vector("column_norms", size + 1, SCALED),
        independence=saved.vector("independence", size, SCALED),
        dependencies=saved.matrix("dependencies", rank, size - rank, SCALED),
        slack=saved.vector("dependency_slack", size - rank, SCALED),
    )
    _core.validate(solution)
    return solution


def _read_model(saved: Section, size: int, kept: list[int]) -> _core.ScaledModel:
    rank = len(kept)
    frame = _core.ColumnScaling(
        scale=saved.vector("column_scales", size + 1),
        shift=saved.vector("column_shifts", size + 1, SCALED),
        root_weight_scale=saved.number("root_weight_scale"),
    )
    scales = np.append(frame.scale, frame.root_weight_scale)
    expect((np.frexp(scales)[0] == 0.5).all(), "each scale to be a power of two")
    basis = _core.OrthonormalBasis(
        inverse=saved.matrix("inverse", rank, rank, SCALED),
        correction=(
            saved.matrix("correction", rank, rank, SCALED)
            if saved.has("correction")
            else np.empty((0, 0))
        ),
        compensated=saved.typed("compensated", bool),
    )
    high, low = (_column(saved, key, rank) for key in ("scaled_high", "scaled_low"))
    return _core.ScaledModel(
        scaling=frame,
        order=[*kept, size, *sorted(set(range(size)).difference(kept))],
        coef=_core.TwoFloats(high=high, low=low),
        basis=basis,
    )


def _read_inference(saved: Section, size: int, rank: int) -> _core.FitStatistics:
    inference = _core.FitStatistics(
        unit_errors=saved.vector("unit_errors", size),
        explained_norm=np.array([saved.number("explained_norm", 0)]),
        rounding_norm=np.array([saved.number("rounding_norm", 0)]),
        effects=_column(saved, "effects", rank),
        basis_error=saved.number("basis_error", 0),
    )
    if not saved.has("constant"):
        return inference
    return inference.replace(
        constant=saved.vector("constant", rank, SCALED),
        mean_effects=np.array([saved.number("mean_effect", -SCALED, SCALED)]),
    )


def _column(saved: Section, key: str, length: int) -> Floats:
    return saved.vector(key, length, SCALED)[:, None]
