"""The wild bootstrap equals a refit for every pattern of weights."""

import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import Cluster, InputError, RankError
from perpend._inference.bootstrap import wild
from perpend._inference.bootstrap.interval import count_extreme, outermost_accepted, quartics

SIGNS = [-1.0, 1.0]
WEBB = [sign * math.sqrt(square) for sign in SIGNS for square in (0.5, 1, 1.5)]
POWERS = {"CR1": 0, "CR2": 0.5, "CR3": 1, "HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}


def sample(clusters=10, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    g = np.concatenate([np.arange(2 * clusters) // 2, rng.integers(clusters, size=rows)])[:rows]
    x, z, noise = rng.normal(size=(3, rows)) + rng.normal(size=(3, clusters))[:, g]
    columns = {"y": 0.3 * x + noise, "x": x, "z": z, "g": g, "t": np.arange(rows) % 4}
    return pd.DataFrame(columns | {"w": rng.uniform(0.3, 3, rows), "n": rng.integers(4, size=rows)})


def design(data, *categories):
    dummies = [pd.get_dummies(data[name], drop_first=True) for name in categories]
    return np.column_stack([data.x, data.z, np.ones(len(data)), *dummies]).astype(float)


def refitted_p(X, y, groups, power, nulls, weights=None):
    """Test the first coefficients, by least squares on the response of every draw."""
    if weights is not None:
        X, y = X * np.sqrt(np.asarray(weights))[:, None], y * np.sqrt(weights)
    y, groups, q = np.asarray(y), np.asarray(groups), len(nulls)
    count, solver = groups.max() + 1, np.linalg.pinv(X)
    free = y - X[:, :q] @ nulls
    residuals = free - X[:, q:] @ np.linalg.lstsq(X[:, q:], free)[0]
    patterns = np.array(list(itertools.product(SIGNS if count >= 10 else WEBB, repeat=count)))
    responses = np.vstack([y, y - residuals + patterns[:, groups] * residuals])
    coef = responses @ solver.T
    left, scores = responses - coef @ X.T, []
    for own in (groups == group for group in range(count)):
        values, axes = np.linalg.eigh(np.eye(own.sum()) - X[own] @ solver[:, own])
        axes, values = axes[:, values > 1e-9], values[values > 1e-9]
        scores.append(left[:, own] @ (axes * values**-power) @ axes.T @ solver[:q, own].T)
    gaps, variances = coef[:, :q] - nulls, np.einsum("gbi,gbj->bij", scores, scores)
    walds = np.einsum("bi,bi->b", gaps, np.linalg.solve(variances, gaps[..., None])[..., 0])
    return np.mean(walds[1:] >= walds[0] * (1 - 1e-11))


def assert_matches_refits(fit, X, data, groups, kind, weights=None):
    def p(*nulls):
        return refitted_p(X, data.y, groups, POWERS[kind], np.array(nulls), weights)

    test = fit.bootstrap("x = 0.1", level=0.9)
    assert test.p == p(0.1)
    assert test.statistic == pytest.approx(fit.contrast("x - 0.1")["t"][0], rel=1e-12)
    for limit, outwards in zip(test.interval, (-1e-7, 1e-7), strict=True):
        assert p(limit + outwards) <= 0.1 < p(limit - outwards)
    if np.linalg.matrix_rank(X[:, :2]) == 2 and not fit.test("x = 0, z = 0").reason:
        assert fit.bootstrap("x = 0.1, z = -0.2").p == p(0.1, -0.2)


def assert_same(test, expected):
    assert (test.p, test.draws) == (expected.p, expected.draws)
    np.testing.assert_allclose(test.interval, expected.interval, rtol=1e-9)


@pytest.mark.parametrize("kind", ["CR1", "CR2", "CR3"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("effects", "categories"),
    [("", ""), ("| g", "g"), ("| t", "t"), ("| g + t", "gt"), ("+ C(g) + C(t)", "gt")],
)
def test_clusters_match_refits(kind, weights, effects, categories):
    data = sample()
    fit = perpend.ols(f"y ~ x + z {effects}", data, weights=weights, cov=Cluster("g", kind=kind))
    assert fit.bootstrap("x = 0").draws == 2**10
    assert_matches_refits(fit, design(data, *categories), data, data.g, kind, data.get(weights))


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize(("effects", "categories"), [("", ""), ("| t", "t")])
def test_rows_match_refits(kind, effects, categories):
    data = sample(rows=12)
    fit = perpend.ols(f"y ~ x + z {effects}", data, weights="w", cov=kind)
    assert_matches_refits(fit, design(data, *categories), data, np.arange(12), kind, data.w)


@pytest.mark.parametrize("kind", ["CR1", "CR3"])
def test_few_clusters_get_every_pattern_of_six_points(kind):
    data = sample(clusters=5)
    fit = perpend.ols("y ~ x + z", data, cov=Cluster("g", kind=kind))
    assert fit.bootstrap("x = 0").draws == 6**5
    assert_matches_refits(fit, design(data), data, data.g, kind)


@pytest.mark.parametrize(("clusters", "draws"), [(5, 7000), (14, 16000)])
def test_random_draws_approach_the_enumeration(clusters, draws):
    fit = perpend.ols("y ~ x + z", sample(clusters), cov=Cluster("g"))
    exact, drawn = (fit.bootstrap("z = 0", draws=count) for count in (10**5, draws))
    assert drawn.draws == draws < exact.draws
    assert abs(drawn.p - exact.p) < 4 * math.sqrt(exact.p * (1 - exact.p) / draws)
    assert (
        drawn == fit.bootstrap("z = 0", draws=draws) != fit.bootstrap("z = 0", draws=draws, seed=1)
    )


def test_constraints_hold_in_every_draw():
    data = sample()
    fit = perpend.ols("y ~ x + z + w", data, constraints="z + w = 1", cov=Cluster("g"))
    reduced = data.assign(y=data.y - data.w, z=data.z - data.w)
    assert_matches_refits(fit, design(reduced), reduced, data.g, "CR1")


@pytest.mark.parametrize("cov", ["HC1", "HC3", Cluster("g"), Cluster("g", kind="CR2")])
@pytest.mark.parametrize("rows", [8, 60])
def test_frequency_weights_are_repeated_rows(cov, rows):
    data = sample(rows=rows, seed=3)
    fit = perpend.ols("y ~ x", data, weights="n", weight_kind="frequency", cov=cov)
    repeated = perpend.ols("y ~ x", data.loc[data.index.repeat(data.n)], cov=cov)
    assert_same(fit.bootstrap("x = 0"), repeated.bootstrap("x = 0"))


@pytest.mark.parametrize("cov", ["HC2", Cluster("g"), Cluster("g", kind="CR3")])
def test_a_seed_gives_the_same_draws_on_every_route(cov):
    data = sample(clusters=30, rows=150)
    data.loc[0, "g"] = 99  # A singleton, which only the absorbed fit sets aside.

    def test(formula, table, **options):
        return perpend.ols(formula, table, cov=cov, **options).bootstrap("x = 0", draws=999)

    expected = test("y ~ x + z | g + t", data)
    assert_same(test("y ~ x + z + C(g) + C(t)", data), expected)
    assert_same(test("y ~ x + z | g + t", data[::-1].assign(g=-data.g)), expected)
    chunks = pl.from_pandas(data).lazy()
    assert_same(test("y ~ x + z | g + t", chunks, chunk_rows=40), expected)
    assert_same(test("y ~ x + z", chunks, chunk_rows=40), test("y ~ x + z", data))


def test_the_arrangement_of_the_work_changes_nothing(monkeypatch):
    fits = [perpend.ols("y ~ x + z | t", sample(count), cov=Cluster("g")) for count in (7, 20)]
    expected = [fit.bootstrap("x = 0", draws=500) for fit in fits]
    monkeypatch.setattr(wild, "_BLOCK_SIZE", 1)
    monkeypatch.setattr(wild, "_LEAST_WIDTH", 3)
    monkeypatch.setattr(wild, "_MAX_MATRIX_SIZE", 1)
    for fit, test in zip(fits, expected, strict=True):
        assert_same(fit.bootstrap("x = 0", draws=500), test)


@pytest.mark.parametrize("null", [1e3, 1e9, -1e100])
def test_the_data_tie_with_themselves_however_far_the_null(null):
    fit = perpend.ols("y ~ x + z", sample(), cov=Cluster("g"))
    assert fit.bootstrap(f"x = {null}").p == 2 / 2**10
    assert fit.bootstrap(f"x = {null}, z = 0").p >= 2 / 2**10


def test_the_estimate_itself_has_a_p_value_of_one():
    fit = perpend.ols("y ~ x + z", sample(), cov=Cluster("g"))
    assert fit.bootstrap([0, 1, 0], fit.coef[1]).p == 1
    assert fit.bootstrap(np.eye(3)[1:], fit.coef[1:]).p == 1


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_origins_change_nothing(unit):
    data = sample().round(3)
    expected = perpend.ols("y ~ x + z", data, cov=Cluster("g")).bootstrap("x = 0")
    moved = data.assign(y=data.y * unit, z=np.round(1000 * data.z) + 1.7e12)
    test = perpend.ols("y ~ x + z", moved, cov=Cluster("g")).bootstrap("-2 * x = 0")
    assert test.p == expected.p
    np.testing.assert_allclose(test.interval[::-1], np.multiply(expected.interval, -2 * unit))


def test_a_level_beyond_the_least_p_value_gives_an_unbounded_interval():
    fit = perpend.ols("y ~ x + z", sample(), cov=Cluster("g"))
    assert fit.bootstrap("x = 0", level=0.999).interval == (-math.inf, math.inf)
    assert np.isfinite(fit.bootstrap("x = 0", level=0.998).interval).all()


def test_the_interval_spans_gaps_in_what_the_test_accepts():
    # This draw's statistic is 1 / |(t - 50, 0.001)|, which exceeds t near 0 and again near 50.
    polynomials = quartics(np.array([[1.0], [0]]), np.array([[2500.000001], [-50], [1]]), 0.0)
    assert count_extreme(polynomials, 25) == 0
    limit = outermost_accepted(polynomials, 0.5, 1)
    assert 1 / math.hypot(limit - 50, 0.001) == pytest.approx(limit, rel=1e-6)
    assert limit > 50


def test_several_restrictions_report_the_f_statistic():
    fit = perpend.ols("y ~ x + z", sample(), cov=Cluster("g"))
    test = fit.bootstrap("x = 0, z = 0, x + z = 0")
    assert test.statistic == pytest.approx(fit.f_test.statistic, rel=1e-12)
    assert (test.df, test.interval) == ((2,), None)


def test_the_result_prints_and_pickles():
    test = perpend.Test(4.5, (), 0.0, "bootstrap t", "", (1.0, 2.5), 0.9, 2000)
    assert str(test) == "bootstrap t = 4.5, p < 0.0005 (2,000 draws), 90% interval [1, 2.5]"
    assert pickle.loads(pickle.dumps(test)) == test


@pytest.mark.parametrize(
    ("formula", "hypothesis"),
    [
        ("y ~ x + I(1.0 * (g == 0))", [0, 0, 1]),
        ("I(2 * x) ~ x", "x = 0"),
        ("y ~ x + z + w + n + C(t)", np.eye(8)[1:]),
    ],
)
def test_what_the_covariance_cannot_test_is_nan(formula, hypothesis):
    fit = perpend.ols(formula, sample(clusters=5), cov=Cluster("g"))
    test = fit.bootstrap(hypothesis)
    assert test.reason == fit.test(hypothesis).reason != ""
    assert np.isnan([test.statistic, test.p, *(test.interval or ())]).all()


def test_fits_without_clusters_or_rows_are_refused(tmp_path):
    data = sample()
    for cov in ("classical", perpend.HAC(2), Cluster("g", "t")):
        with pytest.raises(InputError, match="bootstrap"):
            perpend.ols("y ~ x", data, cov=cov).bootstrap("x = 0")
    for cov in ("HC1", Cluster("g")):
        perpend.ols("y ~ x", data, cov=cov).save(tmp_path / "fit.json")
        with pytest.raises(InputError, match="rows"):
            perpend.load(tmp_path / "fit.json").bootstrap("x = 0")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"draws": 0}, InputError),
        ({"draws": 10**12}, InputError),
        ({"draws": 99.5}, TypeError),
        ({"level": 95}, InputError),
        ({"seed": -1}, InputError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        perpend.ols("y ~ x", sample(), cov="HC1").bootstrap("x = 0", **options)


def test_an_aliased_coefficient_is_refused():
    with pytest.warns(perpend.CollinearityWarning):
        fit = perpend.ols("y ~ x + I(2 * x)", sample(), cov=Cluster("g"))
    with pytest.raises(RankError, match="not estimable"):
        fit.bootstrap("x = 0")


def test_memory_is_not_clusters_times_draws():
    fit = perpend.ols("y ~ x", sample(rows=5000), cov="HC1")
    tracemalloc.start()
    fit.bootstrap("x = 0", draws=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 2000
