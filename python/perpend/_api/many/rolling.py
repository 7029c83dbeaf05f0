"""One model for each window of rows."""

import datetime
from functools import partial
from typing import Any

import numpy as np

from perpend._api.label_arguments import label_variables
from perpend._api.many.faults import report_dependence, settle_accuracy
from perpend._api.many.fits import Fits
from perpend._api.many.partition import frame_of, observe_groups
from perpend._api.many.windows import WindowPlan, Windows
from perpend._api.pipeline import response_or_table, specify
from perpend._base.checks import whole_number
from perpend._base.errors import InputError
from perpend._base.memory import usable_memory
from perpend._base.wording import counted
from perpend._data.known_errors import weighting
from perpend._data.observations import Observations, label_name
from perpend._data.specification import Specification
from perpend._data.time_levels import time_key
from perpend._data.timeline import Timeline, WindowLength, find_windows
from perpend._engine.observe import observe
from perpend._engine.reading import with_table
from perpend._engine.rows import rows_to_fit
from perpend._engine.settings import Collinear, Missing, Settings, WeightKind, read_settings
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.kinds import Cov, read_cov

#: The most coefficients of a window. Each thread keeps up to 2√n triangles of this size.
MAX_WINDOW_COLUMNS = 500


def ols_rolling(
    X: Any,
    y: Any = None,
    *,
    window: int | datetime.timedelta | np.timedelta64 | None,
    min_rows: int | None = None,
    on: Any = None,
    by: Any = None,
    data: Any = None,
    intercept: bool = True,
    names: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    sigma: Any = None,
    cov: Cov = "classical",
    missing: Missing = "raise",
    collinear: Collinear = "drop",
    rank_tol: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Fits:
    """Fit a model to the window that ends at each row.

    The result has a fit for each input row, in the input's order, and ``fits[i]`` is the full `Fit`
    of row i's window. Each has 10 digits, whatever the rows outside it hold. A window that is too
    short or rank deficient gets a `Fits.status`, and stops no other.

    Parameters
    ----------
    X, y, data, intercept, names
        A design and a response, or a formula and a table, as for `ols`. A transform that learns
        from the rows, such as ``center``, is refused. Of files, a LazyFrame or a Dask data frame,
        the columns that are used are loaded into memory.
    window
        A number of rows, incomplete ones included; a ``timedelta``, for the times in
        (t − window, t] along `on`; or None, for all the rows so far.
    min_rows
        A window with fewer complete rows of positive weight has no fit. The default is `window` if
        that is a number of rows, and otherwise the number of coefficients.
    on
        The times or numbers that order the rows, as a vector or the name of a column. Unless
        `window` is a number of rows, tied rows share one window, which holds them all.
    by
        Groups that have windows of their own, as for `ols_by`.
    weights, weight_kind, sigma, missing, collinear, rank_tol, threads
        As for `ols`, in each window.
    cov
        As for `ols`. A robust `cov` fits the windows one at a time, which is far slower.
    progress
        Whether a long read of files shows a bar.

    Examples
    --------
    >>> import perpend
    >>> fits = perpend.ols_rolling([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], window=3)
    >>> fits.coef[:, 1].round(10).tolist()
    [nan, nan, 0.5, 1.0, 1.0]
    """
    weights, sigma, source = weighting(weights, sigma)
    settings = read_settings("auto", rank_tol, threads, collinear, weight_kind, sigma, source)
    y = response_or_table(X, y, data, "ols_rolling takes a design and a response")
    kind = read_cov(cov, settings.sigma)
    length, description = _read_window(window, on)
    if min_rows is not None:
        min_rows = whole_number("min_rows", min_rows, 1, length.rows or 2**62)
    specification = specify(
        X, y, weights, kind, intercept=intercept, progress=progress, names=names, missing=missing
    )
    if specification.absorbed:
        raise InputError(
            "windows cannot absorb effects: write a set with few levels as C(g) before the bar, or "
            "give each group its own windows with by"
        )
    groups = () if by is None else label_variables(by, specification.data, "by")
    roles = specification.roles._replace(by=groups, on=() if on is None else (on,))
    work = partial(_fit_windows, kind, settings, length, min_rows or length.rows, description)
    return with_table(specification._replace(roles=roles, windowed=True), settings, work)


def _read_window(window: Any, on: Any) -> tuple[WindowLength, str]:
    """The length of the windows, and how a description of the fits names them."""
    if window is None:
        return WindowLength(), "expanding windows"
    if not isinstance(window, datetime.timedelta | np.timedelta64):
        if isinstance(window, bool) or not isinstance(window, int | np.integer):
            raise TypeError(
                "window must be a whole number of rows, a duration such as "
                f"datetime.timedelta(days=30), or None for all the rows so far, not {window!r}"
            )
        rows = whole_number("window", window, 1, 2**62)
        return WindowLength(rows=rows), f"windows of {counted(rows, 'row')}"
    unit = np.datetime_data(window.dtype)[0] if isinstance(window, np.timedelta64) else ""
    if unit in ("Y", "M", "generic"):
        raise InputError(f"window has no fixed length: give it in days or less, not as {window!r}")
    duration = time_key(window)
    if duration is None or duration.nanoseconds <= 0:
        raise InputError(f"window must be a positive duration, not {window}")
    if on is None:
        raise InputError(
            "a window of time needs on, which gives each row's time: name a column, or pass a "
            "vector such as data.index"
        )
    shown = str(window).removesuffix(", 0:00:00").removesuffix(" 00:00:00")
    return WindowLength(nanoseconds=duration.nanoseconds), f"windows of {shown}"


def _fit_windows(
    kind: CovarianceKind,
    settings: Settings,
    length: WindowLength,
    min_rows: int | None,
    description: str,
    specification: Specification,
) -> Fits:
    partition = timeline = None
    if specification.roles.by:
        observations, partition = observe_groups(specification)
    else:
        observations = observe(specification)
    _refuse_learners(observations)
    n_rows, size = observations.n_rows, len(observations.encoding.names)
    _check_size(n_rows, size)
    for on in specification.roles.on:
        values = frame_of(specification, observations).pair(on, "on")
        timeline = Timeline.read(values, label_name(on, 0, "time"), specification.missing)
    bounds = find_windows(n_rows, length, timeline, None if partition is None else partition.codes)
    plan = WindowPlan(bounds, min_rows or size, partition, timeline, description)
    rows = rows_to_fit(observations, settings)
    stack, inflation = plan.solve(rows, settings)
    kind = kind.with_groupings(rows.groupings)
    windows = Windows(rows, settings, kind, stack, plan, rows.fingerprint())
    # A window with fewer rows than columns was asked for by min_rows, and has its own status.
    deficient = stack.solved & (stack.rank < size) & (stack.nobs >= size)
    report_dependence(windows, deficient, windows.most_inflated(inflation))
    settle_accuracy(windows)
    errors = windows.errors()
    # A least-norm solution has a value for every column, and takes no other level as its baseline.
    is_least_norm = settings.collinear == "min_norm"
    return Fits(windows, errors if is_least_norm else windows.without_inestimable(errors))


def _refuse_learners(observations: Observations) -> None:
    raw_columns = observations.origin.raw_columns
    if raw_columns is not None and raw_columns.learners:
        term = min(factor.text for factor in raw_columns.learners)
        raise InputError(
            f"the term {term!r} depends on other rows, so a window could see the future: fix its "
            "constants, as in I(x - 4.2) or poly(x, 2, raw=True), or compute the column first"
        )


def _check_size(n_rows: int, size: int) -> None:
    if size > MAX_WINDOW_COLUMNS:
        raise InputError(
            f"the model has {size:,} coefficients, and the limit for windows is "
            f"{MAX_WINDOW_COLUMNS}: check that no identifier is used as a category"
        )
    # Each window has three arrays of its coefficients' size, and about a dozen other numbers.
    if (needed := 8 * n_rows * (3 * size + 12)) > usable_memory():
        raise MemoryError(
            f"the results of {n_rows:,} windows of {size:,} columns need about "
            f"{needed / 2**30:.0f} GiB, which is more than this machine has: fit a part of the "
            "rows at a time"
        )
