"""Diagnostics count absorbed effects in, and do not blame clean data for what small levels do."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import perpend
from perpend import diagnostics
from support.absorbed_pairs import CASES, fit_pair, many_levels, panel, slope_positions

DESIGNS = ["pairs", "fives", "uneven", "shuffled", "weights", "trends"]


def clean_panel(design, workers, seed):
    """The formula, table and options of a true model. Columns vary mostly between workers."""
    rng = np.random.default_rng(seed)
    sizes = {"pairs": 2, "fives": 5, "trends": 4}.get(design) or rng.geometric(0.4, workers)
    worker = np.repeat(np.arange(workers), sizes)
    worker = rng.permutation(worker) if design == "shuffled" else worker
    n, ability = len(worker), rng.normal(size=(2, workers))[:, worker]
    firm, (x, z) = rng.integers(0, workers // 20, n), rng.normal(size=(2, n)) + 2 * ability
    weights = rng.lognormal(size=n) if design == "weights" else np.ones(n)
    noise = rng.normal(size=n) / np.sqrt(weights)
    y = x - z + 3 * ability[0] + np.sin(firm) * (design != "pairs") + noise
    data = {"y": y, "x": x, "z": z, "worker": worker, "firm": firm, "t": rng.normal(size=n)}
    sets = {"pairs": "worker", "trends": "worker[t] + firm"}.get(design, "worker + firm")
    return (
        f"y ~ x + z | {sets}",
        data | {"noise": noise},
        {"weights": weights} if design == "weights" else {},
    )


def clean_fit(design, workers, seed):
    formula, data, options = clean_panel(design, workers, seed)
    return perpend.ols(formula, data, **options)


def assert_same_influence(absorbed, dummies, rtol=1e-9):
    ours, truth = absorbed.influence(), dummies.influence()
    for name in truth.columns:
        assert_allclose(ours[name], truth[name], rtol=rtol, atol=1e-11, err_msg=name)
    slopes = slope_positions(absorbed, dummies)
    assert_allclose(absorbed.dfbetas(), dummies.dfbetas()[:, slopes], rtol=rtol, atol=1e-11)


@pytest.mark.parametrize("case", CASES)
def test_influence_and_reset_are_those_of_the_dummies(case):
    absorbed, dummies = fit_pair(case)
    assert_same_influence(absorbed, dummies)
    ours, truth = diagnostics.reset(absorbed), diagnostics.reset(dummies)
    assert ours.df == truth.df
    # Under this constraint the powers depend on their centre, which singletons move.
    if case != "constraints":
        assert ours.p == pytest.approx(truth.p, rel=1e-8)


@pytest.mark.parametrize(("column", "value"), [("x", 1e9), ("y", 1e9), ("precision", 1e12)])
@pytest.mark.parametrize("row", [1, 12], ids=["of two", "of five"])
def test_a_wild_value_is_really_deleted(column, value, row):
    data = panel()
    data[column][row] = value
    assert_same_influence(*fit_pair("precision", data), rtol=1e-6)


def test_a_row_that_alone_links_two_firms_has_leverage_one_and_is_not_reported():
    data = panel()
    data["firm"] = np.where(data["worker"] < 19, 0, 1)
    data["firm"][np.flatnonzero(data["worker"] == 19)[0]] = 0
    absorbed, dummies = fit_pair("two sets", data)
    assert_same_influence(absorbed, dummies)
    assert "leverage" not in absorbed.diagnose().kinds


def test_collinearity_is_of_the_within_columns():
    data = panel()
    absorbed, dummies = fit_pair("HC0", data)
    within = np.column_stack(
        [perpend.ols(f"{name} ~ C(worker) + C(firm)", data).residuals for name in "xz"]
    )
    kept = (within**2).sum(axis=0) / [data[name].var() * len(within) for name in "xz"]
    assert_allclose(absorbed.vif()["gvif"], dummies.vif()["gvif"][-2:] * kept, rtol=1e-10)
    values = np.linalg.svdvals(within / np.linalg.norm(within, axis=0))
    assert_allclose(absorbed.condition_indices()["condition_index"], values[0] / values, rtol=1e-10)
    assert "within columns" in " ".join(absorbed.vif().notes)


@pytest.mark.parametrize(("workers", "tolerance"), [(100, 1e-8), (300, 0.05)])
@pytest.mark.parametrize("weighted", [False, True])
def test_durbin_watson_is_that_of_the_dummies(workers, tolerance, weighted):
    """The larger panel's moments are simulated: 256 probes leave 1/16 of a standard deviation."""
    formula, data, _ = clean_panel("fives", workers, 1)
    weights = np.exp(data["t"] / 4) if weighted else None
    ours, truth = (
        diagnostics.durbin_watson(perpend.ols(each, data, weights=weights), alternative="positive")
        for each in (formula, "y ~ x + z + C(worker) + C(firm)")
    )
    assert ours.statistic == pytest.approx(truth.statistic, rel=1e-12)
    assert ours.p == pytest.approx(truth.p, abs=tolerance)


def test_breusch_pagan_weighs_standardized_squares_by_their_independence():
    absorbed, dummies = fit_pair("HC0")
    data, table = panel(), dummies.influence()
    kept = ~np.isnan(table["standardized"])
    columns = np.column_stack([data["x"], data["z"]])[kept]
    squares = perpend.ols(
        columns, table["standardized"][kept] ** 2, weights=1 - table["leverage"][kept]
    )
    assert diagnostics.breusch_pagan(absorbed).statistic == pytest.approx(
        dummies.df_resid * squares.r2, rel=1e-9
    )


