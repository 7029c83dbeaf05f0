"""Finds the levels and the distinct cells of absorbed effects, in one scan of a source.

A *cell* is a combination of labels and slope values. Each chunk numbers its own labels, and a merge
matches them up.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Floats
from perpend._data.effect_levels import EffectColumn, EffectLevels, VariableLevels
from perpend._data.labels import Labels
from perpend._data.level_array import LevelArray
from perpend._data.row_mask import nothing_to_fit
from perpend._engine.cells import Cells
from perpend._engine.label_coding import code_labels, joint_keys, unite
from perpend._engine.row_counts import RowCounts
from perpend._engine.rows import MemoryRows

#: Tables wait until together they are so many times as long as the longest, and are then joined.
#: That bounds the memory by the distinct cells, and sorts each cell only a few times.
_GROWTH = 4

_Table = TypeVar("_Table")


class _CellTable(NamedTuple):
    """Cells, as a column for each variable. The levels of the labels are `LevelArray`s."""

    labels: dict[str, Labels]
    slopes: dict[str, Floats]
    #: The number of observations in each cell, and then their weight, if that is another number.
    totals: list[Floats]

    def distinct(self) -> "_CellTable":
        """The table with each cell once."""
        if not len(self.totals[0]):
            return self
        keys = self._keys()
        order = keys.argsort()
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        del keys
        totals = [np.add.reduceat(each[order], starts) for each in self.totals]
        rows = order[starts]
        labels = {name: own._replace(codes=own.codes[rows]) for name, own in self.labels.items()}
        return _CellTable(labels, {name: own[rows] for name, own in self.slopes.items()}, totals)

    def _keys(self) -> NDArray[np.int64]:
        """One integer for each cell."""
        return joint_keys((codes, len(levels)) for codes, levels, *_ in self._columns())

    def _columns(self) -> Iterator[Labels]:
        yield from self.labels.values()
        for name, values in self.slopes.items():
            yield code_labels(values, name)


class CellScan(NamedTuple):
    """The cells of some chunks. A cell may be in several of the tables."""

    tables: tuple[_CellTable, ...]
    counts: RowCounts

    @classmethod
    def of(cls, rows: MemoryRows, frequency: bool) -> "CellScan":
        """The cells of one chunk, which was read with levels of its own."""
        labels, slopes = {}, {}
        for levels, column in zip(rows.encoding.absorbed, rows.observations.effects, strict=True):
            codes = levels.variable_codes(rows.take(column.codes))
            for name, own, own_codes in zip(levels.variables, levels.known(), codes, strict=True):
                own_codes = own_codes.astype(np.int32, copy=False)
                labels[name] = Labels(own_codes, own.levels, ordered=own.ordered)
            for name, values in zip(levels.slopes, column.slopes, strict=True):
                slopes[name] = np.asarray(rows.take(values), np.float64)
        if (weights := rows.weights()) is None:
            totals = [np.ones(rows.n_used)]
        else:
            # A sum would hide a negative weight, and the row of a missing one.
            if not (np.isfinite(weights) & (weights >= 0)).all():
                rows.check_values()
            totals = [weights] if frequency else [(weights > 0).astype(np.float64), weights]
        return cls((_CellTable(labels, slopes, totals).distinct(),), rows.counts)

    def merge(self, other: "CellScan") -> "CellScan":
        """The cells of both."""
        tables = join_lazily(self.tables + other.tables, lambda own: len(own.totals[0]), _joined)
        return CellScan(tables, self.counts.merge(other.counts))

    def finish(
        self, sets: Sequence[EffectLevels]
    ) -> tuple[tuple[EffectLevels, ...], Cells, Floats]:
        """The levels of the sets, their cells, and the number of observations in each cell.

        `sets` come from any chunk, and give only the names.
        """
        if not self.counts.n_used:
            raise nothing_to_fit(self.counts.n_dropped, self.counts.dropped)
        table = _joined(self.tables) if self.tables[1:] else self.tables[0]
        variables = {name: VariableLevels.learn(name, own) for name, own in table.labels.items()}
        learnt, columns = [], []
        for each in sets:
            coded = [variables[name] for name in each.variables]
            levels, codes = EffectLevels.learn(
                each.name, each.variables, each.slopes, coded, code_labels
            )
            slopes = tuple(table.slopes[name] for name in each.slopes)
            learnt.append(levels)
            columns.append(EffectColumn(codes, levels.num_levels, slopes))
        repeats, weights = table.totals[0], table.totals[-1]
        return tuple(learnt), Cells(len(weights), tuple(columns), weights, None), repeats


def join_lazily(
    tables: tuple[_Table, ...],
    length: Callable[[_Table], int],
    join: Callable[[Sequence[_Table]], _Table],
) -> tuple[_Table, ...]:
    """The tables as they are or, once they have grown enough, joined into one."""
    lengths = list(map(length, tables))
    return (join(tables),) if sum(lengths) >= _GROWTH * max(lengths) else tables


def _joined(tables: Sequence[_CellTable]) -> _CellTable:
    first = tables[0]
    return _CellTable(
        {name: _united([table.labels[name] for table in tables]) for name in first.labels},
        {name: np.concatenate([table.slopes[name] for table in tables]) for name in first.slopes},
        [np.concatenate(each) for each in zip(*(table.totals for table in tables), strict=True)],
    ).distinct()


def _united(parts: Sequence[Labels]) -> Labels:
    ordered = all(each.ordered for each in parts if len(each.levels))
    levels, new_codes = unite([LevelArray.of(each.levels) for each in parts], ordered)
    pairs = zip(new_codes, parts, strict=True)
    codes: Codes = np.concatenate([new.take(each.codes) for new, each in pairs])
    return Labels(codes, levels, ordered=ordered)
