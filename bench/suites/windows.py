"""Rolling fits, with their errors, beside the fastest peer's coefficients."""

from collections.abc import Iterator

import polars as pl
import polars_ds
import polars_ols

import perpend
from harness import Job, Result, best_time, count, fastest, names, problem, shape, versus


def measure(seed: int) -> Iterator[Result]:
    yield rolling(1_000_000, 1, 250, seed, target=5)
    yield rolling(1_000_000, 5, 250, seed, target=5)
    yield rolling(200_000, 20, 250, seed, target=2)
    yield rolling(1000, 3, 60, seed, target=1)
    yield longer(1_000_000, 5, 100_000, seed)
    yield longer(1_000_000, 5, None, seed)


def jobs(n: int, p: int, window: int, seed: int) -> dict[str, Job]:
    X, y = problem(n, p, seed)
    columns = names("x", p)
    table = pl.DataFrame({**dict(zip(columns, X.T, strict=True)), "y": y})
    formula = f"y ~ {' + '.join(columns)}"
    options = polars_ols.RollingKwargs(window_size=window, min_periods=window)
    return {
        "perpend": lambda: perpend.ols_rolling(formula, table, window=window).se,
        "polars-ds": lambda: table.select(
            polars_ds.rolling_lin_reg(*columns, target="y", window_size=window, add_bias=True)
        ),
        "polars-ols": lambda: table.select(
            polars_ols.compute_rolling_least_squares(
                "y", *columns, add_intercept=True, mode="coefficients", rolling_kwargs=options
            )
        ),
    }


def rolling(n: int, p: int, window: int, seed: int, *, target: float) -> Result:
    peers = jobs(n, p, window, seed)
    ours = best_time(peers.pop("perpend"))
    peer, theirs = fastest(peers)
    work = f"`ols_rolling` with errors, windows of {window} in {shape(n, p)}"
    return Result(work, f"{peer}, coefficients only", ours, theirs, target)


def longer(n: int, p: int, window: int | None, seed: int) -> Result:
    """The time must not grow with the length of the window."""
    X, y = problem(n, p, seed)
    kind = "expanding windows" if window is None else f"windows of {count(window)}"
    return versus(
        f"`ols_rolling`, {kind} in {shape(n, p)}",
        lambda: perpend.ols_rolling(X, y, window=window).se,
        "Our own windows of 250",
        lambda: perpend.ols_rolling(X, y, window=250).se,
        0.5,
    )
