"""Covariances, contrasts, tests and analysis of variance, against exact arithmetic and refits."""

import contextlib
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import perpend
from support import hard_cases
from support.exact import digits
from support.rational import RationalFit, rounded
from support.small_data import mixed_table, x, y

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")

DATA = mixed_table()
COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3"]
COVARIANCES += [perpend.Cluster("firm"), perpend.Cluster("firm", "year")]
ANOVA_SETS = ["AtmWtAg", "SiRstv", *(f"SmLs0{k}" for k in range(1, 10))]


@pytest.mark.parametrize(
    "family", ["time_s_minute", "time_ns_second", "year_cubic", "year_quintic"]
)
def test_ten_digits_where_the_covariance_matrix_cancels(family, instruction_set):
    n = 90
    case = hard_cases.make(family, 1, n)
    p = case.X.shape[1]
    truth, fit = RationalFit(case.X, case.y), perpend.ols(case.X[:, 1:], case.y)
    groups = np.arange(n) // 9
    bartlett = np.maximum(0, 1 - np.abs(np.subtract.outer(range(n), range(n))) / 4)
    for cov, exact, factor in [
        ("classical", truth.classical, 1),
        ("HC3", truth.hc3(), 1),
        (perpend.HAC(3), truth.sandwich(truth.residuals, bartlett), 1),
        (
            perpend.Cluster(groups),
            truth.sandwich(truth.residuals, np.equal.outer(groups, groups)),
            10 / 9 * (n - 1) / (n - p),
        ),
    ]:
        robust = fit.with_cov(cov)
        assert digits(robust.se, truth.errors(np.eye(p), exact) * factor**0.5) >= 10
        functions = np.vstack([3 * case.X[:3], case.X[5] - case.X[70]])
        table = robust.contrast(functions)
        assert digits(table["estimate"], truth.values(functions)) >= 10
        assert digits(table["se"], truth.errors(functions, exact) * factor**0.5) >= 10
        predicted = robust.predict_interval(case.X[:5, 1:])
        assert digits(predicted["fit"], truth.values(case.X[:5])) >= 14
        assert digits(predicted["se_fit"], truth.errors(case.X[:5], exact) * factor**0.5) >= 10
        for rows in (np.eye(p)[:2], np.eye(p)[1:], np.eye(p)[:-1], case.X[[0, -1]]):
            assert digits(robust.test(rows).statistic, truth.f(rows, exact) / factor) >= 10
        assert digits(robust.f_test.statistic, truth.f(np.eye(p)[1:], exact) / factor) >= 10


@pytest.mark.parametrize("lags", [0, 1, 7, 700])
def test_newey_west_across_blocks_threads_and_weightless_rows(lags):
    rng = np.random.default_rng(lags)
    X, response = rng.normal(size=(40_000, 3)), rng.normal(size=40_000)
    weights = rng.integers(0, 3, 40_000)
    weights[1000:3000] = 0
    fit = perpend.ols(X, response, weights=weights, intercept=False, cov=perpend.HAC(lags))
    scores = (X * (weights * fit.residuals)[:, None])[weights > 0]
    middle = scores.T @ scores
    for lag in range(1, lags + 1):
        products = scores[lag:].T @ scores[:-lag]
        middle += (1 - lag / (lags + 1)) * (products + products.T)
    bread = np.linalg.inv(X.T @ (X * weights[:, None]))
    assert_allclose(fit.vcov, bread @ middle @ bread, rtol=1e-9)


@pytest.mark.parametrize("quiet", [1e-3, 1e-6, 1e-9])
def test_newey_west_errors_of_a_quiet_period_before_a_noisy_one(quiet):
    periods = np.repeat(np.eye(3), 20, axis=0)
    response = np.random.default_rng(0).normal(size=60) * (periods @ [quiet, 1, quiet**0.5])
    truth = RationalFit(periods, response)
    bartlett = np.maximum(0, 1 - np.abs(np.subtract.outer(range(60), range(60))) / 4)
    exact = truth.errors(np.eye(3), truth.sandwich(truth.residuals, bartlett))
    found = perpend.ols(periods, response, intercept=False, cov=perpend.HAC(3)).se
    assert digits(found, exact) >= 10


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 0 + g", "y ~ g * a", "I(y > 0) ~ g"])
def test_clusters_that_are_each_fitted_alone_give_no_errors(formula):
    fit = perpend.ols(formula, DATA, cov=perpend.Cluster("g"))
    assert np.isnan([fit.se, fit.p]).all()
    assert np.isnan(fit.f_test.p) and fit.f_test.reason
    assert np.isfinite(perpend.ols("y ~ g + a", DATA, cov=perpend.Cluster("g"))["a"].se)


