"""Each response's fit is that of `ols` on the response alone."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from support import hard_cases
from support.exact import digits, exact_fit
from support.stacked import assert_same_fit

quiet = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def problem(n=50, k=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X @ rng.normal(size=(3, k)) + rng.normal(size=(n, k))


def assert_matches(X, Y, **options):
    fits = perpend.ols_many(X, Y, **options)
    for column, key in enumerate(fits):
        assert_same_fit(fits, key, perpend.ols(X, Y[:, column], **options), 1e-11)
    return fits


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False, "names": list("abc"), "method": "qr"},
        {"weights": np.arange(50) % 4},
        {"weights": np.arange(50) % 4, "weight_kind": "frequency"},
        {"sigma": 0.5, "method": "svd"},
        {"cov": "HC3"},
        {"cov": perpend.Cluster(np.arange(50) % 7)},
    ],
)
def test_responses_equal_separate_fits(options):
    X, Y = problem()
    fits = assert_matches(X, Y * [1, 1e160, 1e-170, 1] + [0, 0, 0, 1e9], **options)
    assert fits.keys == ("y0", "y1", "y2", "y3")
    assert set(fits.status) == {"ok"}


@quiet
@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
def test_responses_keep_the_accuracy_promise(family):
    case = hard_cases.make(family, 0, 200)
    Y = np.column_stack([case.y, case.y[::-1], np.roll(case.y, 1)])
    design = case.X[:, 1:] if case.intercept else case.X
    fits = perpend.ols_many(design, Y, intercept=case.intercept, weights=case.weights)
    for row, y in enumerate(Y.T):
        truth = exact_fit(case.X, y, case.weights)
        assert digits(fits.coef[row], truth.coef) >= 14
        assert digits(fits.se[row], truth.stderr) >= 11
        assert digits(fits[row].coef, truth.coef) >= 14


def test_undefined_statistics_are_nan_response_by_response():
    x = np.arange(1.0, 7)[:, None]
    Y = np.column_stack([[1, 3, 2, 5, 4, 6], np.full(6, 0.1), 0.1 + 0.3 * x, np.zeros(6)])
    fits = assert_matches(x, Y)
    assert fits.status.tolist() == ["ok", "perfect fit", "perfect fit", "perfect fit"]
    assert fits.p[0, 1] == pytest.approx(0.018845, rel=1e-4)
    assert np.isnan(fits.r2).tolist() == [False, True, False, True]
    assert set(assert_matches(x[:2], Y[:2]).status) == {"too few rows"}


@quiet
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
@pytest.mark.parametrize("n", [3, 50])
def test_aliased_columns_follow_ols(collinear, n):
    X, Y = problem(n)
    fits = assert_matches(np.column_stack([X, X[:, 0] + X[:, 1]]), Y, collinear=collinear)
    assert set(fits.status) == {"rank deficient" if n > 3 else "too few rows"}


def test_lost_rank_is_told_once_or_refused():
    X, Y = problem()
    X[:, 2] = 2 * X[:, 0]
    with pytest.warns(perpend.CollinearityWarning, match="x2 = 2") as warnings:
        perpend.ols_many(X, Y)
    assert len(warnings) == 1
    with pytest.raises(perpend.RankError):
        perpend.ols_many(X, Y, collinear="raise")


@pytest.mark.parametrize("cov", ["classical", perpend.Cluster([None, *np.arange(49) % 7])])
def test_each_response_keeps_its_own_rows(cov):
    X, Y = problem(k=5)
    X[0, 1] = Y[:25, 0] = Y[25:, 1] = Y[:25, 2] = Y[49] = np.nan
    with pytest.raises(perpend.InputError, match=r"'x1' is missing .* row 0"):
        perpend.ols_many(X, Y)
    fits = assert_matches(X, Y, missing="drop", cov=cov)
    assert fits.nobs.tolist() == [24, 24, 24, 48, 48]
    assert fits.dropped_rows.tolist() == [0, 49]


def test_a_response_without_rows_stops_no_other():
    X, Y = problem()
    Y[:, 1] = np.nan
    fits = perpend.ols_many(X, Y, missing="drop")
    assert fits.status.tolist() == ["ok", "no rows", "ok", "ok"]
    assert np.isnan(fits.coef[1]).all()
    with pytest.raises(perpend.InputError, match="no response has"):
        perpend.ols_many(X, Y * np.nan, missing="drop")


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_an_infinite_response_is_named(missing):
    X, Y = problem()
    Y[7, 2], Y[9, 2] = np.inf, np.nan
    with pytest.raises(perpend.InputError, match="'y2' is infinite in row 7"):
        perpend.ols_many(X, Y, missing=missing)


def frame():
    X, Y = problem()
    columns = {"x": X[:, 0], "g": np.where(X[:, 1] > 0, "u", "v"), "firm": np.arange(50) % 6}
    return columns | {"a": Y[:, 0], "b": np.exp(Y[:, 1]), "c": Y[:, 2]}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_formulas_and_tables_name_the_responses(convert, missing):
    columns = frame()
    if missing == "drop":
        columns["a"][:30] = columns["c"][30:] = columns["x"][4] = np.nan
    data, options = convert(columns), {"missing": missing, "cov": perpend.Cluster("firm")}
    fits = perpend.ols_many("a + log(b) + c ~ .", data, **options)
    assert fits.keys == ("a", "log(b)", "c")
    for key in fits:
        alone = perpend.ols(f"{key} ~ x + g", data, **options)
        assert_same_fit(fits, key, alone, 1e-11)
        assert fits[key].score(data).rmse == pytest.approx(alone.score(data).rmse)
        assert repr(fits[key]) == repr(alone)
    numbers = convert({name: columns[name] for name in ("a", "x", "c", "firm")})
    named = perpend.ols_many(numbers, ["c", "a"], **options)
    for key in ("c", "a"):
        assert_same_fit(named, key, perpend.ols(f"{key} ~ x", data, **options), 1e-11)


def test_a_computed_response_takes_no_rows_from_the_others():
    data = frame()
    data["b"][3] = np.nan
    with pytest.raises(perpend.InputError, match="compute the response as a column"):
        perpend.ols_many("a + log(b) ~ x", data, missing="drop")
    assert perpend.ols_many("b + log(b) ~ x", data, missing="drop").nobs.tolist() == [49, 49]


@pytest.mark.parametrize("edit", ["response", "nan", "design", "shuffle"])
def test_edits_never_give_a_wrong_number(edit):
    X, Y = problem()
    fits = perpend.ols_many(X, Y)
    if edit == "shuffle":
        X[:], Y[:] = X[::-1].copy(), Y[::-1].copy()
    else:
        (X if edit == "design" else Y)[5, 1] += np.nan if edit == "nan" else 1e-9
    with pytest.raises(perpend.InputError, match="data changed"):
        fits["y1"]


def test_fits_survive_a_pickle_and_take_positions():
    X, Y = problem()
    fits = pickle.loads(pickle.dumps(perpend.ols_many(X, Y)))
    assert_same_fit(fits, "y3", perpend.ols(X, Y[:, 3]), 1e-11)
    np.testing.assert_array_equal(fits[-1].coef, fits["y3"].coef)
    assert repr(fits) == "<Fits 4 responses on 4 columns: 4 ok>"
    assert 4 not in fits
    long, alone = fits.coefficients(0.8), fits[1].coefficients(0.8)
    for column in alone.columns:
        np.testing.assert_allclose(long[column][long.index == "y1"], alone[column], rtol=1e-11)
    assert perpend.ols_many(X, Y[:, 0]).coef.shape == (1, 4)


@pytest.mark.parametrize("asked_before", [False, True])
def test_responses_swapped_between_equal_rows_are_noticed(asked_before):
    X, Y = problem()
    X[1] = X[0]
    fits = perpend.ols_many(X, Y)
    if asked_before:
        fits["y0"]
    Y[[0, 1], 1] = Y[[1, 0], 1]
    with pytest.raises(perpend.InputError, match="data changed"):
        fits["y1"]


def test_a_response_whose_gaps_alias_a_column_is_reported_beside_a_timestamp():
    X, Y = problem()
    X[:, 0] += 1.7e9
    X[:, 1] = np.arange(len(X)) < 3
    X[:3, 0] = X[3:, 0].mean()
    Y[:3, 2] = np.nan
    with pytest.raises(perpend.RankError, match="x1 = 0"):
        perpend.ols_many(X, Y, missing="drop", collinear="raise")


@pytest.mark.parametrize("n", [40, 5000])
def test_responses_in_batches_are_those_fitted_alone(n):
    rng = np.random.default_rng(n)
    X, Y = rng.normal(size=(n, 3)), rng.normal(size=(n, 1300))
    Y[3, [5, 700]] = Y[:, 900] = np.nan
    fits = perpend.ols_many(X, Y, missing="drop")
    assert np.flatnonzero(fits.status != "ok").tolist() == [900]
    for k in (0, 5, 512, 513, 700, 1027, 1299):
        alone = perpend.ols(X, Y[:, k], missing="drop")
        np.testing.assert_allclose(fits.coef[k], alone.coef, rtol=1e-14)
        np.testing.assert_allclose(fits.se[k], alone.se, rtol=1e-12)
        assert fits[k].nobs == alone.nobs
    Y[7, 1200] = np.inf
    with pytest.raises(perpend.InputError, match="'y1200' is infinite in row 7"):
        perpend.ols_many(X, Y, missing="drop")


def test_the_first_bad_row_is_named_whichever_batch_has_it():
    Y = np.ones((30, 600))
    Y[3, 2], Y[1, -1] = np.inf, np.nan
    with pytest.raises(perpend.InputError, match=r"'y599' is missing .* in row 1"):
        perpend.ols_many(np.arange(30.0), Y)
