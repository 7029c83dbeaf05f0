"""The sums of clusters that are spread over chunks.

Each chunk numbers its own labels, and a merge matches them up, so no pass is spent on finding them.
"""

from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._engine.chunk_reader import ChunkReader
from perpend._engine.model import FittedModel
from perpend._sources.chunks import Chunk

#: The key of a pair of clusters is the first's number times this, plus the second's.
_PAIR = 1 << 32


class LabelledSums(NamedTuple):
    """The sums for each label variable and, if there are two, for their pairs."""

    labels: list[list[Any]]
    pairs: Positions
    #: A row for each cluster, with its score and then its size.
    sums: list[Floats]
    fingerprint: int


def sum_clusters(reader: ChunkReader, model: FittedModel, chunk: Chunk) -> LabelledSums | None:
    """Sum one chunk. A chunk without a complete row gives None."""
    rows = reader.rows(chunk)
    if not rows.n_used:
        return None
    groups = [rows.observations.grouping(labels) for labels in chunk.roles.later_clusters]
    found = rows.cluster_scores(model, groups)
    pairs = np.empty(0, np.int64)
    if len(groups) == 2:
        pairs = np.unique(rows.take(groups[0].codes.astype(np.int64) * _PAIR + groups[1].codes))
    sums = [np.column_stack(way) for way in zip(found.scores, found.sizes, strict=True)]
    return LabelledSums([list(each.labels) for each in groups], pairs, sums, found.fingerprint)


def merge_clusters(earlier: LabelledSums | None, later: LabelledSums | None) -> LabelledSums | None:
    """The sums over both stretches of rows."""
    if earlier is None or later is None:
        return earlier or later
    labels, codes, sums, pairs = [], [], [], earlier.pairs
    for way, earlier_labels in enumerate(earlier.labels):
        code_of = dict(zip(earlier_labels, range(len(earlier_labels)), strict=True))
        codes.append(np.array([code_of.setdefault(x, len(code_of)) for x in later.labels[way]]))
        labels.append(list(code_of))
        total = np.pad(earlier.sums[way], ((0, len(code_of) - len(earlier_labels)), (0, 0)))
        total[codes[way]] += later.sums[way]
        sums.append(total)
    if len(labels) == 2:
        renumbered = codes[0][later.pairs // _PAIR] * _PAIR + codes[1][later.pairs % _PAIR]
        pairs, places = np.unique(np.concatenate([pairs, renumbered]), return_inverse=True)
        total = np.zeros((len(pairs), sums[0].shape[1]))
        total[places[: len(earlier.pairs)]] = earlier.sums[2]
        total[places[len(earlier.pairs) :]] += later.sums[2]
        sums.append(total)
    return LabelledSums(labels, pairs, sums, (earlier.fingerprint + later.fingerprint) % 2**64)
