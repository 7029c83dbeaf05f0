"""The dependencies among the columns of a design, and which functions they leave estimable."""

import numpy as np

from perpend import _core
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.frozen import lazy
from perpend._engine import linalg

#: A function is estimable if it misses each dependency by no more than this many slacks.
_SLACKS = 16.0


class NullSpace:
    """The directions in which the coefficients can move without changing the fit.

    Each aliased column has one. The *null components* of a function ``a @ coef`` are its changes
    along them, and it is estimable if all are zero. Each direction has some fixed length.
    """

    def __init__(self, record: _core.SolveResult) -> None:
        self._record = record
        self._kept, self.aliased = linalg.split_columns(record)
        self._scale = record.model.scaling.scale[: len(record.coef)]
        self._root_weight_scale = record.model.scaling.root_weight_scale

    def components(self, functions: Floats, loadings: Floats | None) -> Floats:
        """The null components of functions, with 0 for those that rounding could explain.

        The functions' unconstrained loadings say how much that is. Without them, some noise stays.
        """
        if not self.aliased:
            return np.empty((len(functions), 0))
        scaled = functions * self._scale
        on_kept = scaled[:, self._kept]
        if loadings is None:
            shares = np.abs(on_kept) / self._record.norms[self._kept]
            sizes = shares.max(axis=1, initial=0) * self._root_weight_scale
        else:
            sizes = linalg.row_norms(loadings)
        components = scaled[:, self.aliased] - on_kept @ self._record.dependencies
        return self._without_noise(components, sizes, self._record.slack)

    def plainly_estimable(self, data: _core.Data, threads: int) -> Flags:
        """Which rows keep every dependency beyond doubt. Unlike `components`, it copies no row."""
        record, kept = self._record, self._kept
        misses = _core.evaluate(self._dependency_model, data, "residuals", threads)
        # A row's sum over that of the columns' norms is at most the norm of its loadings.
        sums = _core.evaluate(self._sum_model, data, "fitted", threads)[:, 0]
        scale = self._scale[self.aliased]
        with np.errstate(all="ignore"):
            sizes = np.abs(sums) * scale[0] / record.norms[kept].sum()
            within = np.abs(misses) * scale <= np.outer(sizes, _SLACKS * record.slack)
        return np.asarray(within.all(axis=1) & np.isfinite(sizes))

    def removal_components(self, columns: list[int]) -> tuple[list[int], Floats]:
        """The kept ones of some columns, and the null components of their coefficients.

        The directions of the aliased ones among the columns are left out, as zeros.
        """
        places = self._places[columns]
        rows = places[places < len(self._kept)]
        kept = [self._kept[row] for row in rows]
        components = -self._scale[kept, None] * self._record.dependencies[rows]
        components[:, places[places >= len(self._kept)] - len(self._kept)] = 0
        sizes = self._record.inference.unit_errors[kept]
        return kept, self._without_noise(components, sizes, self._record.slack)

    def snapped(self, functions: Floats, least_size: float) -> Floats:
        """The functions, moved onto each dependency that they miss only by rounding.

        Taking effects off a row leaves rounding that its loadings do not show. `least_size` is
        the norm of the loadings that would account for it.
        """
        exact = functions[:, self._kept] * self._scale[self._kept] @ self._record.dependencies
        given, scale = functions[:, self.aliased], self._scale[self.aliased]
        sizes = np.full(len(functions), least_size)
        misses = self._without_noise(given * scale - exact, sizes, self._record.slack)
        snapped = functions.copy()
        snapped[:, self.aliased] = np.where(misses == 0, exact / scale, given)
        return snapped

    def rounded_components(self, functions: Floats) -> Floats:
        """The null components, with 0 only where the terms of one cancel to within rounding."""
        if not self.aliased:
            return np.empty((len(functions), 0))
        return linalg.cancelled_product(functions * self._scale, self._directions)

    def exact_components(self, functions: Floats) -> Floats:
        """The null components in two-float arithmetic, with none taken for noise."""
        scaled, remainders = functions * self._scale, self._record.remainders
        if not (len(functions) and self.aliased):
            return np.zeros((len(functions), len(self.aliased)))
        components = linalg.long_product(scaled, self._directions)[0]
        # One float does not hold a weight such as 1/3.
        return components - scaled[:, self._kept] @ remainders if remainders.size else components

    def rounding_norms(self) -> Floats:
        """The weighted norm by which rounding may spoil each dependency; 0 if it was refined."""
        record = self._record
        if record.remainders.size:
            return np.zeros(len(self.aliased))
        terms = record.norms[self._kept] @ np.abs(record.dependencies) + record.norms[self.aliased]
        norms: Floats = 2.0**-53 * terms / self._scale[self.aliased] / self._root_weight_scale
        return norms

    def vectors(self) -> Floats:
        """The directions in the user's units, each with 1 in the row of its aliased column."""
        return _core.null_space(self._record, False)

    def mixed_vectors(self, mixing: Floats, leading: list[int]) -> Floats:
        """Combinations of the directions, each rescaled as its `leading` one is in `vectors`."""
        scale = self._scale[self.aliased]
        return linalg.cancelled_product(self.vectors(), mixing * scale[:, None] / scale[leading])

    def loose_coefficients(self) -> Flags:
        """Which coefficients can change without changing the fit."""
        flags = np.ones(len(self._scale), bool)
        flags[self._kept] = self._significant_weights(list(range(len(self.aliased)))).any(axis=1)
        return flags

    def relations(self, columns: list[int]) -> Floats:
        """For each of some aliased columns, the weights of the others in it, without noise."""
        weights = self._significant_weights((self._places[columns] - len(self._kept)).tolist())
        relations = np.zeros((len(self._scale), len(columns)))
        with np.errstate(over="ignore"):
            relations[self._kept] = weights * self._scale[self._kept, None] / self._scale[columns]
        return relations

    @lazy
    def _places(self) -> Positions:
        """Where each column stands in the list of the kept ones and then the aliased ones."""
        return np.argsort(self._kept + self.aliased)

    @lazy
    def _directions(self) -> Floats:
        return _core.null_space(self._record, True)

    @lazy
    def _dependency_model(self) -> _core.ScaledModel:
        return self._model_of_aliased(self._record.dependencies)

    @lazy
    def _sum_model(self) -> _core.ScaledModel:
        return self._model_of_aliased(np.ones((len(self._kept), 1)))

    def _model_of_aliased(self, coef: Floats) -> _core.ScaledModel:
        """The model whose targets are the first aliased columns, with these scaled coefficients."""
        model = self._record.model
        order = [*self._kept, *self.aliased, *range(len(self._scale), len(model.order))]
        return model.replace(order=order, coef=model.coef.replace(high=coef, low=0 * coef))

    def _significant_weights(self, which: list[int]) -> Floats:
        sizes = self._record.inference.unit_errors[self._kept] / self._scale[self._kept]
        weights = self._record.dependencies[:, which]
        significant = self._without_noise(weights, sizes, self._record.slack[which])
        # Among nearly dependent columns no one weight need be certain, though their sum is.
        return np.where(significant.any(axis=0), significant, weights)

    def _without_noise(self, components: Floats, sizes: Floats, slack: Floats) -> Floats:
        # A dependency is known only to within its slack, as a norm over the fitted rows.
        allowed = _SLACKS / self._root_weight_scale * slack
        return np.where(np.abs(components) > sizes[:, None] * allowed, components, 0.0)
