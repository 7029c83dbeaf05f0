"""Categories of many levels, and sparse one-hot designs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model

import perpend
from harness import Result, best_time, shape, versus
from perpend.sklearn import LinearRegression

#: For each number of levels, the seconds that perpend 0.2.0 took on 2 cores of a Zen 5, and the
#: target. That release cannot be imported beside this one.
_RELEASE = {1_000: (1.06, 15), 4_000: (54.0, 30)}


def measure(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    for levels in _RELEASE:
        yield _category(levels, rng)
    yield _one_hot("uneven", 1 / np.arange(1, 401), 3, rng)
    # Even levels make the design nearly orthogonal, so the peer needs only a few iterations.
    yield _one_hot("even", np.ones(400), 1, rng)
    yield _newey_west(rng)


def _category(levels: int, rng: np.random.Generator) -> Result:
    table = pd.DataFrame(rng.standard_normal((200_000, 6)), columns=list("yabcde"))
    table["g"] = rng.integers(levels, size=len(table))
    ours = best_time(lambda: perpend.ols("y ~ a + b + c + d + e + C(g)", table).se)
    work = f"`y ~ 5 numbers + C(g)`, 200k rows, {levels:,} levels"
    return Result(work, "perpend 0.2.0, recorded on a Zen 5", ours, *_RELEASE[levels])


def _one_hot(kind: str, shares: Any, target: float, rng: np.random.Generator) -> Result:
    n, features, levels = 500_000, 5, len(shares)
    codes = rng.choice(levels, (n, features), p=shares / shares.sum())
    columns = (codes + levels * np.arange(features)).ravel()
    X = sparse.csr_matrix((np.ones(len(columns)), columns, features * np.arange(n + 1)))
    y = X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(n)
    ours, theirs = LinearRegression(), linear_model.LinearRegression()
    work = f"Estimator, one-hot with {kind} levels, {shape(*X.shape)}"
    return versus(work, lambda: ours.fit(X, y), "scikit-learn", lambda: theirs.fit(X, y), target)


def _newey_west(rng: np.random.Generator) -> Result:
    n, levels = 40_000, 500
    X = sparse.csr_array((np.ones(n), rng.integers(levels, size=n), np.arange(n + 1)))[:, 1:]
    dense, y, cov = X.toarray(), rng.standard_normal(n), perpend.HAC(10)
    return versus(
        f"Newey-West, 10 lags, one-hot, {shape(*X.shape)}",
        lambda: perpend.ols(X, y, cov=cov).se,
        "perpend on the dense array",
        lambda: perpend.ols(dense, y, cov=cov).se,
        2,
    )
