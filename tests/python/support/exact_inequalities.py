"""Least squares under ``A @ coef >= a`` in rational arithmetic, by trying every active set."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from flint import fmpq_mat

from support.rational import rational, rounded, scale_rows


class Best(NamedTuple):
    coef: np.ndarray
    rss: float
    #: The rows of A that hold as equalities.
    binding: list


class ExactProblem:
    def __init__(self, X, y, A, a, weights=None):
        self.X, self.y = rational(X), rational(y)
        self.weights = [1] * len(y) if weights is None else rational(weights).entries()
        weighted = scale_rows(self.X, self.weights).transpose()
        self.gram, self.moments = (weighted * self.X).tolist(), (weighted * self.y).entries()
        self.A, self.a = rational(A), rational(a).entries()

    def on(self, active):
        """The fit with these rows as equalities, if it is unique and meets the optimality
        conditions."""
        p, rows = len(self.gram), [self.A.tolist()[i] for i in active]
        top = [line + [row[j] for row in rows] for j, line in enumerate(self.gram)]
        system = fmpq_mat(top + [row + [0] * len(rows) for row in rows])
        right = fmpq_mat([[v] for v in self.moments + [self.a[i] for i in active]])
        try:
            solution = system.solve(right).tolist()
        except ZeroDivisionError:
            return None
        coef = fmpq_mat(solution[:p])
        slacks = [v - limit for v, limit in zip((self.A * coef).entries(), self.a, strict=True)]
        if any(v < 0 for v in slacks) or any(v > 0 for (v,) in solution[p:]):
            return None
        residuals = (self.y - self.X * coef).entries()
        rss = sum(w * e * e for w, e in zip(self.weights, residuals, strict=True))
        binding = [i for i, v in enumerate(slacks) if v == 0]
        return Best(rounded(coef)[:, 0], float(rss) if rss < 2**1023 else np.inf, binding)

    def best(self):
        """The optimum, or None if no coefficients meet the constraints."""
        for size in range(len(self.gram) + 1):
            for active in combinations(range(len(self.a)), size):
                if found := self.on(active):
                    return found
        return None


def as_rows(lower, upper):
    """Bounds as A and a."""
    A, a = np.vstack([np.eye(len(lower)), -np.eye(len(lower))]), np.append(lower, -upper)
    return A[np.isfinite(a)], a[np.isfinite(a)]


def optimum_at(X, y, lower, upper, coef, weights=None):
    """The exact fit with the bounds that `coef` is at, or None if that is not the optimum."""
    A, a = as_rows(lower, upper)
    return ExactProblem(X, y, A, a, weights).on(np.flatnonzero(A @ coef == a).tolist())
