"""The tests of assumptions and the measures of collinearity, against R and dense algebra."""

import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import perpend
from perpend import diagnostics
from perpend._diagnostics.quadratic_form import chance_of_negative
from support.r_cases import NAMES, RCase, assert_agrees
from support.rational import RationalFit
from support.small_data import mixed_table, x, y, z

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

ORDERED = [diagnostics.durbin_watson, diagnostics.breusch_godfrey]
UNORDERED = [
    diagnostics.breusch_pagan,
    diagnostics.white,
    diagnostics.reset,
    diagnostics.jarque_bera,
]
TESTS = ORDERED + UNORDERED


def assert_same(found, expected, rtol=1e-9):
    assert found.df == expected.df
    assert_allclose([found.statistic, found.p], [expected.statistic, expected.p], rtol, 0, False)


@pytest.mark.parametrize("name", NAMES)
def test_results_agree_with_r(reference_dir, name):
    case = RCase(reference_dir, name)
    fit, expected = case.fit, case.expected
    pairs = [
        (diagnostics.breusch_pagan(fit), expected["breusch_pagan"]["koenker"]),
        (diagnostics.breusch_pagan(fit, koenker=False), expected["breusch_pagan"]["original"]),
        *((diagnostics.breusch_godfrey(fit, r["order"]), r) for r in expected["breusch_godfrey"]),
    ]
    for test, r in pairs:
        assert_agrees([test.statistic, *test.df], [r["statistic"], r["df"]])
        assert_agrees(test.p, r["p"])
    assert_agrees(diagnostics.durbin_watson(fit).statistic, expected["durbin_watson"])
    test, r = diagnostics.reset(fit), expected["reset"]
    if r is None:
        assert math.isnan(test.p)
        assert "add no column" in test.reason
    else:
        assert_agrees(
            [test.statistic, *test.df, test.p], [r[k] for k in ("f", "df_num", "df_den", "p")]
        )
    table = fit.vif()
    for term, r in (expected["vif"] or {}).items():
        assert_agrees([table[k][table.index.index(term)] for k in r], list(r.values()))


def explained_share(X, response):
    residuals = response - X @ np.linalg.lstsq(X, response)[0]
    return 1 - residuals @ residuals / np.var(response) / len(response)


@pytest.mark.parametrize("n", [80, 70_000])
@pytest.mark.parametrize("formula", ["y ~ a + I(a**2) + c + g", "y ~ 0 + g + a + I(a**2) + c"])
def test_variance_tests_match_dense_regressions(n, formula):
    data = mixed_table(n)
    fit = perpend.ols(formula, data, weights="w")
    X = np.c_[np.ones(n), data["a"], data["a"] ** 2, data["c"], data["g"] == "p", data["g"] == "q"]
    products = np.transpose([u * v for u, v in combinations_with_replacement(X.T, 2)])
    for test, design in ((diagnostics.breusch_pagan, X), (diagnostics.white, products)):
        share = explained_share(design, data["w"] * fit.residuals**2)
        assert test(fit).df == (np.linalg.matrix_rank(design) - 1,)
        assert test(fit).statistic == pytest.approx(n * share, rel=1e-8)


def test_white_counts_each_cell_of_a_factor_once():
    rng = np.random.default_rng(0)
    fit = perpend.ols("y ~ C(g)", {"y": rng.normal(size=500), "g": rng.integers(0, 25, 500)})
    assert_same(diagnostics.white(fit), diagnostics.breusch_pagan(fit))


def test_white_keeps_every_power_of_raw_years():
    years = np.arange(1990.0, 2030)
    response = np.random.default_rng(0).normal(size=40)
    raw, centred = (
        diagnostics.white(perpend.ols(np.c_[t, t**2, t**3], response))
        for t in (years, years - 2010)
    )
    assert raw.df == (6,)
    assert_same(raw, centred)


def test_white_states_its_limit():
    X = np.random.default_rng(0).normal(size=(100, 63))
    with pytest.raises(perpend.InputError, match=r"2,015 terms.*breusch_pagan"):
        diagnostics.white(perpend.ols(X[:, 1:], X[:, 0]))
    assert "as many terms" in diagnostics.white(perpend.ols(X[:, 1:20], X[:, 0])).reason


