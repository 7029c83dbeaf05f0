"""Seeded designs with exact dependencies, constraints that settle them, and the exact solutions."""

from typing import NamedTuple

import numpy as np
from flint import fmpq_mat

from support.rational import rational, rounded, scale_rows


class ConstrainedCase(NamedTuple):
    #: With the intercept's column, which comes first.
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    matrix: np.ndarray
    targets: np.ndarray

    def exact(self):
        """The coefficients and standard errors, from the equations of Lagrange's multipliers."""
        (n, p), count = self.X.shape, len(self.matrix)
        X, y = rational(self.X), rational(self.y)
        w = rational(np.ones(n) if self.weights is None else self.weights).entries()
        weighted, rows = scale_rows(X, w).transpose(), rational(self.matrix)
        top = zip((weighted * X).tolist(), rows.transpose().tolist(), strict=True)
        system = [a + b for a, b in top] + [row + [0] * count for row in rows.tolist()]
        inverse = fmpq_mat(fmpq_mat(system).inv().tolist()[:p])
        coef = inverse * fmpq_mat((weighted * y).tolist() + rational(self.targets).tolist())
        rss = sum(a * e * e for a, e in zip(w, (y - X * coef).entries(), strict=True))
        variances = rounded(inverse * (rss / (sum(a > 0 for a in w) - p + count)))
        return rounded(coef)[:, 0], np.sqrt(variances.diagonal())

    def n_identifying(self):
        return self.X.shape[1] - rational(self.X).rank()


def draw(seed):
    """Whole numbers times powers of two, so that the dependencies hold with no rounding."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([30, 80, 300]), rng.integers(2, 6)
    condition, offset = rng.dirichlet([0.5] * 2) * rng.uniform(0, 9)
    X = rng.normal(size=(n, p)) * np.geomspace(10**condition, 1, p)
    X = X @ np.linalg.qr(rng.normal(size=(p, p))).Q * 100
    X = np.round(X + X.std() * 10**offset * rng.normal(size=p) * (rng.random(p) < 0.5))
    y = X @ rng.normal(size=p) * rng.choice([0, 1e-3, 1]) + 100 * rng.normal(size=n)
    columns, involved = [*X.T], []
    kinds = rng.permutation(["dummies", "total", "thirds", "moved"])[: rng.integers(1, 3)]
    for kind in kinds:
        a, b = rng.permutation(p)[:2]
        last = len(columns)
        if kind == "dummies":
            levels = rng.integers(2, 6)
            columns += [*np.eye(levels)[rng.permutation(n) % levels].T]
            involved.append(list(range(last, last + levels)))
        elif kind == "moved":
            columns.append(columns[a] - rng.choice([273, 1.7e9]))
            involved.append([a, last])
        elif kind == "total":
            columns.append(columns[a] + rng.choice([-1, 1]) * columns[b])
            involved.append([a, b, last])
        else:
            columns.append(np.round(columns[a] / 2 + columns[b] / 5))
            columns.append(3 * columns[last] - columns[b])
            involved.append([b, last, last + 1])
    size = len(columns)
    matrix = np.zeros((len(involved) + rng.choice([0, 0, 1]), size + 1))
    for row, kind, members in zip(matrix, kinds, involved, strict=False):
        row[1:][members] = 1 if kind == "dummies" else rng.normal(size=len(members))
        if rng.random() < 0.3:
            row[1:][rng.permutation(members)[1:]] = 0
        if rng.random() < 0.2:
            row[rng.integers(size + 1)] += rng.normal()
    for row in matrix[len(involved) :]:
        row[rng.permutation(size + 1)[:2]] = rng.normal(size=2)
    units = 2.0 ** (rng.integers(-30, 31, size) * (rng.random(size) < rng.choice([0, 0.7])))
    order = rng.permutation(size) if rng.random() < 0.5 else np.arange(size)
    X = np.column_stack([np.ones(n), (np.column_stack(columns) * units)[:, order]])
    if rng.random() < 0.5:
        matrix[:, 1:] *= units
    return ConstrainedCase(
        X,
        y + rng.choice([0, 0, 1e9]),
        10 ** rng.uniform(-2, 2, n) if rng.random() < 0.3 else None,
        matrix[:, [0, *order + 1]],
        rng.normal(size=len(matrix)) * (rng.random() < 0.4),
    )
