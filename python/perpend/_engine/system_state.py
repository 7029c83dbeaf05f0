"""A solved system as named arrays, for saved models and pickles.

The names are those of docs/saved-models.md. They stay fixed when the core's records change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from perpend import _core
from perpend._engine.system import SolvedSystem, WeightTotals

ROUTES = {name: getattr(_core.SolveMethod, name) for name in ("cholesky", "qr", "svd")}
#: The entries that have a last axis for the responses.
BY_RESPONSE = frozenset(
    [
        *("coefficients", "residual_norm", "explained_norm", "rounding_norm"),
        *("scaled_high", "scaled_low", "effects", "mean_effect"),
    ]
)


def state_of(system: SolvedSystem) -> dict[str, Any]:
    """Describe a system. A column of ones that the core may have added is left out."""
    record = system.record
    model, statistics = record.model, record.inference
    responses, columns = slice(record.coef.shape[1]), slice(sum(record.coef.shape))
    return {
        "route": system.route,
        "accurate": system.accurate,
        "kept": system.kept,
        "coefficients": record.coef,
        "unit_errors": statistics.unit_errors,
        "residual_norm": record.residual_norm[responses],
        "explained_norm": statistics.explained_norm[responses],
        "rounding_norm": statistics.rounding_norm[responses],
        "column_scales": model.scaling.scale[columns],
        "column_shifts": model.scaling.shift[columns],
        "root_weight_scale": model.scaling.root_weight_scale,
        "column_norms": record.norms[columns],
        "scaled_high": model.coef.high[:, responses],
        "scaled_low": model.coef.low[:, responses],
        "triangle": record.triangle,
        "inverse": model.basis.inverse,
        "correction": model.basis.correction if len(model.basis.correction) else None,
        "compensated": model.basis.compensated,
        "basis_error": statistics.basis_error,
        "effects": statistics.effects[:, responses],
        "constant": system.constant,
        "mean_effect": None if system.constant is None else statistics.mean_effects[responses],
        "independence": record.independence,
        "dependencies": record.dependencies,
        "dependency_slack": record.slack,
    } | ({"dependency_remainders": record.remainders} if record.remainders.any() else {})


def system_from(state: Mapping[str, Any], weights: WeightTotals) -> SolvedSystem:
    """Rebuild a system. Parts that do not fit together are an `InputError`."""
    size, count = state["coefficients"].shape
    kept, no_vector, no_matrix = state["kept"], np.empty(0), np.empty((0, 0))

    def optional(key: str, default: Any) -> Any:
        return default if state.get(key) is None else state[key]

    model = _core.ScaledModel(
        scaling=scaling_from(state),
        order=[*kept, *range(size, size + count), *sorted(set(range(size)).difference(kept))],
        coef=_core.TwoFloats(high=state["scaled_high"], low=state["scaled_low"]),
        basis=_core.OrthonormalBasis(
            inverse=state["inverse"],
            correction=optional("correction", no_matrix),
            compensated=state["compensated"],
        ),
    )
    same_names = ("unit_errors", "explained_norm", "rounding_norm", "effects", "basis_error")
    statistics = _core.FitStatistics(
        **{name: state[name] for name in same_names},
        constant=optional("constant", no_vector),
        mean_effects=optional("mean_effect", no_vector),
    )
    same_names = ("accurate", "residual_norm", "triangle", "independence", "dependencies")
    record = _core.SolveResult(
        **{name: state[name] for name in same_names},
        method=ROUTES[state["route"]],
        coef=state["coefficients"],
        inference=statistics,
        weight_totals=_core.WeightTotals(**weights._asdict()),
        model=model,
        norms=state["column_norms"],
        remainders=optional("dependency_remainders", no_matrix),
        slack=state["dependency_slack"],
    )
    _core.validate(record)
    return SolvedSystem(record)


def scaling_from(state: Mapping[str, Any]) -> _core.ColumnScaling:
    """The scales and shifts in the state of a system or of a factor."""
    return _core.ColumnScaling(
        scale=state["column_scales"],
        shift=state["column_shifts"],
        root_weight_scale=state["root_weight_scale"],
    )
