"""Six rows whose right answers are known, and a mixed table."""

import numpy as np

x = np.arange(1.0, 7.0)
y = np.array([1.0, 3, 2, 5, 4, 6])
z = np.array([0.0, 1, 0, 1, 1, 0])
w = np.array([1.0, 4, 2, 8, 1, 3])
for _column in (x, y, z, w):
    _column.setflags(write=False)


def mixed_table(n=60, seed=0):
    """Numbers a, b, c; categories g, h; weights w; counts k; and a heteroskedastic response y."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n))
    g = rng.permutation(n) % 3
    return {
        "a": a,
        "b": b + 0.5 * a,
        "c": c + 3,
        "g": np.array(["p", "q", "r"])[g],
        "h": np.array(["u", "v"])[rng.integers(0, 2, n)],
        "firm": rng.permutation(n) % 9,
        "year": rng.permutation(n) % 7,
        "w": rng.uniform(0.2, 5, n),
        "k": rng.integers(0, 4, n),
        "y": 2 + a - b + g + rng.normal(size=n) * (1 + np.abs(a)),
    }
