"""Division by 1 − h, for the leverage h, which cancels at a row that lies far from the others.

The hat matrix H is a projection. So if u is 1 in one row and 0 elsewhere, 1 − h is the residual sum
of squares of a fit to u, which refinement gives with no cancellation. The same fit gives the row's
residual as ((I − H)u)'e, and its pull on each coefficient. Rows are taken times their root weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import AccuracyWarning, warn
from perpend._engine import passes
from perpend._engine.model import FittedModel
from perpend._engine.rows import MemoryRows
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate

#: Subtracting a rounded leverage from 1 keeps 10 digits above this.
_LEAST_GAP = 1e-5
#: On a weakly linked graph of absorbed effects, a leverage of 1 can come out this far from 1.
LEVERAGE_NOISE = 1e-10
#: The number of rows that are fitted at once. It is also how many are fitted at all, besides one
#: for each column: uneven weights in small absorbed levels can bring most leverages near 1.
_BATCH = 64
_PURPOSE = "the leverage"


class OmittedRows(NamedTuple):
    """Rows at which 1 − h cancels, with what the closed forms give there."""

    #: Each is a row of its chunk plus the chunk's offset.
    positions: Positions
    gaps: Floats
    #: These two are multiplied by the root weights. Residuals are in the unit of the scores.
    residuals: Floats
    basis: Floats


def doubtful_gap(estimate: Estimate) -> float:
    """The 1 − h below which the error of the basis could leave it fewer than 10 digits."""
    return min(_LEAST_GAP + 1e9 * estimate.basis_noise, 2.0**-6)


def score_products(
    estimate: Estimate, power: float, as_triangle: bool = False
) -> passes.ScoreProducts:
    """Run the pass over the residuals, each divided by a power of 1 − h unless that cancels."""
    return passes.score_products(
        estimate.rows,
        estimate.leverage_model if power else estimate.model,
        power=power,
        frequency=estimate.settings.frequency,
        unit_gap=doubtful_gap(estimate) if power else 0.0,
        as_triangle=as_triangle,
    )


def high_leverage(estimate: Estimate, sums: passes.ScoreProducts) -> "HighLeverage | None":
    """The rows other than singletons that the sums omit, if there are any."""
    n_singletons = estimate.nobs - estimate.informative_nobs
    if len(sums.unit_leverage_rows) + sums.n_saturated_rows <= n_singletons:
        return None
    return HighLeverage(estimate)


def cancelled_gaps(estimate: Estimate, gaps: Floats) -> Positions:
    """The positions at which 1 − h has lost digits, and of the smallest doubtful values."""
    doubtful = np.flatnonzero(gaps <= doubtful_gap(estimate))
    count = np.count_nonzero(gaps[doubtful] <= _LEAST_GAP) + _BATCH
    return np.sort(doubtful[np.argsort(gaps[doubtful], kind="stable")[:count]])


def left_out_residuals(estimate: Estimate, purpose: str) -> Floats:
    """Each used row's residual in the fit without it, or NaN if that fit cannot predict it."""
    rows = estimate.rows.in_memory(purpose)
    residuals, gaps = estimate.per_row("residuals", purpose), 1 - estimate.leverage()
    residuals /= np.where(gaps > _LEAST_GAP, gaps, np.nan)
    if len(cancelled_gaps(estimate, gaps)):
        high, weights = HighLeverage(estimate), rows.observations.weights
        positions = high.positions - rows.observations.origin.offset
        roots = 1.0 if weights is None else np.sqrt(weights[positions], dtype=np.float64)
        entries = np.searchsorted(rows.positions(), positions)
        residuals[entries] = high.inflated_residuals(1.0) * (estimate.model.response_unit / roots)
    return residuals


