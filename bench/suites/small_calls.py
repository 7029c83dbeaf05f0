"""Everyday calls on 100 rows, where the time goes to Python and not to arithmetic."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import statsmodels.api as sm

import perpend
from harness import Result, names, problem, versus


def fits(seed: int) -> Iterator[Result]:
    X, y = problem(100, 5, seed)
    weights, design = np.random.default_rng(seed).uniform(1, 2, 100), sm.add_constant(X)
    frame, series = pd.DataFrame(X, columns=names("x", 5)), pd.Series(y)
    their_frame, fit, theirs = sm.add_constant(frame), perpend.ols(X, y), sm.OLS(y, design).fit()
    for work, ours, peer in [
        (
            "`ols` with weights",
            lambda: perpend.ols(X, y, weights=weights).se,
            lambda: sm.WLS(y, design, weights).fit().bse,
        ),
        (
            "`ols` with HC1",
            lambda: perpend.ols(X, y, cov="HC1").se,
            lambda: sm.OLS(y, design).fit(cov_type="HC1").bse,
        ),
        (
            "`ols` of a pandas frame",
            lambda: perpend.ols(frame, series).se,
            lambda: sm.OLS(series, their_frame).fit().bse,
        ),
        ("`predict` of one row", lambda: fit.predict(X[0]), lambda: theirs.predict(design[0])),
    ]:
        yield versus(f"{work}, 100 × 5", ours, "statsmodels", peer)


def solutions(seed: int) -> Iterator[Result]:
    X, y = problem(100, 5, seed)
    for work, arrays in [
        ("float32", (X.astype(np.float32), y.astype(np.float32))),
        ("3 responses", (X, np.c_[y, y**2, y**3])),
    ]:
        yield versus(
            f"`solve`, {work}, 100 × 5",
            lambda arrays=arrays: perpend.solve(*arrays).coef,
            "`numpy.linalg.lstsq`",
            lambda arrays=arrays: np.linalg.lstsq(*arrays),
        )
    x = X[:, 0].copy()
    yield versus(
        "A line through 100 points",
        lambda: perpend.ols(x, y).coef,
        "`numpy.polyfit`",
        lambda: np.polyfit(x, y, 1),
    )


def measure(seed: int) -> Iterator[Result]:
    yield from fits(seed)
    yield from solutions(seed)
