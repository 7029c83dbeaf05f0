"""A solved least-squares problem, in the user's units.

The core scales and shifts every column. This module and its neighbours undo that, so that no higher
layer has to know of it.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.absorbed import AbsorbedEffects
from perpend._engine.model import FittedModel
from perpend._engine.null_space import NullSpace

#: Columns that score above this under the rank rule differ by more than float32's rounding.
NEARLY_DEPENDENT = 2.0**-23
#: A dependence that was rounded to float32 scores no lower than this.
_FLOAT32_FLOOR = 2.0**-29
#: Beyond this ratio, the rounding of the heavy rows says nothing of the light ones' residuals.
_UNEVEN_WEIGHTS = 2.0**52


class WeightTotals(NamedTuple):
    """A summary of the positive weights. Without weights, each row has weight 1."""

    num_rows: int
    sum: float
    sum_of_logs: float
    least: float
    greatest: float

    @classmethod
    def from_core(cls, record: _core.WeightTotals) -> "WeightTotals":
        """The totals that a record of the core holds."""
        return cls._make(_WEIGHT_FIELDS(record))

    def to_core(self) -> _core.WeightTotals:
        """The same totals as a record of the core."""
        return _core.WeightTotals(**self._asdict())


_WEIGHT_FIELDS = attrgetter(*WeightTotals._fields)


class ResponseResults(NamedTuple):
    """The results that differ between responses, with a last axis for these."""

    coef: Floats
    residual_norm: Floats
    #: The last two are empty if the settings asked for no inference.
    explained_norm: Floats
    rounding_norm: Floats


class SolvedSystem:
    """The solution of a design for its responses. Most members describe the first response."""

    def __init__(self, record: _core.SolveResult) -> None:
        self.record = record
        # One call fetches them all, since each call costs as much as a tiny fit's arithmetic.
        (
            self.coef,
            self.rank,
            self.accurate,
            self.residual_norm,
            self.n_positive_weights,
            self.least_independence,
            self.rounding_norm,
            self.unit_errors,
        ) = _core.key_results(record)

    def __reduce__(self) -> tuple[Any, ...]:
        return SolvedSystem, (self.record,)

    @property
    def route(self) -> str:
        """The factorization that was used: ``"cholesky"``, ``"qr"`` or ``"svd"``."""
        return self.record.method.name

    @property
    def extreme_weights(self) -> bool:
        """Whether the weights hide columns that are independent without them."""
        return self.record.extreme_weights

    @property
    def explained_norm(self) -> float:
        """The norm of the fitted values, about their mean if the columns span a constant."""
        return float(self.record.inference.explained_norm[0])

    @property
    def responses(self) -> ResponseResults:
        """The results of every response."""
        record, statistics = self.record, self.record.inference
        norms = record.residual_norm, statistics.explained_norm, statistics.rounding_norm
        return ResponseResults(record.coef, *norms)

    @lazy
    def weights(self) -> WeightTotals:
        """A summary of the positive weights."""
        return WeightTotals.from_core(self.record.weight_totals)

    @lazy
    def kept(self) -> list[int]:
        """The positions of the independent columns."""
        return linalg.split_columns(self.record)[0]

    @lazy
    def null_space(self) -> NullSpace:
        """The dependencies among the columns."""
        return NullSpace(self.record)

    @lazy
    def model(self) -> FittedModel:
        """The coefficients and the basis, for passes over rows."""
        return FittedModel(self.record.model, len(self.coef), self.record.fingerprint)

    @lazy
    def absorbed(self) -> AbsorbedEffects | None:
        """The absorbed effects, if there are any. All other members then describe the slopes."""
        return None if self.record.absorbed is None else AbsorbedEffects(self.record)

    @lazy
    def basis_noise(self) -> float:
        """The relative size below which a quantity in the basis is indistinguishable from 0."""
        return 16 * self.record.inference.basis_error + 2.0**-46

    @lazy
    def constant(self) -> Floats | None:
        """The direction of a column of ones in the basis, if the columns span one."""
        constant = self.record.inference.constant
        return constant if len(constant) else None

    @lazy
    def loadings(self) -> Floats:
        """The loadings of the coefficients, with zeros for the aliased ones."""
        scaling, kept = self.record.model.scaling, self._kept_index
        loadings = np.zeros((len(self.coef), self.rank))
        loadings[kept] = self._inverse() * scaling.root_weight_scale * scaling.scale[kept, None]
        return loadings

    def coordinates(self, centred: bool) -> Floats:
        """The fitted values in the basis. If `centred`, their mean is taken off where it can be."""
        statistics = self.record.inference
        coordinates: Floats = statistics.effects[:, 0]
        if not centred and self.constant is not None:
            coordinates = coordinates + statistics.mean_effects[0] * self.constant
        return coordinates * self.model.response_unit

    def for_response(self, position: int, fingerprint: int = 0) -> "SolvedSystem":
        """The solution of one response alone, whose rows have the given fingerprint."""
        record = _core.select_response(self.record, position)
        return SolvedSystem(record.replace(fingerprint=fingerprint))

    def with_accuracy(self, accurate: bool) -> "SolvedSystem":
        """The same solution, with another verdict on its accuracy."""
        return SolvedSystem(self.record.replace(accurate=accurate))

    def rounding_norm_of(self, coef: Floats) -> float:
        """The residual norm that rounding the inputs could leave with other coefficients."""
        response = float(self.record.norms[len(coef)]) * self.model.response_unit
        return 2.0**-52 * (response + float(np.abs(coef) @ self.column_norms))

    def least_norm_cancels(self, coef: Floats | None = None, residual_norm: float = 0.0) -> bool:
        """Whether the terms of the least-norm coefficients are so large that rounding them to
        float64 spoils the fit, where those of the kept columns would not.

        The arguments are those of a fit under constraints. An inaccurate fit has its own warning.
        """
        record, size = self.record, len(self.coef)
        # The shortcut for wide designs keeps no norms. It needs well-conditioned rows.
        if self.rank == size or not self.accurate or len(record.norms) <= size:
            return False
        shortest = record.coef if coef is None else coef[:, None]
        scaling, count = record.model.scaling, record.coef.shape[1]
        responses, scale = record.norms[size : size + count], scaling.scale[size : size + count]
        with np.errstate(all="ignore"):
            terms = record.norms[:size] @ np.abs(shortest / scaling.scale[:size, None] * scale)
        kept = responses + record.norms[self.kept] @ np.abs(record.model.coef.high[:, :count])
        residuals = np.fmax(record.residual_norm, residual_norm) * scale * scaling.root_weight_scale
        # A perfect fit has no residuals to judge by, and may lose 6 digits of the response.
        allowed = np.where(residuals > 2.0**-52 * kept, 2.0**42 * residuals, 2.0**20 * responses)
        return bool((terms > np.maximum(allowed, 16 * kept)).any())

    def is_rounding(self, norm: float) -> bool:
        """Whether a vector of this weighted norm could be rounding noise in the response."""
        if norm > self.rounding_norm:
            return False
        evenness = self.weights.least / self.weights.greatest
        return bool(norm <= rounding_limit(self.rounding_norm, evenness))

    # Conditioning

    @property
    def least_kept_independence(self) -> float:
        """The lowest score of a kept column under the rank rule."""
        if self.rank == len(self.coef):
            return self.least_independence
        return float(self.record.independence[self.kept].min(initial=np.inf))

    @property
    def column_scales(self) -> Floats:
        """A power of two for each predictor that brings it near 1, and its squares within range."""
        return self.record.model.scaling.scale[: len(self.coef)]

    @property
    def column_norms(self) -> Floats:
        """The weighted norm of each predictor."""
        norms: Floats = self.record.norms[: len(self.coef)] / self.column_scales
        return norms / self.record.model.scaling.root_weight_scale

    def singular_values(self, n_rows: int, centred: bool = False) -> Floats:
        """Those of the weighted design, largest first. `centred` takes an intercept out first."""
        found = _core.singular_values(self.record, centred)
        return np.pad(found, (0, min(n_rows, len(self.coef) - centred) - len(found)))

    def unit_columns(self) -> Floats:
        """A small matrix with the Gram matrix of the kept columns, weighted and of unit length."""
        columns: Floats = _core.compress(self.record)[:, self._kept_index] / self._kept_norms
        return columns

    def centred_unit_columns(self) -> Floats:
        """The same columns in the basis, less their means if the columns span a constant."""
        centred: Floats = self._centred(self.record.triangle) / self._kept_norms
        return centred

    def unit_loadings(self) -> Floats:
        """The loadings of the kept coefficients, had their columns unit length."""
        return self._inverse() * self._kept_norms[:, None]

    def near_dependencies(self) -> list[list[int]]:
        """Sets of kept columns that are almost dependent once centred.

        Centring keeps a large offset, as of a timestamp, from counting.
        """
        if self.least_independence > NEARLY_DEPENDENT:
            return []
        independence = self.record.independence[self.kept]
        suspects = np.flatnonzero(independence <= NEARLY_DEPENDENT)
        if not len(suspects):
            return []
        spreads = linalg.row_norms(self._centred(self.record.triangle).T)
        basis, found = self.record.model.basis, []
        for j in suspects:
            axis = basis.correction[:, j] if len(basis.correction) else None
            terms = np.abs(basis.inverse[:, j] if axis is None else basis.inverse @ axis) * spreads
            # What float32 left of an exact dependence grows with the columns' offsets.
            if terms.sum() > (1e4 if independence[j] >= _FLOAT32_FLOOR else 1e7):
                found.append([self.kept[i] for i in np.flatnonzero(terms > 1e-3 * terms.max())])
        return found

    @property
    def _kept_index(self) -> slice | list[int]:
        """Selects the kept columns, without a copy if that is all of them."""
        return slice(self.rank) if self.rank == len(self.coef) else self.kept

    @lazy
    def _kept_norms(self) -> Floats:
        """The norms of the kept columns or, with absorbed effects, of their within parts."""
        if self.absorbed is None:
            return self.record.norms[self._kept_index]
        return linalg.row_norms(_core.compress(self.record)[:, self._kept_index].T)

    def _inverse(self) -> Floats:
        """The map from the basis to the scaled coefficients of the kept columns."""
        model = self.record.model
        inverse, correction = _core.unshifted_inverse(model), model.basis.correction
        return inverse @ correction if len(correction) else inverse

    def _centred(self, columns: Floats) -> Floats:
        constant = self.constant
        return columns if constant is None else columns - np.outer(constant, constant @ columns)


def rounding_limit(rounding_norm: Any, evenness: Any) -> Any:
    """The greatest norm that counts as noise, given the least weight over the greatest."""
    return rounding_norm * np.sqrt(np.minimum(1.0, _UNEVEN_WEIGHTS * evenness))
