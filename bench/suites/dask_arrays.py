"""Dask arrays in memory, on the local scheduler."""

from collections.abc import Iterator

import dask.array as da

import perpend
from harness import Result, problem, shape, versus

#: Rows, columns, rows in a chunk, and the target.
CASES = ((100_000, 20, 25_000, 1), (1_000_000, 50, 100_000, 5), (10_000_000, 20, 500_000, 15))


def measure(seed: int) -> Iterator[Result]:
    for case in CASES:
        yield _compare(*case, seed)


def _compare(n: int, p: int, chunk_rows: int, target: float, seed: int) -> Result:
    X, y = (da.from_array(each, (chunk_rows, p)[: each.ndim]) for each in problem(n, p, seed))
    X, y = X.persist(), y.persist()
    return versus(
        f"Dask array, {shape(n, p)}",
        lambda: perpend.solve(X, y, progress=False).coef,
        "dask.array.linalg.lstsq",
        lambda: da.linalg.lstsq(X, y)[0].compute(),
        target,
    )
