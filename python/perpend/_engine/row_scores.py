"""The score of every row with its labels, for sums that need the rows in another order."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Positions
from perpend._data.labels import Grouping
from perpend._data.level_array import LevelArray
from perpend._engine.fingerprints import check_unchanged, combined_fingerprint
from perpend._engine.label_coding import unite
from perpend._engine.model import FittedModel
from perpend._engine.rows import MemoryRows, Rows


class RowScores(NamedTuple):
    """The scores of some rows, and the labels of those that are observations."""

    #: A row for each input row, with z w e as multiples of `FittedModel.response_unit`.
    scores: Floats
    #: The rows that are complete and have a positive weight.
    observed: Positions
    #: The groups of those rows alone, for each label variable.
    groups: list[Grouping]
    fingerprint: int


def row_scores(rows: Rows, model: FittedModel, labels: Sequence[Any], purpose: str) -> RowScores:
    """Gather the scores in one pass. They take as much memory as the design."""
    parts = rows.gather(partial(_scores, model), labels, purpose)
    check_unchanged(combined_fingerprint(part.fingerprint for part in parts), model.fingerprint)
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.scores) for part in parts)])
    return RowScores(
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.observed + start for part, start in zip(parts, starts, strict=False)]),
        [_joined(way) for way in zip(*(part.groups for part in parts), strict=True)],
        model.fingerprint,
    )


def scores_at(rows: MemoryRows, model: FittedModel, positions: Positions) -> Floats:
    """The scores of some observations, in the order given. Edits are not detected."""
    codes = np.zeros(rows.observations.n_rows, np.int32)
    codes[positions] = np.arange(len(positions))
    request = _core.ClusterPass(num_clusters=len(positions))
    scores: Floats = rows.replace(used=np.sort(positions)).run(request, model.record, codes).scores
    return scores.T


def observed_labels(rows: Rows, labels: Any, purpose: str) -> LevelArray:
    """The labels that some observation has. Unlike the sizes of clusters, it counts singletons."""
    return unite(rows.gather(_labels, [labels], purpose))[0]


def _scores(model: FittedModel, rows: MemoryRows, groups: list[Grouping]) -> RowScores:
    n_rows, observed = rows.observations.n_rows, _observed(rows)
    request = _core.ClusterPass(num_clusters=n_rows)
    sums = rows.run(request, model.record, np.arange(n_rows, dtype=np.int32))
    if len(observed) < n_rows:
        groups = [each._replace(codes=each.codes[observed]) for each in groups]
    return RowScores(sums.scores.T, observed, groups, sums.fingerprint)


def _labels(rows: MemoryRows, groups: list[Grouping]) -> LevelArray:
    codes = np.flatnonzero(np.bincount(groups[0].codes[_observed(rows)]))
    return LevelArray(LevelArray.of(groups[0].labels).take(codes))


def _observed(rows: MemoryRows) -> Positions:
    weights = rows.weights()
    return rows.positions() if weights is None else rows.positions()[weights > 0]


def _joined(parts: Sequence[Grouping]) -> Grouping:
    levels, new_codes = unite([LevelArray.of(part.labels) for part in parts])
    codes = [new.take(part.codes) for new, part in zip(new_codes, parts, strict=True)]
    return Grouping(parts[0].name, np.concatenate(codes), levels)
