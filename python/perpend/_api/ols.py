"""The linear model."""

from functools import partial
from typing import Any

from perpend._api.fit import Fit
from perpend._api.pipeline import fit_rows, response_or_table, specify
from perpend._data.known_errors import read_noise_cov, weighting
from perpend._engine.reading import with_correlated_rows, with_rows
from perpend._engine.settings import Collinear, MethodName, Missing, WeightKind, read_settings
from perpend._inference.covariance.kinds import Cov, check_cov, read_cov


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    names: Any = None,
    absorb: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: Any = None,
    noise_cov: Any = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    constraints: Any = None,
    bounds: Any = None,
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
        An array or table of numbers, a SciPy sparse array, or a formula such as
        ``"log(y) ~ x * C(g)"``. A formula runs Python, so it must be trusted.
    y
        The response or, after a formula, the table: pandas, polars, pyarrow, Dask or a dict, or
        files, as a path, a glob, a list of these, or a `File`.
    data
        The table for a formula, if given by keyword.
    intercept
        Whether to put ``Intercept`` before the columns of an array. In a formula, write ``0 +``.
    names
        The names of an array's columns. The default is a table's own, or ``x0``, ``x1``, …
    absorb
        Categories to absorb, which then have no coefficients and take the intercept's place: a
        vector of labels, the name of a column, or a list of these. A formula can also name them
        after a bar, as in ``"y ~ x | worker + state:year + firm[t]"``.
    weights
        Non-negative weights, as a vector or the name of a column. A row of weight 0 is no
        observation, but still gets a fitted value and a residual.
    weight_kind
        ``"precision"``: row i has variance σ²/wᵢ. ``"frequency"``: it occurred wᵢ times.
    sigma
        A known noise level, or each row's standard deviation as a vector or the name of a column.
        Tests then use the normal and χ² distributions, and `Fit.goodness_of_fit` checks the errors.
    noise_cov
        The n × n covariance of the noise, for generalised least squares on up to 10,000 rows. It
        is known up to a factor, or with ``sigma=1`` exactly.
    cov
        ``"classical"``, ``"HC0"`` to ``"HC3"``, a `Cluster`, a `HAC` or a `DriscollKraay`.
        Every table, test and interval of the fit uses it.
    missing
        Whether NaN, null and masked entries are an error or drop their rows. Infinity is always
        an error.
    collinear
        For a column that depends on earlier ones: ``"drop"`` gives it NaN and warns,
        ``"min_norm"`` gives the coefficients of least norm, and ``"raise"`` is a `RankError`.
    constraints
        Linear equalities and inequalities: text such as ``"a + b = 1, c >= 0"``, ``(C, d)`` for
        ``C @ coef = d``, or ``(C, lower, upper)``. `Fit.active` lists the inequalities that bind,
        and inference treats those as equalities.
    bounds
        ``(lower, upper)``, as for `solve`, for the coefficients other than an added intercept.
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
    if noise_cov is not None:
        noise_cov = read_noise_cov(noise_cov)
    weights, sigma, source = weighting(weights, sigma, noise_cov)
    settings = read_settings(method, rank_tol, threads, collinear, weight_kind, sigma, source)
    y = response_or_table(X, y, data, "ols takes a design and a response")
    kind = read_cov(cov, settings.sigma)
    specification = specify(
        X, y, weights, kind, intercept, False, progress, names, missing, chunk_rows, absorb
    )
    work = partial(fit_rows, kind, constraints, bounds)
    if noise_cov is not None:
        check_cov(kind, settings)
        return with_correlated_rows(specification, settings, noise_cov, work)
    return with_rows(specification, settings, work)
