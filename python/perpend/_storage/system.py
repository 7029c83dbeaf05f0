"""The section ``solution`` of a saved model: the state of a solved system, as strict JSON."""

import math
import sys
from typing import Any

import numpy as np

from perpend._base.saved_values import (
    FINITE,
    SCALED,
    Section,
    expect,
    is_upper,
    write_matrix,
    write_number,
    write_vector,
)
from perpend._engine.linalg import norm, row_norms
from perpend._engine.system import SolvedSystem, WeightTotals
from perpend._engine.system_state import BY_RESPONSE, ROUTES, state_of, system_from


def write_system(system: SolvedSystem) -> dict[str, Any]:
    """Describe the unconstrained fit of one response."""
    return {
        key: _written(value[..., 0] if key in BY_RESPONSE and value is not None else value)
        for key, value in state_of(system).items()
    }


def read_system(
    saved: Section, size: int, weights: WeightTotals, absorbed: dict[str, Any] | None
) -> SolvedSystem:
    """Rebuild the system of `size` predictors, given the state of any absorbed effects."""
    kept = saved.items("kept", int)
    saved.expect(kept == sorted(set(kept) & set(range(size))), "kept", "ascending positions")
    saved.expect(saved.typed("route", str) in ROUTES, "route", "a known route")
    rank, lost = len(kept), size - len(kept)
    lengths = {
        "independence": size,
        **dict.fromkeys(["column_shifts", "column_norms"], size + 1),
        **dict.fromkeys(["scaled_high", "scaled_low", "effects"], rank),
        "dependency_slack": lost,
    }
    widths = {"triangle": rank, "inverse": rank, "dependencies": lost}
    sizes = ["residual_norm", "explained_norm", "rounding_norm", "root_weight_scale", "basis_error"]
    state: dict[str, Any] = {"route": saved["route"], "kept": kept}
    if saved.has("correction"):
        widths["correction"] = rank
    if "dependency_remainders" in saved:
        widths["dependency_remainders"] = lost
    if saved.has("constant"):
        saved.expect(absorbed is None, "constant", "null beside absorbed effects")
        lengths["constant"] = rank
        state["mean_effect"] = saved.number("mean_effect", -SCALED, SCALED)
    state |= {key: saved.typed(key, bool) for key in ("accurate", "compensated")}
    state |= {key: saved.number(key, 0) for key in sizes}
    state |= {key: saved.vector(key, length, SCALED) for key, length in lengths.items()}
    state |= {key: saved.matrix(key, rank, width) for key, width in widths.items()}
    state["unit_errors"] = saved.vector("unit_errors", size)
    state["coefficients"] = saved.vector("coefficients", size, FINITE)
    state["column_scales"] = saved.vector("column_scales", size + 1)
    scales = np.append(state["column_scales"], state["root_weight_scale"])
    expect((np.frexp(scales)[0] == 0.5).all(), "each scale to be a power of two")
    state |= {key: np.asarray(state[key])[..., None] for key in BY_RESPONSE & state.keys()}
    system = system_from(state, weights, absorbed)
    factors = [state[key] for key in ("triangle", "inverse", "correction") if key in state]
    expect(all(map(is_upper, factors)), "upper triangular factors")
    expect(_agree(math.prod(factor.diagonal() for factor in factors), 1), "an inverse")
    _check_range(system)
    return system


def _check_range(system: SolvedSystem) -> None:
    """Refuse numbers on which a later logarithm, square or decomposition would fail."""
    for matrix in (system.unit_columns().T, system.unit_loadings()):
        norms = row_norms(matrix)
        expect(((norms > 1 / SCALED) & (norms < SCALED)).all(), "a factor within range")
    errors = row_norms(system.loadings)[system.kept]
    expect(_agree(errors, system.unit_errors[system.kept]), "errors that match the basis")
    explained = norm(system.coordinates(centred=True))
    greatest = 2 * system.explained_norm + sys.float_info.min
    expect(explained <= greatest, "effects within the explained norm")
    expect(0 < system.model.response_unit < np.inf, "the response's scale to be within range")


def _agree(found: Any, expected: Any) -> bool:
    # A fit that warned of its accuracy must still load, so the bound is far above rounding.
    return bool((abs(found / expected - 1) <= 1e-3).all())


def _written(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return write_vector(value) if value.ndim == 1 else write_matrix(value)
    return write_number(float(value)) if isinstance(value, float | np.ndarray) else value