def test_cluster_sums_of_exactly_zero_give_no_errors():
    groups = [0, 0, 1, 1]
    assert np.isnan(perpend.ols(groups, [1, 3, 2, 6], cov=perpend.Cluster(groups)).se).all()


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="sigma must be a number"):
        perpend.ols(x, y, sigma=True)
    with pytest.raises(perpend.InputError, match="method must be one of"):
        perpend.solve(x, y, method=["qr"])
    with pytest.raises(perpend.InputError, match="seed must be at least 0"):
        perpend.ols(x, y).simulate(2, seed=-1)
    with pytest.raises(TypeError, match="seed must be a whole number"):
        perpend.ols(x, y).cross_validate(2, seed="a")


def test_robust_errors_of_a_quiet_group_beside_a_noisy_one():
    rng = np.random.default_rng(0)
    noisy = np.arange(80) % 2
    response = rng.normal(size=80) * np.where(noisy, 1, 1e-5)
    truth = RationalFit(np.c_[np.ones(80), noisy], response)
    found = perpend.ols(noisy, response, cov="HC3").se
    assert digits(found, truth.errors(np.eye(2), truth.hc3())) >= 10


@pytest.mark.parametrize("cov", COVARIANCES, ids=str)
def test_frequency_weights_equal_repeated_rows(cov):
    formula, smaller = "y ~ a * g + b", "y ~ a + b"
    repeated = {name: np.repeat(values, DATA["k"]) for name, values in DATA.items()}
    counted = {"weights": "k", "weight_kind": "frequency"}
    fit, truth = (
        perpend.ols(formula, DATA, cov=cov, **counted),
        perpend.ols(formula, repeated, cov=cov),
    )
    members = "coef se p vcov nobs df_resid sigma sigma_mle rss tss r2 adj_r2 loglik aic bic press"
    for member in [*members.split(), "condition_number"]:
        assert_allclose(getattr(fit, member), getattr(truth, member), rtol=1e-10, err_msg=member)
    assert_allclose(np.repeat(fit.leverage, DATA["k"]), truth.leverage, rtol=1e-12)
    for result in (
        lambda f: f.f_test.p,
        lambda f: f.test("a = b").p,
        lambda f: f.anova(type=3)["p"],
        lambda f: f.predict_interval(DATA)["pi_upper"],
        lambda f: f.predict_interval(DATA)["extrapolated"],
    ):
        assert_allclose(result(fit), result(truth), rtol=1e-10)
    assert_allclose(
        perpend.compare(perpend.ols(smaller, DATA, **counted), fit).p,
        perpend.compare(perpend.ols(smaller, repeated), truth).p,
    )


def test_frequency_weights_refuse_what_needs_single_rows():
    fit = perpend.ols("y ~ a", DATA, weights="k", weight_kind="frequency")
    for call in (lambda: fit.with_cov(perpend.HAC()), fit.cross_validate):
        with pytest.raises(perpend.InputError, match="repeat the rows"):
            call()


def test_intervals_cover_and_the_variance_is_unbiased():
    rng = np.random.default_rng(11)
    X, weights, coef = rng.normal(size=(9, 2)), rng.uniform(0.2, 5, 9), np.array([1.0, -2, 0.5])
    new, mean = [[0.5, 2]], 1.0
    draws, hits, variances = 1500, [], []
    for _ in range(draws):
        response = coef[0] + X @ coef[1:] + 3 * rng.normal(size=9) / np.sqrt(weights)
        fit = perpend.ols(X, response, weights=weights)
        known = perpend.ols(X, response, weights=weights, sigma=3)
        band = fit.predict_interval(new, level=0.8, weights=0.25)
        limits = [*fit.conf_int(0.8), known.conf_int(0.8)[1]]
        limits += [(band[f"{kind}_lower"][0], band[f"{kind}_upper"][0]) for kind in ("ci", "pi")]
        truths = [*coef, coef[1], mean, mean + 6 * rng.normal()]
        hits.append([low < t < high for (low, high), t in zip(limits, truths, strict=True)])
        variances.append([fit.sigma**2, fit.sigma_mle**2 * 9 / 6])
    assert_allclose(np.mean(hits, axis=0), 0.8, atol=3.5 * np.sqrt(0.8 * 0.2 / draws))
    assert_allclose(np.mean(variances, axis=0), 9, rtol=3.5 * np.sqrt(2 / 6 / draws))


