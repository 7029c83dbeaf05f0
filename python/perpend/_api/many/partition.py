"""Divides the rows of a table into groups, and takes out those of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Positions
from perpend._data.column_groups import group_rows_at
from perpend._data.effect_levels import EffectColumn, EffectLevels
from perpend._data.frames import Frame, as_frame
from perpend._data.label_columns import read_labels
from perpend._data.labels import Grouping, Labels, group_rows
from perpend._data.level_array import labels_at
from perpend._data.observations import Observations, column_title
from perpend._data.specification import Specification
from perpend._data.spelt_times import as_dates
from perpend._engine.observe import observe


class Partition(NamedTuple):
    """The groups of all rows, complete or not. A row that lacks a label has code -1."""

    names: tuple[str, ...]
    codes: Codes
    keys: tuple[Any, ...]

    def sorted_rows(self) -> tuple[Positions, Positions]:
        """The rows in the order of their groups, and where each group starts among them."""
        order = np.argsort(self.codes, kind="stable")
        return order, np.searchsorted(self.codes[order], np.arange(len(self.keys) + 1))

    def row_labels(self) -> list[tuple[str, NDArray[Any]]]:
        """The name of each label variable, with its label in every row."""
        parts = key_parts(self.keys, self.names)
        labels = (np.fromiter([*part, None], object).take(self.codes) for part in parts)
        return list(zip(self.names, labels, strict=True))


def key_parts(keys: Sequence[Any], names: Sequence[str]) -> list[Sequence[Any]]:
    """For each name, its part of every key. With several names, the keys are tuples."""
    if len(names) == 1:
        return [keys]
    return [[key[position] for key in keys] for position in range(len(names))]


def observe_groups(specification: Specification) -> tuple[Observations, Partition]:
    """Read a table in memory, and divide its rows by the labels in the role ``by``."""
    observations = observe(specification)
    others = dict(observations.groupings)
    parts = others.pop("by")
    grouped = observations._replace(groupings=others)
    if observations.used is None:
        return grouped, _crossed(list(map(_with_dates, parts)))
    # A group keeps its key even if none of its rows is complete.
    frame, names = frame_of(specification, observations), [part.name for part in parts]
    return grouped, partition_of(frame, names, specification.roles.by)


def partition_of(frame: Frame, names: Sequence[str], given: Sequence[Any]) -> Partition:
    """Divide all the rows of a table by some vectors of labels, or the names of its columns."""
    labels = (read_labels(frame.pair(values, "by"), "by") for values in given)
    return _crossed(
        [_with_dates(group_rows(*each, None)) for each in zip(names, labels, strict=True)]
    )


def frame_of(specification: Specification, observations: Observations) -> Frame:
    """The table that was observed, or for arrays one without columns that pairs vectors alike."""
    frame = as_frame(specification.data, "data")
    return frame or Frame({}, (), observations.n_rows, observations.origin.index)


def subset(observations: Observations, positions: Positions) -> Observations:
    """A copy of some rows, as if they were the whole table."""
    used, unencoded = (
        _among(observations.used, positions),
        _among(observations.unencoded, positions),
    )
    unused = 0 if used is None else len(positions) - len(used)
    dropped = unused - (0 if unencoded is None else len(unencoded))
    origin = observations.origin
    index, table = origin.index, origin.table
    index = None if index is None else index.take(positions)
    if table is not None:
        table = Frame(_LabelsAt(table, positions), table.names, len(positions), index)
    raw_columns = origin.raw_columns and origin.raw_columns.take(positions)
    hidden = {name: values[positions] for name, values in origin.hidden.items()}
    effects = [
        _own_levels(levels, column.take(positions), used)
        for levels, column in zip(observations.encoding.absorbed, observations.effects, strict=True)
    ]
    return Observations(
        tuple(group_rows_at(columns, positions) for columns in observations.column_groups),
        observations.response[positions],
        None if observations.weights is None else observations.weights[positions],
        len(positions),
        observations.encoding.absorbing(tuple(levels for levels, _ in effects)),
        used if unused else None,
        ((" or ".join(name for name, _ in observations.dropped), dropped),) if dropped else (),
        {
            role: tuple(_regroup(each, positions) for each in own)
            for role, own in observations.groupings.items()
        },
        origin._replace(
            index=index, table=table, products={}, raw_columns=raw_columns, hidden=hidden
        ),
        tuple(column for _, column in effects),
        unencoded,
    )


def _among(rows: Positions | None, positions: Positions) -> Positions | None:
    """Where some ascending rows of the table stand among those at `positions`."""
    if rows is None or not len(rows):
        return rows
    return np.flatnonzero(rows.take(np.searchsorted(rows, positions), mode="clip") == positions)


class _LabelsAt:
    """Some rows of a table's columns, for clusters that are chosen by name after the fit."""

    def __init__(self, table: Frame, positions: Positions) -> None:
        self._table = table
        self._positions = positions

    def __getitem__(self, name: str) -> Any:
        labels = read_labels(self._table[name], column_title(name))
        return np.fromiter([*labels.levels, None], object)[labels.codes[self._positions]]


def _with_dates(part: Grouping) -> Grouping:
    """Groups whose text spells dates have one key for each instant, in time order."""
    if (dates := as_dates(part.labels)) is None:
        return part
    labels = dates[0]
    return Grouping(part.name, Labels(part.codes, ()).recode(labels.codes), labels.levels)


def _crossed(parts: Sequence[Grouping]) -> Partition:
    """The combinations of labels that occur, in sorted order."""
    names, codes = tuple(part.name for part in parts), parts[0].codes
    if len(parts) == 1:
        return Partition(names, codes, tuple(parts[0].labels))
    keys = [(label,) for label in parts[0].labels]
    for part in parts[1:]:
        pairs = codes.astype(np.int64) * part.count + part.codes
        pairs[(codes < 0) | (part.codes < 0)] = -1
        numbered = read_labels(pairs, "by")
        codes, found = numbered.codes, numbered.levels
        if len(found) and found[0] < 0:
            codes, found = codes - np.int32(1), found[1:]
        keys = [(*keys[pair // part.count], part.labels[pair % part.count]) for pair in found]
    return Partition(names, codes, tuple(keys))


def _own_levels(
    levels: EffectLevels, column: EffectColumn, used: Positions | None
) -> tuple[EffectLevels, EffectColumn]:
    """Keep only the levels of the used rows, so that no other group adds cost or shows a label."""
    if used is not None and not len(used):
        return levels, column
    counted = slice(None) if used is None else used
    fewer, new_codes = levels.only(column.codes[counted])
    all_codes = np.full(len(column.codes), -1, np.int32)
    all_codes[counted] = new_codes
    return fewer, EffectColumn(all_codes, fewer.num_levels, column.slopes)


def _regroup(grouping: Grouping, positions: Positions) -> Grouping:
    found, codes = np.unique(grouping.codes[positions], return_inverse=True)
    # Only an incomplete row has the code -1, so any label will do for it.
    labels = labels_at(grouping.labels, found)
    return Grouping(grouping.name, codes.astype(np.int32), labels)
