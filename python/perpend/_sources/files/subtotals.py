"""Rows among the data that add up the rows above them.

One such row is enough to refuse a table. A label finds it among the first rows, which are at hand
with all their fields. Further down, the first subtotal is the sum of all the rows above it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.number_text import looks_numeric
from perpend._sources.files.fields import Notation
from perpend._sources.files.layout import Layout, Record
from perpend._sources.files.totals import (
    FEW_ROWS,
    LABELLED_TOLERANCE,
    TOTAL,
    UNLABELLED_TOLERANCE,
    matches_sum,
)

#: Only so many columns are added up, so that a wide table costs no more than a narrow one.
_SAMPLED_COLUMNS = 32
RUNNING_COLUMNS = 3
_JUDGED_GROUPS = 7


def labelled_subtotal(layout: Layout, notation: Notation) -> int | None:
    """A subtotal among the first rows. Its label is a word such as Total, or a blank."""
    sample, positions = layout.sample, list(layout.positions.values())[:_SAMPLED_COLUMNS]
    for position in positions if sample else ():
        if position != positions[0] and looks_numeric(sample[0].field(position)):
            continue
        labels = [record.field(position) for record in sample]
        words = set(filter(TOTAL.search, labels)) if TOTAL.search("\n".join(labels)) else set()
        for marks in (words, {""}):
            ends = [row for row, label in enumerate(labels) if label in marks]
            groups = [(last + 1, row) for last, row in pairwise([-1, *ends]) if row - last > 2]
            found = [
                row
                for start, row in groups[:_JUDGED_GROUPS]
                if _adds_up(_numbers(sample[start : row + 1], positions, notation), "" not in marks)
            ]
            # Among many rows with the label of a level, one may add up by chance.
            if 2 * len(found) > len(groups[:_JUDGED_GROUPS]):
                return found[0]
    return None


def _numbers(records: Sequence[Record], positions: Sequence[int], notation: Notation) -> Floats:
    return np.array([[notation.number(r.field(at)) for at in positions] for r in records], float)


@np.errstate(all="ignore")
def _adds_up(group: Floats, has_word: bool) -> bool:
    """Whether the last row of a group is the sum of the others.

    The evidence that it needs differs from that of `is_total`, which judges a row whose label no
    other has. Here the label recurs or is blank, so it may be a level or a missing value.
    """
    rows, total = group[:-1], group[-1]
    least, most = np.fmin.reduce(rows), np.fmax.reduce(rows)
    varied = (least < most) & ~np.isnan(total)
    tolerance = LABELLED_TOLERANCE if has_word else UNLABELLED_TOLERANCE
    is_sum = varied & matches_sum(total, np.nansum(rows, axis=0), least, most, tolerance)
    n_sums, n_varied, are_few = is_sum.sum(), varied.sum(), len(rows) < FEW_ROWS
    is_largest = is_sum & (abs(total) > np.fmax(-least, most))
    if has_word:
        # Rates and ratios do not add up, so one column that stands out is evidence enough.
        return bool(2 * n_sums > n_varied or (is_largest.any() and not are_few))
    # A blank may be a missing label, and small counts often add up by chance.
    are_counts = (abs(total[is_sum]) < 10).all() and not (total[is_sum] % 1).any()
    is_enough = n_sums == n_varied or (2 * n_sums > n_varied and not are_few)
    return bool(n_sums > 1 and is_enough and not are_counts)


class RunningSums:
    """The sums and the largest sizes of a few columns, over the rows so far."""

    def __init__(self) -> None:
        self._sums: Floats | float = 0.0
        self._largest: Floats | float = 0.0

    @np.errstate(all="ignore")
    def suspects(self, columns: Sequence[Floats]) -> list[int]:
        """Take the next rows, with 0 where missing, and give those that may sum all above them."""
        values = np.array(columns, float)
        sizes, sums = abs(values), values.cumsum(axis=1)
        sums += self._sums
        self._sums, earlier = sums[:, -1:].copy(), self._largest
        self._largest = np.maximum(earlier, sizes.max(axis=1, keepdims=True))
        is_near = abs(sums - 2 * values) < LABELLED_TOLERANCE * sizes
        if not is_near.any():
            return []
        above = np.maximum.accumulate(np.column_stack([earlier + 0 * sizes[:, :1], sizes]), axis=1)
        # Values of either sign often meet their running sum in one column by chance.
        is_suspect = (is_near & (sizes > above[:, :-1])).any(axis=0) | (is_near.sum(axis=0) > 1)
        return np.flatnonzero(is_suspect).tolist()
