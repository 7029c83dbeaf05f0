"""The bare solver."""

from functools import partial
from typing import Any

import numpy as np

from perpend._api.pipeline import solve_freely, solve_within
from perpend._base.arrays import Floats
from perpend._base.checks import flag
from perpend._base.errors import InputError
from perpend._base.frozen import Frozen, lazy
from perpend._base.limits import MAX_COLUMNS
from perpend._data.sparse import is_sparse
from perpend._data.specification import Roles, Specification
from perpend._engine.bounded import Optimum
from perpend._engine.model import FittedModel
from perpend._engine.observe import observe_float_arrays
from perpend._engine.reading import with_rows
from perpend._engine.rows import Rows, rows_to_fit
from perpend._engine.settings import MethodName, Settings, read_settings
from perpend._engine.sparse_factor import SparseSystem, solve_by_sparse_factor
from perpend._engine.system import SolvedSystem
from perpend._inference.constraints.region import Region
from perpend._inference.constraints.region_reading import read_bounds


class Solution(Frozen):
    """The result of `solve`. With a 2-D `y`, each member has a last axis for its columns.

    Attributes
    ----------
    coef
        The least-squares coefficients of least norm.
    rank
        The number of independent columns of X.
    """

    coef: Floats
    rank: int
    _rows: Rows
    _system: SolvedSystem

    def __init__(self, rows: Rows, system: SolvedSystem, vector: bool) -> None:
        members = self.__dict__
        members["_rows"] = rows
        members["_system"] = system
        members["coef"] = system.coef if vector else system.responses.coef
        members["rank"] = system.rank

    def __reduce__(self) -> tuple[Any, ...]:
        return Solution, (self._rows, self._system, self.coef.ndim == 1)

    def __repr__(self) -> str:
        return f"Solution(coef={self.coef!r}, rank={self.rank}, method={self.method!r})"

    @property
    def _residual_norms(self) -> Floats:
        return self._system.responses.residual_norm

    @property
    def _model(self) -> FittedModel:
        return self._system.model

    @lazy
    def rss(self) -> float | Floats:
        """The weighted sum of the squared residuals."""
        with np.errstate(over="ignore"):
            squares = self._residual_norms**2
        return float(squares[0]) if self.coef.ndim == 1 else squares

    @lazy
    def residuals(self) -> Floats:
        """``y - X @ coef``, unweighted. It reads X and y again, so they must be unchanged."""
        values = self._rows.in_memory("residuals").evaluate_unchanged(self._model, "residuals")
        return values[:, 0] if self.coef.ndim == 1 else values

    @lazy
    def singular_values(self) -> Floats:
        """Those of X after weighting, largest first. Those after the first `rank` are 0."""
        return self._system.singular_values(self._rows.counts.n_used)

    @property
    def method(self) -> str:
        """The route taken: ``"cholesky"``, ``"qr"``, ``"svd"`` or ``"sparse_cholesky"``."""
        return self._system.route


class SparseSolution(Solution):
    """A solution by a sparse factor."""

    _sparse: SparseSystem

    def __init__(self, system: SparseSystem) -> None:
        coef = system.coef[:, 0] if system.has_vector_response else system.coef
        coef.setflags(write=False)
        self.__dict__.update(_sparse=system, coef=coef, rank=system.rank)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseSolution, (self._sparse,)

    @property
    def _residual_norms(self) -> Floats:
        return self._sparse.residual_norms

    @lazy
    def residuals(self) -> Floats:
        """``y - X @ coef``, unweighted."""
        return self._sparse.residuals[:, 0] if self.coef.ndim == 1 else self._sparse.residuals

    @lazy
    def singular_values(self) -> Floats:
        """Those of X after weighting, largest first. They take a dense factor."""
        if self._sparse.design is None:
            raise InputError(
                f"singular_values needs a dense factor, whose limit is {MAX_COLUMNS:,} columns: "
                "scipy.sparse.linalg.svds finds a few of them"
            )
        return _solve(self._sparse.design.rows(), self._sparse.design.settings).singular_values

    @property
    def method(self) -> str:
        """The route taken."""
        return "sparse_cholesky"


