"""Solves a sparse design by a sparse factor, where a dense one would be slower or too large."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import AccuracyWarning, InputError, RankError, warn
from perpend._base.limits import MAX_COLUMNS
from perpend._base.memory import usable_memory
from perpend._data.array_design import default_encoding
from perpend._data.observations import Observations, bad_value, column_title
from perpend._data.sparse import SparseRows, read_sparse
from perpend._data.specification import Roles, Specification
from perpend._engine.observe import observe
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings

#: The most multiply-adds of a factorization.
MAX_PRODUCTS = 2e12
#: The dense route takes as long for p columns as p³ times this many sparse multiply-adds.
_DENSE_PRODUCTS = 0.01
#: The passes over X take as long for each entry as this many sparse multiply-adds.
_ENTRY_PRODUCTS = 300
#: The memory of the core's work vectors, for each row and for each column.
_BYTES_PER_LINE = 200
_MEMORY_SHARE = 0.75


class KeptDesign(NamedTuple):
    """A copy of X and the weights, for the results that take a dense factor."""

    matrix: SparseRows
    weights: Floats
    settings: Settings

    def rows(self) -> MemoryRows:
        """The rows, with a response of zeros."""
        n_rows, encoding = len(self.matrix), default_encoding(self.matrix.width, False)
        observations = Observations(
            (self.matrix,), np.zeros(n_rows), self.weights, n_rows, encoding
        )
        return MemoryRows(observations, self.settings.threads)


class SparseSystem(NamedTuple):
    """What a sparse factor gives. The arrays have a last axis for the responses."""

    rank: int
    coef: Floats
    residuals: Floats
    residual_norms: Floats
    has_vector_response: bool
    #: None past the limit of a dense factor.
    design: KeptDesign | None


def solve_by_sparse_factor(X: Any, y: Any, weights: Any, settings: Settings) -> SparseSystem | None:
    """Solve for a SciPy matrix. None means that the dense route is faster, or has to decide."""
    if X.ndim != 2:
        return None
    has_dense_route = min(X.shape) <= MAX_COLUMNS
    if has_dense_route and (settings.method != "auto" or _products_saved(X, 1) <= 0):
        return None
    if settings.method != "auto":
        raise InputError(
            f"method={settings.method!r} makes a dense factor, whose limit is {MAX_COLUMNS:,} "
            f"columns, and X has {X.shape[1]:,}: leave method out"
        )
    matrix, rows = _read(X, y, weights, settings.threads)
    responses = rows.response().reshape(len(matrix), -1)
    given = rows.weights()
    weights = np.ones(len(matrix)) if given is None else given.copy()

    products = MAX_PRODUCTS
    if has_dense_route:
        products = min(products, _products_saved(X, responses.shape[1]))
    vectors = (_BYTES_PER_LINE + 32 * responses.shape[1]) * sum(matrix.shape)
    memory = _MEMORY_SHARE * usable_memory() - vectors
    if memory <= 0:
        raise _too_large(matrix, vectors)
    outcome, column, size, rank, coef, residuals, norms = _core.solve_sparse(
        matrix, responses, weights, settings.rank_tol, memory, products, settings.threads
    )
    if outcome != "solved" and has_dense_route:
        return None
    if outcome == "over_budget":
        raise _too_large(matrix, size + vectors) if size > memory else _too_slow(matrix)
    if outcome == "dependent":
        raise _unsettled_rank(column, weights)
    if outcome == "inaccurate":
        warn(rows.inaccuracy_warning, AccuracyWarning)
    kept = KeptDesign(deepcopy(matrix), weights, settings) if has_dense_route else None
    return SparseSystem(rank, coef, residuals, norms, rows.has_vector_response, kept)


def _read(X: Any, y: Any, weights: Any, threads: int) -> tuple[SparseRows, MemoryRows]:
    """Read X, and rows that hold y and the weights. Rows with X would name each of its columns."""
    matrix = read_sparse(X, "X")
    specification = Specification(None, np.empty((len(matrix), 0)), Roles(y, weights), True, True)
    rows = MemoryRows(observe(specification), threads)
    if len(bad := np.flatnonzero(~np.isfinite(matrix.values[: matrix.starts[-1]]))):
        entry, row = bad[0], int(matrix.rows_of_entries(bad[:1])[0])
        raise bad_value(column_title(f"x{matrix.columns[entry]}"), matrix.values[entry], row)
    rows.check_values()
    return matrix, rows


def _products_saved(X: Any, n_responses: int) -> float:
    """The most multiply-adds with which a sparse factor is the faster one."""
    n_rows, n_columns = map(float, X.shape)
    dense = _DENSE_PRODUCTS * min(n_rows, n_columns) ** 2 * n_columns
    return dense - _ENTRY_PRODUCTS * int(X.nnz) * n_responses


_FILL_ADVICE = (
    "A row with many entries fills the factor in, and so do rows that join columns at random: "
    "leave out or split the long rows, absorb categories with ols(..., absorb=), or use an "
    "iterative solver such as scipy.sparse.linalg.lsmr"
)


def _too_large(matrix: SparseRows, size: float) -> MemoryError:
    return MemoryError(
        f"the sparse factor of {matrix.width:,} columns needs at least {size / 2**30:.1f} GiB, "
        f"which is more than this machine can spare. {_FILL_ADVICE}"
    )


def _too_slow(matrix: SparseRows) -> InputError:
    return InputError(
        f"the sparse factor of {matrix.width:,} columns takes more than the limit of "
        f"{MAX_PRODUCTS:.0e} multiplications. {_FILL_ADVICE}"
    )


def _unsettled_rank(column: int, weights: Floats) -> RankError:
    subject = "some columns depend" if column < 0 else f"{column_title(f'x{column}')} depends"
    positive = weights[weights > 0]
    uneven = positive.min() < 1e-12 * positive.max()
    return RankError(
        f"{subject} on the others, or nearly. Past {MAX_COLUMNS:,} columns, solve finds the least "
        f"norm only for up to {_core.MOST_SPARSE_DEPENDENCIES} clear dependencies: drop the "
        "dependent columns, or add rows that fix them, such as a small multiple of the identity. "
        "If they are only nearly dependent, lower rank_tol"
        + (" or narrow the weights" if uneven else "")
    )
