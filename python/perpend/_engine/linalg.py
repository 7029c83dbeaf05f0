"""Linear algebra on small dense matrices, with the core's range and precision."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend import _core
from perpend._base.arrays import Floats, Numbers
from perpend._engine.settings import Settings, core_options

#: The R of a QR factorization of a matrix, on a number of threads.
triangle = _core.triangle
#: Two matrices whose sum is the product of the arguments, to about 32 digits.
long_product = _core.long_product
#: M, where M + M' sums the products of columns that are near in time, under Bartlett's kernel.
lagged_products = _core.lagged_products

_BY_QR = Settings("qr", inference=False)
#: A sum within this share of its terms is zero.
CANCELLED = 2.0**-42
#: Rounding moves no eigenvalue of a Gram matrix by this share of its trace.
_GRAM_NOISE = 1e-10


def view(matrix: Numbers, responses: Floats | None = None) -> _core.Data:
    """The core's view of a design that gets no intercept."""
    return _core.view(len(matrix), (matrix,), responses, None, False, False, None, None)


def fingerprint(values: Numbers, threads: int) -> int:
    """A hash of every value and its place."""
    return _core.fingerprint(view(values), threads)


def row_norms(matrix: Floats) -> Floats:
    """The norm of each row, even where its square is out of range."""
    if not matrix.size:
        return np.zeros(len(matrix))
    # einsum does not warn of squares out of range.
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    if not 1e-140 < norms[norms.argmin()] <= norms[norms.argmax()] < 1e140:
        extreme = ~((norms > 1e-140) & (norms < 1e140))
        norms[extreme] = np.hypot.reduce(matrix[extreme], axis=1, initial=0.0)
    return norms


def norm(vector: Floats) -> float:
    """The norm of a vector, even where its square is out of range."""
    return float(row_norms(vector[None, :])[0])


def exceeds(gram: Floats, least: float) -> bool:
    """Whether all eigenvalues are above `least`, by a Cholesky factor of the upper triangle."""
    shifted = gram.T.copy()
    shifted.ravel()[:: len(gram) + 1] -= least
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def clearly_exceeds(matrix: Floats, least: float) -> bool:
    """Whether the Gram matrix shows, beyond its rounding, all singular values above `least`."""
    gram = matrix.T @ matrix
    return exceeds(gram, least**2 + _GRAM_NOISE * gram.trace())


class ColumnRank(NamedTuple):
    """Which columns of a matrix are independent, from left to right."""

    kept: list[int]
    aliased: list[int]
    #: A vector that the matrix sends to zero for each aliased column, with 1 in that column's row.
    null_space: Floats


def independent_columns(matrix: Floats, tolerance: float = _BY_QR.rank_tol) -> ColumnRank:
    """Apply the rank rule to a matrix, whatever the units of its rows and of its columns."""
    n_rows, n_columns = matrix.shape
    if matrix.size == 0:
        return ColumnRank([], list(range(n_columns)), np.eye(n_columns))
    options = core_options(_BY_QR._replace(rank_tol=tolerance))
    balanced = np.ldexp(matrix, -_row_exponents(matrix))
    solution = _core.solve(view(balanced, np.zeros(n_rows)), options, 1)
    return ColumnRank(*split_columns(solution), _core.null_space(solution, False))


def _row_exponents(matrix: Floats) -> NDArray[np.intc]:
    """A column with the binary exponent of each row's largest entry."""
    exponents: NDArray[np.intc] = np.frexp(np.abs(matrix).max(axis=1, keepdims=True))[1]
    return exponents


def split_columns(solution: _core.SolveResult) -> tuple[list[int], list[int]]:
    """The positions of the kept predictors, and of the aliased ones."""
    order = solution.model.order
    rank, lost = solution.dependencies.shape
    return order[:rank], order[len(order) - lost :]


class GeneralSolution(NamedTuple):
    """One solution of some equations, and the null space of their matrix."""

    particular: Floats
    null_space: Floats


def solve_equations(matrix: Floats, targets: Floats) -> _core.SolveResult:
    """Solve consistent equations, for a vector of targets or for each column of a matrix."""
    return _core.solve(view(matrix, targets), core_options(_BY_QR), 1)


def general_solution(matrix: Floats, targets: Floats) -> GeneralSolution:
    """Solve consistent equations. An unknown that they fix is 0 in every null vector."""
    exponents = _row_exponents(matrix)
    matrix = np.ldexp(matrix, -exponents)
    solution = solve_equations(matrix, np.ldexp(targets[:, None], -exponents))
    null_space = _core.null_space(solution, False)
    kept, aliased = (np.array(part, np.intp) for part in split_columns(solution))
    # The factor's null vectors have its rounding times the condition number, where a solve has 0.
    rough = null_space[kept]
    if len(tied := np.flatnonzero(rough.any(axis=0))):
        refined = solve_equations(matrix[:, kept], -matrix[:, aliased[tied]]).coef
        null_space[np.ix_(kept, tied)] = np.where(rough[:, tied] == 0, 0, refined)
    return GeneralSolution(solution.coef[:, 0], null_space)


def residuals(matrix: Floats, responses: Floats) -> Floats:
    """The least-squares residuals of each column of `responses` on `matrix`."""
    data = view(matrix, responses)
    solution = _core.solve(data, core_options(Settings(inference=False)), 0)
    return _core.evaluate(solution.model, data, "residuals", 0)


def long_sum(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The rounded sum, and its exact rounding error."""
    total = left + right
    from_right = total - left
    return total, (left - (total - from_right)) + (right - from_right)


def cancelled_product(left: Floats, right: Floats) -> Floats:
    """The product, with 0 wherever its terms cancel to within rounding."""
    product = left @ right
    return np.where(np.abs(product) > CANCELLED * (np.abs(left) @ np.abs(right)), product, 0.0)
