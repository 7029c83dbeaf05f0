"""Sums of products in three floats, which stand in for rows that are read only once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Positions
from perpend._engine import inherited_error
from perpend._engine.settings import Settings, core_options
from perpend._engine.system import SolvedSystem, WeightTotals

#: The sums give 11 digits of a residual norm down to this share of `SolvedSystem.rounding_norm`.
_LEAST_RESOLVED = 2.0**-8


class Products(NamedTuple):
    """A Gram matrix: entry i, j is the parts' sum times 2 ** (exponents[i] + exponents[j])."""

    #: Three upper triangles, largest first.
    parts: tuple[Floats, ...]
    exponents: Positions


class LongSums(NamedTuple):
    """The products of the predictors, one response and, without an intercept, a column of ones."""

    record: _core.LongSums
    #: See `inherited_error`. It is None unless some rows came from a pickle of release 0.2.
    inherited: Floats | None = None

    @classmethod
    def from_products(
        cls,
        intercept: bool,
        weighted: Products,
        unweighted: Products | None,
        weights: WeightTotals,
        inherited: Floats | None,
    ) -> LongSums:
        """The sums that have these parts."""
        record = _core.LongSums(
            shape=_shape(len(weighted.exponents) - (1 if intercept else 2), intercept),
            weighted=_gram(weighted),
            unweighted=_core.LongGram() if unweighted is None else _gram(unweighted),
            weight_totals=weights.to_core(),
        )
        return cls(record, inherited)

    @classmethod
    def from_factor(
        cls,
        intercept: bool,
        scaling: _core.ColumnScaling,
        triangle: Floats,
        leftover_squares: Floats,
        weights: WeightTotals,
    ) -> LongSums:
        """The sums of a QR factor, which keep a record of its rounding."""
        factor = _core.QrFactor(
            shape=_shape(len(triangle), intercept),
            scaling=scaling,
            triangle=triangle,
            leftover_squares=leftover_squares,
            weight_totals=weights.to_core(),
        )
        return cls(_core.sums_of_factor(factor), inherited_error.of_factor(factor))

    @property
    def weights(self) -> WeightTotals:
        """A summary of the positive weights."""
        return WeightTotals.from_core(self.record.weight_totals)

    def products(self, weighted: bool) -> Products | None:
        """The weighted products, or those without the weights if there are any weights."""
        gram = self.record.weighted if weighted else self.record.unweighted
        parts = gram.products.high, gram.products.middle, gram.products.low
        return Products(parts, gram.exponents) if len(gram.exponents) else None

    def merge(self, later: LongSums) -> LongSums:
        """The sums of the rows of both."""
        inherited = inherited_error.merge(self.inherited, later.inherited)
        return LongSums(_core.merge_sums(self.record, later.record), inherited)

    def reordered(self, order: list[int]) -> LongSums:
        """The sums that the same rows give with their predictors in another order."""
        if order == sorted(order):
            return self
        inherited = None if self.inherited is None else self.inherited[[*order, -1]]
        return LongSums(_core.reordered(self.record, order), inherited)

    def solve(self, settings: Settings) -> SolvedSystem:
        """Run the ordinary solver, whose passes the sums answer."""
        record = _core.solve_sums(self.record, core_options(settings), settings.threads)
        system = SolvedSystem(record)
        if self.inherited is not None:
            return inherited_error.allow_for(self.inherited, system, settings)
        return system.with_accuracy(False) if _hides_residuals(system) else system


def _hides_residuals(system: SolvedSystem) -> bool:
    """Whether very uneven weights leave residuals that count, but that the sums cannot resolve."""
    least = _LEAST_RESOLVED * system.rounding_norm
    has_residuals = system.n_positive_weights > system.rank
    return has_residuals and system.residual_norm < least and not system.is_rounding(least)


def _shape(num_predictors: int, intercept: bool) -> _core.DataShape:
    return _core.DataShape(
        num_predictors=num_predictors,
        num_responses=1,
        intercept=intercept,
        ones_column=not intercept,
    )


def _gram(products: Products) -> _core.LongGram:
    high, middle, low = products.parts
    parts = _core.ThreeFloats(high=high, middle=middle, low=low)
    return _core.LongGram(products=parts, exponents=np.asarray(products.exponents, np.int64))
