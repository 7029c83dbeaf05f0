"""The hat matrix, as an operator."""

import math
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.frozen import Frozen, lazy
from perpend._data.columns import read_numbers
from perpend._data.frames import Frame
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate

MAX_DENSE_ROWS = 10_000
_PURPOSE = "the hat matrix"
_COLUMNS_AT_ONCE = 256


class Hat(Frozen):
    """H = X (X'WX)⁺ X'W, which takes a response to its fitted values, and is never formed.

    Vectors are as long as the input. Their entries at dropped rows are ignored, and come out as
    NaN. With weights it is WH that is symmetric. Under constraints, H projects on the directions
    in which the fit is free to move.
    """

    # Makes NumPy leave `array @ hat` to __rmatmul__.
    __array_ufunc__ = None

    _estimate: Estimate
    _rows: MemoryRows

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__.update(_estimate=estimate, _rows=estimate.rows.in_memory(_PURPOSE))

    def __reduce__(self) -> tuple[Any, ...]:
        return Hat, (self._estimate,)

    def __repr__(self) -> str:
        return f"Hat(shape={self.shape}, rank={self._estimate.total_rank})"

    @property
    def shape(self) -> tuple[int, int]:
        """n × n."""
        return (self._rows.observations.n_rows,) * 2

    @lazy
    def diagonal(self) -> Floats:
        """The leverage of each row. With frequency weights, that of all its repeats together."""
        return self._rows.spread(self._estimate.per_row("leverage", _PURPOSE))

    @lazy
    def trace(self) -> float:
        """The sum of the diagonal, which is the rank to within rounding."""
        return float(np.nansum(self.diagonal))

    def __matmul__(self, vectors: Any) -> Floats:
        """Project a vector, or each column of a matrix, on the fitted space."""
        values = self._read(vectors)
        return self._rows.spread(project(self._estimate, values, self._rows.weights()))

    def __rmatmul__(self, vectors: Any) -> Floats:
        values = self._read(vectors if np.ndim(vectors) < 2 else np.transpose(vectors))
        result, weights = _on_basis(self._estimate, values, None).T, self._rows.weights()
        if self._estimate.absorbed is not None:
            result += on_effects(self._estimate, _per_weight(values, weights)).T
        return self._rows.spread((result if weights is None else result * weights).T).T

    def residual(self, vectors: Any) -> Floats:
        """Apply the residual maker, I − H, to a vector or to each column of a matrix."""
        values = self._read(vectors)
        return self._rows.spread(values - project(self._estimate, values, self._rows.weights()))

    def toarray(self) -> Floats:
        """Form the matrix, for up to 10,000 rows. Dropped rows and their columns are NaN."""
        rows = self._rows
        if self.shape[0] > MAX_DENSE_ROWS:
            raise InputError(
                f"the hat matrix is {self.shape[0]:,} × {self.shape[0]:,}, and toarray stops at "
                f"{MAX_DENSE_ROWS:,} rows: use hat @ v, or hat.diagonal"
            )
        basis = self._estimate.basis_times(None, _PURPOSE)
        weights = rows.weights()
        weighted = basis if weights is None else basis * weights[:, None]
        matrix = rows.spread(basis) @ rows.spread(weighted).T
        if self._estimate.absorbed is not None:
            for start in range(0, rows.n_used, _COLUMNS_AT_ONCE):
                columns = rows.positions(slice(start, start + _COLUMNS_AT_ONCE))
                units = np.eye(rows.n_used, len(columns), -start)
                matrix[:, columns] += rows.spread(on_effects(self._estimate, units))
        return matrix

    def _read(self, vectors: Any) -> Floats:
        observations = self._rows.observations
        paired = Frame({}, (), observations.n_rows, observations.origin.index).pair(vectors, "v")
        values = read_numbers(paired, "v")
        if values.ndim not in (1, 2) or len(values) != observations.n_rows:
            raise InputError(
                f"v has shape {values.shape}, but the fit has {observations.n_rows:,} rows"
            )
        used = np.asarray(self._rows.take(values), np.float64)
        for place in np.argwhere(~np.isfinite(used))[:1]:
            raise InputError(f"v is missing or infinite in row {self._rows.positions()[place[0]]}")
        return used


def project(estimate: Estimate, values: Floats, weights: Floats | None) -> Floats:
    """Hv for a vector v over the used rows, or for each column of a matrix."""
    projected = _on_basis(estimate, values, weights)
    return projected if estimate.absorbed is None else projected + on_effects(estimate, values)


def on_effects(estimate: Estimate, values: Floats) -> Floats:
    """The projection on the absorbed effects, to which the basis is orthogonal."""
    estimate.check_unchanged(_PURPOSE)
    rows = estimate.rows
    projected = rows.cells(_PURPOSE).project(values.reshape(len(values), -1), rows.threads)
    return projected.reshape(values.shape)


def _per_weight(values: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return values
    if values[weights == 0].any():
        raise InputError(
            "v @ hat needs v to be 0 in the rows of weight 0 when effects are absorbed: set it to 0"
        )
    return (values.T / np.where(weights > 0, weights, 1.0)).T


def _on_basis(estimate: Estimate, values: Floats, weights: Floats | None) -> Floats:
    """ZZ'Wv."""
    rows = estimate.rows.in_memory(_PURPOSE)
    # This power of two keeps the products with the weights within range.
    unit = math.ldexp(1.0, -math.frexp(estimate.system.weights.greatest)[1] // 2)
    columns = values.reshape(len(values), -1)
    amounts = np.zeros((estimate.rank, columns.shape[1]))
    for part in rows.parts():
        scaled = unit if weights is None else weights[part, None] * unit
        amounts += estimate.basis_rows(rows.positions(part), _PURPOSE).T @ (columns[part] * scaled)
    if not amounts.size:
        return np.zeros_like(values)
    projected = estimate.basis_times(amounts / unit, _PURPOSE)
    return projected.reshape(values.shape)
