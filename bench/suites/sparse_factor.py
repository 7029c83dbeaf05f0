"""`solve` on sparse designs with too many columns for a dense factor."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

import perpend
from harness import Result, versus

SIDE = 300


def measure(seed: int) -> Iterator[Result]:
    step, same = sparse.eye_array(SIDE - 1, SIDE, k=1), sparse.eye_array(SIDE)
    step = step - sparse.eye_array(SIDE - 1, SIDE)
    differences = [sparse.kron(step, same), sparse.kron(same, step)]
    for kind, anchors in {
        "one point fixed": [sparse.eye_array(1, SIDE**2)],
        "least norm": [],
    }.items():
        X = sparse.vstack(differences + anchors, format="csr")
        y = np.random.default_rng(seed).normal(size=X.shape[0])
        yield versus(
            f"Sparse `solve`, differences on a {SIDE} × {SIDE} grid, {kind}",
            partial(perpend.solve, X, y),
            "`lsmr` to 1e-14",
            partial(lsmr, X, y, atol=1e-14, btol=1e-14, conlim=0, maxiter=SIDE**2),
            3,
        )
