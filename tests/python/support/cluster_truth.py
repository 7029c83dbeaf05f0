"""Clustered inference by its definitions, with dense hat matrices and real refits."""

import numpy as np
from scipy import linalg


def dummies(codes):
    return np.equal.outer(codes, np.unique(codes)).astype(float)


class DenseClusters:
    """A fit of `y` on `X`, which may be rank deficient. Functions are rows as long as X's."""

    def __init__(self, X, y, clusters, weights=None):
        roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        self.X, self.y = X * roots[:, None], y * roots
        self.members = [clusters == each for each in np.unique(clusters)]
        self.solver = np.linalg.pinv(self.X, rcond=1e-11)
        self.coef = self.solver @ self.y
        self.maker = np.eye(len(y)) - self.X @ self.solver
        self.residuals = self.maker @ self.y

    def needs_one_cluster(self, functions):
        """Which functions are not estimable once some one cluster is left out."""
        lost = [functions @ linalg.null_space(self.X[~rows], 1e-10) for rows in self.members]
        return np.abs(np.hstack(lost)).max(axis=1, initial=0) > 1e-8

    def jackknife(self, functions):
        refits = [np.linalg.lstsq(self.X[~m], self.y[~m], rcond=1e-11)[0] for m in self.members]
        changes = (np.array(refits) - self.coef) @ functions.T
        return changes.T @ changes * (1 - 1 / len(refits))

    def cr2(self, functions):
        """The covariance, and the degrees of freedom of the Wishart matrix that matches it."""
        influence = (functions @ self.solver).T
        orthonormal = np.linalg.qr(influence).Q
        scores, images = [], []
        for rows in self.members:
            gaps, axes = np.linalg.eigh(self.maker[np.ix_(rows, rows)])
            root = axes[:, gaps > 1e-10] * gaps[gaps > 1e-10] ** -0.5 @ axes[:, gaps > 1e-10].T
            scores.append(self.residuals[rows] @ root @ influence[rows])
            images.append(self.maker[:, rows] @ root @ orthonormal[rows])
        products = np.einsum("gis,hit->ghst", images, images, optimize=True)
        variance = np.einsum("ghst,ghts", products, products)
        variance += np.einsum("ghss,ghtt", products, products)
        return np.transpose(scores) @ scores, len(functions) * (len(functions) + 1) / variance