class HighLeverage:
    """The rows at which 1 − h cancels, other than singletons, with accurate values for each.

    Attributes
    ----------
    unit
        Which rows have a leverage of exactly 1.
    saturated
        Which of those have it from absorbed effects alone.
    basis
        Each row's z, times its root weight.
    coefficients
        How far each row's weighted residual moves the coefficients, per unit.
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        search = _Search(
            estimate.leverage_model,
            None if estimate.informative_nobs == estimate.nobs else estimate.system,
            estimate.settings.frequency,
            doubtful_gap(estimate),
        )
        found = zip(*estimate.rows.gather(search, (), _PURPOSE), strict=True)
        self.positions, self._gaps, self._residuals, self.basis = map(np.concatenate, found)
        rooms = self._gaps + np.square(self.basis).sum(axis=1)
        self.coefficients = self.basis @ estimate.loadings.T
        noise = max(estimate.basis_noise, LEVERAGE_NOISE)
        self.unit: Flags = self._gaps <= noise
        if estimate.df_resid > 0:
            self._refine_all()
        else:
            self.unit[:] = True
        self.saturated: Flags = self.unit & (rooms <= noise)

    def inflated_residuals(self, power: float) -> Floats:
        """The weighted residuals over a power of 1 − h, as scores are given. NaN at leverage 1."""
        inflated: Floats = self._residuals / np.where(self.unit, np.nan, self._gaps) ** power
        return inflated

    def _refine_all(self) -> None:
        lost = np.count_nonzero(self._gaps[~self.unit] <= _LEAST_GAP) + self.unit.sum()
        self._fits_left = _BATCH + min(self._estimate.rank, int(lost))
        self._projector = self._estimate.homogeneous()
        # Most rows that seem to have leverage 1 do, and one fit to a mixture confirms them all.
        groups = [np.flatnonzero(self.unit)] if self.unit.any() else []
        rest = [row for row in np.argsort(self._gaps, kind="stable") if not self.unit[row]]
        while groups and self._fits_left > 0:
            batch, groups = groups[:_BATCH], groups[_BATCH:]
            for group in self._refine(batch):
                groups += np.array_split(group, min(len(group), _BATCH))
        while rest and self._fits_left > 0:
            count = min(_BATCH, self._fits_left)
            self._refine([np.array([row]) for row in rest[:count]])
            del rest[:count]
        if groups or (rest and self._gaps[rest[0]] < _LEAST_GAP / 16):
            warn(
                "so many rows have a leverage near 1 that results which divide by 1 − leverage may "
                "have fewer than 10 correct digits: narrow the weights, or use HC1",
                AccuracyWarning,
            )

    def _refine(self, groups: Sequence[Positions]) -> list[Positions]:
        """Fit a response for each group. Return those of several rows, not all of leverage 1."""
        estimate, mixed, rows, fits = self._estimate, [], [], []
        for group, fit in zip(groups, self._fit(groups), strict=True):
            if fit.perfect:
                self.unit[group] = True
            elif len(group) > 1:
                mixed.append(group)
            else:
                rows.append(group[0])
                fits.append(fit)
        if not rows:
            return mixed
        self._fits_left -= len(rows)
        self.unit[rows] = False
        self._gaps[rows] = [fit.residual_norm**2 for fit in fits]
        if estimate.constraints is None or not estimate.aliased:
            self.coefficients[rows] = np.nan_to_num([fit.coef for fit in fits])
        indicators = _Indicators([self.positions[[row]] for row in rows])
        models = [fit.model for fit in fits]
        products = partial(_products, estimate.model, indicators, models, self.basis[rows])
        sums = np.sum(estimate.rows.gather(products, (), _PURPOSE), axis=0)
        self._residuals[rows] = sums[:, 0]
        # The basis is orthonormal only to rounding, and 2 − Z'WZ inverts Z'WZ to first order.
        self.basis[rows] += self.basis[rows] - sums[:, 1:]
        return mixed

    def _fit(self, groups: Sequence[Positions]) -> Iterator[Estimate]:
        estimate = self._estimate
        rows = estimate.rows.with_responses(_Indicators([self.positions[each] for each in groups]))
        system = rows.solve(estimate.settings._replace(collinear="drop"))
        return self._projector.refit_each(rows, system, len(groups))


@dataclass(frozen=True)
class _Search:
    """Finds the rows of a chunk that the pass over the scores omits."""

    model: FittedModel
    #: The solution, if it has singletons.
    system: SolvedSystem | None
    frequency: bool
    limit: float

    def __call__(self, rows: MemoryRows, _groups: object) -> OmittedRows:
        model, weights = self.model, rows.weights()
        leverage = rows.evaluate(model, "leverage")[:, 0]
        if self.frequency and weights is not None:
            leverage /= np.maximum(weights, 1)
        omitted = 1 - leverage <= self.limit
        if self.system is not None and self.system.absorbed is not None:
            omitted &= ~self.system.absorbed.in_singleton_levels(rows.cells())
        positions = rows.positions()[omitted]
        roots = np.ones(len(positions)) if weights is None else np.sqrt(weights[omitted])
        return OmittedRows(
            positions + rows.observations.origin.offset,
            1 - leverage[omitted],
            roots * rows.evaluate(model, "residuals", positions)[:, 0] / model.response_unit,
            roots[:, None] * rows.evaluate(model, "whitened", positions),
        )


@dataclass(frozen=True)
class _Indicators:
    """Responses that are each 0 outside a group of rows."""

    groups: Sequence[Positions]

    def __call__(self, rows: MemoryRows) -> Floats:
        offset = rows.observations.origin.offset
        n_rows, weights = rows.observations.n_rows, rows.observations.weights
        responses = np.zeros((n_rows, len(self.groups)), order="F")
        for column, positions in zip(responses.T, self.groups, strict=True):
            # Unequal values keep two rows of a group from cancelling each other's residuals.
            values = np.exp(np.arange(len(positions)) / len(positions))
            inside = (positions >= offset) & (positions < offset + n_rows)
            own = positions[inside] - offset
            roots = 1.0 if weights is None else np.sqrt(weights[own], dtype=np.float64)
            with np.errstate(divide="ignore", invalid="ignore"):
                column[own] = values[inside] / roots
        return responses


def _products(
    model: FittedModel,
    indicators: _Indicators,
    fits: Sequence[FittedModel],
    basis: Floats,
    rows: MemoryRows,
    _groups: object,
) -> Floats:
    """For each indicator, r'We for its residuals r, and then Z'WZ times its row of `basis`."""
    sums = np.zeros((len(fits), 1 + basis.shape[1]))
    responses, weights = indicators(rows), rows.weights()
    roots = np.ones(rows.n_used) if weights is None else np.sqrt(weights)
    # A row of weight 0 may have a level that was not fitted, and so NaN for its results.
    residuals = np.nan_to_num(roots * rows.evaluate(model, "residuals")[:, 0] / model.response_unit)
    for j, fit in enumerate(fits):
        own = rows.replace(response=responses[:, j]).evaluate(fit, "residuals")[:, 0]
        sums[j, 0] = np.nan_to_num(roots * own) @ residuals
    for part in rows.parts() if basis.size else ():
        z = roots[part, None] * rows.evaluate(model, "whitened", rows.positions(part))
        z = np.nan_to_num(z, copy=False)
        sums[:, 1:] += (basis @ z.T) @ z
    return sums
