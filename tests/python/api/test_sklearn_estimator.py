"""The estimator stands in for scikit-learn's, and adds the full fit."""

import copy
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import perpend
from perpend.sklearn import LinearRegression
from support.exact import digits
from support.rational import rational, rounded


def problem(n=40, p=5, rank=None, outputs=()):
    rng = np.random.default_rng([n, p])
    X = rng.normal(size=(n, rank or p))
    if rank:
        X = X @ rng.integers(-3, 4, (rank, p))
    return X + rng.integers(1, 9, p), rng.normal(2, 1, (n, *outputs)), rng.integers(0, 4, n) / 2


@parametrize_with_checks([LinearRegression(), LinearRegression(fit_intercept=False)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_feature_names_are_checked_as_scikit_learn_checks_them():
    check_dataframe_column_names_consistency("LinearRegression", LinearRegression())


@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "shape", [(40, 5, None), (40, 9, 7), (40, 9, 2), (8, 30, None), (9, 30, 3)]
)
def test_it_agrees_with_scikit_learn(shape, intercept, weighted, outputs):
    X, y, weights = problem(*shape, outputs)
    weights = weights if weighted else None
    ours = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert (ours.rank_, ours.n_features_in_) == (theirs.rank_, theirs.n_features_in_)
    for name in ("coef_", "intercept_", "singular_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-10, 1e-11, strict=True)
    assert_allclose(ours.predict(X + 1), theirs.predict(X + 1), 1e-10, 1e-11, strict=True)


@pytest.mark.parametrize("repeats", [1, 2, 5])
@pytest.mark.parametrize(
    ("condition", "offset", "units"), [(1, 0, 0), (1e9, 0, 0), (1, 1e9, 0), (1, 3, 4)]
)
def test_the_slopes_of_least_norm_are_exact(condition, offset, units, repeats):
    rng = np.random.default_rng(units)
    X, y = rng.normal(size=(12, 40)), rng.normal(size=12)
    turn = np.linalg.qr(rng.normal(size=(12, 12))).Q
    X[:, :12] = turn * np.geomspace(1, 1 / condition, 12) @ X[:, :12]
    X = (X + offset) * 10 ** rng.uniform(-units, units, 40)
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        model = LinearRegression().fit(np.tile(X, (repeats, 1)), np.tile(y, repeats))
    intercept, *slopes = exact_shortest_slopes(X, y, range(11))
    assert digits(model.coef_, slopes) >= 14
    assert abs(model.intercept_ - intercept) <= 1e-15 * (np.abs(X) @ np.abs(model.coef_)).max()


def exact_shortest_slopes(X, y, kept):
    """The intercept and slopes, given columns that are a basis of the centred ones."""
    n = len(y)
    centre = rational(n * np.eye(n) - 1) / n
    columns, basis = centre * rational(X), centre * rational(X[:, kept])
    left = (basis.transpose() * basis).inv() * basis.transpose()
    mixing = left * columns
    slopes = mixing.transpose() * (mixing * mixing.transpose()).solve(left * rational(y))
    intercept = rational(np.ones((1, n))) * (rational(y) - rational(X) * slopes) / n
    return np.append(rounded(intercept), rounded(slopes))


def test_a_timestamp_beside_dummies_leaves_the_intercept_its_digits():
    x = 1e9 + np.arange(12.0)
    X = np.column_stack([x, np.eye(3)[np.arange(12) % 3]])
    model = LinearRegression().fit(X, 0.7 * x)
    exact = exact_shortest_slopes(X, 0.7 * x, [0, 1, 2])
    assert digits(np.append(model.intercept_, model.coef_), exact) >= 14


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_nearly_dependent_rows_leave_the_small_slopes_their_digits():
    rng = np.random.default_rng(11)
    X, y = np.round(rng.normal(size=(12, 12)) * 1000), rng.normal(size=12)
    X[:, 1], X[:, -1] = X[:, 0] + 1e-8 * rng.normal(size=12), 2 * X[:, 0]
    model = LinearRegression().fit(X, y)
    exact = exact_shortest_slopes(X, y, range(11))
    assert digits(np.append(model.intercept_, model.coef_), exact) >= 14


def test_the_intercept_stays_out_of_the_norm():
    x = np.arange(6.0)
    fitted = LinearRegression().fit(np.column_stack([np.full(6, 7.0), x, x + 100]), 3 + 2 * x)
    assert_allclose(fitted.coef_, [0, 1, 1], atol=1e-15)
    assert_allclose(fitted.intercept_, -97, rtol=1e-15)
    assert_array_equal(fitted.result_.coef, [fitted.intercept_, *fitted.coef_])
    flat = LinearRegression().fit(np.ones((3, 2)), [1, 2, 6])
    assert (flat.intercept_, flat.rank_, *flat.coef_, *flat.singular_) == (3, 0, 0, 0, 0, 0)


def test_units_and_offsets_cost_no_column():
    X, y, _ = problem(p=2)
    plain = LinearRegression().fit(X, y)
    assert_allclose(LinearRegression().fit(X * [1e9, 1e-9], y).coef_, plain.coef_ * [1e-9, 1e9])
    start = 1.7e9 + np.arange(40) * 60.0
    duration = np.arange(40) % 7 * 1.0
    timed = LinearRegression().fit(np.column_stack([start, start + duration, duration]), duration)
    assert_allclose(timed.coef_, [-1 / 3, 1 / 3, 2 / 3], rtol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_each_output_has_the_fit_that_ols_gives(intercept):
    X, Y, weights = problem(outputs=(3,))
    X[:, 0] = 1 if not intercept else X[:, 0]
    fitted = LinearRegression(fit_intercept=intercept).fit(X, Y * [1, 1e6, 1e-6], weights)
    thawed = pickle.loads(pickle.dumps(fitted))
    for y, fit, bare in zip((Y * [1, 1e6, 1e-6]).T, fitted.result_, thawed.result_, strict=True):
        alone = perpend.ols(X, y, weights=weights, intercept=intercept)
        for name in ("coef", "se", "r2", "aic", "residuals", "press"):
            assert_allclose(getattr(fit, name), getattr(alone, name), rtol=1e-11)
        assert_allclose(fit.with_cov("HC3").se, alone.with_cov("HC3").se, rtol=1e-11)
        assert str(bare.summary()) == str(fit.summary())


def test_dependence_rounded_to_float32_warns_or_follows_rank_tol():
    X, y, _ = problem(p=3)
    X = X.astype(np.float32)
    X[:, 2] = X[:, 0] + X[:, 1]
    with pytest.warns(perpend.CollinearityWarning, match="nearly dependent"):
        assert LinearRegression().fit(X, y).rank_ == 3
    assert LinearRegression(rank_tol=1e-6).fit(X, y).rank_ == 2


def test_edited_data_give_an_error_and_no_wrong_fit():
    X, Y, _ = problem(outputs=(2,))
    fitted = LinearRegression().fit(X, Y)
    Y[3, 1] += 1
    with pytest.raises(perpend.InputError, match="changed"):
        _ = fitted.result_


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_tables_name_the_fit(table, tmp_path):
    X, y, _ = problem(p=2)
    frame = table({"size": X[:, 0], "rooms": X[:, 1].astype(int)})
    fitted = LinearRegression().fit(frame, pd.Series(y, index=range(5, 45), name="rent"))
    assert fitted.feature_names_in_.tolist() == ["size", "rooms"]
    assert fitted.result_.names == ("Intercept", "size", "rooms")
    assert "rent" in str(fitted.result_.summary())
    fitted.result_.save(tmp_path / "model.json")
    assert_allclose(perpend.load(tmp_path / "model.json").predict(frame), fitted.predict(frame))
    assert not hasattr(fitted.fit(X, y), "feature_names_in_")


def test_a_column_named_like_the_intercept_is_accepted():
    fitted = LinearRegression().fit(pd.DataFrame({"Intercept": 1, "x": [0, 1, 2]}), [1, 3, 5])
    assert_allclose([fitted.intercept_, *fitted.coef_], [1, 0, 2], atol=1e-15)


def test_it_works_in_a_pipeline():
    X, y = (np.arange(120).reshape(60, 2) * [5, 7]) // 3 % 4, problem(60)[1]
    ours, theirs = (
        cross_val_score(make_pipeline(OneHotEncoder(sparse_output=False), model), X, y)
        for model in (LinearRegression(), linear_model.LinearRegression())
    )
    assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_pickle_carries_no_rows(clone):
    X, y, weights = problem(n=5000)
    fitted = LinearRegression().fit(X, y, weights)
    assert len(fitted.result_.residuals) == len(y)
    assert len(pickle.dumps(fitted)) < 8 * len(y) / 4
    thawed = clone(fitted)
    assert_array_equal(thawed.predict(X), fitted.predict(X))
    assert_array_equal(thawed.result_.se, fitted.result_.se)
    with pytest.raises(perpend.InputError, match="pickled"):
        _ = thawed.result_.residuals


@pytest.mark.parametrize(
    "form",
    [np.asarray, np.asfortranarray, np.float32, lambda X: pd.DataFrame(X).astype({0: "float32"})],
)
def test_fitting_makes_no_copy_of_x(form):
    X, y, _ = problem(n=20_000, p=20)
    held = form(X)
    tracemalloc.start()
    LinearRegression().fit(held, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


def test_what_is_not_supported_is_refused():
    X, y, weights = problem()
    with pytest.raises(perpend.InputError, match="at least one row"):
        LinearRegression().fit(scipy.sparse.csr_array(X[:0]), y[:0])
    with pytest.raises(perpend.InputError, match=r"sample_weight is negative.*row"):
        LinearRegression().fit(X, y, weights - 1)
    with pytest.raises(perpend.InputError, match=r"'x0' is missing.*row 0"):
        LinearRegression().fit(np.ma.masked_equal(X, X[0, 0]), y)
    with pytest.raises(NotFittedError):
        _ = LinearRegression().result_


def test_the_result_names_rows_by_the_index_and_its_pickle_does_not():
    X = pd.DataFrame({"x": [1.0, 2, 3, 4, 5]}, index=[f"person {j}" for j in range(5)])
    model = LinearRegression().fit(X, [1, 3, 2, 5, 4])
    assert list(model.result_.influence().index) == list(X.index)
    assert b"person" not in pickle.dumps(model)
