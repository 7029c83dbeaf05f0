"""Chunks that are seen once give the fit of all their rows."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import Accumulator
from support import constrained_cases, hard_cases
from support.exact import digits, exact_fit

MEMBERS = ("coef", "se", "p", "r2", "adj_r2", "sigma", "loglik", "nobs", "rank")


def problem(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, 1 + X @ [0.2, -0.1, 0.1, 0.3] + rng.normal(size=n)


def gather(X, y, cuts, weights=None, **options):
    accumulator = Accumulator(**options)
    for part in np.split(np.arange(len(y)), cuts):
        accumulator.update(X[part], y[part], None if weights is None else weights[part])
    return accumulator


def gather_case(case, step):
    design = case.X[:, 1:] if case.intercept else case.X
    cuts = range(step, len(design), step)
    return gather(design, case.y, cuts, case.weights, intercept=case.intercept)


def assert_agrees(found, expected):
    assert found.names == expected.names
    for member in MEMBERS:
        values = getattr(found, member), getattr(expected, member)
        np.testing.assert_allclose(*values, rtol=1e-10, err_msg=member)


@pytest.mark.parametrize("cuts", [[], [0, 0, 1, 3, 3, 200], range(1, 200), [50, 199]])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [None, "precision", "frequency"])
def test_any_chunking_gives_the_fit_in_memory(cuts, intercept, kind):
    X, y = problem()
    options = {"intercept": intercept, "weight_kind": kind or "precision"}
    weights = kind and np.arange(200) // 3 % 5
    found = gather(X, y, cuts, weights, **options).fit()
    expected = perpend.ols(X, y, weights=weights, **options)
    assert_agrees(found, expected)
    np.testing.assert_allclose(found.predict(X), expected.fitted, atol=1e-13)
    np.testing.assert_allclose(found.anova()["ss"], expected.anova()["ss"], rtol=1e-10)


def with_warnings(call):
    with warnings.catch_warnings(record=True, action="always") as given:
        return call(), [(each.category, str(each.message)) for each in given]


def ols_of(case, **options):
    design = case.X[:, int(case.intercept) :]
    return perpend.ols(design, case.y, weights=case.weights, intercept=case.intercept, **options)


def assert_keeps_the_promise(fit, truth):
    assert digits(fit.coef, truth.coef) >= 14
    assert digits(fit.se, truth.stderr) >= 13


@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
@pytest.mark.parametrize(
    ("seed", "n", "steps"), [(0, 45, [7]), (1, 300, [1]), (2, 900, [137, 900])]
)
def test_hard_families_keep_the_promise_and_warn_as_ols_does(family, seed, n, steps):
    case = hard_cases.make(family, seed, n)
    truth = exact_fit(case.X, case.y, case.weights)
    _, expected = with_warnings(lambda: ols_of(case))
    for step in steps:
        fit, given = with_warnings(gather_case(case, step).fit)
        assert_keeps_the_promise(fit, truth)
        assert given == expected


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("family", ["cond_1e12_large", "stiff_weights", "near_perfect"])
def test_every_instruction_set_keeps_the_promise(family, instruction_set):
    case = hard_cases.make(family, 3, 300)
    fit = gather_case(case, 270).fit()
    assert_keeps_the_promise(fit, exact_fit(case.X, case.y, case.weights))


def test_threads_change_no_bit():
    X, y = problem(100_000)
    states = [Accumulator(threads=count).update(X, y).__getstate__() for count in (1, 3)]
    assert states[0]["rows"] == states[1]["rows"]


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_frequencies_keep_the_promise_of_repeated_rows():
    case, counts = hard_cases.make("year_quintic", 0, 120), np.arange(120) % 4
    fit = gather(case.X[:, 1:], case.y, [1, 50], counts, weight_kind="frequency").fit()
    assert_keeps_the_promise(fit, exact_fit(case.X.repeat(counts, 0), case.y.repeat(counts)))


@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e300])
def test_weights_may_have_any_size_and_chunks_may_lack_them(scale):
    X, y = problem(60)
    weights = np.r_[np.ones(20), scale * np.linspace(1, 2, 40)]
    accumulator = Accumulator().update(X[:20], y[:20]).update(X[20:], y[20:], weights[20:])
    assert_keeps_the_promise(accumulator.fit(), exact_fit(np.c_[np.ones(60), X], y, weights))


def stiff_problem(ratio, noise):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(60, 5)), np.r_[np.full(3, ratio), np.ones(57)]
    return X, 1 + X @ [1, 2, 3, 4, 5] + noise * rng.normal(size=60), weights


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_weights_cannot_change_the_rank():
    X, y, weights = stiff_problem(1e29, 10)
    assert_keeps_the_promise(
        gather(X, y, [2, 30], weights).fit(), exact_fit(np.c_[np.ones(60), X], y, weights)
    )
    X[:, 4] = X[:, 0] + X[:, 1]
    assert gather(X, y, [2, 30], weights).fit().rank == perpend.ols(X, y, weights=weights).rank == 5


def test_weights_that_hide_the_light_rows_are_refused_as_by_ols():
    X, y, weights = stiff_problem(1e60, 1)
    for call in (gather(X, y, [30], weights).fit, lambda: perpend.ols(X, y, weights=weights)):
        with pytest.raises(perpend.RankError, match="light rows are lost"):
            call()


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_residuals_too_small_for_the_sums_are_not_passed_off_as_exact():
    X, y, weights = stiff_problem(1e26, 1e-10)
    with pytest.warns(perpend.AccuracyWarning):
        gather(X, y, [30], weights).fit()


def test_residuals_of_rounding_alone_have_their_digits_beside_a_large_offset():
    rng = np.random.default_rng(0)
    seconds = 1.8e9 + rng.uniform(0, 60, 200)
    y = 0.1 * (seconds - 1.8e9) + 0.3
    fit, truth = gather(seconds, y, [1, 77]).fit(), exact_fit(np.c_[np.ones(200), seconds], y)
    assert digits(fit.coef, truth.coef) >= 14
    assert digits(fit.se, truth.stderr) >= 11


@pytest.mark.parametrize("offset", [0, 1.8e9])
@pytest.mark.parametrize("step", [1, 50])
def test_an_exact_fit_has_exact_zeros(offset, step):
    whole = np.random.default_rng(0).integers(-50, 50, (50, 3)).astype(float)
    fit = gather(3 * whole + offset, whole[:, 0] + 7, range(step, 50, step)).fit()
    assert fit.coef.tolist() == [7 - offset / 3, 1 / 3, 0, 0]
    assert not fit.se.any()


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_constraints_that_identify_have_the_digits_of_ols():
    identified = 0
    for case in map(constrained_cases.draw, range(60)):
        accumulator = gather(case.X[:, 1:], case.y, [5], case.weights)
        fit = accumulator.fit(constraints=(case.matrix, case.targets))
        if not fit.aliased:
            (coef, se), identified = case.exact(), identified + 1
            assert (np.abs(fit.coef - coef) <= 1e-11 * np.maximum(np.abs(coef), se)).all()
            assert digits(fit.se, se) >= 10
    assert identified > 40


@pytest.mark.parametrize("n", [30, 100_000])
def test_dummies_that_sum_to_zero_raise_no_alarm(n):
    X, y = problem(n)
    X, options = np.c_[X + 50, np.eye(3)[np.arange(n) % 3]], {"constraints": "x4 + x5 + x6 = 0"}
    found, expected = gather(X, y, [20]).fit(**options), perpend.ols(X, y, **options)
    np.testing.assert_allclose(found.t, expected.t, rtol=1e-10, atol=1e-10)


def test_a_coefficient_of_zero_raises_no_alarm():
    X, y = problem(300_000)
    y = 100 * X[:, 0] + 0.1 * y - X @ [0.02, -0.01, 0.01, 0.03]
    found = gather(X, y, [1000, 200_000]).fit()
    np.testing.assert_allclose(found.coef, perpend.ols(X, y).coef, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("family", hard_cases.DEFICIENT)
@pytest.mark.parametrize("step", [1, 250])
def test_deficient_families_get_the_rank_and_the_least_norm_of_ols(family, step):
    case = hard_cases.make(family, 0, 400)
    accumulator = gather_case(case, step)
    (fit, given), (expected, wanted) = map(with_warnings, (accumulator.fit, lambda: ols_of(case)))
    assert (fit.rank, fit.aliased, given) == (case.rank, expected.aliased, wanted)
    kept = ~np.isnan(fit.coef)
    assert digits(fit.coef[kept], exact_fit(case.X[:, kept], case.y).coef) >= 14
    shortest = accumulator.fit(collinear="min_norm").coef
    np.testing.assert_allclose(shortest, ols_of(case, collinear="min_norm").coef, rtol=1e-13)


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("n", [4, 5, 6, 7])
def test_rounded_dependencies_among_few_rows_spoil_no_later_column(n):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n, 8)), rng.normal(size=n)
        X[:, 2], X[:, 3] = 0.1 * X[:, 0] + X[:, 1], 0.3 * X[:, 0] - 0.7
        np.testing.assert_allclose(gather(X, y, [2]).fit().coef, perpend.ols(X, y).coef, rtol=2e-14)


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_thousands_of_single_rows_keep_their_digits_and_size():
    X, y = problem(20_000)
    X[:, 0] = 1.8e9 + np.arange(len(y))
    X[:, 3] = 0.1 * X[:, 1] + 0.7 * X[:, 2]
    accumulator = Accumulator().update(X[:9], y[:9])
    size = len(pickle.dumps(accumulator))
    for row, value in zip(X[9:], y[9:], strict=True):
        accumulator.update(row, value)
    assert_agrees(accumulator.fit(), perpend.ols(X, y))
    assert len(pickle.dumps(accumulator)) < size + 16


@pytest.mark.parametrize("scale", [1e-170, 1e-8, 1e160])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_zeros_may_become_tiny_or_huge(scale, intercept, order):
    X, y = problem()
    X[:120, 1] = y[:60] = 0
    X[:, 1] *= scale
    X, y = X[::order], y[::order] * scale**0.5
    found = gather(X, y, range(20, 200, 20), intercept=intercept).fit()
    assert_agrees(found, perpend.ols(X, y, intercept=intercept))


@pytest.mark.parametrize("step", [1, 7, 500])
def test_perfect_fits_have_no_tests(step):
    for seed in range(5):
        X, _ = problem(500, seed)
        for y in (X @ [1, 2, 0, -3] + 0.5, np.full(500, 0.1)):
            fit = gather(X, y, range(step, 500, step)).fit()
            assert np.isnan(fit.p).all()
            np.testing.assert_allclose(fit.r2, perpend.ols(X, y).r2)


def test_dummies_that_span_a_constant_give_the_centred_r2():
    X, y = problem()
    X = np.column_stack([X, np.eye(3)[np.arange(200) // 70]])
    found = gather(X, y, range(1, 200), intercept=False).fit()
    assert_agrees(found, perpend.ols(X, y, intercept=False))


@pytest.mark.parametrize("intercept", [True, False])
def test_tables_are_matched_by_name(intercept):
    X, y = problem()
    data = pd.DataFrame(X * [1, 1e6, 1e-6, 1] + [0, 0, 0, 50], columns=list("abcd")).assign(y=y)
    first = Accumulator(intercept).update(data[:2], "y")
    first.update(pl.DataFrame(data[2:90].to_dict("list")).select(list("dybca")), "y")
    other = Accumulator(intercept).update(data[90:198][list("cadb")], data.y[90:198])
    other.update(data.iloc[198].drop("y"), y[198])
    other.update({name: data[name][199] for name in "dcba"}, y[199])
    assert_agrees(first.merge(other).fit(), perpend.ols(data, "y", intercept=intercept))


def test_merge_changes_and_returns_the_left_side_only():
    X, y = problem()
    left, right = gather(X[:80], y[:80], [9]), gather(X[80:], y[80:], [1])
    twin = copy.copy(left)
    assert left.merge(right).merge(Accumulator()) is left
    assert_agrees(left.fit(), perpend.ols(X, y))
    assert_agrees(twin.fit(), perpend.ols(X[:80], y[:80]))
    empty = Accumulator().merge(right).update(X[:80], y[:80])
    assert_agrees(pickle.loads(pickle.dumps(empty)).fit(), perpend.ols(X, y))
    assert_agrees(right.fit(), perpend.ols(X[80:], y[80:]))


def test_a_refusal_changes_nothing():
    X, y = problem()
    accumulator = Accumulator(names=list("abcd")).update(X, y)
    before, bad = pickle.dumps(accumulator), np.where(np.arange(200) == 150, np.inf, y)
    table = dict(zip("abce", X.T, strict=True))
    refusals = {
        "infinite in row 150": lambda: accumulator.update(X, bad),
        "infinite in row 150:": lambda: accumulator.update(X, bad, np.zeros(200)),
        "negative": lambda: accumulator.update(X, y, -np.ones(200)),
        "3 columns": lambda: accumulator.update(X[:, :3], y),
        "lack 'd' and also have 'e'": lambda: accumulator.update(table, y),
        "lack 'd'": lambda: accumulator.merge(Accumulator().update(table, y)),
        "2 columns": lambda: accumulator.merge(Accumulator().update(X[:, :2], y)),
        "differ in intercept": lambda: accumulator.merge(Accumulator(False)),
        "differ in weight_kind": lambda: accumulator.merge(Accumulator(weight_kind="frequency")),
    }
    for message, call in refusals.items():
        with pytest.raises(perpend.InputError, match=message):
            call()
        assert pickle.dumps(accumulator) == before
    with pytest.raises(TypeError, match="must be an Accumulator"):
        accumulator.merge(accumulator.fit())


def test_dropped_rows_are_counted():
    X, y = problem()
    X[:3, 1] = y[[2, 90]] = np.nan
    fit = gather(X, y, [3, 50], missing="drop").fit()
    assert_agrees(fit, perpend.ols(X, y, missing="drop"))
    assert "4 rows with missing values" in str(fit.summary())


def test_options_of_the_fit_follow_ols():
    X, y = problem()
    X[:, 3] = X[:, 0] - X[:, 1]
    for options in ({"collinear": "min_norm", "sigma": 2}, {"constraints": "x3 = 0.5"}):
        assert_agrees(gather(X, y, [70]).fit(**options), perpend.ols(X, y, **options))


def test_what_needs_rows_is_refused():
    with pytest.raises(perpend.InputError, match="no complete rows"):
        Accumulator().update([], []).fit()
    with pytest.raises(perpend.InputError, match="positive weight"):
        Accumulator().update([1, 2], [1, 2], [0, 0]).fit()
    fit = Accumulator().update(*problem()).fit()
    for call in (lambda: fit.residuals, lambda: fit.with_cov("HC1")):
        with pytest.raises(perpend.InputError, match="came from an Accumulator"):
            call()


def test_threads_may_share_an_accumulator():
    (X, y), accumulator = problem(2000), Accumulator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(accumulator.update, np.split(X, 200), np.split(y, 200)))
    assert_agrees(accumulator.fit(), perpend.ols(X, y))


@pytest.mark.parametrize("n", [30, 1000, 300_000])
@pytest.mark.parametrize("first_year", [1950, 2000])
def test_ordinary_columns_without_effect_raise_no_alarm(n, first_year):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        year, start = rng.integers(first_year, 2025, n), 1.7e9 + rng.uniform(0, 1e5, n)
        X, y = np.c_[year, year**2, start, start + rng.exponential(60, n)], rng.normal(size=n)
        found, expected = gather(X, y, [n // 3]).fit(), perpend.ols(X, y)
        np.testing.assert_allclose(found.t, expected.t, rtol=1e-10, atol=1e-10)
        assert "digits" not in str(found.summary())
