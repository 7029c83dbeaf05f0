"""Covariances of the noise, and generalised least squares in rational arithmetic."""

import numpy as np

from support.rational import rational, rounded


def autoregressive(n, rho):
    steps = np.arange(n)
    return rho ** np.abs(steps[:, None] - steps)


def with_spectrum(rng, eigenvalues):
    axes = np.linalg.qr(rng.standard_normal((len(eigenvalues),) * 2)).Q
    matrix = axes * eigenvalues @ axes.T
    return (matrix + matrix.T) / 2


def covariances(rng, n):
    """Matrices of several shapes, each with a condition number of about 1e4."""
    return {
        "even spectrum": with_spectrum(rng, np.geomspace(1, 1e-4, n)),
        "one small eigenvalue": with_spectrum(rng, np.append(np.ones(n - 1), 1e-4)),
        "shared systematic": np.eye(n) * 0.3 + 3e3 / n,
        "autoregressive": autoregressive(n, 0.99),
    }


class ExactGls:
    """The fit of `y` on all the columns of `X`, with no rounding until a result is read."""

    def __init__(self, X, y, V):
        design, response = rational(X), rational(y)
        solved = rational(V).solve(rational(np.column_stack([X, y]))).transpose()
        # The rows of `pick` take the predictors out of [X y].
        pick = rational(np.eye(X.shape[1], X.shape[1] + 1))
        self._bread = (pick * solved * design).inv()
        self._coef = self._bread * (pick * solved * response)
        residuals = response - design * self._coef
        last = rational(np.eye(X.shape[1] + 1)[-1:])
        self.coef = rounded(self._coef)[:, 0]
        self.residuals = rounded(residuals)[:, 0]
        self.rss = rounded(last * solved * residuals).item()
        self.sigma = np.sqrt(self.rss / (len(X) - X.shape[1]))
        self.unit_vcov = rounded(self._bread)
        self.se = self.sigma * np.sqrt(np.diag(self.unit_vcov))

    def values(self, functions):
        return rounded(rational(functions) * self._coef)[:, 0]

    def errors(self, functions):
        rows = rational(functions)
        return self.sigma * np.sqrt(np.diag(rounded(rows * self._bread * rows.transpose())))