class BoundedSolution(Solution):
    """A solution within bounds. Its `rank` and `singular_values` are those of all of X."""

    _optimum: Optimum

    def __init__(self, rows: Rows, system: SolvedSystem, vector: bool, optimum: Optimum) -> None:
        members = self.__dict__
        members["_rows"] = rows
        members["_system"] = system
        members["_optimum"] = optimum
        members["rank"] = system.rank
        members["coef"] = coef = optimum.coef[:, 0] if vector else optimum.coef
        coef.setflags(False)  # type: ignore[call-arg]

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundedSolution, (self._rows, self._system, self.coef.ndim == 1, self._optimum)

    @property
    def _residual_norms(self) -> Floats:
        return self._optimum.residual_norm

    @property
    def _model(self) -> FittedModel:
        return self._optimum.model(self._system)


def solve(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    bounds: Any = None,
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Solution:
    """Minimise ``sum(weights * (y - X @ coef) ** 2)``, adding no intercept.

    If the columns are dependent, or outnumber the rows, the solution is the one of least norm.

    Parameters
    ----------
    X
        An n × p array or table of numbers. It is read in place, whatever its layout. A Dask
        array or data frame is reduced where its chunks are, and then gives no `residuals`.
    y
        A vector, or an n × k array of several responses.
    weights
        A non-negative weight for each row.
    bounds
        ``(lower, upper)`` for the coefficients. Each is a number, a vector, a mapping from column
        names, or None: ``(0, np.inf)`` gives non-negative least squares. If the solution of least
        norm breaks them, the result is one in which dependent columns are at a bound or at 0.
    method
        ``"auto"`` uses Cholesky QR where the factor proves it safe, and Householder QR elsewhere.
        ``"qr"`` and ``"svd"`` start from Householder QR. All three are refined to 14 digits.
    rank_tol
        A column is dependent if changing the data by this relative amount could make it so. The
        default, ``2**-46``, allows for rounding alone.
    threads
        The default is the least of the CPU affinity, the cgroup quota and ``OMP_NUM_THREADS``.
        The result does not depend on it. For Dask it counts the threads of each task.
    progress
        Whether a long pass over files or chunks shows a bar, in a terminal or a notebook.

    Raises
    ------
    InputError
        If a value is missing or infinite, a weight is negative, or the shapes disagree.
    RankError
        If a sparse X of over 20,000 columns has more than 32 dependencies, or an unclear one.
    MemoryError
        If the factor would not fit in memory.

    Examples
    --------
    >>> import perpend
    >>> perpend.solve([[1, 0], [1, 1], [1, 2]], [1, 3, 5]).coef
    array([1., 2.])
    """
    settings = read_settings(method, rank_tol, threads, "min_norm", inference=False)
    work = _solve if bounds is None else partial(_solve_within, bounds)
    # A specification would add a tenth to the time of a tiny problem.
    if observations := observe_float_arrays(X, y, weights, False, True):
        return work(rows_to_fit(observations, settings), settings)
    if isinstance(X, str):
        raise TypeError("X must be an array or a table, not text: ols takes formulas")
    tries_sparse = bounds is None and is_sparse(X)
    if tries_sparse and (system := solve_by_sparse_factor(X, y, weights, settings)):
        return SparseSolution(system)
    progress = flag("progress", progress)
    specification = Specification(
        None, X, Roles(y, weights), intercept=False, several_responses=True, progress=progress
    )
    return with_rows(specification, settings, work)


def _solve(rows: Rows, settings: Settings) -> Solution:
    return Solution(rows, solve_freely(rows, settings), rows.has_vector_response)


def _solve_within(bounds: Any, rows: Rows, settings: Settings) -> Solution:
    lower, upper = read_bounds(bounds, rows.encoding)
    system, optimum = solve_within(rows, Region(rows.encoding.names, lower, upper), settings)
    if system.rank < len(lower) and system.accurate:
        shortest = system.responses.coef
        allowed = ((lower[:, None] <= shortest) & (shortest <= upper[:, None])).all(axis=0)
        optimum.coef[:, allowed] = shortest[:, allowed]
    return BoundedSolution(rows, system, rows.has_vector_response, optimum)
