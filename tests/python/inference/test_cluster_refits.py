"""CR2 and CR3 where one cluster nearly decides a coefficient, against 600-bit arithmetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import perpend
from perpend._inference.covariance import cluster_refits
from support.cluster_truth import dummies, exact_errors
from support.exact import digits

each_kind = pytest.mark.parametrize("kind", ["CR2", "CR3"])


def table(seed=0, wild=None, spread=0, n=72):
    """`f` is nested in the clusters `g`, and `u` crosses them."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("yabc"))
    if wild:
        data.loc[7, "a"] = wild
    g = np.append(np.arange(2).repeat(12), 2 + rng.permutation(n - 24) % 4)
    return data.assign(g=g, f=g, u=np.arange(n) % 12, w=10 ** rng.uniform(0, spread, n))


def design(data, columns="ab", effects="u"):
    return np.c_[np.ones(len(data)), data[list(columns)], dummies(data[effects].to_numpy())[:, 1:]]


def truth(X, data, kind):
    return exact_errors(X, *(data[name].to_numpy() for name in "ygw"), kind)


def fit_of(formula, data, kind, **options):
    return perpend.ols(formula, data, weights="w", cov=perpend.Cluster("g", kind=kind), **options)


@each_kind
@pytest.mark.parametrize("spread", [8, 12, 16])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_uneven_weights_cost_no_digits(kind, spread, form):
    data = table(spread, spread=spread)
    X, cov = design(data), perpend.Cluster(data["g"], kind=kind)
    fit = perpend.ols(form(X[:, 1:]), data["y"], weights=data["w"], cov=cov)
    assert digits(fit.se, truth(X, data, kind)) >= 11


def test_a_less_accurate_basis_has_larger_gaps_refitted():
    rng = np.random.default_rng(23)
    g = np.append(np.arange(2).repeat(50), rng.integers(0, 4, 300)[100:])
    X = np.c_[np.ones(300), rng.normal(size=(300, 2)), dummies(np.arange(300) % 50)[:, 1:]]
    y, w = rng.normal(size=300), 10 ** rng.uniform(0, 10, 300)
    fit = perpend.ols(X[:, 1:], y, weights=w, cov=perpend.Cluster(g, kind="CR3"))
    assert digits(fit.se, exact_errors(X, y, g, w, "CR3")) >= 11


@each_kind
@pytest.mark.parametrize("wild", [1e5, 99999999, 1e10, 1e15, 1e25])
@pytest.mark.parametrize("effects", [0, 11])
def test_a_wild_value_costs_no_digits(kind, wild, effects):
    data = table(wild=wild)
    X = design(data)[:, : 3 + effects]
    fit = perpend.ols(X[:, 1:], data["y"], cov=perpend.Cluster(data["g"], kind=kind))
    # Its own column may count as the cluster's, and have no error.
    known = ~np.isnan(fit.se) | (np.arange(X.shape[1]) != 1) | (wild < 1e6)
    assert digits(fit.se[known], truth(X, data, kind)[known]) >= 11


def test_what_a_huge_score_swamps_is_nan():
    fit = fit_of("y ~ a + b", table(wild=1e25), "CR3")
    row = fit.contrast("Intercept + b")
    assert np.isnan(row["se"][0]) and "huge score" in row.notes[0]
    assert np.isnan(fit.vcov[0, 0]) and fit.se[0] > 0


@each_kind
def test_wild_values_of_several_sizes_in_one_cluster(kind):
    data = table(wild=99999999)
    data.loc[8, "b"], data.loc[30, "c"] = 9999, 999999
    fit = fit_of("y ~ a + b + c", data, kind)
    assert digits(fit.se, truth(design(data, "abc")[:, :4], data, kind)) >= 11


