"""A weighted fit in rational arithmetic, with the statistics that need more than coefficients."""

from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat


def rational(values):
    """A float matrix, or a vector as one column, with no rounding."""
    values = np.asarray(values, float)
    rows = values.reshape(len(values), -1).tolist()
    return fmpq_mat([[fmpq(*value.as_integer_ratio()) for value in row] for row in rows])


def rounded(matrix):
    rows = [[float(Fraction(int(q.p), int(q.q))) for q in row] for row in matrix.tolist()]
    return np.array(rows)


def scale_rows(matrix, factors):
    return fmpq_mat([[f * v for v in row] for f, row in zip(factors, matrix.tolist(), strict=True)])


def independent_columns(X):
    """The positions of the columns that are not exact combinations of earlier ones."""
    echelon, rank = rational(X).rref()
    return np.array([[v != 0 for v in row].index(True) for row in echelon.tolist()[:rank]], int)


def minimum_norm(X, y, kept):
    """X⁺y, given columns that are a basis of the exactly dependent whole."""
    basis = rational(X[:, kept])
    left = (basis.transpose() * basis).inv() * basis.transpose()
    mixing = left * rational(X)
    shortest = mixing.transpose() * (mixing * mixing.transpose()).inv()
    return rounded(shortest * (left * rational(y)))[:, 0]


class RationalFit:
    def __init__(self, X, y):
        self.X = rational(X)
        self.bread = (self.X.transpose() * self.X).inv()
        self.coef = self.bread * (self.X.transpose() * rational(y))
        self.residuals = (rational(y) - self.X * self.coef).entries()
        self.rss = sum(e * e for e in self.residuals)
        self.classical = self.bread * (self.rss / (len(X) - X.shape[1]))

    def leverage(self):
        pairs = zip((self.X * self.bread).tolist(), self.X.tolist(), strict=True)
        return [sum(a * b for a, b in zip(*pair, strict=True)) for pair in pairs]

    def sandwich(self, factors, mixing=None):
        """The covariance whose middle is U' mixing U, for the rows U of X times `factors`."""
        scores = scale_rows(self.X, factors) * self.bread
        return scores.transpose() * (scores if mixing is None else rational(mixing) * scores)

    def hc3(self):
        pairs = zip(self.residuals, self.leverage(), strict=True)
        return self.sandwich([e / (1 - h) for e, h in pairs])

    def values(self, functions):
        return rounded(rational(functions) * self.coef)[:, 0]

    def errors(self, functions, covariance):
        rows = rational(functions)
        return np.sqrt(np.diag(rounded(rows * covariance * rows.transpose())))

    def f(self, functions, covariance):
        rows = rational(functions)
        gaps = rows * self.coef
        wald = gaps.transpose() * (rows * covariance * rows.transpose()).inv() * gaps
        return rounded(wald).item() / len(functions)
