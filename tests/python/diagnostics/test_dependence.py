"""diagnose finds noise that the rows of a category share, and judges it against the covariance."""

import itertools
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import HAC, Cluster


def panel(seed=0, states=30, years=12, state=0.0, year=0.0, carry=0.0, order="shuffled"):
    """A persistent x, and noise with effects of these sizes that carries over from year to year."""
    rng = np.random.default_rng(seed)
    s, t = np.divmod(np.arange(states * years), years)
    x, noise = rng.normal(size=(2, states, years))
    for k in range(1, years):
        x[:, k] += 0.8 * x[:, k - 1]
        noise[:, k] += carry * noise[:, k - 1]
    y = (x + noise).ravel() + state * rng.normal(size=states)[s] + year * rng.normal(size=years)[t]
    columns = {"y": y, "x": x.ravel(), "state": [f"s{k}" for k in s], "year": 2000 + t}
    keys = {"state": s, "year": t, "shuffled": rng.random(len(s))}[order]
    return pd.DataFrame(columns | {"region": s // 5}).iloc[np.argsort(keys, kind="stable")]


def found(fit, kind="dependence"):
    return next((each for each in fit.diagnose() if each.kind == kind), None)


def advised(finding):
    return [eval(text) for text in re.findall(r"cov=(perpend\.\w+\(.*?\))", finding.remedy)]


@pytest.mark.parametrize("order", ["state", "year", "shuffled"])
@pytest.mark.parametrize("cov", ["classical", "HC3", Cluster("year")])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + C(state) + C(year)", "y ~ x | state + year"])
def test_dependence_is_found_in_any_order_and_its_remedy_works(formula, cov, order):
    fit = perpend.ols(formula, panel(carry=0.8, order=order), cov=cov)
    findings = fit.diagnose()
    finding = findings[findings.kinds.index("dependence")]
    assert finding.columns == ("state",)
    assert not re.search("HC3|HAC|allows for correlation", " ".join(e.remedy for e in findings))
    (remedy,) = advised(finding)
    mended = fit.with_cov(remedy)
    assert found(mended) is None
    name, ratio = re.search(r"error of (\w+) is (\S+) times", finding.evidence).groups()
    column = fit.names.index(name)
    assert ratio == f"{mended.se[column] / fit.se[column]:.3g}"


def test_the_clusters_are_those_of_the_covariance_and_not_of_the_first_fit():
    data = panel(state=1)
    assert found(perpend.ols("y ~ x", data, cov=Cluster("state"))) is None
    fit = perpend.ols("y ~ x", data, cov=Cluster("state")).with_cov(
        Cluster(data["year"].to_numpy())
    )
    assert found(fit).columns == ("state",)
    assert found(fit.with_cov(Cluster("region"))) is None
    assert found(fit.with_cov(Cluster("year", "state"))) is None


def test_two_kinds_of_shock_get_two_ways():
    fit = perpend.ols("y ~ x", panel(years=30, state=1, year=1), cov=Cluster("year"))
    (remedy,) = advised(found(fit))
    assert (remedy.a, remedy.b) == ("state", "year")
    assert found(fit.with_cov(remedy)) is None


def test_clusters_that_are_too_fine_are_found():
    data = panel(states=150, years=3)
    data["y"] += np.random.default_rng(1).normal(size=30)[data["region"]]
    for cov in "classical", Cluster("state"):
        assert advised(found(perpend.ols("y ~ x", data, cov=cov)))[0].a == "region"


@pytest.mark.parametrize("kind", ["float", "category", "date", "polars", "weights", "gaps"])
def test_labels_of_any_type_and_any_rows_serve(kind):
    data, options = panel(state=1).drop(columns="region"), {}
    codes = data["state"].str[1:].astype(int)
    if kind in ("float", "category"):
        data["state"] = codes.astype(kind)
    elif kind == "date":
        data["state"] = pd.to_datetime(codes, unit="D")
    elif kind == "polars":
        data = pytest.importorskip("polars").DataFrame(data.to_dict("list"))
    elif kind == "weights":
        options = {"weights": np.arange(len(data)) % 3, "weight_kind": "frequency"}
    else:
        data.iloc[::7, 1], options = np.nan, {"missing": "drop"}
    assert found(perpend.ols("y ~ x", data, **options)).columns == ("state",)


@pytest.mark.parametrize("formula", ["y ~ x + C(state)", "y ~ x | state"])
def test_the_models_own_categories_serve_without_the_table(formula):
    fit = pickle.loads(pickle.dumps(perpend.ols(formula, panel(states=60, carry=0.9))))
    assert "Cluster(labels), with a label for each row's state" in found(fit).remedy


@pytest.mark.parametrize("levels", [40, 20_000])
def test_dependence_is_found_in_many_rows(levels):
    rng = np.random.default_rng(0)
    group, x = rng.integers(0, levels, 120_000), rng.normal(size=120_000)
    y = x + rng.normal(size=120_000)
    assert not perpend.ols("y ~ x", {"y": y, "x": x, "g": group}).diagnose()
    y += (0.04 if levels == 40 else 0.5) * rng.normal(size=levels)[group]
    assert perpend.ols("y ~ x", {"y": y, "x": x, "g": group}).diagnose().kinds == ("dependence",)


@pytest.mark.parametrize(
    ("formula", "cov", "faults"),
    [
        ("y ~ x", "classical", {}),
        ("y ~ x | state", "classical", {"years": 2}),
        ("y ~ x", Cluster("year"), {"year": 1}),
    ],
)
def test_what_is_independent_or_allowed_for_raises_no_alarm(formula, cov, faults):
    assert not any(found(perpend.ols(formula, panel(k, **faults), cov=cov)) for k in range(25))


def test_columns_that_hold_no_labels_are_passed_over():
    data = panel(state=1).drop(columns="region")
    gaps, endless = (data["year"].replace(2003, value) for value in (np.nan, np.inf))
    data = data.assign(gaps=gaps, endless=endless, lists=[[1]] * len(data), empty=None)
    assert found(perpend.ols("y ~ x", data)).columns == ("state",)


def test_a_missing_measurement_or_the_response_is_not_taken_for_labels():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    age = 20 + np.arange(600) * 7 % 30
    data = {"count": np.round(50 + x + 0.1 * age + noise).astype(int), "x": x, "age": age}
    assert found(perpend.ols("log(count) ~ x", data)) is None


@pytest.mark.parametrize("order", ["state", "year"])
def test_hac_on_a_panel_is_asked_for_its_time_and_unit(order):
    fit = perpend.ols("y ~ x + year", panel(order=order), cov=HAC())
    finding = found(fit, "panel")
    assert "HAC(time='year', unit='state')" in finding.remedy
    for remedy in advised(finding):
        assert found(fit.with_cov(remedy), "panel") is None


def test_years_and_months_are_one_series():
    x, y = np.random.default_rng(0).normal(size=(2, 120))
    year, month = np.divmod(np.arange(120), 12)
    data = {"y": y, "x": x, "year": year, "month": month}
    assert not perpend.ols("y ~ x", data, cov=HAC()).diagnose()


def test_lags_do_not_reach_a_lasting_effect():
    cov = HAC(2, time="year", unit="state")
    assert found(perpend.ols("y ~ x", panel(years=30, state=1), cov=cov)).columns == ("state",)
    assert found(perpend.ols("y ~ x", panel(states=100, carry=0.25), cov=cov)) is None


def test_an_empty_result_says_what_was_checked():
    data = panel()
    findings = perpend.ols("y ~ x", data).diagnose()
    assert findings.categories == ("state", "year", "region")
    assert "dependence within 'state', 'year', 'region'" in " ".join(str(findings).split())
    arrays = perpend.ols(data["x"].to_numpy(), data["y"].to_numpy()).diagnose()
    assert str(arrays).startswith("No findings. Checked: ")
    assert {"outlier", "collinearity"} <= set(arrays.checked)
    assert not {"dependence", "noise_level", "panel"} & set(arrays.checked)


def test_few_clusters_are_reported_with_remedies_that_work():
    assert found(perpend.ols("y ~ x", panel(), cov=Cluster("state")), "few_clusters") is None
    fit = perpend.ols("y ~ x", panel(states=6), cov=Cluster("state"))
    finding = found(fit, "few_clusters")
    assert "x" in finding.columns
    assert 'kind="CR2"' in finding.remedy
    assert found(fit.with_cov(Cluster("state", kind="CR2")), "few_clusters") is None
    assert 0 <= eval(re.search(r"fit\.bootstrap\(.*?\)", finding.remedy)[0]).p <= 1


def test_dependence_within_few_levels_is_sent_to_cr2():
    fit = perpend.ols("y ~ x", panel(states=7, years=60, state=1))
    (remedy,) = advised(found(fit))
    assert not {"dependence", "few_clusters"} & set(fit.with_cov(remedy).diagnose().kinds)


@pytest.mark.parametrize("source", ["csv", "parquet", "lazy"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | year"])
def test_a_source_gives_the_findings_of_its_table(tmp_path, source, formula):
    data = panel(state=1, order="year").reset_index(drop=True)
    data["w"] = np.where(data.index % 50 == 0, 0.0, 1.0)
    data.loc[7, "y"] = np.nan
    path = tmp_path / "panel"
    (data.to_csv if source == "csv" else data.to_parquet)(path, index=False)
    given = pl.scan_parquet(path) if source == "lazy" else path
    options = {"weights": "w", "missing": "drop", "cov": Cluster("year")}
    fit = perpend.ols(formula, given, **options)
    finding = found(fit)
    assert finding.columns == ("state",)
    assert finding == found(perpend.ols(formula, data, **options))
    assert found(fit.with_cov(*advised(finding))) is None


def test_a_file_that_is_gone_leaves_the_other_checks(tmp_path):
    path = tmp_path / "panel.csv"
    panel(state=1).to_csv(path, index=False)
    fit = perpend.ols("y ~ x", path)
    path.unlink()
    findings = fit.diagnose()
    assert "outlier" in findings.checked
    (reason,) = [each.reason for each in findings.skipped if "dependence" in each.kinds]
    assert "panel.csv" in reason
    with pytest.raises(perpend.InputError, match=r"panel\.csv"):
        fit.with_cov(Cluster("state"))


def test_labels_from_a_query_that_changes_its_order_are_not_used():
    query = pl.from_pandas(panel(state=1)).lazy()
    seeds = itertools.count()
    shuffled = query.map_batches(
        lambda rows: rows.sample(fraction=1, shuffle=True, seed=next(seeds)),
        projection_pushdown=False,
    )
    findings = perpend.ols("y ~ x", shuffled).diagnose()
    assert any("the data changed" in each.reason for each in findings.skipped)


def test_unused_measurements_in_a_file_are_not_read_as_labels(tmp_path):
    data = panel(state=1)
    typed = {f"m{k}": np.resize(["1.5", "1.50", "2"], len(data)) for k in range(60)}
    pd.concat([pd.DataFrame(typed, data.index), data], axis=1).to_csv(tmp_path / "panel.csv")
    findings = perpend.ols("y ~ x", tmp_path / "panel.csv").diagnose()
    assert "state" in findings.categories
    assert not any("dependence" in each.kinds for each in findings.skipped)
