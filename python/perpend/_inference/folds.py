"""Splits the fitted rows at random for cross-validation, keeping groups whole."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Positions
from perpend._base.checks import generator
from perpend._base.errors import InputError
from perpend._data.labels import Grouping
from perpend._engine.rows import MemoryRows

MAX_FOLDS = 1_000


class Fold(NamedTuple):
    """The rows that one fit does not see, and those of them that it predicts.

    Both are ascending positions among the used rows, and have positive weights.
    """

    left_out: Positions
    scored: Positions


def split(rows: MemoryRows, groupings: Sequence[Grouping], folds: int, seed: Any) -> Iterator[Fold]:
    """Deal the rows, or the groups of one or two ways, into at most `folds` parts each.

    With two ways there is a fold for each pair of parts. It predicts the rows that are in both, and
    leaves out those that are in either. A fold with no row to predict, or none to fit, is skipped.
    """
    weights, random = rows.weights(), generator(seed)
    observed = np.arange(rows.n_used) if weights is None else np.flatnonzero(weights)
    ways = [_numbered(each, rows.take(each.codes)[observed]) for each in groupings]
    ways = ways or [np.arange(len(observed))]
    counts = [int(way.max()) + 1 for way in ways]
    sizes = [min(folds, count) for count in counts]
    if math.prod(sizes) > MAX_FOLDS:
        raise InputError(_limit(len(groupings)))
    parts = [
        (random.permutation(count) % size).astype(np.int16)[way]
        for way, count, size in zip(ways, counts, sizes, strict=True)
    ]
    for chosen in np.ndindex(*sizes):
        first, second = parts[0] == chosen[0], parts[-1] == chosen[-1]
        scored = observed[np.flatnonzero(first & second)]
        fold = Fold(observed[np.flatnonzero(first | second)] if parts[1:] else scored, scored)
        if len(fold.scored) and len(fold.left_out) < len(observed):
            yield fold


def _numbered(grouping: Grouping, codes: Codes) -> Positions:
    """Number groups as they first appear, so that their labels' type does not change the split."""
    first_row = np.full(grouping.count, len(codes))
    np.minimum.at(first_row, codes, np.arange(len(codes)))
    if np.count_nonzero(first_row < len(codes)) < 2:
        raise InputError(f"cross-validation needs at least 2 groups, and {grouping.name!r} has 1")
    numbers = np.empty(grouping.count, np.int64)
    numbers[first_row.argsort()] = np.arange(grouping.count)
    return numbers[codes]


def _limit(num_ways: int) -> str:
    if num_ways == 2:
        return (
            f"folds must be at most {math.isqrt(MAX_FOLDS)} with two ways of clustering, because "
            "each pair of folds takes a fit"
        )
    if num_ways == 1:
        return f"folds must be at most {MAX_FOLDS:,} when groups are held out whole"
    return f"folds must be at most {MAX_FOLDS:,}, or nobs to leave out one at a time"