def test_jarque_bera_matches_scipy():
    data = mixed_table()
    fit = perpend.ols("y ~ 0 + a + b", data, weights="w")
    test = diagnostics.jarque_bera(fit)
    assert_allclose([test.statistic, test.p], stats.jarque_bera(fit.residuals * data["w"] ** 0.5))


@pytest.mark.parametrize(("m", "k", "f"), [(1, 1, 3), (1, 5, 0.01), (7, 300, 1), (200, 200, 0.05)])
def test_quadratic_forms_match_the_f_distribution(m, k, f):
    weights = np.r_[np.full(m, 1 / m), np.full(k, -f / k)]
    assert chance_of_negative(weights) == pytest.approx(stats.f.cdf(f, m, k), rel=1e-10, abs=0)


@pytest.mark.parametrize(("n", "tolerance"), [(8, 1e-6), (60, 1e-6), (420, 2e-3)])
def test_durbin_watson_p_matches_imhofs_integral(n, tolerance):
    rng = np.random.default_rng(n)
    X, weights = np.c_[np.ones(n), np.arange(n), rng.normal(size=n)], rng.uniform(1, 2, n)
    fit = perpend.ols(X[:, 1:], rng.normal(size=n), weights=weights)
    test = diagnostics.durbin_watson(fit, alternative="positive")
    rest = np.linalg.svd(X * weights[:, None] ** 0.5).U[:, 3:]
    roots = np.linalg.svd(np.diff(rest, axis=0)).S ** 2 - test.statistic

    def integrand(u):
        return np.sin(np.arctan(roots * u).sum() / 2) / u * np.prod((1 + (roots * u) ** 2) ** -0.25)

    below = 0.5 - integrate.quad(integrand, 0, np.inf)[0] / np.pi
    assert test.p == pytest.approx(below, rel=tolerance)
    assert diagnostics.durbin_watson(fit, alternative="negative").p == pytest.approx(1 - test.p)
    assert diagnostics.durbin_watson(fit).p == pytest.approx(2 * min(test.p, 1 - test.p))


def test_durbin_watson_is_the_same_in_any_chunks(monkeypatch):
    fit = perpend.ols("y ~ a + g", mixed_table(1025), weights="w")
    whole = diagnostics.durbin_watson(fit)
    monkeypatch.setattr("perpend._engine.row_view._CHUNK_CELLS", 1)
    assert_same(diagnostics.durbin_watson(fit), whole, 1e-12)


@pytest.mark.parametrize("test", TESTS)
def test_offsets_and_units_change_nothing(test):
    X = np.random.default_rng(1).integers(0, 50, (40, 3)).astype(float)
    X, response = X[:, :2], X.sum(axis=1)
    expected = test(perpend.ols(X, response))
    assert_same(test(perpend.ols(X + 1.7e9, response + 1e12)), expected)
    assert_same(test(perpend.ols(X * [1e160, 1e-8], response * 1e-120)), expected)
    assert_same(test(perpend.ols(X, response * 1e-170, weights=np.full(40, 1e-12))), expected)
    assert_same(test(perpend.ols(np.c_[X, X @ [1, 2]], response, collinear="min_norm")), expected)
    assert_same(test(perpend.ols(np.c_[X, np.ones(40)], response, intercept=False)), expected)
    assert_same(test(perpend.ols(X, response, sigma=3)), expected)


def test_reset_without_a_constant_uses_the_raw_powers():
    X = np.c_[x, z] + 1000
    fit = perpend.ols(X, y + 1000, intercept=False)
    small = RationalFit(X, y + 1000)
    large = RationalFit(np.c_[X, fit.fitted**2, fit.fitted**3], y + 1000)
    expected = float((small.rss - large.rss) / large.rss)
    assert diagnostics.reset(fit).statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("test", TESTS)
def test_rows_that_are_no_observations_change_nothing(test):
    data = mixed_table()
    data["a"][[0, 9]], data["w"][[4, 30]], data["y"][4] = np.nan, 0, 1e100
    fit = perpend.ols("y ~ a + g", data, weights="w", missing="drop")
    rest = {name: np.delete(values, [0, 4, 9, 30]) for name, values in data.items()}
    assert_same(test(fit), test(perpend.ols("y ~ a + g", rest, weights="w")))


@pytest.mark.parametrize("test", [*ORDERED, diagnostics.reset, diagnostics.jarque_bera])
def test_constraints_equal_the_substituted_model(test):
    data = mixed_table()
    fit = perpend.ols("y ~ a + b + c", data, constraints="a = b", weights="w")
    assert_same(test(fit), test(perpend.ols("y ~ I(a + b) + c", data, weights="w")))


