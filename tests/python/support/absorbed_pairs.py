"""Small panels, fitted once with absorbed effects and once with dummies."""

import warnings

import numpy as np

import perpend

#: The slopes, the absorbed sets, the same sets as dummies, and the options of both fits.
TWO_WAY = ("worker + firm", "C(worker) + C(firm)")
CASES = {
    "one set": ("x", "worker", "C(worker)", {}),
    "two sets": ("x + z + C(kind)", *TWO_WAY, {}),
    "slopes by level": ("x + z", "worker + firm[t]", "C(worker) + C(firm) + C(firm):t", {}),
    "no slopes": ("1", *TWO_WAY, {}),
    "aliased": ("x + schooling + z", *TWO_WAY, {}),
    "precision": ("x + z", *TWO_WAY, {"weights": "precision"}),
    "zero weights": ("x + z", *TWO_WAY, {"weights": "some_zero"}),
    "frequency": ("x + z", *TWO_WAY, {"weights": "count", "weight_kind": "frequency"}),
    "missing": ("x + gappy", *TWO_WAY, {"missing": "drop"}),
    "constraints": ("x + z + C(kind)", *TWO_WAY, {"constraints": "x + z = 0.1"}),
    "known sigma": ("x + z", *TWO_WAY, {"sigma": 1.0}),
    "HC0": ("x + z", *TWO_WAY, {"cov": "HC0"}),
    "HC3": ("x + z", *TWO_WAY, {"cov": "HC3"}),
    "clustered": ("x + z", *TWO_WAY, {"cov": perpend.Cluster("town")}),
}


def panel(seed=0):
    """Workers with one to five rows each, sorted by worker."""
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(40), np.arange(40) % 5 + 1)
    n = len(worker)
    firm, ability = rng.integers(0, 6, n), rng.normal(size=40)[worker]
    x, z, t = rng.normal(size=(3, n))
    x, z = x + ability + 5, z + x / 2
    return {
        "y": x - z + 2 * ability + firm / 3 + rng.normal(size=n),
        "x": x,
        "z": z,
        "t": t,
        "gappy": np.where(np.arange(n) % 17 == 3, np.nan, z),
        "schooling": rng.integers(8, 20, 40)[worker] * 1.0,
        "kind": rng.choice(["a", "b", "c"], n),
        "worker": worker,
        "firm": firm,
        "town": rng.integers(0, 15, n),
        "precision": rng.lognormal(size=n),
        "some_zero": rng.lognormal(size=n) * (np.arange(n) % 15 != 8),
        "count": rng.integers(1, 4, n),
    }


def fit_pair(case, data=None):
    """The absorbed fit and the fit with dummies, which come before the slopes."""
    slopes, sets, dummies, options = CASES[case]
    data = panel() if data is None else data
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", perpend.CollinearityWarning)
        absorbed = perpend.ols(f"y ~ {slopes} | {sets}", data, **options)
        return absorbed, perpend.ols(f"y ~ {dummies} + {slopes}", data, **options)


def slope_positions(absorbed, dummies):
    return [dummies.names.index(name) for name in absorbed.names]


def many_levels(seed=0, bend=0.0, carry=0.0):
    """A fit with too many levels for the leverage. `carry` correlates a worker's errors."""
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(6_000), 6)
    firm, (x, noise) = rng.integers(0, 5_500, len(worker)), rng.normal(size=(2, len(worker)))
    y = x + bend * x * x + np.sin(worker) + np.cos(firm) + noise + carry * np.roll(noise, 1)
    return perpend.ols("y ~ x | worker + firm", {"y": y, "x": x, "worker": worker, "firm": firm})
