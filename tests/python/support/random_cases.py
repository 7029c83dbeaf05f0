"""Seeded problems with random shapes, scales, offsets, weights and planted dependencies."""

import warnings
from typing import NamedTuple

import numpy as np

import perpend

#: The widths of vectors and tiles, and the heights of blocks and segments.
COLUMN_BOUNDARIES = [1, 2, 4, 6, 8, 12, 16, 24]
#: Wide problems are drawn less often, because their exact solutions are slow.
COLUMN_SHARES = [0.2, 0.22, 0.2, 0.14, 0.13, 0.06, 0.035, 0.015]
ROW_BOUNDARIES = [8, 16, 32, 64, 128, 256, 512, 1024, 2048]


class RandomCase(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    intercept: bool
    #: The columns of X that were made from earlier ones.
    planted: list[int]
    method: str

    def repeated(self, count):
        rows = np.tile(np.arange(len(self.y)), count)
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(X=self.X[rows], y=self.y[rows], weights=weights, method="auto")

    @property
    def design(self):
        """The intercept's column, if there is one, and those of X that were not planted."""
        ones = np.ones((len(self.y), int(self.intercept)))
        return np.hstack([ones, np.delete(self.X, self.planted, axis=1)])

    def fit(self, **changes):
        options = {"weights": self.weights, "intercept": self.intercept, "method": self.method}
        with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
            return perpend.ols(self.X, self.y, **options | changes)


def draw(seed, *, small=False, dependent=True):
    """A `small` case suits the slower oracles, and its variances are within float64's range."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.3):
        return rng.random() < chance

    p = max(1, rng.choice(COLUMN_BOUNDARIES, p=COLUMN_SHARES) + rng.integers(-1, 2))
    n = max(2 * p + 8, rng.choice(ROW_BOUNDARIES) + rng.integers(-1, 2))
    if small:
        p, n = min(p, rng.integers(3, 10)), min(n, rng.integers(26, 70))
    intercept = sometimes(0.7)
    # Conditioning, offsets and weights share the digits that keep the rank beyond doubt.
    condition, offset, spread = rng.dirichlet([0.5] * 3) * rng.uniform(0, 10)
    X = rng.standard_t(rng.choice([2, 30]), (n, p)) * np.geomspace(1, 10**-condition, p)
    X = X @ np.linalg.qr(rng.normal(size=(p, p))).Q
    if sometimes():
        X = np.round(X * 10 ** (condition + 1.5))
    X += X.std() * 10**offset * rng.normal(size=p) * (rng.random(p) < 0.5)
    weights = None
    if sometimes(0.5):
        weights = 10 ** (rng.uniform(-spread, spread, n) + rng.uniform(-100, 100))
        weights[rng.permutation(n)[: n // 5 * sometimes()]] = 0
    coef = rng.normal(size=p) * (rng.random(p) < 0.8)
    y = X @ (np.round(3 * coef) if sometimes() else coef)
    if sometimes(0.9):
        y += rng.normal(size=n) * X.std() * 10 ** rng.uniform(-12, 2)
    if sometimes():
        y += X.std() * 10 ** rng.uniform(0, 12)

    planted = []
    if sometimes() and dependent:
        place = rng.integers(1, p + 1)
        mixing = rng.normal(size=place) * (rng.random(place) < 0.5)
        X = np.insert(X, place, X[:, :place] @ mixing + intercept * rng.normal(), axis=1)
        planted.append(place)
    if sometimes():
        decades = 25 if small else 100
        X *= 10 ** rng.uniform(-decades, decades, X.shape[1])
        y *= 10 ** rng.uniform(-decades, decades)
    if sometimes():
        X = np.asfortranarray(X)
    return RandomCase(X, y, weights, intercept, planted, rng.choice(["auto", "auto", "qr", "svd"]))
