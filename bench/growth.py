"""Time and extra memory at a usual size and at ten times it. Needs Linux.

Usage: python bench/growth.py [word ...]    # only the rows whose names hold one of the words
"""

import multiprocessing
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import perpend
from harness import Job, best_time, count, duration, extra_memory, problem

FORMULA = "y ~ a + b + c + d + e"


def arrays(n: int, p: int) -> Job:
    X, y = problem(n, p, 0)
    return lambda: perpend.ols(X, y).se


def labelled(n: int, labels: int) -> dict[str, np.ndarray]:
    X, y = problem(n, 5, 0)
    g = np.random.default_rng(0).integers(0, labels, n)
    return dict(zip("abcde", map(np.copy, X.T), strict=True)) | {"y": y, "g": g}


def levels(size: int) -> Job:
    return partial(perpend.ols, f"{FORMULA} + C(g)", labelled(200_000, size))


def groups(size: int) -> Job:
    return partial(perpend.ols_by, FORMULA, labelled(100 * size, size), by="g")


def clusters(size: int, kind: str = "CR1") -> Job:
    data, cov = labelled(10**6, size), perpend.Cluster("g", kind=kind)
    return lambda: perpend.ols(FORMULA, data, cov=cov).p


def nonzeros(size: int) -> Job:
    rng, n = np.random.default_rng(0), size // 5
    columns = (rng.integers(0, 200, (n, 5)) + 200 * np.arange(5)).ravel()
    starts = 5 * np.arange(n + 1, dtype=np.int32)
    X = sparse.csr_array((rng.standard_normal(size), columns.astype(np.int32), starts))
    y = rng.standard_normal(n)
    return lambda: perpend.ols(X, y).se


def differences(size: int) -> Any:
    return sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)


def anchored(*blocks: Any) -> Job:
    X = sparse.vstack([*blocks, sparse.eye_array(1, blocks[0].shape[1])], format="csr")
    return partial(perpend.solve, X, np.random.default_rng(0).standard_normal(X.shape[0]))


def chain(size: int) -> Job:
    return anchored(differences(size))


def grid(size: int) -> Job:
    side = round(size**0.5)
    step, same = differences(side), sparse.eye_array(side)
    return anchored(sparse.kron(step, same), sparse.kron(same, step))


def windows(n: int, length: int) -> Job:
    X, y = problem(n, 5, 0)
    return lambda: perpend.ols_rolling(X, y, window=length).se


def draws(size: int) -> Job:
    fit = perpend.ols(FORMULA, labelled(100_000, 50), cov=perpend.Cluster("g"))
    return partial(fit.bootstrap, "a = 0", draws=size, seed=0)


#: What grows, its usual size, and the factor by which the arithmetic grows with it.
CASES: dict[str, tuple[Callable[[int], Job], int, int]] = {
    "Rows, of 20 columns": (partial(arrays, p=20), 10**6, 10),
    "Columns, of 50k rows": (partial(arrays, 50_000), 200, 100),
    "Levels, in 200k rows": (levels, 100, 100),
    "Groups of 100 rows": (groups, 10_000, 10),
    "Clusters, in 1M rows": (clusters, 10_000, 1),
    "Clusters under CR2, in 1M rows": (partial(clusters, kind="CR2"), 10_000, 10),
    "Nonzeros, 5 a row in 1,000 columns": (nonzeros, 2 * 10**6, 10),
    "Sparse unknowns, in a chain": (chain, 100_000, 10),
    # The factor of a square grid of n points takes at least n^1.5 operations.
    "Sparse unknowns, in a grid": (grid, 40_000, 32),
    "Windows of 250 rows": (partial(windows, length=250), 200_000, 10),
    "Rows in a window, of 1M rows": (partial(windows, 10**6), 250, 1),
    "Bootstrap draws, with 50 clusters": (draws, 10_000, 10),
}


def measure(case: str, size: int) -> tuple[float, int]:
    job = CASES[case][0](size)
    # The imports are not counted.
    perpend.ols("y ~ C(g)", labelled(100, 2)).p  # noqa: B018
    extra = extra_memory(job)
    return best_time(job, budget=0.5), extra


def main() -> None:
    print("| What grows | Sizes | Times | Arithmetic grows | Extra memory |\n|---|---|---|--:|---|")
    # A fresh process for each, since freed memory stays resident.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case, (_, size, work) in CASES.items():
            if not any(word.lower() in case.lower() for word in sys.argv[1:] or [""]):
                continue
            times, extras = zip(
                *(pool.apply(measure, (case, k * size)) for k in (1, 10)), strict=True
            )
            cells = [
                case,
                f"{count(size)} → {count(10 * size)}",
                " → ".join(map(duration, times)),
                f"{work} ×",
                " → ".join(f"{extra / 1e6:.1f} MB" for extra in extras),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
