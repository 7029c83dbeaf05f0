"""Many groups, many responses, and chunks that are seen once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars_ds

import perpend
from harness import Result, count, names, problem, shape, versus


def measure(seed: int) -> Iterator[Result]:
    yield groups(10_000, 100, 5, seed, scattered=False, target=3)
    yield groups(10_000, 100, 5, seed, scattered=True, target=3)
    yield groups(100_000, 10, 2, seed, scattered=False, target=1)
    yield groups(100, 10_000, 6, seed, scattered=True, target=1)
    yield groups(4, 250_000, 10, seed, scattered=True, target=1)
    yield groups(10, 100, 5, seed, scattered=False, target=1)
    yield responses(100_000, 20, 1000, seed, target=3)
    yield responses(200, 5, 20_000, seed, target=1)
    yield responses(1000, 10, 10, seed, target=1)
    yield chunks(100, 10_000, 20, seed)
    yield chunks(1000, 100, 5, seed)


def groups(k: int, n: int, p: int, seed: int, *, scattered: bool, target: float) -> Result:
    X, y = problem(k * n, p, seed)
    labels = np.repeat(np.arange(k), n)
    if scattered:
        np.random.default_rng(seed).shuffle(labels)
    columns = names("x", p)
    table = pl.DataFrame({**dict(zip(columns, X.T, strict=True)), "y": y, "g": labels})
    formula = f"y ~ {' + '.join(columns)}"
    return versus(
        f"`ols_by` with errors, {count(k)} {'scattered' if scattered else 'sorted'} groups of "
        f"{shape(n, p)}",
        lambda: perpend.ols_by(formula, table, by="g").se,
        "polars-ds, coefficients only",
        lambda: table.group_by("g").agg(polars_ds.lin_reg(*columns, target="y", add_bias=True)),
        target,
    )


def responses(n: int, p: int, k: int, seed: int, *, target: float) -> Result:
    X, y = problem(n, p, seed)
    Y = np.random.default_rng(seed + 1).standard_normal((n, k))
    Y += y[:, None]
    design = np.column_stack([np.ones(n), X])
    return versus(
        f"`ols_many` with errors, {count(k)} responses on {shape(n, p)}",
        lambda: perpend.ols_many(X, Y).se,
        "`numpy.linalg.lstsq`",
        lambda: np.linalg.lstsq(design, Y),
        target,
    )


def chunks(k: int, n: int, p: int, seed: int) -> Result:
    X, y = problem(k * n, p, seed)
    parts = list(zip(np.split(X, k), np.split(y, k), strict=True))

    def accumulate() -> Any:
        accumulator = perpend.Accumulator()
        for design, response in parts:
            accumulator.update(design, response)
        return accumulator.fit().se

    def stack_triangles() -> Any:
        triangle = np.empty((0, p + 2))
        for design, response in parts:
            rows = np.column_stack([np.ones(n), design, response])
            triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
        return np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])

    work = f"`Accumulator`, {count(k)} chunks of {shape(n, p)}"
    target = 1.5 if n >= 10_000 else 1
    return versus(work, accumulate, "`numpy.linalg.qr` of each chunk", stack_triangles, target)