def test_frequency_weights_equal_repeated_rows():
    data = mixed_table()
    fit = perpend.ols("y ~ a + b + g", data, weights="k", weight_kind="frequency")
    long = perpend.ols("y ~ a + b + g", {k: np.repeat(v, data["k"]) for k, v in data.items()})
    for test in UNORDERED:
        assert_same(test(fit), test(long))
    assert_allclose(fit.vif()["gvif"], long.vif()["gvif"])
    for test in ORDERED:
        with pytest.raises(perpend.InputError, match="time order"):
            test(fit)


@pytest.mark.parametrize("test", TESTS)
def test_a_perfect_fit_has_no_test(test):
    result = test(perpend.ols(x, 0.1 + 0.3 * x))
    assert math.isnan(result.p)
    assert "perfect" in result.reason
    with pytest.raises(TypeError, match="must be a Fit"):
        test(x)


def test_degenerate_designs_give_reasons():
    data = mixed_table()
    assert "no column that varies" in diagnostics.white(perpend.ols("y ~ 1", data)).reason
    assert "add no column" in diagnostics.reset(perpend.ols("y ~ g", data)).reason
    assert "add no column" in diagnostics.reset(perpend.ols(x / 10, (x - 3.5) ** 2)).reason
    assert "one size" in diagnostics.breusch_pagan(perpend.ols([0, 0, 1, 1], x[:4] / 10)).reason
    assert "one possible" in diagnostics.durbin_watson(perpend.ols(x[:3], y[:3])).reason
    assert "no residual" in diagnostics.breusch_godfrey(perpend.ols(x, y), 4).reason
    with pytest.raises(perpend.InputError, match="order"):
        diagnostics.breusch_godfrey(perpend.ols(x, y), 0)


def test_vif_is_the_ratio_of_determinants():
    data = mixed_table()
    X = np.c_[data["a"], data["b"], data["g"] == "q", data["g"] == "r"]
    covariance = np.cov(X.T, aweights=data["w"])
    expected = [
        np.linalg.det(covariance[np.ix_(own, own)])
        * np.linalg.det(np.delete(np.delete(covariance, own, 0), own, 1))
        / np.linalg.det(covariance)
        for own in ([0], [1], [2, 3])
    ]
    for formula in ("a + b + g", "0 + a + b + g", "I(a * 1e160) + I(b * 1e-170) + g"):
        table = perpend.ols(f"y ~ {formula}", data, weights="w").vif()
        assert_allclose(table["gvif"], expected, rtol=1e-11)
        assert table["df"].tolist() == [1, 1, 2]
        assert_allclose(table["gvif_adj"], np.power(expected, [1 / 2, 1 / 2, 1 / 4]))
    table = perpend.ols("y ~ a + b + I(a - b) + g", data, weights="w").vif()
    assert_allclose(table["gvif"], np.insert(expected, 2, np.nan))


def test_vif_of_raw_years_keeps_its_digits():
    years = np.arange(2000.0, 2012)
    X = np.c_[np.ones(12), years, years**2, years**3]
    bread = RationalFit(X, years).bread
    expected = [float(bread[j, j]) * 12 * np.var(X[:, j]) for j in (1, 2, 3)]
    assert_allclose(perpend.ols(X[:, 1:], np.sin(years)).vif()["gvif"], expected, rtol=1e-9)


def test_condition_indices_name_the_columns():
    data = mixed_table()
    data["d"] = data["a"] + data["b"] + data["w"] / 1000
    fit = perpend.ols("y ~ a + b + c + d", data)
    X = np.c_[np.ones(60), *(data[name] for name in "abcd")]
    values = np.linalg.svd(X / np.linalg.norm(X, axis=0)).S
    table = fit.condition_indices()
    assert_allclose(table["condition_index"], values[0] / values, rtol=1e-10)
    assert table["condition_index"][-1] == pytest.approx(fit.condition_number)
    assert table["columns"][-1] == "a (100%), b (100%), d (100%)"
    aliased = perpend.ols("y ~ a + c + I(2 * a)", data).condition_indices()
    assert (aliased["condition_index"][-1], aliased["columns"][-1]) == (np.inf, "a, I(2 * a)")
