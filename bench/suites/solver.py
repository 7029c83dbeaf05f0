"""The solver's own targets."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm

import perpend
from harness import Result, best_time, names, problem, shape, versus
from suites._peers import fastest_lapack, normal_equations

#: Rows, columns, and the targets against the normal equations and against LAPACK.
SHAPES = [(10**6, 10, 1.5, 8), (10**6, 50, 2, 20), (200_000, 200, 1.5, 10), (20_000, 1000, 1, 4)]


def errors(X: Any, y: Any, **options: Any) -> Any:
    return perpend.ols(X, y, **options).se


def against_both(work: str, X: Any, y: Any, targets: tuple[float, float]) -> Iterator[Result]:
    first = versus(
        work, partial(errors, X, y), "normal equations", partial(normal_equations, X, y), targets[0]
    )
    yield first
    peer, seconds = fastest_lapack(X, y)
    yield Result(work, peer, first.ours, seconds, targets[1])


def other_routes(seed: int) -> Iterator[Result]:
    X, y = problem(10**6, 50, seed)
    peer, lapack = fastest_lapack(X, y)
    yield Result(
        '`method="qr"`, 1M × 50', peer, best_time(partial(errors, X, y, method="qr")), lapack, 8
    )
    plain = best_time(partial(errors, X, y))
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    for work, make in {
        "Weights": lambda: partial(errors, X, y, weights=weights),
        "Fortran order": lambda: partial(errors, np.asfortranarray(X), y),
        "float32": lambda: partial(errors, X.astype(np.float32), y),
        "Table columns": lambda: partial(
            errors, dict(zip(names("x", 50), map(np.copy, X.T), strict=True)), y
        ),
    }.items():
        yield Result(f"{work}, 1M × 50", "perpend, C order", best_time(make()), plain, 1 / 1.3)
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(50, 50))).Q
    hard = X @ (np.geomspace(1, 1e-8, 50)[:, None] * turn)
    yield Result(
        "Condition number 1e8, 1M × 50", peer, best_time(partial(errors, hard, y)), lapack, 3
    )
    X[:, 30] = X[:, 3] - X[:, 7]
    yield Result("An aliased column, 1M × 50", peer, best_time(partial(errors, X, y)), lapack, 8)


def small(seed: int) -> Iterator[Result]:
    X, y = problem(100, 5, seed)
    design = sm.add_constant(X)
    yield versus(
        "`solve`, 100 × 5",
        lambda: perpend.solve(X, y).coef,
        "`numpy.linalg.lstsq`",
        lambda: np.linalg.lstsq(X, y),
        1.5,
    )
    yield versus(
        "`ols` with p-values, 100 × 5",
        lambda: perpend.ols(X, y).p,
        "statsmodels",
        lambda: sm.OLS(y, design).fit().pvalues,
        8,
    )
    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        for module in ("perpend", "numpy")
    )
    yield versus("`import perpend`", ours, "`import numpy`", theirs, 1 / 1.5)


def measure(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    for n, p, *targets in SHAPES:
        yield from against_both(f"`ols`, {shape(n, p)}", *problem(n, p, seed), tuple(targets))
        rows, columns = (round(size * rng.uniform(0.85, 1.15)) | 1 for size in (n, p))
        X, y = problem(rows, columns, seed, correlated=True)
        yield from against_both(f"`ols`, {shape(rows, columns)}, correlated", X, y, tuple(targets))
    yield from other_routes(seed)
    yield from small(seed)
