"""Passes over the rows whose clusters are already known, wherever those rows are."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats, Positions
from perpend._base.errors import InputError
from perpend._data.labels import Grouping
from perpend._data.level_array import LevelArray
from perpend._data.observations import Observations
from perpend._engine.clusters.scores import Clustering
from perpend._engine.fingerprints import check_unchanged, merge_with_fingerprints
from perpend._engine.label_coding import unite
from perpend._engine.model import FittedModel
from perpend._engine.rows import Derivation, MemoryRows, Merge, Result, Rows

#: Work on some rows in memory, which is given the cluster of each input row.
ClusterStep: TypeAlias = Callable[[MemoryRows, Codes], Result]

_PURPOSE = "a clustered covariance"
#: The rows of each chunk that `least_entries` reads.
_SAMPLE_ROWS = 256


def fold_clusters(
    rows: Rows,
    model: FittedModel,
    clustering: Clustering,
    step: ClusterStep[Result],
    merge: Merge[Result],
) -> Result:
    """Apply `step` to the rows in memory, or to each chunk. Only chunks are checked for edits."""
    if clustering.codes is not None:
        return step(rows.in_memory(_PURPOSE), clustering.codes)
    on_chunk = partial(_on_chunk, LevelArray.of(clustering.levels), step)
    found: tuple[Result, int] = rows.fold(
        on_chunk, partial(merge_with_fingerprints, merge), [clustering.variable], _PURPOSE
    )
    check_unchanged(found[1], model.fingerprint)
    return found[0]


def run_by_cluster(
    rows: Rows, model: FittedModel, clustering: Clustering, request: _core.Pass
) -> Any:
    """Run one of the core's passes that read the clusters."""
    step, merge = partial(_run, request, model.record), partial(_merge, request)
    result = fold_clusters(rows, model, clustering, step, merge)
    check_unchanged(result.fingerprint, model.fingerprint)
    return result


def weighted_gram(
    rows: Rows, model: FittedModel, clustering: Clustering, factors: Floats
) -> Floats:
    """Z'WZ in its upper triangle, once each cluster's weights are multiplied by its factor."""
    step = partial(_reweigh, model.record, factors)
    return fold_clusters(rows, model, clustering, step, operator.add)


def cluster_shares(rows: Rows, model: FittedModel, clustering: Clustering) -> Floats:
    """The weighted sum of squares of each column of Z, with a row for each cluster."""
    identity = np.eye(model.dimension)
    request = _core.ClusterPass(num_clusters=len(clustering.sizes), functions=identity)
    shares: Floats = run_by_cluster(rows, model, clustering, request).shares.T
    return shares


def least_entries(rows: Rows) -> Floats:
    """The least nonzero size in each column of a sample of the rows, times their root weights."""
    return rows.fold(_least_entries, np.minimum, (), _PURPOSE)


def without_cluster(
    rows: Rows, model: FittedModel, clustering: Clustering, code: int
) -> Rows | None:
    """The rows of the other clusters, unless they are chunks with absorbed effects."""
    if clustering.codes is None and rows.encoding.absorbed:
        # Their cells are summed once, over all the clusters.
        return None
    found = fold_clusters(rows, model, clustering, partial(_members, code), operator.add)
    return rows.derived(Derivation(rows.encoding, partial(_without, np.concatenate(found))))


def _least_entries(rows: MemoryRows, _groups: object) -> Floats:
    positions = rows.positions(slice(None, None, max(rows.n_used // _SAMPLE_ROWS, 1) | 1))
    sizes = np.abs(rows.design(positions))
    if (weights := rows.observations.weights) is not None:
        sizes *= np.sqrt(weights[positions], dtype=np.float64)[:, None]
    least: Floats = sizes.min(axis=0, where=sizes > 0, initial=np.inf)
    return least


def _members(code: int, rows: MemoryRows, codes: Codes) -> list[Positions]:
    return [rows.positions()[rows.take(codes) == code] + rows.observations.origin.offset]


def _without(members: Positions, rows: MemoryRows) -> Observations:
    own, positions = rows.observations, rows.positions()
    return own._replace(used=positions[~np.isin(positions + own.origin.offset, members)])


def _on_chunk(
    levels: LevelArray, step: ClusterStep[Result], rows: MemoryRows, groups: list[Grouping]
) -> tuple[Result, int]:
    """Run a step on a chunk, with its own codes of the labels converted to those of `levels`."""
    united, (known, found) = unite([levels, LevelArray.of(groups[0].labels)])
    code_of = np.full(len(united), -1, np.int32)
    code_of[known] = np.arange(len(levels))
    codes = code_of[found].take(groups[0].codes, mode="clip")
    if (rows.take(codes) < 0).any():
        raise InputError("the labels of the clusters changed after the fit: fit again")
    return step(rows, codes), rows.fingerprint()


def _run(request: _core.Pass, model: _core.ScaledModel, rows: MemoryRows, codes: Codes) -> Any:
    return rows.run(request, model, codes)


def _merge(request: _core.Pass, earlier: Any, later: Any) -> Any:
    """Wrap `_core.merge`, which cannot itself be pickled for Dask."""
    return _core.merge(request, earlier, later)


def _reweigh(model: _core.ScaledModel, factors: Floats, rows: MemoryRows, codes: Codes) -> Floats:
    weights = factors.take(codes, mode="clip")
    if rows.observations.weights is not None:
        weights *= rows.observations.weights
    gram: Floats = rows.replace(weights=weights).run(_core.WhitenedPass(), model).products
    return gram
