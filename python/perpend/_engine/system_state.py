"""A solved system as named arrays, for saved models and pickles.

The names are those of docs/saved-models.md. They stay fixed when the core's records change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine.system import SolvedSystem, WeightTotals

ROUTES = {name: getattr(_core.SolveMethod, name) for name in ("cholesky", "qr", "svd")}
#: The entries that have a last axis for the responses.
BY_RESPONSE = frozenset(
    [
        *("coefficients", "residual_norm", "explained_norm", "rounding_norm"),
        *("scaled_high", "scaled_low", "effects", "mean_effect"),
    ]
)
#: The core pads the rows of its tables by node to a multiple of this.
_NODE_TABLE_MULTIPLE = 4
_STRUCTURE_TOTALS = ("widths", "levels", "redundant", "singletons", "rank", "rank_is_exact")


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


def absorbed_state_of(system: SolvedSystem) -> dict[str, Any]:
    """Describe the absorbed effects of a system with one response."""
    values, norms = system.record.model.effects, system.record.absorbed
    assert values is not None and norms is not None
    structure, columns = values.structure, slice(len(system.coef) + 1)
    return {
        **{name: getattr(structure, name) for name in _STRUCTURE_TOTALS},
        "total_norm": norms.total_norm[0],
        "within_norm": norms.within_norm[0],
        "nodes": {
            "offsets": structure.offsets,
            "components": structure.component,
            "centres": structure.centres,
            "null_vectors": structure.null_vectors,
            "shifts": values.shift,
            "high": values.high[:, columns],
            "low": values.low[:, columns] if values.low.size else None,
        },
    }


def system_from(
    state: Mapping[str, Any], weights: WeightTotals, absorbed: Mapping[str, Any] | None = None
) -> SolvedSystem:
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
        weight_totals=weights.to_core(),
        model=model,
        norms=state["column_norms"],
        remainders=optional("dependency_remainders", no_matrix),
        slack=state["dependency_slack"],
    )
    if absorbed is not None:
        total, within = np.array([[absorbed["total_norm"]], [absorbed["within_norm"]]])
        record = record.replace(
            model=model.replace(effects=_effects_from(absorbed, size + count)),
            absorbed=_core.AbsorbedNorms(total_norm=total, within_norm=within),
        )
    _core.validate(record)
    return SolvedSystem(record)


def scaling_from(state: Mapping[str, Any]) -> _core.ColumnScaling:
    """The scales and shifts in the state of a system, or of a factor from release 0.2."""
    return _core.ColumnScaling(
        scale=state["column_scales"],
        shift=state["column_shifts"],
        root_weight_scale=state["root_weight_scale"],
    )


def _effects_from(state: Mapping[str, Any], columns: int) -> _core.EffectValues:
    nodes = state.get("nodes") or _empty_levels(state["widths"], columns)
    structure = _core.EffectStructure(
        **{name: state[name] for name in _STRUCTURE_TOTALS},
        **{name: nodes[name] for name in ("offsets", "centres", "null_vectors")},
        component=nodes["components"],
        # Only passes over the fitted rows ask which levels are singletons.
        is_singleton=np.zeros(len(nodes["components"]), np.uint8),
    )
    return _core.EffectValues(
        structure=structure,
        shift=nodes["shifts"],
        high=padded_table(nodes["high"], range(columns)),
        low=np.empty((0, 0))
        if nodes["low"] is None
        else padded_table(nodes["low"], range(columns)),
    )


def padded_table(table: Floats, columns: Sequence[int]) -> Floats:
    """Some columns of a table by node, as the core holds them. An empty table stays so."""
    if not table.size:
        return table
    padded = table.take([*columns, *[0] * (-len(columns) % _NODE_TABLE_MULTIPLE)], axis=1)
    padded[:, len(columns) :] = 0
    return padded


def _empty_levels(widths: Sequence[int], columns: int) -> dict[str, Any]:
    """The nodes of a model without its levels. The core needs a code in each set."""
    count = sum(widths)
    return {
        "offsets": np.cumsum([0, *widths]),
        "components": np.full(count, -1, np.int32),
        "centres": np.zeros(count),
        "null_vectors": np.empty((count, 0)),
        "shifts": np.zeros(columns),
        "high": np.zeros((count, columns)),
        "low": None,
    }