@each_kind
@pytest.mark.parametrize("effects", [" | f", " + C(f)"])
def test_effects_within_clusters_stay_out_of_it(kind, effects):
    data = table(wild=9999999)
    X = np.c_[data[["a", "b"]], dummies(data["f"].to_numpy())]
    # A far lighter cluster, with a row for each effect, lets every refit keep the full rank.
    X = np.r_[X, np.eye(X.shape[1])[2:]]
    padded = pd.concat([data, pd.DataFrame({"y": np.zeros(6), "g": 6, "w": 1e-40})])
    expected = truth(X, padded, kind)[:2] * ((35 / 36) ** 0.5 if kind == "CR3" else 1)
    fit = fit_of(f"y ~ a + b{effects}", data, kind)
    assert digits(fit.se[[fit.names.index(name) for name in "ab"]], expected) >= 11


@pytest.mark.parametrize(("wild", "spread"), [(1e10, 0), (1e15, 0), (None, 12), (None, 16)])
def test_the_jackknife_with_effects_that_cross_the_clusters(wild, spread):
    data = table(1, wild, spread)
    own = slice(1 if wild else 0, 2)
    expected = truth(design(data), data, "CR3")[1:3]
    assert digits(fit_of("y ~ a + b | u", data, "CR3").se[own], expected[own]) >= 11


def test_one_heavy_row_among_effects_that_cross_the_clusters():
    data = table()
    data.loc[7, "w"] = 1e12
    expected = truth(design(data), data, "CR3")[1:3]
    assert digits(fit_of("y ~ a + b | u", data, "CR3").se, expected) >= 11


@each_kind
def test_offsets_constraints_and_aliased_columns(kind):
    data = table(wild=99999999)
    data["y"] += 1e9
    data["b"] += 1e9
    expected = truth(design(data)[:, :3], data, kind)
    assert digits(fit_of("y ~ a + b", data, kind).se, expected) >= 11
    fit = fit_of("y ~ a + b + c", data, kind, constraints="c = 0")
    assert digits(fit.se, [*expected, 0]) >= 11
    with pytest.warns(perpend.CollinearityWarning):
        fit = fit_of("y ~ a + b + I(2 * b)", data, kind)
    assert digits(fit.se[:3], expected) >= 11 and np.isnan(fit.se[3])


@each_kind
def test_chunks_dropped_rows_and_saved_models(kind, tmp_path):
    data = table(wild=99999999)
    data.loc[[3, 40], "y"] = np.nan
    data.loc[data["g"] == 3, ["g", "w"]] = -1, 0.0
    data.to_parquet(tmp_path / "data.parquet", index=False)
    used = data.dropna().query("w > 0")
    expected = truth(design(used)[:, :3], used, kind)
    fit = fit_of("y ~ a + b", data, kind, missing="drop")
    fit.save(tmp_path / "fit.json")
    options = {"missing": "drop", "chunk_rows": 5, "progress": False}
    chunked = fit_of("y ~ a + b", tmp_path / "data.parquet", kind, **options)
    for each in fit, chunked, perpend.load(tmp_path / "fit.json"):
        assert digits(each.se, expected) >= 11


def test_it_warns_where_no_refit_serves(tmp_path, monkeypatch):
    data = table(wild=99999999)
    data.to_parquet(tmp_path / "data.parquet", index=False)
    with pytest.warns(perpend.AccuracyWarning, match="nearly decide"):
        fit_of("y ~ a + b | u", data, "CR2")
    with pytest.warns(perpend.AccuracyWarning, match="nearly decide"):
        fit_of("y ~ a + b | f", tmp_path / "data.parquet", "CR3", chunk_rows=20, progress=False)
    monkeypatch.setattr(cluster_refits, "_MAX_REFITS", 0)
    with pytest.warns(perpend.AccuracyWarning, match="nearly decide"):
        fit_of("y ~ a + b", data, "CR3")


@each_kind
@pytest.mark.parametrize("terms", ["", " + C(f)", " | f", " | f + u", " + one", " + one | f + u"])
def test_what_a_cluster_determines_exactly_needs_no_refit(kind, terms, monkeypatch):
    monkeypatch.delattr(cluster_refits, "_refit")
    data = table(spread=1, n=400)
    data["one"] = 1.0 * (data["g"] == 2) * (data["u"] > 5)
    assert np.isfinite(fit_of(f"y ~ a + b{terms}", data, kind)["a"].se)
