"""The core's routines, on small dense matrices."""

from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Numbers
from perpend._engine.options import core_options


def view(matrix: Numbers, responses: Floats | None = None) -> _core.Data:
    """The core's view of a design that gets no intercept."""
    return _core.view(len(matrix), (matrix,), responses, None, False, False, None, None)


def row_norms(matrix: Floats) -> Floats:
    """The norm of each row, even where its square is out of range."""
    if not matrix.size:
        return np.zeros(len(matrix))
    with np.errstate(over="ignore", under="ignore"):
        norms: Floats = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    if not 1e-140 < norms.min() <= norms.max() < 1e140:
        extreme = ~((norms > 1e-140) & (norms < 1e140))
        norms[extreme] = np.hypot.reduce(matrix[extreme], axis=1, initial=0.0)
    return norms


def norm(vector: Floats) -> float:
    """The norm of a vector, even where its square is out of range."""
    return float(row_norms(vector[None, :])[0])


class Columns(NamedTuple):
    """Which columns of a matrix are independent, from left to right."""

    kept: list[int]
    aliased: list[int]
    #: A vector that the matrix sends to zero for each aliased column, with 1 in that column's row.
    null_space: Floats


def independent_columns(matrix: Floats, tolerance: float | None = None) -> Columns:
    """Apply the rank rule to a matrix, whatever the units of its rows and of its columns."""
    n_rows, n_columns = matrix.shape
    if matrix.size == 0:
        return Columns([], list(range(n_columns)), np.eye(n_columns))
    options = core_options("qr", tolerance, False, False)
    balanced = np.ldexp(matrix, -np.frexp(np.abs(matrix).max(axis=1))[1][:, None])
    solution = _core.solve(view(balanced, np.zeros(n_rows)), options, 1)
    return Columns(*split_columns(solution), _core.null_space(solution))


def split_columns(solution: _core.SolveResult) -> tuple[list[int], list[int]]:
    """The positions of the kept predictors, and of the aliased ones."""
    order = solution.model.order
    rank, lost = solution.dependencies.shape
    return order[:rank], order[len(order) - lost :]


def singular_values(solution: _core.SolveResult) -> Floats:
    """Those of the weighted design that are not zero, each to 12 digits or more."""
    frame, rank = solution.model.scaling, len(solution.triangle)
    scale = frame.scale[: len(solution.coef)]
    if rank > 32 and scale.max() < 1e3 * scale.min():
        # LAPACK is faster, but its errors are relative to the largest value.
        values: Floats = np.linalg.svdvals(_core.compress(solution) / scale)[:rank]
        if values[0] < 1e3 * values[-1]:
            return values / frame.root_weight_scale
    return _core.singular_values(solution)


def residuals(matrix: Floats, responses: Floats) -> Floats:
    """What is left of each column of `responses` by least squares on `matrix`."""
    data = view(matrix, responses)
    solution = _core.solve(data, core_options("auto", None, False, False), 0)
    return _core.evaluate(solution.model, data, "residuals", 0)


def triangle(matrix: Floats, threads: int) -> Floats:
    """The R of a QR factorization."""
    request = _core.Pass(kind=_core.PassKind.triangle)
    return _core.run_pass(
        request, _core.unscaled_model(matrix.shape[1]), view(matrix), threads
    ).values


def long_sum(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The rounded sum, and exactly what rounding took from it."""
    total = left + right
    from_right = total - left
    return total, (left - (total - from_right)) + (right - from_right)


def long_product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Two matrices whose sum is ``left @ right`` to about 32 digits."""
    depth, width = right.shape
    model = _core.unscaled_model(depth + width).replace(
        order=list(range(depth + width)),
        coef=_core.TwoFloats(high=right, low=np.zeros_like(right)),
        basis=_core.OrthonormalBasis(inverse=np.eye(depth)),
    )
    high = _core.evaluate(model, view(left), "fitted", 0)
    return high, -_core.evaluate(model, view(left, high), "residuals", 0)
