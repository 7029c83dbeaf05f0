"""Clustered inference by its definitions, with dense hat matrices and real refits."""

import numpy as np
from flint import arb, arb_mat, ctx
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


def exact_errors(X, y, g, weights, kind):
    """CR2 or CR3 in 600 bits. Without any one cluster, X must keep its full rank."""
    weights = np.ones(len(y)) if weights is None else weights
    with ctx.workprec(600):
        roots = [arb(each).sqrt() for each in weights.tolist()]
        rows = [
            [root * v for v in row] for root, row in zip(roots, np.c_[X, y].tolist(), strict=True)
        ]

        def part(chosen):
            own = [rows[i] for i in np.flatnonzero(chosen)]
            return arb_mat([row[:-1] for row in own]), arb_mat([row[-1:] for row in own])

        design, response = part(g == g)
        inverse = (design.transpose() * design).inv().mid()
        coef, labels, squares = inverse * design.transpose() * response, np.unique(g), 0
        for label in labels:
            own, values = part(g == label)
            pulls = inverse * own.transpose()
            gaps = (own * pulls) ** 0 - own * pulls
            root = gaps if kind == "CR3" else _square_root(gaps)
            move = pulls * root.solve(values - own * coef, algorithm="approx")
            squares += np.array([float(each) for each in move.entries()]) ** 2
    return np.sqrt(squares * (1 - 1 / len(labels) if kind == "CR3" else 1))


def _square_root(matrix):
    """By Denman and Beavers's iteration, for eigenvalues from 1e-60 to 1."""
    identity = matrix**0
    root, inverse = matrix.mid(), identity
    for _ in range(110):
        inverses = [each.solve(identity, algorithm="approx") for each in (inverse, root)]
        last, root, inverse = (
            root,
            ((root + inverses[0]) / 2).mid(),
            ((inverse + inverses[1]) / 2).mid(),
        )
        if max(abs(float(each)) for each in (root - last).entries()) < 1e-60:
            break
    return root
