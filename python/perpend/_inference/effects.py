"""Absorbed effects: their tables, their part in predictions, and the columns that they explain."""

from typing import Any

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._data.effect_levels import EffectLevels
from perpend._engine.absorbed import AbsorbedEffects
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

RANK_IS_A_BOUND = (
    "The rank of the absorbed effects is an upper bound, so the residual degrees of freedom may "
    "be too few, and the standard errors slightly too large."
)
#: Effects that cancel to this share of their size are rounding.
_ROUNDING = 1e-8
_OFFSET_ROUNDING = 1e-13


def describe_sets(estimate: Estimate) -> Table:
    """The size of each absorbed set."""
    absorbed, names = estimate.absorbed, ("levels", "redundant", "singletons")
    columns = {name: getattr(absorbed, name, np.empty(0, np.int64)) for name in names}
    return Table(
        columns,
        index=[each.name for each in estimate.rows.encoding.absorbed],
        title="Absorbed effects",
        notes=[] if absorbed is None or absorbed.rank_is_exact else [RANK_IS_A_BOUND],
    )


def effect_tables(estimate: Estimate) -> dict[str, Table]:
    """The effects of each set by level, in the order of the labels."""
    if (absorbed := estimate.absorbed) is None:
        return {}
    sets = estimate.rows.encoding.absorbed
    codes = [_fitted_codes(absorbed, position, each) for position, each in enumerate(sets)]
    components = _renumbered([absorbed.components(k)[own] for k, own in enumerate(codes)])
    by_node = _effects_by_node(estimate)
    values = [absorbed.by_level(by_node, k)[own] for k, own in enumerate(codes)]
    for position, (own, effects) in enumerate(zip(codes, values, strict=True)):
        effects[:, 0] -= (effects[:, 1:] * absorbed.centres(position)[own]).sum(axis=1)
    # A constant can move between two sets within a component, and changes no fitted value.
    for own, effects in zip(components[1:], values[1:], strict=True):
        baselines = effects[np.unique(own, return_index=True)[1], 0]
        effects[:, 0] -= baselines[own]
        values[0][:, 0] += baselines[components[0]]
    parts = zip(sets, codes, values, components, strict=True)
    return {part[0].name: _effect_table(*part) for part in parts}


def _fitted_codes(absorbed: AbsorbedEffects, position: int, levels: EffectLevels) -> Positions:
    codes = np.flatnonzero(absorbed.components(position) >= 0)
    return codes[levels.order(codes)]


def _renumbered(components: list[Any]) -> list[Positions]:
    """Number the components in the order of the first set's labels, whatever the rows' order."""
    found, firsts = np.unique(components[0], return_index=True)
    numbers = np.zeros(found[-1] + 1, np.int64)
    numbers[found[np.argsort(firsts)]] = np.arange(len(found))
    return [numbers[own] for own in components]


def _effects_by_node(estimate: Estimate) -> Floats:
    """The effects that go with the coefficients as they are reported."""
    model = estimate.model
    if estimate.full_rank:
        return model.effects()
    # Constraints or the least norm may give an aliased column a share of what effects explain.
    own = model.values(np.eye(len(estimate.names)), None, estimate.rows.threads)
    return model.effects() + model.effects(own - np.nan_to_num(estimate.coef))


def _effect_table(
    levels: EffectLevels, codes: Positions, values: Floats, components: Positions
) -> Table:
    names = ["estimate", *(f"slope_{name}" for name in levels.slopes)]
    columns: dict[str, Any] = dict(zip(names, values.T, strict=True))
    labels = levels.labels(codes)
    index: Any = labels[0]
    if len(labels) > 1:
        index = [":".join(map(str, each)) for each in zip(*labels, strict=True)]
    return Table(
        columns | {"component": components},
        index=index,
        index_name=":".join(levels.variables),
        title=f"Effects of {levels.name}",
    )


def check_levels(estimate: Estimate, new: MemoryRows) -> None:
    """Refuse a new row whose level has a code, but had no fitted row of positive weight."""
    assert estimate.absorbed is not None
    cells = new.cells()
    for position, levels in enumerate(estimate.rows.encoding.absorbed):
        for found in np.flatnonzero(estimate.absorbed.unseen(cells, position))[:1]:
            row = int(new.positions()[found])
            raise levels.unseen(int(cells.sets[position].codes[row]), row)


def hide_unlinked(estimate: Estimate, values: Floats) -> Floats:
    """Put NaN at the used rows of weight 0 whose effects the other rows do not determine."""
    rows, absorbed = estimate.rows, estimate.absorbed
    if absorbed is not None and estimate.system.n_positive_weights < rows.counts.n_used:
        values[~absorbed.linked(rows.cells("a result for each row"))] = np.nan
    return values


def unit_errors_at(estimate: Estimate, new: MemoryRows, positions: Positions) -> Floats:
    """The standard error of the effects' part of some predictions, for a noise level of 1."""
    without_slopes = estimate.leverage_model.rotated(np.empty((estimate.rank, 0)))
    return np.sqrt(new.evaluate_as_new(without_slopes, "leverage", positions)[:, 0])


def explaining_sets(estimate: Estimate, column: int) -> tuple[str, ...]:
    """The names of the absorbed sets that an aliased column depends on, if any."""
    if estimate.absorbed is None:
        return ()
    known = estimate.explaining_sets
    if column not in known:
        sets = estimate.rows.encoding.absorbed
        known[column] = tuple(sets[k].name for k in _find_sets(estimate, estimate.absorbed, column))
    return known[column]


def _find_sets(estimate: Estimate, absorbed: AbsorbedEffects, column: int) -> list[int]:
    weights = -estimate.system.null_space.relations([column])[:, 0]
    weights[column] = 1
    by_node = estimate.model.effects(weights)
    # Uneven multiples of the same columns do not cancel, and so show the size of the terms.
    terms = estimate.model.effects(weights * np.linspace(1, 2, len(weights)))
    if np.abs(by_node).max() <= _ROUNDING * np.abs(terms).max():
        return []
    needed = list(range(len(absorbed.levels)))
    if len(needed) == 1 or not estimate.rows.readable:
        return needed
    cells = estimate.rows.cells("naming the effects that explain a column")
    values = absorbed.at(cells, by_node)
    has_weight = slice(None) if cells.weights is None else cells.take(cells.weights) > 0
    # The spread sets the scale, so that an offset as of a timestamp does not hide a set.
    allowed = _ROUNDING * np.ptp(values[has_weight]) + _OFFSET_ROUNDING * np.abs(values).max()
    for position in reversed(needed.copy()):
        if others := [k for k in needed if k != position]:
            fewer = cells._replace(sets=tuple(cells.sets[k] for k in others))
            fitted = fewer.project(values[:, None], estimate.rows.threads)[:, 0]
            if np.abs(values - fitted)[has_weight].max() <= allowed:
                needed = others
    return needed
