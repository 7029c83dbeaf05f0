"""The absorbed effects averaged evenly over their levels, as their dummies would be.

That average is a'α for the effects α by node. With D for the dummies and A for the effects of the
columns, an adjusted mean f'β + a'α is (f − A'a)'β plus a part that is classically uncorrelated with
β, and whose variance is σ² a'(D'WD)⁺a.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate
from perpend._inference.margins.rows import CountedChunk, fold_counted

#: The error of the variance goes with the square of this relative residual.
_RESIDUAL = 1e-10
_MOST_STEPS = 20_000


class MeanEffects(NamedTuple):
    """The columns and the fitted value that the average effects alone give."""

    columns: Floats
    #: NaN if the rows do not determine the average.
    value: float
    #: Its standard error for a noise level of 1, or NaN if that was not found.
    unit_error: float


class _Sums(NamedTuple):
    #: D'WD, as a sparse matrix. The weights are divided by the greatest.
    gram: Any
    #: For each slope variable, its sum and count, or its distinct values if it is also a category.
    totals: dict[str, Floats]
    distinct: dict[str, Floats]

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.gram + other.gram,
            {name: own + other.totals[name] for name, own in self.totals.items()},
            {name: np.union1d(own, other.distinct[name]) for name, own in self.distinct.items()},
        )

    def mean(self, name: str) -> float:
        if name in self.distinct:
            return float(self.distinct[name].mean())
        return float(self.totals[name][0] / self.totals[name][1])


def mean_effects(estimate: Estimate, categories: set[str], with_error: bool) -> MeanEffects:
    """Read the rows for the average. `categories` are the variables that the terms use so."""
    absorbed, model, sets = estimate.absorbed, estimate.model, estimate.rows.encoding.absorbed
    assert absorbed is not None
    effects = model.effects()
    categories = categories.union(*(each.variables for each in sets))
    step = partial(_sum_chunk, estimate.system, len(effects), categories)
    sums = fold_counted(estimate, step, _Sums.merge, "a mean with absorbed effects")
    shares, sizes, is_complete = np.zeros(len(effects)), np.zeros(len(effects)), True
    for position, each in enumerate(sets):
        codes = np.flatnonzero(absorbed.components(position) >= 0)
        means = np.array([sums.mean(name) for name in each.slopes])
        own = np.column_stack([np.ones(len(codes)), means - absorbed.centres(position)[codes]])
        absorbed.by_level(shares, position)[codes] = own / len(codes)
        absorbed.by_level(sizes, position)[codes] = np.abs(np.append(0, means)) / len(codes)
        if len(each.variables) > 1:
            counts = (len(np.unique(own)) for own in each.variable_codes(codes))
            is_complete &= math.prod(counts) == len(codes)
    columns = np.array([shares @ model.effects(unit) for unit in np.eye(len(estimate.names))])
    if not (is_complete and absorbed.determines(shares, sizes)):
        return MeanEffects(columns, math.nan, math.nan)
    value = shares @ effects + model.values(columns[None], None, estimate.rows.threads)[0]
    variance = _inverse_form(sums.gram, shares) if with_error else math.nan
    error = math.sqrt(variance) / math.sqrt(estimate.system.weights.greatest)
    return MeanEffects(columns, float(value), error)


def _sum_chunk(
    system: SolvedSystem, n_nodes: int, categories: set[str], chunk: CountedChunk
) -> _Sums:
    from scipy import sparse

    absorbed, cells = system.absorbed, chunk.rows.cells()
    assert absorbed is not None
    weights = chunk.rows.weights()
    weights = np.ones(chunk.rows.n_used) if weights is None else np.asarray(weights, np.float64)
    kept = weights > 0
    repeats = np.ones(kept.sum()) if chunk.counted.repeats is None else weights[kept]
    roots = np.sqrt(weights[kept] / system.weights.greatest)[:, None]
    nodes, entries, totals, distinct = [], [], {}, {}
    for position, (levels, own) in enumerate(
        zip(chunk.rows.encoding.absorbed, cells.sets, strict=True)
    ):
        codes = cells.take(own.codes)[kept]
        nodes.append(absorbed.by_level(np.arange(n_nodes), position)[codes])
        entries.append(roots)
        for k, name in enumerate(levels.slopes):
            values = np.asarray(cells.take(own.slopes[k])[kept], np.float64)
            entries.append(roots * (values - absorbed.centres(position)[codes, k])[:, None])
            if name in categories:
                distinct[name] = np.unique(values)
            else:
                totals[name] = np.array([repeats @ values, repeats.sum()])
    starts = np.arange(len(roots) + 1) * len(entries)
    dummies = sparse.csr_array(
        (np.hstack(entries).ravel(), np.hstack(nodes).ravel(), starts), (len(roots), n_nodes)
    )
    return _Sums((dummies.T @ dummies).tocsr(), totals, distinct)


def _inverse_form(gram: Any, vector: Floats) -> float:
    """v'G⁺v for v in the range of G, as the sum of the gains of conjugate gradients' steps."""
    diagonal = gram.diagonal()
    inverse = np.divide(1, diagonal, out=np.zeros(len(vector)), where=diagonal > 0)
    residual, direction, total = vector.copy(), inverse * vector, 0.0
    first = square = float(residual @ direction)
    for _ in range(_MOST_STEPS):
        image = gram @ direction
        if not (curvature := float(direction @ image)) > 0:
            break
        total += square / curvature * square
        residual -= square / curvature * image
        previous, square = square, float(residual @ (inverse * residual))
        if square <= _RESIDUAL**2 * first:
            return total
        direction = inverse * residual + square / previous * direction
    return math.nan
