"""What could not be estimated without some one cluster has no clustered error."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import perpend
from perpend._storage import envelope
from support.cluster_truth import DenseClusters, dummies
from support.exact import digits
from support.rational import RationalFit

REASON = "could not be estimated without one of the clusters"
KINDS = ["CR1", "CR2", "CR3"]


def panel(firms, periods=12):
    rng, n = np.random.default_rng(firms), periods * firms
    data = dict(zip("yxabcde", rng.normal(size=(7, n)), strict=True))
    g, t = np.divmod(np.arange(n), periods)
    treated = (g == 1) * (t >= periods // 2) * 1.0
    return pd.DataFrame(data | {"g": g, "t": t, "w": rng.integers(1, 5, n), "treated": treated})


def lacking(fit):
    return [name for name, se in zip(fit.names, fit.se, strict=True) if np.isnan(se)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("others", ["x", "x + a + b + c + d + e", "x + C(t)"])
@pytest.mark.parametrize("firms", [3, 30])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"constraints": "x = 0.5"}])
def test_the_dummies_have_no_error_and_the_slopes_do(kind, others, firms, options, tmp_path):
    formula = f"y ~ C(g) + I(x**2) + {others}"
    fit = perpend.ols(formula, panel(firms), cov=perpend.Cluster("g", kind=kind), **options)
    fit.save(tmp_path / "fit.json")
    for model in fit, perpend.load(tmp_path / "fit.json"):
        assert lacking(model) == list(fit.names[:firms])
        assert np.isfinite(model.coef).all()
        assert REASON in "".join(model.contrast("C(g)[T.1] - C(g)[T.2]").notes)
        assert not model.contrast("I(x ** 2)").notes


def test_every_result_inherits_the_rule():
    data = panel(6)
    fit = perpend.ols("y ~ x + C(g)", data, cov=perpend.Cluster("g"))
    assert REASON in fit.test("C(g)[T.1] = 0").reason
    assert REASON in fit.f_test.reason
    assert REASON in fit.summary()
    assert REASON in "".join(fit.anova().notes)
    assert REASON in "".join(perpend.side_by_side([fit]).notes)
    assert np.isnan(fit.anova()["p"]).tolist() == [False, True, True]
    assert np.isnan(fit.predict_interval(data[:3])["se_fit"]).all()
    for values in fit.p, fit.conf_int()[:, 0], fit.vcov.diagonal(), fit.simulate(1, seed=0)[0]:
        assert np.isnan(values).tolist() == [name != "x" for name in fit.names]
    stacked = perpend.ols_many("y + a ~ x + C(g)", data, cov=perpend.Cluster("g"))
    np.testing.assert_allclose(stacked.se[0], fit.se, rtol=1e-12)


def test_the_slope_keeps_the_error_of_the_sandwich():
    data = panel(5)
    X, g = np.column_stack([dummies(data["g"].to_numpy()), data["x"]]), data["g"].to_numpy()
    truth = RationalFit(X, data["y"].to_numpy())
    exact = truth.sandwich(truth.residuals, np.equal.outer(g, g))
    fit = perpend.ols("y ~ C(g) + x", data, cov=perpend.Cluster("g"))
    assert digits(fit.se[-1:], truth.errors(np.eye(6)[-1:], exact) * (5 / 4 * 59 / 58) ** 0.5) >= 10


@pytest.mark.parametrize("ways", [["g"], ["g", "t"], ["t", "g"]])
@pytest.mark.parametrize("rest", ["", " + C(t) + C(g)", " | g", " | t", " | g + t", " + C(t) | g"])
def test_a_treatment_of_one_cluster_has_no_test(ways, rest):
    fit = perpend.ols(f"y ~ x + treated{rest}", panel(20, 20), cov=perpend.Cluster(*ways))
    assert np.isnan(fit["treated"].se)
    assert np.isfinite(fit["x"].p)


@pytest.mark.parametrize("kind", KINDS)
def test_nor_has_a_treatment_that_one_cluster_lacks(kind):
    data = panel(8).assign(treated=lambda own: (own["g"] != 3) * (own["t"] > 4) * 1.0)
    cov = perpend.Cluster("g", kind=kind)
    assert lacking(perpend.ols("y ~ x + treated | g + t", data, cov=cov)) == ["treated"]
    assert not lacking(perpend.ols("y ~ x + treated | g", data, cov=cov))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + a + b + c + d + e", "y ~ x + C(t)"])
@pytest.mark.parametrize("firms", [3, 4, 30])
def test_few_clusters_alone_lose_nothing(formula, firms):
    assert not lacking(perpend.ols(formula, panel(firms), cov=perpend.Cluster("g")))


@pytest.mark.parametrize("firms", [4, 20])
def test_a_far_outlier_is_not_mistaken_for_a_dummy(firms):
    data = panel(firms)
    data.loc[5, "x"] = 1e6
    fit = perpend.ols("y ~ x + a + b + c + treated", data, cov=perpend.Cluster("g"))
    assert lacking(fit) == ["treated"]


@pytest.mark.parametrize("treated_firms", [1, 2])
@pytest.mark.parametrize("chunked", [False, True])
def test_it_holds_where_the_leverage_is_out_of_reach(treated_firms, chunked, tmp_path):
    rng, n = np.random.default_rng(0), 60_000
    worker, firm = rng.integers(0, 7000, n), rng.integers(0, 6000, n)
    data = pd.DataFrame({"y": rng.normal(size=n), "x": rng.normal(size=n), "worker": worker})
    data = data.assign(firm=firm, state=firm % 400)
    data["treated"] = (data["state"] < treated_firms) * rng.integers(0, 2, n)
    data.to_parquet(tmp_path / "data.parquet")
    source, options = (tmp_path / "data.parquet", {"chunk_rows": 25_000}) if chunked else (data, {})
    cov = perpend.Cluster("state")
    fit = perpend.ols("y ~ x + treated | worker + firm", source, cov=cov, progress=False, **options)
    assert lacking(fit) == ["treated"] * (treated_firms == 1)


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_leaving_each_cluster_out(seed):
    rng, n = np.random.default_rng(seed), 90
    g, t = rng.integers(0, rng.integers(3, 9), n), rng.integers(0, 4, n)
    g[:3], t[:3] = 0, 1
    f = 2 * g + rng.integers(0, 2, n) if seed % 2 else rng.integers(0, 12, n)
    some = [np.isin(g, rng.choice(3, rng.integers(1, 3))) * rng.normal(size=n) for _ in range(3)]
    X = np.column_stack([rng.normal(size=n), *some, (g > 0) * (t == 1)])
    X[:, 2] += X[:, 0] * (seed % 3 == 0)
    y, w = rng.normal(size=n), rng.uniform(0.2, 3, n)
    design = np.column_stack([X, dummies(f), dummies(t)])
    expected = DenseClusters(design, y, g, w).needs_one_cluster(np.eye(design.shape[1])[:5])
    cov = perpend.Cluster(g, kind=KINDS[seed % 3])
    absorbed = perpend.ols(X, y, absorb=[f, t], weights=w, cov=cov)
    spelt = perpend.ols(design[:, :-1], y, intercept=False, weights=w, cov=cov)
    assert np.isnan(absorbed.se).tolist() == np.isnan(spelt.se[:5]).tolist() == expected.tolist()


def test_a_caveat_in_a_model_of_version_1_becomes_the_rule(tmp_path):
    path = tmp_path / "fit.json"
    fit = perpend.ols("y ~ x + C(g)", panel(4), cov=perpend.Cluster("g"))
    fit.save(path)
    model = json.loads(path.read_text())["model"]
    covariance = model["covariance"]
    del covariance["clusters"], model["absorbed"]
    covariance |= {"own_effects": covariance["unmeasured"], "unmeasured": covariance["removed"]}
    path.write_bytes(envelope.seal(model, envelope.MODEL._replace(version=1)))
    loaded = perpend.load(path)
    assert loaded.coef.tolist() == fit.coef.tolist()
    np.testing.assert_array_equal(loaded.se, fit.se)
    assert REASON in loaded.summary()


@pytest.mark.parametrize("firms", [8, 800])
@pytest.mark.parametrize("effects", ["", "| g", "| g + t"])
def test_an_endogenous_treatment_of_one_cluster_has_no_error(firms, effects, tmp_path):
    data = panel(firms)
    data["z"] = data.treated + data.a / 20
    formula, options = f"y ~ x + [treated ~ z] {effects}", {"weights": "w"}
    fit = perpend.iv(formula, data, cov=perpend.Cluster("g"), **options)
    assert lacking(fit) == ["treated"] and REASON in " ".join(str(fit.summary()).split())
    assert lacking(perpend.iv(formula, data, cov=perpend.Cluster("t", "g"))) == ["treated"]
    data.to_csv(path := tmp_path / "panel.csv", index=False)
    chunked = perpend.iv(formula, path, cov=perpend.Cluster("g"), chunk_rows=5 * firms, **options)
    np.testing.assert_allclose(chunked.se, fit.se, 1e-9)
    data["treated"] += (data.g == 2) * (data.t > 3)
    assert not lacking(perpend.iv(formula, data, cov=perpend.Cluster("g"), **options))


@pytest.mark.parametrize("formula", ["y ~ treated + I(0 * x) | g", "y ~ treated + x | g"])
def test_cr2_gives_a_summary_when_no_coefficient_has_an_error(formula):
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        fit = perpend.ols(
            formula,
            panel(6),
            cov=perpend.Cluster("g", kind="CR2"),
            constraints=None if "0 * x" in formula else "x = 1",
        )
    assert np.isnan(fit.p).all()
    assert "treated" in lacking(fit)
    assert REASON in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("cov", ["HC1", "HC3", perpend.HAC(1, time="t", unit="g")], ids=str)
@pytest.mark.parametrize("formula", ["y ~ treated | g", "y ~ treated + C(g)"])
def test_a_slope_that_rests_on_rows_without_residuals_has_no_robust_error(formula, cov):
    data = panel(6)
    data["y"] = data["y"].where(data["g"] != 1, 0.7 + 0.3 * data["treated"])
    fit = perpend.ols(formula, data, weights="w", cov=cov)
    assert fit["treated"].estimate == pytest.approx(0.3)
    assert "treated" in lacking(fit)
    assert "robust variance is zero" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_samples_of_a_long_panel_settle_only_what_other_clusters_determine(options):
    data = panel(6000, periods=4)
    data["once"] = data["a"] * (data["t"] == 2)
    # No sample of every second level or fewer has a row in which this column is not 0.
    data["odd"] = data["b"] * (data["g"] % 2)
    for terms, expected in [("x", []), ("x + odd", []), ("x + once + odd", ["once"])]:
        fit = perpend.ols(f"y ~ {terms} | g", data, cov=perpend.Cluster("t"), **options)
        assert lacking(fit) == expected
