"""Data with endogenous columns, and two-stage least squares in rational arithmetic."""

from operator import mul

import numpy as np
import pandas as pd
from flint import fmpq, fmpq_mat

from support.rational import rational, rounded, scale_rows


def table(n=90, seed=0, strength=1.0):
    """d1 and d2 share the noise u with y. The instruments z1 to z3 move them by `strength`."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 5)), columns=["x", "z1", "z2", "z3", "u"])
    data["firm"], data["year"] = np.divmod(np.arange(n), 6)
    data["g"] = random.choice(list("abc"), n)
    data["w"] = random.uniform(0.5, 2, n)
    shared = data.x + data.u + np.sin(data.firm)
    data["d1"] = strength * (data.z1 + data.z2 / 2) + shared + random.normal(size=n)
    data["d2"] = strength * (data.z3 - data.z2) - shared / 2 + random.normal(size=n)
    data["y"] = 1 + data.x + 2 * data.d1 - data.d2 + data.u * np.hypot(1, data.z1)
    return data


def dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def same_label(labels):
    """The matrix that is 1 for two rows of one cluster."""
    return np.equal.outer(np.asarray(labels), np.asarray(labels)).astype(float)


def bartlett(n, lags):
    return np.maximum(1 - np.abs(np.subtract.outer(np.arange(n), np.arange(n))) / (lags + 1), 0)


class ExactIV:
    """The fit of y on [W D] with the instruments [W Z]. With Z = D, it is least squares."""

    def __init__(self, W, D, Z, y, weights=None):
        self.n = len(y)
        self.weights = rational(np.ones(self.n) if weights is None else weights).entries()
        X, self.instruments = rational(np.column_stack([W, D])), rational(np.column_stack([W, Z]))
        self.fits = self.instruments * self.regress(self.instruments, X)
        self.bread = self.products(self.fits, self.fits).inv()
        self.exact_coef = self.bread * self.products(self.fits, rational(y))
        self.residuals = rational(y) - X * self.exact_coef
        self.exact_rss = self.products(self.residuals, self.residuals)[0, 0]
        self.coef, self.df = rounded(self.exact_coef)[:, 0], self.n - X.ncols()
        self.rss = rounded(fmpq_mat([[self.exact_rss]])).item()

    def products(self, left, right):
        return left.transpose() * scale_rows(right, self.weights)

    def regress(self, design, responses):
        return self.products(design, design).solve(self.products(design, responses))

    def middle(self, columns, mixing):
        factors = [w * e for w, e in zip(self.weights, self.residuals.entries(), strict=True)]
        scores = scale_rows(columns, factors)
        return scores.transpose() * (rational(mixing) * scores)

    def covariance(self, mixing=None):
        """The classical one, or the sandwich whose scores `mixing` multiplies, with no factor."""
        if mixing is None:
            return self.bread * (self.exact_rss / self.df)
        return self.bread * self.middle(self.fits, mixing) * self.bread

    def leverage_gaps(self):
        """One less the leverage of each row."""
        rows = zip(self.weights, (self.fits * self.bread).tolist(), self.fits.tolist(), strict=True)
        gaps = [[1 - w * sum(map(mul, left, right))] for w, left, right in rows]
        return rounded(fmpq_mat(gaps))[:, 0]

    def errors(self, mixing=None):
        return np.sqrt(np.diag(rounded(self.covariance(mixing))))

    def f(self, count, mixing=None):
        """The statistic for the last `count` coefficients."""
        rows = rational(np.eye(len(self.coef))[-count:])
        gaps = rows * self.exact_coef
        inner = rows * self.covariance(mixing) * rows.transpose()
        return rounded(gaps.transpose() * inner.solve(gaps)).item() / count

    def overidentification(self, X, mixing=None):
        """Sargan's statistic, or the least value of the two-step GMM criterion."""
        Z, X = self.instruments, rational(X)
        moments, slopes = self.products(Z, self.residuals), self.products(Z, X)
        if mixing is None:
            weighting = (self.products(Z, Z) * (self.exact_rss / fmpq(self.n))).inv()
        else:
            weighting = self.middle(Z, mixing).inv()
        tilted = slopes.transpose() * weighting
        left = moments - slopes * (tilted * slopes).solve(tilted * moments)
        return rounded(left.transpose() * weighting * left).item()
