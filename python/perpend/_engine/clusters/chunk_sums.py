"""The sums of clusters that are spread over chunks.

Each chunk numbers its own labels, and a merge matches them up, so no pass is spent on finding them.
"""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Floats
from perpend._data.level_array import LevelArray
from perpend._engine.chunk_reader import ChunkReader
from perpend._engine.clusters.nesting import Nesting
from perpend._engine.fingerprints import combined_fingerprint
from perpend._engine.label_coding import unite
from perpend._engine.model import FittedModel
from perpend._sources.chunks import Chunk


class LabelledSums(NamedTuple):
    """The sums for each label variable and, if there are two, for their pairs."""

    #: A pair's label is the first code, times the second variable's levels, plus the second code.
    labels: list[LevelArray]
    #: A row for each cluster, with its score, then its shares if it has any, and then its size.
    sums: list[Floats]
    fingerprint: int
    nesting: Nesting


def sum_clusters(
    reader: ChunkReader, model: FittedModel, functions: Floats | None, chunk: Chunk
) -> LabelledSums | None:
    """Sum one chunk. A chunk without a complete row gives None."""
    rows = reader.rows(chunk)
    if not rows.n_used:
        return None
    groups = rows.cluster_groups(chunk.roles.later_clusters)
    found = rows.sum_clusters(model, groups, functions)
    sums = [
        np.column_stack([scores, *found.shares[way : way + 1], sizes])
        for way, (scores, sizes) in enumerate(zip(found.scores, found.sizes, strict=True))
    ]
    labels = [LevelArray.of(each.labels) for each in groups]
    nesting = Nesting.of(rows.observations, model, groups[:2]).distinct()
    return LabelledSums(labels, sums, found.fingerprint, nesting)


def merge_clusters(earlier: LabelledSums | None, later: LabelledSums | None) -> LabelledSums | None:
    """The sums over both stretches of rows."""
    if earlier is None or later is None:
        return earlier or later
    sides = earlier, later
    united = [unite(way) for way in zip(earlier.labels[:2], later.labels[:2], strict=True)]
    sums = [
        _added(len(levels), codes, [side.sums[way] for side in sides])
        for way, (levels, codes) in enumerate(united)
    ]
    labels = [levels for levels, _ in united]
    if len(united) == 2:
        (_, first_codes), (second_levels, second_codes) = united
        keys, pair_sums = [], []
        for side, firsts, seconds in zip(sides, first_codes, second_codes, strict=True):
            # Only a row that is not used can lack a label, and so have a negative key.
            own = side.labels[2].values
            first, second = np.divmod(own[own >= 0], len(seconds))
            keys.append(firsts[first].astype(np.int64) * len(second_levels) + seconds[second])
            pair_sums.append(side.sums[2][own >= 0])
        pairs, codes = unite([LevelArray(each) for each in keys])
        labels.append(pairs)
        sums.append(_added(len(pairs), codes, pair_sums))
    nesting = earlier.nesting.merge(later.nesting, [codes for _, codes in united])
    fingerprint = combined_fingerprint([earlier.fingerprint, later.fingerprint])
    return LabelledSums(labels, sums, fingerprint, nesting)


def _added(count: int, codes: list[Codes], sums: list[Floats]) -> Floats:
    total = np.zeros((count, sums[0].shape[1]))
    total[codes[0]] = sums[0]
    total[codes[1]] += sums[1]
    return total