def test_known_sigma_uses_the_normal_and_chi_square():
    fit = perpend.ols(x, y, sigma=2)
    assert fit.se[1] == pytest.approx(2 / np.sqrt(17.5))
    assert fit.p[1] == pytest.approx(2 * stats.norm.sf(fit.t[1]))
    assert (fit.f_test.distribution, fit.f_test.df) == ("chi2", (1,))
    assert fit.f_test.p == pytest.approx(fit.p[1])
    assert fit.loglik == pytest.approx(stats.norm.logpdf(fit.residuals, scale=2).sum())
    assert np.isfinite(perpend.ols([1, 2], [1, 3], sigma=1).p).all()


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_simulated_coefficients_have_the_stated_covariance(cov):
    fit = perpend.ols("y ~ a + b + c", DATA, cov=cov)
    draws = fit.simulate(40_000, seed=1)
    assert_allclose((draws.mean(axis=0) - fit.coef) / fit.se, 0, atol=0.02)
    assert_allclose((np.cov(draws.T) - fit.vcov) / np.outer(fit.se, fit.se), 0, atol=0.03)
    assert np.array_equal(fit.simulate(3, seed=1), fit.simulate(3, seed=1))


@pytest.mark.parametrize("cov", [*COVARIANCES[:-1], perpend.HAC(2)], ids=str)
def test_the_covariance_carries_through_every_test(cov):
    fit = pickle.loads(pickle.dumps(perpend.ols("y ~ a + b + g", DATA, weights="w", cov=cov)))
    smaller = perpend.ols("y ~ a + b", DATA, weights="w")
    wald = fit.coef[3:] @ np.linalg.solve(fit.vcov[3:, 3:], fit.coef[3:]) / 2
    found = [fit.test("g[T.q], g[T.r]").statistic, perpend.compare(smaller, fit).statistic]
    found += [fit.anova(type=kind)["f"][-2] for kind in (1, 2, 3)]
    assert_allclose(found, wald, rtol=1e-11)
    assert_allclose([fit.contrast("a")["p"][0], fit.test("a").p], fit["a"].p, rtol=1e-11)


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("a - b", {"a": 1, "b": -1}, 0),
        ("-(a + 2*b)/4 + 1.5e0", {"a": -0.25, "b": -0.5}, 1.5),
        ("I(a ** 2) - a:b * 3", {"I(a ** 2)": 1, "a:b": -3}, 0),
        ("C(g)[T.q]-`C(g)[T.r]`", {"C(g)[T.q]": 1, "C(g)[T.r]": -1}, 0),
        ("a = b - 2", {"a": 1, "b": -1}, 2),
    ],
)
def test_contrast_text(text, weights, constant):
    fit = perpend.ols("y ~ a * b + I(a ** 2) + C(g)", DATA)
    vector = np.array([weights.get(name, 0) for name in fit.names])
    table = fit.contrast(text)
    assert table["estimate"][0] == pytest.approx(vector @ fit.coef + constant)
    assert table["se"][0] == pytest.approx(np.sqrt(vector @ fit.vcov @ vector))
    assert fit.contrast(weights)["se"] == fit.contrast(vector)["se"] == table["se"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aa = 0", "did you mean 'a'"),
        ("a * b", "linear"),
        ("a / 0", "zero"),
        ("a b", "operator"),
        ("(a", "bracket"),
        ("a = ", "missing"),
        ("", "missing"),
        ("a = 1e999", "infinite"),
        ("a = 1, 2 * a = 3", "inconsistent"),
        ("a = a", "nothing to test"),
        ("(" * 500 + "a", "nested"),
    ],
)
def test_bad_hypothesis_text_says_what_is_wrong(text, message):
    with pytest.raises(perpend.InputError, match=message):
        perpend.ols("y ~ a + b", DATA).test(text)


def test_random_text_raises_only_our_own_errors():
    fit, rng = perpend.ols("y ~ a * b + C(g)", DATA), np.random.default_rng(0)
    pieces = [*fit.names, *"+-*/=,()` .e0\0é", "+", "-", "2", "1e308", "1e-320"]
    read = 0
    for _ in range(3000):
        text = "".join(rng.choice(pieces, rng.integers(1, 7)))
        with contextlib.suppress(perpend.PerpendError):
            fit.test(text)
            fit.contrast(text)
            perpend.ols("y ~ a * b + C(g)", DATA, constraints=text).summary()
            read += 1
    assert read > 100


