"""CR2 and CR3 against their definitions."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import perpend
from support.cluster_truth import DenseClusters, dummies
from support.exact import digits

CR2, CR3 = perpend.Cluster("g", kind="CR2"), perpend.Cluster("g", kind="CR3")
#: Each way of writing effects, with the sets whose dummies give the same model.
EFFECTS = {
    "": [],
    " + C(f)": ["f"],
    " + C(f) + C(t)": ["f", "t"],
    " | f": ["f"],
    " | t": ["t"],
    " | u": ["u"],
    " | f + t": ["f", "t"],
    " | u + f + t": ["u", "f", "t"],
    " + C(t) | f": ["f", "t"],
}


def uneven(seed, clusters=7, n=160):
    """`f` is nested in the clusters `g`. `t` and the larger set `u` cross them."""
    rng = np.random.default_rng(seed)
    g = np.append(np.arange(clusters).repeat(4), rng.zipf(1.5, n - 4 * clusters) % clusters)
    f = 2 * g + np.append(np.arange(4 * clusters) % 2, rng.integers(0, 2, n - 4 * clusters))
    data = dict(zip("yabc", rng.normal(size=(4, n)) * (1 + g % 3), strict=True))
    labels = {"g": g, "f": f, "t": rng.integers(0, 5, n), "u": rng.permutation(n) % 20}
    return pd.DataFrame(data | labels | {"w": rng.integers(1, 5, n)}).sample(frac=1, random_state=0)


def truth_of(data, sets, weights=None):
    columns = [dummies(data[name].to_numpy()) for name in sets]
    X = np.column_stack([data[["a", "b", "c"]], np.ones(len(data)), *columns])
    truth = DenseClusters(X, data["y"].to_numpy(), data["g"].to_numpy(), weights)
    return truth, np.eye(X.shape[1])[:3]


def slopes(fit):
    return [fit.names.index(name) for name in "abc"]


def check_cr2(fit, truth, functions):
    covariance, joint_df = truth.cr2(functions)
    own = slopes(fit)
    np.testing.assert_allclose(fit.vcov[np.ix_(own, own)], covariance, rtol=1e-9)
    df = [truth.cr2(each[None])[1] for each in functions]
    np.testing.assert_allclose(fit.p[own], 2 * stats.t.sf(np.abs(fit.t[own]), df), rtol=1e-9)
    variance, df = truth.cr2(functions[:1] - 2 * functions[1:2])
    row = fit.contrast("a - 2 * b")
    width = stats.t.isf(0.025, df) * np.sqrt(variance[0])
    np.testing.assert_allclose(row["ci_upper"] - row["estimate"], width, rtol=1e-9)
    values, test = functions @ truth.coef, fit.test("a = 0, b = 0, c = 0")
    statistic = values @ np.linalg.solve(covariance, values) * (joint_df - 2) / joint_df / 3
    np.testing.assert_allclose([test.statistic, *test.df], [statistic, 3, joint_df - 2], rtol=1e-9)


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("clusters", [7, 30])
def test_they_equal_the_dense_formula_and_real_refits(effects, weights, clusters):
    data = uneven(clusters, clusters, 200)
    truth, functions = truth_of(data, EFFECTS[effects], weights and data[weights].to_numpy())
    fit = perpend.ols(f"y ~ a + b + c{effects}", data, weights=weights, cov=CR2)
    check_cr2(fit, truth, functions)
    fit, own = fit.with_cov(CR3), slopes(fit)
    np.testing.assert_allclose(fit.vcov[np.ix_(own, own)], truth.jackknife(functions), rtol=1e-9)
    assert fit.test("a = 0").df == (1, clusters - 1)


def test_slopes_by_level_stay_in_the_hat_matrix():
    data = uneven(1)
    data["s"] = np.random.default_rng(0).normal(size=len(data))
    absorbed = perpend.ols("y ~ a + b + c | t[s] + f", data, cov=CR2)
    spelt = perpend.ols("y ~ a + b + c + C(t) * s + C(f)", data, cov=CR2)
    np.testing.assert_allclose(absorbed.p, spelt.p[slopes(spelt)], rtol=1e-9)


@pytest.mark.parametrize("cov", [CR2, CR3])
@pytest.mark.parametrize("effects", ["", " + C(f)", " | f", " | f + t", " | u + t"])
def test_every_route_gives_the_same(cov, effects, tmp_path):
    data, formula = uneven(2), f"y ~ a + b + c{effects}"
    data.loc[data.index[:9], "w"] = 0
    fit = perpend.ols(formula, data, cov=cov, weights="w", weight_kind="frequency")
    repeated = data.iloc[np.repeat(np.arange(len(data)), data["w"])]
    repeated.to_parquet(tmp_path / "data.parquet", index=False)
    fit.save(tmp_path / "fit.json")
    others = [
        perpend.ols(formula, repeated, cov=cov),
        perpend.ols(formula, tmp_path / "data.parquet", cov=cov, chunk_rows=37, progress=False),
        perpend.load(tmp_path / "fit.json"),
        pickle.loads(pickle.dumps(fit)),
    ]
    for other in others:
        np.testing.assert_allclose(other.p, fit.p, rtol=1e-9)
        np.testing.assert_allclose(other.test("a = b, c = 0").p, fit.test("a = b, c = 0").p, 1e-9)
    stacked = perpend.ols_by(formula, repeated.assign(one=1), by="one", cov=cov)
    np.testing.assert_allclose(stacked.p[0], fit.p, rtol=1e-9)


def test_many_coefficients_get_their_df_one_at_a_time(tmp_path):
    data = uneven(3, 12, 300)
    fit = perpend.ols("y ~ a + b + c + C(u)", data, cov=CR2)
    check_cr2(fit, *truth_of(data, ["u"]))
    fit.save(tmp_path / "fit.json")
    loaded = perpend.load(tmp_path / "fit.json")
    np.testing.assert_allclose(loaded.p, fit.p, rtol=1e-12)
    row = loaded.contrast("a - b")
    assert np.isnan(row["p"][0]) and "need the fitted rows" in row.notes[0]


@pytest.mark.parametrize("outside", [1, 0.1, 1e-3], ids=["even", "high leverage", "small gap"])
def test_large_clusters_of_many_columns(outside):
    rng = np.random.default_rng(5)
    X, y, g = rng.normal(size=(400, 50)), rng.normal(size=400), np.arange(400) % 5
    X[g > 0, :2] *= outside
    truth, functions = DenseClusters(X, y, g, None), np.eye(50)
    fit = perpend.ols(X, y, intercept=False, cov=perpend.Cluster(g, kind="CR3"))
    np.testing.assert_allclose(fit.se**2, truth.jackknife(functions).diagonal(), rtol=1e-11)
    fit = fit.with_cov(perpend.Cluster(g, kind="CR2"))
    variances, df = zip(*(truth.cr2(each[None]) for each in functions[:3]), strict=True)
    np.testing.assert_allclose(fit.se[:3] ** 2, np.ravel(variances), rtol=1e-9)
    np.testing.assert_allclose(fit.p[:3], 2 * stats.t.sf(np.abs(fit.t[:3]), df), rtol=1e-9)


def test_constraints_give_the_errors_of_the_substituted_model():
    data = uneven(4)
    fit = perpend.ols("y ~ a + b + c | t", data, constraints="a = b, c = 0", cov=CR2)
    plain = perpend.ols("y ~ I(a + b) | t", data, cov=CR2)
    np.testing.assert_allclose(fit.conf_int(), [*plain.conf_int()[[0, 0]], [0, 0]], 1e-9, 1e-15)


@pytest.mark.parametrize(("cov", "name"), [(CR2, "HC2"), (CR3, "HC3")])
def test_clusters_of_one_row_give_the_hc_errors(cov, name):
    data = uneven(5).assign(g=np.arange(160))
    fit = perpend.ols("y ~ a + b | t", data, weights="w", cov=cov)
    factor = (159 / 160) ** 0.5 if name == "HC3" else 1
    np.testing.assert_allclose(fit.se, factor * fit.with_cov(name).se, rtol=1e-11)


@pytest.mark.parametrize("outlier", [1e3, 1e5, 9999999])
def test_the_jackknife_keeps_its_digits_beside_a_far_outlier(outlier):
    rng = np.random.default_rng(0)
    (x, y), g = rng.normal(size=(2, 100)), np.arange(100) % 10
    x[17] = outlier

    def line(rows):
        xs, ys = (np.array([Fraction(v) for v in each[rows]]) for each in (x, y))
        slope = ((xs - xs.mean()) * ys).sum() / ((xs - xs.mean()) ** 2).sum()
        return np.array([ys.mean() - slope * xs.mean(), slope])

    squares = sum((line(g != each) - line(g >= 0)) ** 2 for each in range(10))
    fit = perpend.ols(x, y, cov=perpend.Cluster(g, kind="CR3"))
    assert digits(fit.se, np.sqrt(0.9 * squares.astype(float))) >= 9


def test_results_do_not_depend_on_threads():
    data = uneven(6, 20, 40_000)
    for formula in "y ~ a + b | f", "y ~ a + b | u + t":
        one, two = (perpend.ols(formula, data, cov=CR3, threads=count) for count in (1, 2))
        assert one.se.tolist() == two.se.tolist()


def test_bad_choices_are_named():
    with pytest.raises(perpend.InputError, match="kind must be one of"):
        perpend.Cluster("g", kind="CR4")
    with pytest.raises(perpend.InputError, match="one way"):
        perpend.Cluster("g", "t", kind="CR2")
    with pytest.raises(TypeError, match="kind='CR2'"):
        perpend.Cluster("g", "CR2")
