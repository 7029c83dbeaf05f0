"""The linear model."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from perpend import _core
from perpend._api.fit import Fit
from perpend._base.errors import InputError
from perpend._engine.observe import caller_namespace, is_source, observe
from perpend._engine.options import MethodName
from perpend._engine.rows import MemoryRows, Rows, report_inaccuracy
from perpend._inference.collinearity import NEARLY_DEPENDENT, report_collinearity
from perpend._inference.constraints import constrain, read_constraints
from perpend._inference.equations import Equations
from perpend._inference.estimate import Estimate
from perpend._inference.robust import Cluster, Cov, check_cov, covariance_of
from perpend._inference.settings import Collinear, Missing, Settings, WeightKind, read_settings

if TYPE_CHECKING:
    from perpend._engine.streamed import StreamedRows


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    names: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: float | None = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    constraints: Any = None,
    method: MethodName = "auto",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
    chunk_rows: int | None = None,
) -> Fit:
    """Fit a linear model by least squares, as ``ols(X, y)`` or as ``ols(formula, data)``.

    Parameters
    ----------
    X
        An array or table of numbers, or a formula such as ``"log(y) ~ x * C(g)"``. A formula runs
        Python, so it must be trusted.
    y
        The response or, after a formula, the table: pandas, polars, pyarrow, Dask or a dict, or
        files, as a path, a glob, a list of these, or a `File`.
    data
        The table for a formula, if given by keyword.
    intercept
        Whether to put ``Intercept`` before the columns of an array. In a formula, write ``0 +``.
    names
        The names of an array's columns. The default is a table's own, or ``x0``, ``x1``, …
    weights
        Non-negative weights, as a vector or the name of a column. A row of weight 0 is no
        observation, but still gets a fitted value and a residual.
    weight_kind
        ``"precision"``: row i has variance σ²/wᵢ. ``"frequency"``: it occurred wᵢ times.
    sigma
        A known noise level. Tests then use the normal and χ² distributions.
    cov
        ``"classical"``, ``"HC0"`` to ``"HC3"``, a `Cluster` or a `HAC`. Every table, test and
        interval of the fit uses it.
    missing
        Whether NaN, null and masked entries are an error or drop their rows. Infinity is always
        an error.
    collinear
        For a column that depends on earlier ones: ``"drop"`` gives it NaN and warns,
        ``"min_norm"`` gives the coefficients of least norm, and ``"raise"`` is a `RankError`.
    constraints
        Linear equalities, as ``"a + b = 1, c = 0"`` or as ``(C, d)`` for ``C @ coef = d``.
    method, rank_tol, threads, progress
        As for `solve`.
    chunk_rows
        Read files or a polars LazyFrame in chunks of this many rows. By default, only those too
        large to load are read in chunks. Such a fit, like one on Dask, has no per-row results.

    Examples
    --------
    >>> import perpend
    >>> fit = perpend.ols([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 6], names=["x"])
    >>> round(fit["x"].estimate, 4), round(fit["x"].p, 4)
    (0.8857, 0.0188)
    """
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma)
    if (y is None) == (data is None) or (data is not None and not isinstance(X, str)):
        raise TypeError("ols takes a design and a response, or a formula and a table")
    if type(cov) is not str or cov != "classical":
        check_cov(cov, settings.sigma)
    y = y if data is None else data
    groups = cov.labels if isinstance(cov, Cluster) else ()
    context = caller_namespace() if isinstance(X, str) else None
    if type(X) is not np.ndarray and is_source(X, y):
        from perpend._engine.sources import with_rows
        from perpend._sources.job import Job

        job = Job(X, y, weights, settings.threads, progress, chunk_rows)._replace(
            intercept=intercept,
            names=names,
            missing=missing,
            groups=groups,
            frequency=settings.frequency,
            context=context,
        )
        return with_rows(job, partial(_fit, settings=settings, constraints=constraints, cov=cov))
    if chunk_rows is not None:
        raise InputError("chunk_rows is for files and polars LazyFrames: these rows are in memory")
    observations = observe(
        X,
        y,
        intercept=intercept,
        names=names,
        weights=weights,
        missing=missing,
        groups=groups,
        context=context,
    )
    if settings.frequency:
        observations.check_counts()
    if observations.groups:
        cov = Cluster(*observations.groups)
    rows = MemoryRows(observations, settings.threads, ones_column=True)
    return _fit(rows, settings, constraints, cov)


def _fit(rows: "MemoryRows | StreamedRows", settings: Settings, constraints: Any, cov: Cov) -> Fit:
    equations = None
    if constraints is not None:
        equations = read_constraints(constraints, rows.encoding.names)
        # A constraint that identifies multiplies a dependency's error by coefficients of any size.
        options = settings.options.replace(dependencies=_core.DependencyPrecision.exact)
        settings = settings._replace(options=options)
    return assemble(rows, rows.solve(settings.options), settings, equations, cov)


def assemble(
    rows: Rows,
    solution: _core.SolveResult,
    settings: Settings,
    equations: Equations | None,
    cov: Cov,
) -> Fit:
    """Make the fit of a solution, wherever its rows are, and say what is wrong with it."""
    estimate = Estimate(rows, solution, settings)
    if not estimate.accurate:
        report_inaccuracy(solution)
    if equations is not None:
        estimate = constrain(estimate, equations)
    if estimate.least_independence <= NEARLY_DEPENDENT or estimate.rank < len(estimate.names):
        report_collinearity(estimate)
    return Fit(estimate, covariance_of(estimate, cov))
