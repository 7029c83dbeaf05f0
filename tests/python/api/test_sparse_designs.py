"""Fits that read only the nonzeros, against closed forms and the fits of the dense arrays."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import perpend
from perpend import _core
from perpend.sklearn import LinearRegression
from support import members
from support.exact import digits, exact_fit

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def dummies(codes, count):
    return np.eye(count)[codes]


def scattered(rng, n, p=120):
    return rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.04)


def one_hot(rng, n):
    return np.hstack([dummies(rng.integers(count, size=n), count) for count in (70, 3, 50)])


def rare_baseline(rng, n):
    codes = rng.integers(1, 130, size=n)
    codes[:2] = 0
    return dummies(codes, 130)[:, 1:]


def beside_dummies(numbers):
    return lambda rng, n: np.column_stack([numbers(rng, n), rare_baseline(rng, n)])


def with_dependencies(rng, n):
    X = scattered(rng, n)
    X[:, 30], X[:, 31], X[:, 90] = X[:, 3] - X[:, 7] / 3, 0, 2.5
    return X


DESIGNS = {
    "scattered": scattered,
    "units": lambda rng, n: scattered(rng, n) * 10.0 ** rng.integers(-120, 120, 120),
    "counts": lambda rng, n: np.round(3 * scattered(rng, n)),
    "one-hot": one_hot,
    "rare baseline": rare_baseline,
    "dependencies": with_dependencies,
    "timestamp": beside_dummies(lambda rng, n: 1.7e9 + 1e4 * rng.random(n)),
    "huge offset": beside_dummies(lambda rng, n: 1e12 + 8 * rng.random(n)),
    "polynomial": beside_dummies(lambda rng, n: rng.uniform(5, 6, (n, 1)) ** np.arange(1, 6)),
    "near copies": beside_dummies(
        lambda rng, n: rng.normal(size=(n, 1)) + 1e-7 * rng.normal(size=(n, 2))
    ),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "some zero": lambda rng, n: rng.uniform(0.5, 2, n) * (rng.random(n) < 0.9),
    "uneven": lambda rng, n: 10.0 ** rng.uniform(-3, 3, n),
}


def problem(design, weights="none", n=1500):
    rng = np.random.default_rng(1)
    return DESIGNS[design](rng, n), 3 + rng.normal(size=n), WEIGHTS[weights](rng, n)


def both(X, y, **options):
    return [perpend.ols(each, y, **options) for each in (sparse.csr_array(X), X)]


def assert_same_fit(fit, dense):
    assert (fit.rank, fit.aliased, fit.nobs) == (dense.rank, dense.aliased, dense.nobs)
    assert_allclose(fit.coef, dense.coef, rtol=1e-14)
    assert_allclose(fit.se, dense.se, rtol=1e-11)
    assert_allclose(fit.rss, dense.rss, rtol=1e-14)


def reads_nonzeros(fit):
    estimate = fit._estimate
    return estimate.rows.run(_core.GramPass(), estimate.model.record).from_nonzeros


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("options", [{}, {"method": "qr"}, {"intercept": False}], ids=str)
def test_the_fit_and_its_rank_are_those_of_the_dense_array(design, weights, options):
    X, y, w = problem(design, weights)
    fit, dense = both(X, y, weights=w, **options)
    assert reads_nonzeros(fit)
    assert_same_fit(fit, dense)


@pytest.mark.parametrize("design", ["rare baseline", "timestamp", "near copies"])
def test_the_promise_holds_against_exact_arithmetic(design):
    X, y, _ = problem(design, n=600)
    X = X[:, :50]
    X = X[:, X.any(axis=0)]
    fit = perpend.ols(sparse.csr_array(X), y)
    exact = exact_fit(np.column_stack([np.ones(600), X]), y)
    assert reads_nonzeros(fit)
    assert digits(fit.coef, exact.coef) >= 14
    assert digits(fit.se, exact.stderr) >= 11


@pytest.mark.parametrize("design", ["scattered", "one-hot", "polynomial"])
def test_every_instruction_set_agrees(design, instruction_set):
    X, y, w = problem(design, "some zero")
    fit, dense = both(X, y, weights=w)
    assert_same_fit(fit, dense)
    assert_allclose(fit.with_cov("HC3").se, dense.with_cov("HC3").se, rtol=1e-9)


@pytest.mark.parametrize("seed", range(50))
def test_chains_of_near_dependencies_under_uneven_weights(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 70)) * (rng.random((100, 70)) < 0.035)
    for a, b, c in rng.choice(70, (3, 3), replace=False):
        X[:, a] = X[:, b] + 1e6 * X[:, c] + 1e-3 * X[:, a]
    X[:, 30] = 1e3 + rng.normal(size=100)
    fit, dense = both(X, rng.normal(size=100), weights=10.0 ** rng.uniform(-5, 5, 100))
    assert fit.aliased == dense.aliased
    assert_allclose(fit.se, dense.se, rtol=1e-11)


@pytest.mark.parametrize("exponent", range(-52, -38, 2))
def test_the_rank_rule_turns_at_the_same_place(exponent):
    X, y, _ = problem("scattered")
    X[:, 50] = X[:, 4] * (1 + 1.4 * 2.0**exponent * (-1) ** np.arange(len(X)))
    with warnings.catch_warnings(action="ignore", category=perpend.AccuracyWarning):
        fit, dense = both(X, y)
    assert fit.rank == dense.rank == 120 + (exponent > -46)


@pytest.mark.parametrize("weights", ["none", "some zero"])
@pytest.mark.parametrize("design", ["scattered", "one-hot", "rare baseline", "timestamp"])
def test_robust_errors_are_those_of_the_dense_array(design, weights):
    X, y, w = problem(design, weights)
    y[::50] *= 1e3
    fit, dense = both(X, y, weights=w)
    rows = np.arange(len(y))
    clusters = perpend.Cluster(rows % 40), perpend.Cluster(rows % 400, rows // 9)
    for cov in ("HC0", "HC1", "HC2", "HC3", *clusters):
        assert_allclose(fit.with_cov(cov).se, dense.with_cov(cov).se, rtol=1e-9)
    assert_allclose(fit.leverage, dense.leverage, rtol=1e-10)
    assert_allclose(fit.residuals, dense.residuals, rtol=1e-14, atol=1e-24 * np.abs(y).max())


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
@pytest.mark.parametrize("options", [{"constraints": "x1 = x2"}, {"weight_kind": "frequency"}])
def test_constraints_counts_dropped_rows_and_rows_of_leverage_one(options, cov):
    X, y, _ = problem("scattered")
    X[:, 9], X[5, 9], X[7, 3], y[8] = 0, 2, np.nan, np.nan
    counts = 1 + np.arange(len(y)) % 5
    fit, dense = both(X, y, weights=counts, cov=cov, missing="drop", **options)
    assert_allclose(fit.se, dense.se, rtol=1e-9)
    assert_allclose(fit.press, dense.press, rtol=1e-10)


@pytest.mark.parametrize(("levels", "baseline_rows"), [(60, 8), (1200, 8), (1200, 1)])
def test_a_category_has_the_means_and_errors_of_its_levels(levels, baseline_rows):
    counts = np.r_[baseline_rows, np.full(levels - 1, 8)]
    g = np.repeat(np.arange(levels), counts)
    y = np.random.default_rng(2).integers(-1000, 1000, len(g)).astype(float)
    fit = perpend.ols("y ~ C(g)", {"y": y, "g": g})
    means = np.bincount(g, y) / counts
    sigma = np.sqrt(((y - means[g]) ** 2).sum() / (len(g) - levels))
    assert reads_nonzeros(fit)
    assert_array_equal(fit.coef, np.r_[means[0], means[1:] - means[0]])
    variances = np.r_[0, 1 / counts[1:]] + 1 / counts[0]
    assert_allclose(fit.se, sigma * np.sqrt(variances), rtol=5e-12)


@pytest.mark.parametrize(
    "right",
    ["x + C(g)", "0 + C(g) + x", "x * C(g)", "C(g, Sum) + k", "C(g) + C(h) + k:C(h)", "C(g):C(k)"],
)
def test_formulas_give_the_fit_of_their_dense_design(right):
    rng = np.random.default_rng(3)
    n = 2000
    table = pd.DataFrame({"y": rng.normal(size=n), "x": 50 + rng.normal(size=n)})
    table[["g", "h", "k"]] = rng.integers([90, 50, 2], size=(n, 3))
    fit = perpend.ols(f"y ~ {right}", table, cov="HC1")
    rows = fit._estimate.rows
    intercept = rows.encoding.intercept
    X = rows.design(rows.positions())[:, int(intercept) :]
    dense = perpend.ols(X, table.y, intercept=intercept, cov="HC1")
    assert reads_nonzeros(fit)
    assert_allclose(fit.coef, dense.coef, rtol=1e-14)
    assert_allclose(fit.se, dense.se, rtol=1e-9)
    assert_allclose(fit.predict(table), dense.fitted, rtol=1e-14)
    # This pass packs dense blocks, and checks the fingerprint that the nonzeros gave.
    assert_allclose(*(each.with_cov(perpend.HAC(2)).se for each in (fit, dense)), rtol=1e-9)


def test_a_bad_slope_in_the_level_without_a_column_is_found():
    g = np.arange(900) % 90
    x = np.where(np.arange(900) == 180, np.inf, np.arange(900.0))
    with pytest.raises(perpend.InputError, match="'x' is infinite in row 180"):
        perpend.ols("y ~ x:C(g) + x", {"y": g, "x": x, "g": g})


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ("X", np.nan, "'x17' is missing.*row 700"),
        ("X", -np.inf, "'x17' is infinite in row 700"),
        ("y", np.inf, "'y' is infinite in row 700"),
        ("w", -1, "negative.*row 700"),
        ("w", np.nan, "weights is missing.*row 700"),
        ("w", np.inf, "weights is infinite in row 700"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_bad_values_are_named_even_in_rows_of_weight_zero(where, value, message, method):
    X, y, w = problem("scattered", "some zero")
    w[700] = 0
    {"X": X[:, 17], "y": y, "w": w}[where][700] = value
    with pytest.raises(perpend.InputError, match=message):
        perpend.ols(sparse.csr_array(X), y, weights=w, method=method)


def test_stored_zeros_change_nothing_and_edits_are_found():
    X, y, _ = problem("scattered")
    matrix = sparse.csr_array(X)
    matrix.data[::7] = 0
    fit = perpend.ols(matrix, y)
    assert_array_equal(fit.coef, perpend.ols(sparse.csr_array(matrix.toarray()), y).coef)
    matrix.indices[1] = 10**6
    with pytest.raises(perpend.InputError, match="changed after the fit"):
        _ = fit.residuals


@pytest.mark.parametrize("lags", [0, 5, 100])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("design", ["rare baseline", "timestamp"])
def test_newey_west_errors_are_those_of_the_definition(design, weights, lags):
    X, y, w = problem(design, weights)
    fit = perpend.ols(sparse.csr_array(X), y, weights=w, cov=perpend.HAC(lags))
    roots = np.ones(len(y)) if w is None else np.sqrt(w)
    # Centring changes only the intercept.
    centred = np.column_stack([np.ones(len(y)), X - X.mean(axis=0)]) * roots[:, None]
    basis, triangle = np.linalg.qr(centred[roots > 0])
    scores = np.linalg.solve(triangle, basis.T) * (roots * fit.residuals)[roots > 0]
    times = np.arange(len(basis))
    kernel = np.maximum(1 - np.abs(times - times[:, None]) / (lags + 1), 0)
    assert_allclose(fit.se[1:], np.sqrt((scores @ kernel * scores).sum(axis=1))[1:], rtol=1e-10)


def test_threads_change_no_bit():
    rng = np.random.default_rng(4)
    X = sparse.random_array((40_000, 300), density=0.03, random_state=rng, format="csr")
    y, cluster = rng.normal(size=40_000), perpend.Cluster(np.arange(40_000) % 500)
    fits = [perpend.ols(X, y, threads=count, method="qr") for count in (1, 3)]
    assert_array_equal(*(fit.coef for fit in fits))
    for cov in ("classical", "HC3", cluster, perpend.HAC(3)):
        assert_array_equal(*(fit.with_cov(cov).se for fit in fits))


@pytest.mark.parametrize("design", ["one-hot", "dependencies"])
@pytest.mark.parametrize("n", [60, 1500])
def test_solve_gives_the_least_norm_for_many_responses(design, n):
    X, y, _ = problem(design, n=n)
    Y = y[:, None] + np.random.default_rng(6).normal(size=(n, 150))
    found, dense = perpend.solve(sparse.csc_array(X), Y), perpend.solve(X, Y)
    assert found.rank == dense.rank
    assert_allclose(found.coef, dense.coef, rtol=0, atol=1e-14 * np.abs(dense.coef).max())
    assert_allclose(found.residuals, dense.residuals, atol=1e-13)


def test_ols_many_drops_each_responses_own_rows():
    X, y, _ = problem("scattered")
    Y = np.column_stack([y, y**2])
    Y[3, 1] = X[4, 4] = np.nan
    fits, dense = (perpend.ols_many(each, Y, missing="drop") for each in (sparse.coo_array(X), X))
    assert_allclose(fits.coef, dense.coef, rtol=1e-14)
    assert_allclose(fits.se, dense.se, rtol=1e-11)


@pytest.mark.parametrize("design", ["scattered", "one-hot"])
def test_every_member_answers_as_for_the_dense_array(design):
    X, y, _ = problem(design, n=700)
    X = np.column_stack([X, np.cos(np.arange(700))])
    fit, dense = both(X, y)
    skip = ("plot", "report")
    found, refused = members.walk(fit, sparse.csc_array(X[:200]), y[:200], skip)
    expected, also_refused = members.walk(dense, X[:200], y[:200], skip)
    assert refused == also_refused
    for name, value in expected.items():
        if isinstance(value, float | np.ndarray):
            assert_allclose(found[name], value, rtol=1e-9, atol=1e-11, err_msg=name)
    for column in ("fit", "se_fit", "pi_upper"):
        assert_allclose(*(each["predict_interval"][column] for each in (found, expected)), 1e-10)
    assert str(found["diagnose"]) == str(expected["diagnose"])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted)


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("intercept", [True, False])
def test_only_rows_that_break_a_dependency_have_no_prediction(form, intercept):
    X, y, w = problem("one-hot", "uneven")
    fit = perpend.ols(form(X), y, weights=w, intercept=intercept)
    X[3, :70], X[900, -1] = 0, X[900, -1] + 1e-8
    with pytest.warns(perpend.EstimabilityWarning, match="2 of the predictions"):
        found = fit.predict(form(X))
    expected = X @ np.nan_to_num(fit.coef[intercept:]) + intercept * fit.coef[0]
    expected[[3, 900]] = np.nan
    assert_allclose(found, expected, rtol=0, atol=1e-14)
    X[1000, -1] = np.inf
    with pytest.raises(perpend.InputError, match="'x122' is infinite in row 1000"):
        fit.predict(form(X))


def test_a_category_in_chunks_gives_the_fit_in_memory(tmp_path):
    rng = np.random.default_rng(9)
    table = pd.DataFrame({"y": rng.normal(size=2030), "x": rng.normal(size=2030)})
    table[["g", "c"]] = rng.integers([100, 30], size=(2030, 2))
    table.to_parquet(path := tmp_path / "rows.parquet")
    # The last chunk has fewer rows than there are levels, and so is read densely.
    for cov in ("classical", "HC3", perpend.Cluster("c"), perpend.HAC(40)):
        fit = perpend.ols("y ~ x + C(g)", path, cov=cov, chunk_rows=500)
        whole = perpend.ols("y ~ x + C(g)", table, cov=cov)
        assert_allclose(fit.coef, whole.coef, rtol=1e-14)
        assert_allclose(fit.se, whole.se, rtol=1e-10)


def test_a_one_hot_pipeline_gives_the_dense_coefficients():
    rng = np.random.default_rng(7)
    labels, y = rng.zipf(1.5, (3000, 3)) % 60, rng.normal(size=3000)
    ours, dense = (
        make_pipeline(OneHotEncoder(sparse_output=flag), LinearRegression()).fit(labels, y)
        for flag in (True, False)
    )
    assert ours[-1].rank_ == dense[-1].rank_ <= len(dense[-1].coef_) - 3
    assert_allclose(ours[-1].coef_, dense[-1].coef_, rtol=0, atol=2e-14)
    assert_allclose(ours.predict(labels), dense.predict(labels), rtol=0, atol=1e-13)


def test_x_is_never_made_dense():
    rng = np.random.default_rng(8)
    X = sparse.random_array((50_000, 200), density=0.01, random_state=rng, format="csc")
    y = rng.normal(size=50_000)
    tracemalloc.start()
    fit = perpend.ols(X, y, cov="HC3")
    fit.predict(X), fit.score(X, y), LinearRegression().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50_000 * 200 / 8
