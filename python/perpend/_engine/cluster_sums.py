"""The sums of clusters that are spread over chunks.

Each chunk numbers its own labels, and a merge matches them up, so no pass is spent on finding them.
"""

from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Positions
from perpend._engine.chunk_reader import Reading
from perpend._sources.chunks import Piece

#: The key of a pair of clusters is the first's number times this, plus the second's.
_PAIR = 1 << 32


class LabelledSums(NamedTuple):
    """For each label variable and, if there are two, their pairs: a row for each cluster."""

    labels: list[list[Any]]
    pairs: Positions
    sums: list[Floats]
    fingerprint: int

    def partials(self) -> list[_core.Partial]:
        """As the clusters pass gives them."""
        return [_core.Partial(values=sums.T, fingerprint=self.fingerprint) for sums in self.sums]


def sum_clusters(reading: Reading, model: _core.ScaledModel, piece: Piece) -> LabelledSums | None:
    """Sum one chunk, by the labels that follow the fit's own sides."""
    rows = reading.rows(piece)
    if not rows.n_used:
        return None
    groups = [rows.observations.grouping(labels) for labels in piece.sides[reading.n_sides :]]
    partials = rows.cluster_sums(model, groups).partials
    pairs = np.empty(0, np.int64)
    if len(groups) == 2:
        pairs = np.unique(rows.take(groups[0].codes.astype(np.int64) * _PAIR + groups[1].codes))
    sums = [partial.values.T for partial in partials]
    return LabelledSums(
        [list(each.labels) for each in groups], pairs, sums, partials[0].fingerprint
    )


def merge_clusters(earlier: LabelledSums | None, later: LabelledSums | None) -> LabelledSums | None:
    """The sums over both stretches of rows."""
    if earlier is None or later is None:
        return earlier or later
    labels, codes, sums, pairs = [], [], [], earlier.pairs
    for way, known in enumerate(earlier.labels):
        code_of = dict(zip(known, range(len(known)), strict=True))
        codes.append(np.array([code_of.setdefault(x, len(code_of)) for x in later.labels[way]]))
        labels.append(list(code_of))
        total = np.pad(earlier.sums[way], ((0, len(code_of) - len(known)), (0, 0)))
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
