"""Scores an absorbed fit of a planted problem against exact arithmetic."""

from typing import NamedTuple

import numpy as np

import perpend
from support import panels
from support.exact import digits, exact_fit


class Digits(NamedTuple):
    slopes: float
    errors: float
    robust_errors: float
    #: Relative to the spread of the response.
    residuals: float


PROMISE = Digits(14, 11, 10, 10)


def planted_digits(family, rows, seed, *, awkward):
    """An `awkward` problem has uneven weights, offsets, units far apart and shuffled rows."""
    rng = np.random.default_rng(seed)
    labels = panels.FAMILIES[family](rows, rng)
    table, X, y = panels.planted(labels, 3, rng, strength=1e6 if awkward else 100)
    weights = None
    if awkward:
        weights = np.repeat(10 ** rng.uniform(-3, 3, len(y) // 2), 2) * 10 ** rng.uniform(-20, 20)
        units = 2.0 ** rng.integers(-100, 100, 4)
        for name, unit in zip(("x0", "x1", "x2", "y"), units, strict=True):
            table[name] = (table[name] + rng.integers(2**44)) * unit
        order = rng.permutation(len(y))
        table = {name: values[order] for name, values in table.items()}
        X, y, weights = X[order] * units[:3], y[order] * units[3], weights[order]
    fit = perpend.ols(panels.formula(labels, 3), table, weights=weights)

    exact = exact_fit(X, y, weights)
    residuals, w = y - X @ exact.coef, np.ones(len(y)) if weights is None else weights
    sizes = np.abs(X).max(axis=0)
    unit_X = X / sizes
    influence = np.linalg.solve(unit_X.T * w @ unit_X, unit_X.T * w * residuals)
    miss = np.abs(fit.residuals - residuals).max() / np.std(table["y"])
    return Digits(
        digits(fit.coef, exact.coef),
        digits(fit.se, exact.stderr * np.sqrt((len(y) - 3) / fit.df_resid)),
        digits(fit.with_cov("HC0").se, np.linalg.norm(influence, axis=1) / sizes),
        digits(miss, 0.0),
    )