def test_redundant_equations_count_once():
    fit = perpend.ols("y ~ a + b + c", DATA)
    chained, redundant = fit.test("a = b = c"), fit.test("a = b, b = c, a = c")
    assert chained.df == redundant.df == (2, 56)
    assert chained.p == pytest.approx(redundant.p)


@pytest.mark.parametrize("name", ANOVA_SETS)
def test_nist_anova(name, reference_dir):
    lines = (reference_dir / "nist_anova" / f"{name}.dat").read_text().splitlines()
    group, response = np.loadtxt(lines[60:], unpack=True)
    cells = [[Fraction(v) for v in response[group == level]] for level in np.unique(group)]
    of_means = sum(sum(cell) ** 2 / len(cell) for cell in cells)
    between = of_means - sum(map(sum, cells)) ** 2 / len(group)
    within = sum(v * v for cell in cells for v in cell) - of_means
    f = between / (len(cells) - 1) / (within / (len(group) - len(cells)))
    data = {"y": response, "g": group}
    fit = perpend.ols("y ~ C(g)", data)
    for kind in (1, 2, 3):
        table = fit.anova(type=kind)
        assert digits([*table["ss"][-2:], table["f"][-2]], [between, within, f]) >= 13
    for each in (fit, perpend.ols("y ~ 0 + C(g)", data)):
        assert digits([each.r2, each.f_test.statistic], [between / (between + within), f]) >= 13


def test_anova_equals_refits_with_an_empty_cell():
    data = {k: v[(DATA["g"] != "r") | (DATA["h"] != "v")] for k, v in DATA.items()}

    def fit(terms):
        return perpend.ols(f"y ~ {terms}", data, weights="w", collinear="min_norm")

    steps = {
        1: [("1", "g"), ("g", "g + h"), ("g + h", "g * h")],
        2: [("h", "g + h"), ("g", "g + h"), ("g + h", "g * h")],
    }
    for kind, pairs in steps.items():
        table = fit("g * h").anova(type=kind)
        assert_allclose(table["ss"][:-1], [fit(a).rss - fit(b).rss for a, b in pairs])
        assert table["df"][:-1].tolist() == [2, 1, 1]


def test_type_three_does_not_depend_on_the_coding():
    reference = perpend.ols("y ~ C(g, Sum) * C(h, Sum) + a * C(g, Sum)", DATA)
    own = [reference.test(np.eye(9)[columns]).statistic for columns in ([1, 2], [3], [4])]
    for coding in ("Treatment('q')", "Helmert", "Poly"):
        fit = perpend.ols(f"y ~ C(g, {coding}) * h + a * C(g, {coding})", DATA)
        assert_allclose(fit.anova(type=3)["f"][1:4], own, rtol=1e-11)


def test_sequential_squares_of_a_raw_polynomial_keep_their_digits():
    case = hard_cases.make("year_quintic", 0, 60)
    fits = [RationalFit(case.X[:, : k + 1], case.y) for k in range(6)]
    exact = [fits[k].rss - fits[k + 1].rss for k in range(5)]
    found = perpend.ols(case.X[:, 1:], case.y).anova(type=1)["ss"][:-1]
    assert digits(found, rounded(type(fits[0].X)([exact]))[0]) >= 12


@pytest.mark.parametrize("smaller", ["y ~ I(a + b) + c", "y ~ 0 + I(2 * a)"])
def test_compare_finds_nesting_that_names_do_not_show(smaller):
    small, large = (perpend.ols(f, DATA, weights="w") for f in (smaller, "y ~ a + b + c"))
    count = large.rank - small.rank
    test = perpend.compare(small, large)
    assert test.df == (count, large.df_resid)
    assert test.statistic == pytest.approx((small.rss - large.rss) / count / large.sigma**2)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ c", {}, "not nested"),
        ("y ~ a", {"a": DATA["c"]}, "not nested"),
        ("y ~ a + b + c", {}, "smaller model first"),
        ("c ~ a", {}, "responses differ"),
        ("y ~ a", {"a": np.r_[np.nan, DATA["a"][1:]]}, "same rows"),
    ],
)
def test_compare_refuses_fits_that_cannot_be_compared(formula, change, message):
    with pytest.raises(perpend.InputError, match=message):
        perpend.compare(
            perpend.ols(formula, DATA | change, missing="drop"), perpend.ols("y ~ a + b", DATA)
        )
