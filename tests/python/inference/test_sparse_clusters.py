"""CR2, CR3 and the bootstrap where a wide design is kept by its nonzeros."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import perpend
from support.cluster_truth import DenseClusters, dummies

FORMULA, LEVELS = "y ~ a + b + C(u)", 130
CR2, CR3 = perpend.Cluster("g", kind="CR2"), perpend.Cluster("g", kind="CR3")
#: Clusters with more rows than there are columns, with fewer, and with whole levels.
CLUSTERS = {
    "tall": lambda row, u: row // LEVELS % 3,
    "short": lambda row, u: (row + row // LEVELS) % 20,
    "mixed": lambda row, u: np.where(row < 2 * LEVELS, 0, 1 + (row + row // LEVELS) % 8),
    "nested": lambda row, u: u % 3,
}


def levels(clusters, n=6 * LEVELS):
    rng, row = np.random.default_rng(0), np.arange(n)
    data = dict(zip("yab", rng.normal(size=(3, n)) + 3, strict=True))
    labels = {"u": row % LEVELS, "g": CLUSTERS[clusters](row, row % LEVELS)}
    return pd.DataFrame(data | labels | {"w": rng.integers(1, 5, n)}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("clusters", CLUSTERS)
def test_they_equal_the_dense_formula_and_real_refits(clusters, weights):
    data = levels(clusters)
    X = np.column_stack([np.ones(len(data)), data[["a", "b"]], dummies(data.u.to_numpy())[:, 1:]])
    truth = DenseClusters(X, data.y.to_numpy(), data.g.to_numpy(), weights and data.w.to_numpy())
    own = [1, 2] if clusters == "nested" else [1, 2, 0, 70]
    functions = np.eye(X.shape[1])[own]
    fit = perpend.ols(FORMULA, data, weights=weights, cov=CR3)
    np.testing.assert_allclose(fit.se[own] ** 2, truth.jackknife(functions).diagonal(), rtol=1e-11)
    fit = pickle.loads(pickle.dumps(fit.with_cov(CR2)))
    variances, df = zip(*(truth.cr2(each[None]) for each in functions), strict=True)
    np.testing.assert_allclose(fit.se[own] ** 2, np.ravel(variances), rtol=1e-11)
    np.testing.assert_allclose(fit.p[own], 2 * stats.t.sf(np.abs(fit.t[own]), df), rtol=1e-9)


@pytest.mark.parametrize("outlier", [1e2, 1e4])
@pytest.mark.parametrize("clusters", ["tall", "short"])
def test_the_jackknife_keeps_its_digits_beside_a_far_outlier(clusters, outlier):
    data = levels(clusters)
    data.loc[17, "a"] = outlier
    fit = perpend.ols(FORMULA, data, cov=CR3)
    moves = [perpend.ols(FORMULA, data[data.g != g]).coef - fit.coef for g in data.g.unique()]
    variances = np.square(moves).sum(axis=0) * (1 - 1 / len(moves))
    np.testing.assert_allclose(fit.se**2, variances, rtol=1e-9)


@pytest.mark.parametrize("clusters", ["short", "nested"])
def test_nonzeros_give_what_dense_columns_give(clusters):
    data = levels(clusters)
    X = np.column_stack([data[["a", "b"]], dummies(data.u.to_numpy())[:, 1:]])
    # One cluster has no weight, and some rows are incomplete.
    g, y = np.where(np.arange(len(X)) < 9, -1, data.g), data.y.mask(data.index % 97 == 0).to_numpy()
    options = {"weights": data.w.to_numpy() * (g >= 0), "missing": "drop"}
    fits = [
        perpend.ols(each, y, cov=perpend.Cluster(g, kind="CR3"), threads=threads, **options)
        for each, threads in ((X, 1), (sparse.csr_array(X), 1), (sparse.csr_array(X), 2))
    ]
    np.testing.assert_allclose(fits[1].se, fits[0].se, rtol=1e-11)
    np.testing.assert_array_equal(fits[1].se, fits[2].se)
    dense, kept = (fit.bootstrap(fit.names[1], draws=199, seed=0) for fit in fits[:2])
    assert kept.p == dense.p
    np.testing.assert_allclose(kept.interval, dense.interval, rtol=1e-9)


def test_the_rows_that_cr2_keeps_are_smaller_than_a_dense_design():
    fit = perpend.ols(FORMULA, levels("short", 20 * LEVELS), cov=CR2)
    assert len(pickle.dumps(fit)) < 8 * fit.nobs * LEVELS / 2


def test_edited_rows_are_refused():
    data = levels("short")
    X, y = sparse.csr_array(dummies(data.u.to_numpy())[:, 1:]), data.y.to_numpy(copy=True)
    fit = perpend.ols(X, y, cov=perpend.Cluster(data.g))
    y[0] += 1
    with pytest.raises(perpend.InputError, match="changed"):
        fit.bootstrap(fit.names[1])
