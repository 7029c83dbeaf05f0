"""Time and extra memory at a usual size and at ten times it. Needs Linux.

Usage: python bench/growth.py
"""

import multiprocessing
from collections.abc import Callable
from functools import partial

import numpy as np

import perpend
from harness import Job, best_time, count, duration, extra_memory, problem


def arrays(n: int, p: int) -> Job:
    X, y = problem(n, p, 0)
    return lambda: perpend.ols(X, y).se


def labelled(n: int, labels: int) -> dict[str, np.ndarray]:
    X, y = problem(n, 5, 0)
    g = np.random.default_rng(0).integers(0, labels, n)
    return dict(zip("abcde", map(np.copy, X.T), strict=True)) | {"y": y, "g": g}


def levels(size: int) -> Job:
    return partial(perpend.ols, "y ~ a + b + c + d + e + C(g)", labelled(200_000, size))


def groups(size: int) -> Job:
    return partial(perpend.ols_by, "y ~ a + b + c + d + e", labelled(100 * size, size), by="g")


def clusters(size: int) -> Job:
    data = labelled(10**6, size)
    return partial(perpend.ols, "y ~ a + b + c + d + e", data, cov=perpend.Cluster("g"))


#: What grows, its usual size, and the factor by which the arithmetic grows with it.
CASES: dict[str, tuple[Callable[[int], Job], int, int]] = {
    "Rows, of 20 columns": (partial(arrays, p=20), 10**6, 10),
    "Columns, of 50k rows": (partial(arrays, 50_000), 200, 100),
    "Levels, in 200k rows": (levels, 100, 100),
    "Groups of 100 rows": (groups, 10_000, 10),
    "Clusters, in 1M rows": (clusters, 10_000, 1),
}


def measure(case: str, size: int) -> tuple[float, int]:
    job = CASES[case][0](size)
    perpend.ols("y ~ C(g)", labelled(100, 2))  # The imports are not counted.
    extra = extra_memory(job)
    return best_time(job), extra


def main() -> None:
    print("| What grows | Sizes | Times | Arithmetic grows | Extra memory |\n|---|---|---|--:|---|")
    # A fresh process for each, since freed memory stays resident.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case, (_, size, work) in CASES.items():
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
