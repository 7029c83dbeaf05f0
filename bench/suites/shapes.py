"""Shapes drawn from the seed, from one column to 2,000 and from tall to wide."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import perpend
from harness import Result, best_time, problem, shape, versus
from perpend import _core
from suites._peers import fastest_lapack, normal_equations
from suites.solver import errors

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "python"))
from support import real_designs

#: Their condition numbers run from 1e3 to 1e6, for centred columns of unit length.
REAL_DESIGNS = {
    "a quartic in age and a quadratic in year": real_designs.quartic_in_age,
    "cubics in age and year": real_designs.cubics_in_age_and_year,
    "lags of a price": real_designs.lags_of_a_price,
    "sensors of 3 sources": real_designs.sensors_of_three_sources,
    "precise sensors of 3 sources": partial(real_designs.sensors_of_three_sources, noise=2e-5),
}


def against_lapack(work: str, X: np.ndarray, y: np.ndarray, *, full_rank: bool = True) -> Result:
    peer, seconds = fastest_lapack(X, y, full_rank=full_rank)
    ours = best_time(partial(perpend.solve, X, y))
    return Result(f"`solve`, {shape(*X.shape)}{work}", peer, ours, seconds, 1)


def ill_conditioned(name: str, X: np.ndarray, y: np.ndarray) -> Result:
    work, theirs = f"`ols`, {shape(*X.shape)}, {name}", partial(normal_equations, X, y)
    return versus(work, partial(errors, X, y), "normal equations", theirs, 1.5)


def on_avx2(p: int, seed: int) -> Result:
    _core.use_instruction_set("avx2")
    X, y = problem(10**6, p, seed)
    work, theirs = f"`ols`, {shape(*X.shape)}, both on AVX2", partial(normal_equations, X, y)
    return versus(work, partial(errors, X, y), "normal equations", theirs, 2 if p > 10 else 1.5)


def measure(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)

    def near(size: int) -> int:
        return round(size * rng.uniform(0.8, 1.2))

    for p in (1, 2, near(4), near(7), near(20), near(35), near(80), near(150)):
        X, y = problem(near(min(10**6, 4 * 10**7 // p)), p, seed, correlated=True)
        work = f"`ols`, {shape(*X.shape)}, correlated"
        yield versus(
            work, partial(errors, X, y), "normal equations", partial(normal_equations, X, y), 2
        )
    tall = [(near(10**6), 1), (near(1000), near(10)), (near(20_000), near(30)), (near(6000), 2000)]
    square = [(size, size) for size in (near(20), near(200), near(1000))]
    wide = [(near(10), near(50)), (near(100), near(5000)), (near(700), near(1800))]
    for n, p in tall:
        yield against_lapack("", *problem(n, p, seed))
    # These are near or past the loss of rank, so the peer has to decide it too.
    for n, p in square + wide:
        yield against_lapack("", *problem(n, p, seed), full_rank=False)
    X, y = problem(near(300), near(1500), seed)
    yield against_lapack(", centred", X - X.mean(axis=0), y, full_rank=False)
    yield against_lapack(", of rank 20", X[:, :20] @ X[:20], y, full_rank=False)
    X, y = problem(near(5000), near(600), seed)
    X[:, -100:] = X[:, :100] + X[:, 100:200]
    yield against_lapack(", 100 aliased", X, y, full_rank=False)

    X, y = problem(near(10**6), near(50), seed)
    turn = np.linalg.qr(rng.normal(size=(X.shape[1],) * 2)).Q
    X = X @ (np.geomspace(1, 1e-3, len(turn))[:, None] * turn)
    yield ill_conditioned("condition number 1e3", X, y)
    for name, make in REAL_DESIGNS.items():
        yield ill_conditioned(name, *make(10**6, rng))

    X, y = problem(near(3000), near(400), seed)
    yield versus(
        f"`singular_values`, {shape(*X.shape)}",
        lambda: perpend.solve(X, y).singular_values,
        "`numpy.linalg.lstsq`",
        lambda: np.linalg.lstsq(X, y),
    )
    if "avx2" in _core.instruction_sets():
        # OpenBLAS chooses its kernels as it loads, so both sides need a new process.
        with (
            mock.patch.dict(os.environ, OPENBLAS_CORETYPE="Haswell"),
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            yield from pool.map(partial(on_avx2, seed=seed), (10, 50))
