"""The section ``absorbed`` of a saved model: the effects of every column, and what they link."""

from typing import Any

import numpy as np

from perpend._base.saved_values import (
    FINITE,
    SCALED,
    Section,
    expect,
    write_array,
    write_number,
    write_vector,
)
from perpend._data.observations import Encoding
from perpend._engine.system_state import absorbed_state_of
from perpend._inference.collinearity import MOST_SHOWN
from perpend._inference.effects import explaining_sets
from perpend._inference.estimate import Estimate
from perpend._storage.envelope import check_bytes

_COUNTS = ("levels", "redundant", "singletons")
_NODE_TABLES = ("components", "high", "low", "centres", "null_vectors")
_NORMS = ("total_norm", "within_norm")


def write_absorbed(estimate: Estimate, by_level: bool) -> tuple[Encoding, dict[str, Any] | None]:
    """The encoding to save, and the absorbed effects, with or without what single levels have."""
    encoding, nodes = estimate.rows.encoding, None
    if estimate.absorbed is None:
        return encoding, None
    state = absorbed_state_of(estimate.system)
    if by_level and encoding.has_effect_labels:
        encoding, nodes = _fitted_levels(encoding, state["nodes"])
    else:
        encoding = encoding.without_effect_labels()
    return encoding, {
        "rank_is_exact": state["rank_is_exact"],
        **{key: [int(count) for count in state[key]] for key in _COUNTS},
        **{key: write_number(state[key]) for key in _NORMS},
        "explaining_sets": [
            list(explaining_sets(estimate, column)) for column in estimate.aliased[:MOST_SHOWN]
        ],
        "nodes": None if nodes is None else _write_nodes(nodes),
    }


def read_absorbed(saved: Section, encoding: Encoding) -> dict[str, Any]:
    """The state of the effects, as `system_from` takes it."""
    sets = encoding.absorbed
    state: dict[str, Any] = {key: saved.items(key, int) for key in _COUNTS}
    for key, counts in state.items():
        in_range = all(0 <= count < 2**53 for count in counts)
        saved.expect(in_range and len(counts) == len(sets), key, "a count for each set")
    state["widths"] = [1 + len(each.slopes) for each in sets]
    ranks = [
        levels * width - redundant
        for levels, width, redundant in zip(
            state["levels"], state["widths"], state["redundant"], strict=True
        )
    ]
    saved.expect(min(ranks) >= 0 and 0 < sum(ranks) < 2**53, "redundant", "fewer than the nodes")
    state |= {"rank": sum(ranks), "rank_is_exact": saved.typed("rank_is_exact", bool)}
    state |= {key: saved.number(key, 0, FINITE) for key in _NORMS}
    saved.expect(saved.has("nodes") == encoding.has_effect_labels, "nodes", "as the labels are")
    if saved.has("nodes"):
        sizes = [each.num_levels * (1 + len(each.slopes)) for each in sets]
        state["nodes"] = _read_nodes(saved.section("nodes"), sizes, len(encoding.names) + 1)
        _check_components(state)
    return state


def read_explaining_sets(saved: Section, estimate: Estimate) -> dict[int, tuple[str, ...]]:
    """The sets that explain the aliased columns of a loaded estimate."""
    found, columns = saved.items("explaining_sets", list), estimate.aliased[:MOST_SHOWN]
    names = [each.name for each in estimate.rows.encoding.absorbed]
    known = len(found) == len(columns) and all(name in names for own in found for name in own)
    saved.expect(known, "explaining_sets", "names of sets for each aliased column")
    return dict(zip(columns, map(tuple, found), strict=True))


def _fitted_levels(encoding: Encoding, nodes: dict[str, Any]) -> tuple[Encoding, dict[str, Any]]:
    """Leave out the levels that only dropped rows and rows of weight 0 have."""
    sets, kept, offsets = [], [], nodes["offsets"]
    for position, levels in enumerate(encoding.absorbed):
        own = np.arange(offsets[position], offsets[position + 1]).reshape(levels.num_levels, -1)
        fitted = np.flatnonzero(nodes["components"][own[:, 0]] >= 0)
        fewer, codes = levels.only(fitted) if len(fitted) < len(own) else (levels, fitted)
        sets.append(fewer)
        kept.append(own[fitted[np.argsort(codes)]].ravel())
    rows = np.concatenate(kept)
    tables = {
        key: nodes[key][rows] for key in _NODE_TABLES if nodes[key] is not None and nodes[key].size
    }
    return encoding.absorbing(tuple(sets)), nodes | tables


def _write_nodes(nodes: dict[str, Any]) -> dict[str, Any]:
    tables = {key: nodes[key] for key in ("components", "high", "low") if nodes[key] is not None}
    tables |= {key: nodes[key] for key in ("centres", "null_vectors") if nodes[key].any()}
    # Encoding takes several times the tables' memory, so a hopeless size is refused before it.
    size = sum(table.nbytes for table in tables.values()) * 4 // 3
    check_bytes(size, "without effects=False, the table of absorbed effects")
    return {
        "shifts": write_vector(nodes["shifts"]),
        **dict.fromkeys(["low", "centres", "null_vectors"]),
        **{key: write_array(table) for key, table in tables.items()},
    }


def _read_nodes(saved: Section, sizes: list[int], columns: int) -> dict[str, Any]:
    count = sum(sizes)
    # The components come first, since their length bounds the count by the size of the file.
    nodes = {
        "components": saved.array("components", np.int32, (count,), count),
        "offsets": np.cumsum([0, *sizes]),
        "shifts": saved.vector("shifts", columns, SCALED),
        "high": saved.array("high", np.float64, (count, columns), FINITE),
        "low": None,
        "centres": np.zeros(count),
        "null_vectors": np.empty((count, 0)),
    }
    for key, shape in {
        "low": (count, columns),
        "centres": (count,),
        "null_vectors": (count, 2),
    }.items():
        if saved.has(key):
            nodes[key] = saved.array(key, np.float64, shape, FINITE)
    return nodes


def _check_components(state: dict[str, Any]) -> None:
    nodes, found = state["nodes"], []
    by_set = np.split(nodes["components"], nodes["offsets"][1:-1])
    for components, width, levels in zip(by_set, state["widths"], state["levels"], strict=True):
        fitted = components[::width][components[::width] >= 0]
        expect(len(fitted) == levels > 0, "a component for each fitted level")
        found.append(np.bincount(fitted) > 0)
    expect(all(np.array_equal(own, found[0]) for own in found), "each set in each component")