@pytest.mark.parametrize("design", ["pairs", "uneven"])
@pytest.mark.parametrize("test", ["breusch_pagan", "white", "jarque_bera", "durbin_watson"])
def test_the_tests_keep_their_level_in_small_levels(design, test):
    p = [getattr(diagnostics, test)(clean_fit(design, 100, seed)).p for seed in range(60)]
    assert not (np.array(p) < 0.05).sum() > 7


@pytest.mark.parametrize("design", DESIGNS)
def test_breusch_godfrey_is_refused_in_small_levels(design):
    with pytest.raises(perpend.InputError, match="use durbin_watson"):
        diagnostics.breusch_godfrey(clean_fit(design, 100, 0))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", [1, 4, 12])
def test_breusch_godfrey_in_large_levels_is_that_of_the_dummies(order, weighted):
    rng, step = np.random.default_rng(0), np.arange(900)
    x, noise = rng.normal(size=(2, 900))
    data = {"y": x + lfilter([1], [1, -0.1], noise), "x": x, "month": step % 12, "era": step // 300}
    data["x"][5] = np.nan
    options = {"weights": rng.lognormal(size=900) if weighted else None, "missing": "drop"}
    ours, truth = (
        diagnostics.breusch_godfrey(perpend.ols(formula, data, **options), order)
        for formula in ("y ~ x | month + era", "y ~ x + C(month) + C(era)")
    )
    assert ours.df == truth.df
    assert_allclose([ours.statistic, ours.p], [truth.statistic, truth.p], rtol=1e-10)


def test_breusch_godfrey_tells_runs_of_a_level_from_scattered_rows():
    rng = np.random.default_rng(0)
    (x, y), runs = rng.normal(size=(2, 2000)), np.arange(2000) // 40
    assert diagnostics.breusch_godfrey(perpend.ols(x, y, absorb=[rng.permutation(runs)])).p > 0.05
    with pytest.raises(perpend.InputError, match="use durbin_watson"):
        diagnostics.breusch_godfrey(perpend.ols(x, y, absorb=[runs]))


@pytest.mark.parametrize("design", DESIGNS)
def test_clean_panels_raise_no_alarm(design):
    assert sum(not clean_fit(design, 100, seed).diagnose() for seed in range(50)) >= 45


def planted(design, fault, workers=500):
    formula, data, _ = clean_panel(design, workers, 3)
    x, z, noise = data["x"], data["z"], data["noise"]
    data["y"] += {
        "square": 0.2 * x * x,
        "product": 0.3 * x * z,
        "spread": noise * (np.exp(x / 4) - 1),
        "serial": lfilter([1], [1, -0.7], noise) - noise,
        "skew": -np.random.default_rng(4).exponential(3, len(x)),
        "none": 0,
    }[fault]
    return formula, data


@pytest.mark.parametrize("workers", [500, 12_000])
@pytest.mark.parametrize("design", ["pairs", "uneven"])
@pytest.mark.parametrize(
    ("fault", "kind", "columns"),
    [
        ("square", "nonlinearity", ("x",)),
        ("product", "nonlinearity", ("x", "z")),
        ("spread", "heteroskedasticity", ("x",)),
    ],
)
def test_planted_faults_are_found(design, workers, fault, kind, columns):
    (finding,) = perpend.ols(*planted(design, fault, workers)).diagnose()
    assert (finding.kind, finding.columns) == (kind, columns)


def test_skew_is_found_with_its_side():
    findings = perpend.ols(*planted("fives", "skew")).diagnose()
    assert findings[-1].title.endswith("skewed to the left")


@pytest.mark.parametrize(
    ("fault", "kind"), [("serial", "serial_correlation"), ("spread", "heteroskedasticity")]
)
def test_the_remedy_works_as_printed(fault, kind):
    formula, data = planted("fives", fault)
    finding = perpend.ols(formula, data).diagnose()[0]
    cov = eval(re.search(r"cov=(\"\w+\"|perpend\.\w+\(.*?\))", finding.remedy)[1])
    mended = {each.kind: each.severity for each in perpend.ols(formula, data, cov=cov).diagnose()}
    assert (finding.kind, mended[kind]) == (kind, "note")


@pytest.mark.parametrize("size", [2, 3, 5])
def test_an_outlier_is_told_from_its_level_where_that_is_possible(size):
    formula, data = planted("uneven", "none")
    worker = np.flatnonzero(np.bincount(data["worker"]) == size)[0]
    rows = np.flatnonzero(data["worker"] == worker)
    data["y"][rows[0]] += 40
    (finding,) = perpend.ols(formula, data).diagnose()
    assert finding.kind == "outlier"
    assert set(finding.positions) == set(rows if size == 2 else rows[:1])
    assert "nan" not in finding.evidence


def test_a_wild_predictor_is_influential():
    formula, data = planted("fives", "none")
    data["x"][7] = 500
    (finding,) = perpend.ols(formula, data).diagnose()
    assert (finding.kind, finding.positions) == ("influence", (7,))


def test_checks_that_need_no_leverage_run_without_it():
    clean = many_levels()
    findings = clean.diagnose()
    assert not findings
    (skipped,) = findings.skipped
    assert {"outlier", "heteroskedasticity"} < set(skipped.kinds)
    assert "5,000" in skipped.reason or "5000" in skipped.reason
    assert many_levels(bend=0.1, carry=0.6).diagnose().kinds == (
        "serial_correlation",
        "nonlinearity",
    )
    for refused in (clean.influence, clean.dfbetas, lambda: diagnostics.jarque_bera(clean)):
        with pytest.raises(perpend.InputError, match="leverage"):
            refused()
