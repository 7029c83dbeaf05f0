"""Tests of whether the rows of a level share noise, which do not depend on the order of the rows.

For independent rows, the square of a level's summed scores is on average the sum of their squares.
The excess is what clustering by the level would add to a variance. The scores of the coefficients
show dependence even where the level's own effect makes its residuals sum to zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Flags, Floats, Positions
from perpend._data.labels import Grouping
from perpend._diagnostics.absorption import leverage_at, residuals_at
from perpend._diagnostics.categories import Category, Panel, crossed
from perpend._diagnostics.refit import rows_of
from perpend._diagnostics.screening import SUBSAMPLE_SIZE
from perpend._engine.label_coding import code_integers
from perpend._inference.distributions import special
from perpend._inference.estimate import Estimate

#: A subsample has about this many levels at least, if the category has.
_LEAST_LEVELS = 100
#: The scores of no more coefficients than this are tested, and none of a term with more columns.
_MOST_COEFFICIENTS = 10
#: Less than this factor in a variance, or this correlation, is not reported.
_VARIANCE_RATIO, _CORRELATION = 1.25, 0.1
#: The number of cells of the basis that are held at once.
_BASIS_CELLS = 1 << 20


class Excess(NamedTuple):
    """The evidence that the rows of a level are not independent."""

    p: float
    #: The statistic in standard deviations, which still ranks categories where `p` underflows.
    z: float
    #: What was seen. It completes "Within each level, ...".
    text: str


NO_EXCESS = Excess(1.0, 0.0, "")


def tested_coefficients(estimate: Estimate) -> list[int]:
    """The coefficients of the narrowest terms. Dummies of many levels are seldom of interest."""
    terms = sorted(estimate.rows.encoding.terms, key=lambda term: len(term.columns))
    narrow = (term for term in terms if len(term.columns) <= _MOST_COEFFICIENTS)
    columns = [j for term in narrow for j in term.columns if estimate.unit_errors[j] > 0]
    return columns[:_MOST_COEFFICIENTS]


class Scores:
    """The scaled residuals and the scores of a fit, on a subsample of whole levels."""

    def __init__(
        self, estimate: Estimate, category: Category, all_residuals: Callable[[], Floats]
    ) -> None:
        self.estimate, self.category, self._all_residuals = estimate, category, all_residuals
        self.positions, self.thinned = _draw(estimate, category)
        self.columns = tested_coefficients(estimate)
        residuals, roots = _residuals(estimate, self.positions)
        directions = estimate.loadings[self.columns] / estimate.unit_errors[self.columns, None]
        scores = np.empty((len(self.columns), len(residuals)))
        step = max(_BASIS_CELLS // (estimate.rank or 1), 256)
        for start in range(0, len(residuals) if self.columns else 0, step):
            basis = estimate.basis_rows(self.positions[start : start + step], "a test")
            scores[:, start : start + step] = directions @ basis.T
        #: The residuals come first, and then a row for each of `columns`.
        self.values = np.vstack([residuals, scores * (roots * residuals)])
        leverage = _leverage(estimate, self.positions).clip(0, 0.99)
        #: h / (1 − h): how much leverage has shrunk each squared residual, relative to that square.
        self.shrinkage = leverage / (1 - leverage)

    def excess(self, clusters: Sequence[Grouping]) -> Excess:
        """Test the pairs of rows that share a level, and that share none of the clusters."""
        found = self._test(self.positions, self.values, self.shrinkage, clusters)
        count = len(found) + self.thinned
        if self.thinned:
            # In a large level, a correlation too slight for the subsample can multiply a variance.
            rows, residuals = rows_of(self.estimate), self._all_residuals()
            sums = np.bincount(rows.take(self.category.grouping.codes), residuals)
            if sums @ sums > _VARIANCE_RATIO * (residuals @ residuals):
                found += self._test(rows.positions(), residuals[None], 0.0, clusters)
        best = min(found, key=lambda each: (each.p, -each.z))
        return best._replace(p=best.p * count)

    def _test(
        self,
        positions: Positions,
        values: Floats,
        shrinkage: Floats | float,
        clusters: Sequence[Grouping],
    ) -> list[Excess]:
        levels = self.category.grouping.codes[positions]
        if self.category.may_be_measure and (numbers := self.category.values()) is not None:
            values = _without_trend(values, numbers[levels])
        levels = code_integers(levels)[0]
        cells = [crossed(levels, each.codes[positions]) for each in clusters]
        if len(cells) == 2:
            cells.append(crossed(*cells))
        partitions = [(each, _parents(each, levels)) for each in cells]
        names = ["residuals", *(f"scores of {self.estimate.names[j]}" for j in self.columns)]
        return [
            _sums_test(row, shrinkage, levels, partitions, name)
            for row, name in zip(values, names, strict=False)
        ]

    def lagged(self, panel: Panel, clusters: Sequence[Grouping]) -> Excess:
        """Test the residuals of each unit's consecutive periods, where no cluster holds both.

        Absorbed effects and dummies correlate these negatively, so the test is conservative.
        """
        periods = panel.ranks[panel.time.grouping.codes[self.positions]]
        units = panel.unit.grouping.codes[self.positions]
        # Without the periods' means, a shock that all units share does not count once for each.
        means = np.bincount(periods, self.values[0]) / np.maximum(np.bincount(periods), 1)
        order = np.lexsort((periods, units))
        values = (self.values[0] - means[periods])[order]
        paired: Flags = np.diff(units[order]) == 0
        for each in clusters:
            paired &= np.diff(each.codes[self.positions[order]]) != 0
        earlier, later = values[:-1][paired], values[1:][paired]
        products = earlier * later
        if not products.sum() > _CORRELATION * np.linalg.norm(earlier) * np.linalg.norm(later):
            return NO_EXCESS
        correlation = products.sum() / np.linalg.norm(earlier) / np.linalg.norm(later)
        z = float(products.sum() / np.linalg.norm(products))
        p = math.erfc(z / math.sqrt(2)) / 2
        for each in clusters:
            # The units of a cluster are not independent, so their products count as one sum.
            cells = crossed(each.codes[self.positions], periods.astype(np.int32))[order][1:][paired]
            sums = np.bincount(cells, products)[np.bincount(cells) > 0]
            spread = float(sums.std() * math.sqrt(len(sums)))
            if not spread:
                return NO_EXCESS
            t = sums.sum() / spread * math.sqrt(1 - 1 / len(sums))
            p = max(p, float(special().stdtr(len(sums) - 1, -t)))
        text = f"residuals that are consecutive in {panel.time.name} have correlation "
        return Excess(p, z, f"{text}{correlation:.2f}")


def scores_of(estimate: Estimate, categories: Sequence[Category]) -> list[Scores]:
    """The scores for each category. The residuals of all rows are computed once, if at all."""
    residuals = cache(lambda: _residuals(estimate, rows_of(estimate).positions())[0])
    return [Scores(estimate, each, residuals) for each in categories]


def _residuals(estimate: Estimate, positions: Positions) -> tuple[Floats, Floats | float]:
    """The scaled residuals, and the roots of the weights."""
    weights = rows_of(estimate).observations.weights
    roots = 1.0 if weights is None else np.sqrt(np.asarray(weights[positions], np.float64))
    return residuals_at(estimate, positions) / estimate.sigma * roots, roots


def _draw(estimate: Estimate, category: Category) -> tuple[Positions, bool]:
    """The positions of a subsample of levels, and whether it lacks some rows of those levels."""
    rows, sizes = rows_of(estimate), category.sizes
    if rows.n_used <= SUBSAMPLE_SIZE:
        return rows.positions(), False
    rng, codes = np.random.default_rng(0), rows.take(category.grouping.codes)
    share = max(
        SUBSAMPLE_SIZE / sizes[sizes > 1].sum(), _LEAST_LEVELS / np.count_nonzero(sizes > 1)
    )
    chosen = (rng.random(len(sizes)) < share) & (sizes > 1)
    if thinned := bool((count := sizes[chosen].sum()) > 2 * SUBSAMPLE_SIZE):
        entries = np.unique(rng.integers(0, len(codes), SUBSAMPLE_SIZE * len(codes) // count))
        entries = entries[chosen[codes[entries]]]
    else:
        entries = np.flatnonzero(chosen.take(codes))
    used = rows.observations.used
    return entries if used is None else used[entries], thinned


def _leverage(estimate: Estimate, positions: Positions) -> Floats:
    """The leverage of some rows. Where that is out of reach, the sizes of their levels give it."""
    if not estimate.why_no_leverage:
        return leverage_at(estimate, positions)
    cells, left = rows_of(estimate).cells(), np.ones(len(positions))
    for codes, _, slopes in cells.sets:
        left *= (1 - (1 + len(slopes)) / np.bincount(cells.take(codes))[codes[positions]]).clip(0)
    return 1 - left


def _without_trend(values: Floats, numbers: Floats) -> Floats:
    """Remove a straight line in `numbers`, which would be a missing term and not shared noise."""
    unit = numbers - numbers.mean()
    trend: Floats = np.outer(values @ unit / (unit @ unit or 1.0), unit)
    return values - trend


def _parents(cells: Codes, levels: Codes) -> Codes:
    """The level of each cell."""
    parents = np.zeros(cells.max() + 1, levels.dtype)
    parents[cells] = levels
    return parents


def _sums_test(
    values: Floats,
    shrinkage: Floats | float,
    levels: Codes,
    partitions: list[tuple[Codes, Codes]],
    name: str,
) -> Excess:
    """Compare the squared sums of the levels with those of their cells, which by default are rows.

    `partitions` gives each row's cell and each cell's level, for each way of clustering and, if
    there are two, for their pairs. The distribution is that under random signs of the cells, by
    the χ² with its variance and at least its skewness.
    """
    sums, squares = np.bincount(levels, values), values * values
    shrunk = float((squares * shrinkage).sum())
    parts = [(np.square(np.bincount(cells, values)), parents) for cells, parents in partitions]
    parts = parts or [(squares, levels)]
    totals = [np.bincount(parents, own, len(sums)) for own, parents in parts]
    expected = float(sum(each.sum() for each in totals[:2]) - sum(map(np.sum, totals[2:])))
    expected = max(expected, *(each.sum() for each in totals[:2])) + shrunk
    if not sums @ sums > _VARIANCE_RATIO * expected > 0:
        return NO_EXCESS
    by_level = np.max(totals[:2], axis=0) * (1 + shrunk / totals[0].sum())
    fourths = max(float(own @ own) for own, _ in parts[:2])
    variance = 2 * (by_level @ by_level - fourths)
    if not variance > 0:
        return NO_EXCESS
    df = float(by_level @ by_level) ** 2 * variance / 2 / float(np.sum(by_level**3)) ** 2
    z = float(sums @ sums - expected) / math.sqrt(variance)
    p = float(special().chdtrc(df, df + z * math.sqrt(2 * df)))
    ratio = sums @ sums / expected
    source = "the clusters allow for" if partitions else "independent rows would give"
    return Excess(p, z, f"the sum of the {name} varies {ratio:.3g} times as much as {source}")
