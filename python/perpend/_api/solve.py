"""The bare solver."""

from typing import TYPE_CHECKING, Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.frozen import Frozen, lazy
from perpend._engine import linalg
from perpend._engine.observe import is_source, observe_bare
from perpend._engine.options import MethodName, core_options, thread_count
from perpend._engine.rows import MemoryRows, Rows, report_inaccuracy

if TYPE_CHECKING:
    from perpend._engine.streamed import StreamedRows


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
    _solution: _core.SolveResult

    def __init__(self, rows: Rows, solution: _core.SolveResult, vector: bool) -> None:
        headline = _core.headline(solution)
        members = self.__dict__
        members["_rows"] = rows
        members["_solution"] = solution
        members["coef"] = headline[0] if vector else solution.coef
        members["rank"] = headline[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Solution, (self._rows, self._solution, self.coef.ndim == 1)

    def __repr__(self) -> str:
        return f"Solution(coef={self.coef!r}, rank={self.rank}, method={self.method!r})"

    @lazy
    def rss(self) -> float | Floats:
        """The weighted sum of the squared residuals."""
        with np.errstate(over="ignore"):
            squares = self._solution.residual_norm**2
        return float(squares[0]) if self.coef.ndim == 1 else squares

    @lazy
    def residuals(self) -> Floats:
        """``y - X @ coef``, unweighted. It reads X and y again, so they must be unchanged."""
        rows = self._rows.in_memory("residuals")
        values = rows.evaluate_unchanged(
            self._solution.model, "residuals", self._solution.fingerprint
        )
        return values[:, 0] if self.coef.ndim == 1 else values

    @lazy
    def singular_values(self) -> Floats:
        """Of X after weighting, largest first. Those after the first `rank` are 0."""
        values = np.zeros(min(self._rows.n_used, len(self.coef)))
        values[: self.rank] = linalg.singular_values(self._solution)
        return values

    @property
    def method(self) -> str:
        """The route taken: ``"cholesky"``, ``"qr"`` or ``"svd"``."""
        return self._solution.method.name


def solve(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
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

    Examples
    --------
    >>> import perpend
    >>> perpend.solve([[1, 0], [1, 1], [1, 2]], [1, 3, 5]).coef
    array([1., 2.])
    """
    options = core_options(method, rank_tol, True, False)
    threads = 0 if threads is None else thread_count(threads)
    if type(X) is not np.ndarray and not isinstance(X, str) and is_source(X, y):
        from perpend._engine.sources import with_rows
        from perpend._sources.job import Job

        job = Job(X, y, weights, threads, progress, bare=True, intercept=False)
        return with_rows(job, lambda rows: _solve(rows, options))
    return _solve(MemoryRows(observe_bare(X, y, weights), threads), options)


def _solve(rows: "MemoryRows | StreamedRows", options: _core.SolveOptions) -> Solution:
    solution = rows.solve(options)
    if not solution.accurate:
        report_inaccuracy(solution)
    return Solution(rows, solution, rows.observations.response.ndim == 1)
