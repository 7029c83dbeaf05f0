"""Every window against its exact fit, and its rank against that of `ols`."""

import warnings

import numpy as np
import pytest

import perpend
from support import hard_cases
from support.exact import digits, exact_fit


def least_digits(fits, X, y, weights=None, step=1):
    """The fewest digits in the coefficients and errors of the windows that have a solution."""
    found = []
    for i in np.flatnonzero(fits.rank == X.shape[1])[::step]:
        rows = fits.rows(i)
        exact = exact_fit(X[rows], y[rows], None if weights is None else weights[rows])
        found.append(digits(fits.coef[i], exact.coef))
        if fits.df_resid[i]:
            found.append(digits(fits.se[i], exact.stderr))
    return min(found)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.fixture(autouse=True)
def _allow_dependent_columns():
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        yield


@pytest.mark.parametrize("columns", [1, 2, 3, 6, 7, 8, 15])
@pytest.mark.parametrize("intercept", [True, False])
def test_widths_around_each_vector(instruction_set, columns, intercept):
    rng = np.random.default_rng(columns)
    X, y, weights = rng.normal(3, size=(75, columns)), rng.normal(size=75), rng.random(75)
    weights = weights if columns % 2 else None
    fits = perpend.ols_rolling(X, y, window=21, intercept=intercept, weights=weights)
    assert fits.status.tolist() == ["too few rows"] * 20 + ["ok"] * 55
    assert least_digits(fits, with_ones(X) if intercept else X, y, weights, step=5) >= 13


@pytest.mark.parametrize("window", [30, None])
def test_timestamps_and_prices(instruction_set, window):
    rng = np.random.default_rng(1)
    nanoseconds = 1.7e18 + np.cumsum(rng.integers(1, 10**6, 120)) * 256.0
    price = 65_000 + np.cumsum(rng.choice([-0.01, 0.01], 122))
    X, y = np.column_stack([nanoseconds, price[1:-1], price[:-2]]), price[2:]
    fits = perpend.ols_rolling(X, y, window=window, min_rows=20)
    assert set(fits.status[19:]) == {"ok"}
    assert least_digits(fits, with_ones(X), y, step=3) >= 10


@pytest.mark.parametrize("name", list(hard_cases.FULL_RANK))
@pytest.mark.parametrize("window", [60, 600])
def test_hard_families(name, window):
    case = hard_cases.make(name, n=window + 40)
    fits = perpend.ols_rolling(case.X, case.y, window=window, intercept=False, weights=case.weights)
    for i in (window - 1, window + 17, window + 39):
        assert fits.rank[i] == fits[i].rank
    if (fits.rank == case.X.shape[1]).any():
        assert least_digits(fits, case.X, case.y, case.weights, step=20) >= 10


@pytest.mark.parametrize("name", [name for name in hard_cases.DEFICIENT if name != "wide"])
@pytest.mark.parametrize("window", [50, 3000])
def test_dependent_columns_are_those_that_ols_finds(name, window):
    case = hard_cases.make(name, n=window + 20)
    fits = perpend.ols_rolling(case.X, case.y, window=window, intercept=False, weights=case.weights)
    for i in (window - 1, window + 7, window + 19):
        alone = fits[i]
        assert (fits.rank[i], fits.status[i]) == (alone.rank, "rank deficient")
        np.testing.assert_allclose(fits.coef[i], alone.coef, rtol=1e-10)
        np.testing.assert_allclose(fits.se[i], alone.se, rtol=1e-10)
        np.testing.assert_allclose(fits.r2[i], alone.r2, rtol=1e-10)


@pytest.mark.parametrize("wild", [1e8, 1e12, 1e300, 1e-300, np.nan])
@pytest.mark.parametrize("columns", [[0], [2], [0, 1, 2]])
def test_a_wild_value_leaves_no_trace(instruction_set, wild, columns):
    clean = np.random.default_rng(2).normal(size=(100, 3))
    dirty = clean.copy()
    # Row 39 is also the one about which its neighbours are summed.
    dirty[39, columns] = wild * np.array([1, 0.7, -1.3])[columns]
    before, after = (
        perpend.ols_rolling(each[:, :2], each[:, 2], window=20, missing="drop")
        for each in (clean, dirty)
    )
    outside = np.r_[19:39, 59:100]
    np.testing.assert_allclose(after.coef[outside], before.coef[outside], rtol=1e-15)
    np.testing.assert_allclose(after.se[outside], before.se[outside], rtol=1e-15)
    if np.isnan(wild):
        assert set(after.status[39:59]) == {"too few rows"}
    else:
        assert after.rank[39:59].tolist() == [after[i].rank for i in range(39, 59)]
        assert least_digits(after, with_ones(dirty[:, :2]), dirty[:, 2], step=4) >= 10


@pytest.mark.parametrize("window", [10, 700])
def test_perfect_fits_and_exact_zeros(window):
    x = np.arange(window + 30.0)
    for y, coef in (3 + 2 * x, [3, 2]), (2 * x, [0, 2]), (np.full_like(x, 0.1), [0.1, 0]):
        fits = perpend.ols_rolling(x, y, window=window)
        assert set(fits.status[window - 1 :]) == {"perfect fit"}
        assert (fits.coef[window - 1 :] == coef).all()
        assert (fits.se[window - 1 :] == 0).all()


@pytest.mark.parametrize("window", [5000, None])
def test_long_windows_are_the_same_on_any_threads(window):
    rng = np.random.default_rng(3)
    X, y = rng.normal(1000, size=(30_000, 2)), rng.normal(size=30_000)
    one, many = (perpend.ols_rolling(X, y, window=window, threads=count) for count in (1, 5))
    np.testing.assert_array_equal(one.coef, many.coef)
    np.testing.assert_array_equal(one.se, many.se)
    for i in [*range(4999, 30_000, 1777), -1]:
        np.testing.assert_allclose(one.coef[i], one[i].coef, rtol=1e-13)
        np.testing.assert_allclose(one.se[i], one[i].se, rtol=1e-11)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_match_a_fit_of_each_window(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(20, 50), rng.integers(1, 5)
    X = rng.normal(size=(n, p)) * 10.0 ** rng.integers(-9, 9, p) + 10.0 ** rng.integers(-9, 9, p)
    if seed % 3 == 0:
        X = np.repeat(rng.integers(0, 3, (n, p)), 4, axis=0)[:n] * 0.1
    y = rng.normal(size=n) * 10.0 ** rng.integers(-5, 5) + X @ rng.normal(size=p) * (seed % 2)
    weights = [None, 10.0 ** rng.uniform(-8, 8, n), rng.integers(0, 3, n)][rng.integers(3)]
    options = {"intercept": bool(rng.integers(2))}
    if weights is not None and weights.dtype.kind == "i":
        options["weight_kind"] = "frequency"
    window = [None, 3, 12][rng.integers(3)]
    fits = perpend.ols_rolling(X, y, window=window, min_rows=1, weights=weights, **options)
    for i in np.flatnonzero(fits.nobs):
        rows = slice(0 if window is None else max(i + 1 - window, 0), i + 1)
        own = None if weights is None else weights[rows]
        alone = perpend.ols(X[rows], y[rows], weights=own, **options)
        assert (fits.rank[i], fits.nobs[i]) == (alone.rank, alone.nobs)
        for member in "coef", "se", "sigma", "t":
            np.testing.assert_allclose(getattr(fits, member)[i], getattr(alone, member), rtol=1e-10)
        np.testing.assert_allclose(fits.r2[i], alone.r2, rtol=1e-10, atol=1e-15)
