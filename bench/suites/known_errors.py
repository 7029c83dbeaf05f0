"""Known and correlated errors, with standard errors, beside statsmodels."""

from collections.abc import Iterator

import numpy as np
import statsmodels.api as sm

import perpend
from harness import Result, problem, shape, versus


def by_row(n: int, p: int, seed: int) -> Result:
    X, y = problem(n, p, seed)
    design, errors = sm.add_constant(X), np.random.default_rng(seed).uniform(0.5, 2, n)
    return versus(
        f"An error for each row, {shape(n, p)}",
        lambda: perpend.ols(X, y, sigma=errors).se,
        "statsmodels WLS",
        lambda: sm.WLS(y, design, 1 / errors**2).fit(cov_type="fixed scale").bse,
        2,
    )


def correlated(n: int, p: int, seed: int) -> Result:
    X, y = problem(n, p, seed)
    design, times = sm.add_constant(X), np.random.default_rng(seed).uniform(0, 10, n)
    covariance = np.exp(-np.abs(times[:, None] - times)) + 0.1 * np.eye(n)
    return versus(
        f"noise_cov, {shape(n, p)}",
        lambda: perpend.ols(X, y, noise_cov=covariance).se,
        "statsmodels GLS",
        lambda: sm.GLS(y, design, covariance).fit().bse,
        2,
    )


def measure(seed: int) -> Iterator[Result]:
    for n, p in ((30, 2), (10_000, 5), (10**6, 10)):
        yield by_row(n, p, seed)
    for n, p in ((30, 2), (300, 5), (1000, 100), (4000, 10)):
        yield correlated(n, p, seed)
