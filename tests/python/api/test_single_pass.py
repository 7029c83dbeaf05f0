"""Tall designs, which are solved from sums in two floats where a bound allows."""

import functools

import numpy as np
import pytest

import perpend
from support import real_designs
from support.campaign import KINDS
from support.exact import digits, exact_fit

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

ROWS = 2**16
DESIGNS = {
    "quartic": real_designs.quartic_in_age,
    "cubics": real_designs.cubics_in_age_and_year,
    "lags": functools.partial(real_designs.lags_of_a_price, lags=7),
    "sensors": functools.partial(real_designs.sensors_of_three_sources, sensors=7, noise=1e-6),
}


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def assert_exact(fit, truth):
    kept = ~np.isnan(fit.coef)
    assert digits(fit.coef[kept], truth.coef) >= 14
    assert digits(fit.se[kept], truth.stderr) >= 11


@functools.cache
def solved(name, weighted):
    rng = np.random.default_rng(1)
    X, y = DESIGNS[name](ROWS, rng)
    weights = rng.exponential(size=ROWS) * (rng.random(ROWS) < 0.9) if weighted else None
    return X, y, weights, exact_fit(with_ones(X), y, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", DESIGNS)
def test_real_designs_keep_the_promise(name, weighted, instruction_set):
    X, y, weights, truth = solved(name, weighted)
    assert_exact(perpend.ols(X, y, weights=weights), truth)
    assert_exact(perpend.ols(with_ones(X), y, weights=weights, intercept=False), truth)
    assert digits(perpend.solve(with_ones(X), y, weights=weights).coef, truth.coef) >= 14


@pytest.mark.parametrize("noise", [1e-4, 2e-5, 4e-6])
def test_many_sensors_keep_the_promise_where_the_bound_gives_out(noise):
    X, y = real_designs.sensors_of_three_sources(128, np.random.default_rng(7), 24, noise)
    fit = perpend.ols(np.tile(X, (512, 1)), np.tile(y, 512))
    assert digits(fit.coef, exact_fit(with_ones(X), y).coef) >= 14


@pytest.mark.parametrize("name", DESIGNS)
def test_robust_errors_are_those_of_the_rows(name, instruction_set):
    # Each row comes with a residual of 1 and of -1, so HC1 is the classical covariance.
    X = np.round(DESIGNS[name](512, np.random.default_rng(2))[0] * 2.0**20)
    y = X[:, 0] - X[:, 1]
    X, y = np.tile(X, (2, 1)), np.concatenate([y + 1, y - 1])
    truth = exact_fit(with_ones(X), y)
    fit = perpend.ols(np.tile(X, (64, 1)), np.tile(y, 64), cov="HC1")
    assert fit.coef.tolist() == [0, 1, -1] + [0] * (X.shape[1] - 2)
    assert digits(fit.se, truth.stderr * np.sqrt((1023 - X.shape[1]) / fit.df_resid)) >= 10


@pytest.mark.filterwarnings("ignore:.*perfect")
@pytest.mark.parametrize("offset", [0, 1e3, 1e12])
def test_a_line_keeps_the_promise(offset, instruction_set):
    rng = np.random.default_rng(6)
    x, noise = rng.normal(size=(2, 1024))
    x += offset
    unrelated = noise - np.polyval(np.polyfit(x - offset, noise, 1), x - offset)
    for y in (offset + noise, (x - offset) + 1e-9 * noise, unrelated):
        truth = exact_fit(with_ones(x), y)
        fit = perpend.ols(np.tile(x, 256), np.tile(y, 256))
        assert digits(fit.coef, truth.coef) >= 14
        assert digits(fit.se, truth.stderr * np.sqrt(1022 / fit.df_resid)) >= 11


def wild_value(X, y):
    X[12345, 2] = 1e13


def value_out_of_range(X, y):
    X[12345, 2] = 1e200


def values_that_a_shift_rounds(X, y):
    X[5::1001] *= 1e-3


def rare_dummy(X, y):
    X[:, 6] = np.arange(ROWS) == 12345


def dependent_but_for_one_row(X, y):
    X[:, 6] = X[:, 5]
    X[12345, 6] += 1e-7


def ill_conditioned_by_one_row(X, y):
    X += np.random.default_rng(3).normal(size=X.shape)
    X[12345] = 1e8


def nearly_perfect_fit(X, y):
    y[:] = X @ np.arange(7.0)


@functools.cache
def misled(change):
    X, y = DESIGNS["sensors"](ROWS, np.random.default_rng(4))
    change(X, y)
    return X, y, exact_fit(with_ones(X), y)


@pytest.mark.filterwarnings("ignore:.*perfect")
@pytest.mark.parametrize(
    "change",
    [
        wild_value,
        value_out_of_range,
        values_that_a_shift_rounds,
        rare_dummy,
        dependent_but_for_one_row,
        ill_conditioned_by_one_row,
        nearly_perfect_fit,
    ],
)
def test_what_a_sample_misses_costs_no_digit(change, instruction_set):
    X, y, truth = misled(change)
    assert_exact(perpend.ols(X, y), truth)


@pytest.mark.parametrize("name", DESIGNS)
def test_an_aliased_column_is_found(name, instruction_set):
    X, y, _, truth = solved(name, False)
    fit = perpend.ols(np.column_stack([X, X[:, 0] - 0.3 * X[:, 1]]), y)
    assert fit.aliased == (f"x{X.shape[1]}",)
    assert_exact(fit, truth)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_spanned_constant_centres_the_fit(name, instruction_set):
    X, y, _, truth = solved(name, False)
    total = exact_fit(np.ones((ROWS, 1)), y).rss
    fit = perpend.ols(np.column_stack([X, np.full(ROWS, 0.1)]), y, intercept=False)
    assert digits([fit.rss, fit.tss], [truth.rss, total]) >= 11


def test_threads_and_layout_change_no_bit():
    X, y, weights, _ = solved("sensors", True)
    one = perpend.ols(X, y, weights=weights, threads=1)
    other = perpend.ols(np.asfortranarray(X), y, weights=weights, threads=3)
    assert one.coef.tolist() == other.coef.tolist()
    assert one.se.tolist() == other.se.tolist()


def test_bad_values_and_later_edits_are_errors():
    X, y = DESIGNS["sensors"](ROWS, np.random.default_rng(5))
    fit = perpend.ols(X, y)
    with pytest.raises(perpend.InputError, match="12345"):
        perpend.ols(X, y, weights=np.where(np.arange(ROWS) == 12345, -1.0, 1.0))
    X[12345, 3] += 1
    with pytest.raises(perpend.InputError, match="changed"):
        _ = fit.with_cov("HC3").se
    for rows in (12345, slice(12345, None)):
        X[rows, 3] = np.inf
        with pytest.raises(perpend.InputError, match="12345"):
            perpend.ols(X, y)


def test_random_problems_with_repeated_rows_keep_the_promise():
    for seed in range(60):
        assert not KINDS["tall"].shortfalls(KINDS["tall"].judge(seed)), seed
