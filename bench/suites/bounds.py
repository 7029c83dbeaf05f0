"""Non-negative least squares, and many equalities."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg.lapack import dgglse
from scipy.optimize import nnls

import perpend
from harness import Result, shape, versus

#: Rows, columns and the target. Half of the bounds bind.
SHAPES = [(200_000, 50, 5), (2000, 1000, 2), (1000, 50, 1.5), (100, 5, 1)]


def measure(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    for n, p, target in SHAPES:
        X = rng.normal(size=(n, p))
        y = X @ rng.normal(size=p) + rng.normal(size=n)
        yield versus(
            f"`solve` with `bounds=(0, inf)`, {shape(n, p)}",
            partial(perpend.solve, X, y, bounds=(0, np.inf)),
            "`scipy.optimize.nnls`",
            partial(nnls, X, y),
            target,
        )
    X, y = rng.normal(size=(2000, 600)), rng.normal(size=2000)
    C, d = rng.normal(size=(300, 600)), rng.normal(size=300)
    yield versus(
        f"`ols` with 300 equalities, {shape(*X.shape)}",
        partial(perpend.ols, X, y, intercept=False, constraints=(C, d)),
        "LAPACK's `dgglse`, with no errors",
        partial(dgglse, X, C, y, d, lwork=1 << 18),
    )
