"""Prediction, its intervals, and validation on held-out rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import perpend
from support import hard_cases
from support.small_data import mixed_table, w, x, y, z

DATA = mixed_table()


def test_prediction_matches_columns_by_name_and_keeps_missing_rows():
    fit = perpend.ols("y ~ x + z", {"x": x, "y": y, "z": z})
    new = {"z": [1, 1], "x": [np.nan, 10]}
    assert_allclose(fit.predict(new), [np.nan, 9.4808], rtol=1e-5)
    table = fit.predict_interval(new)
    assert np.isnan([table[name][0] for name in table.columns[:-1]]).all()
    assert table["extrapolated"].tolist() == [False, True]


def test_a_weighted_interval_never_assumes_a_weight():
    fit = perpend.ols(x, y, weights=w)
    with pytest.raises(perpend.InputError, match="pass weights"):
        fit.predict_interval([2])
    with pytest.raises(perpend.InputError, match="positive"):
        fit.predict_interval([2, 3], weights=[1, 0])
    table = fit.predict_interval([2, 2], weights=[1, 100])
    assert table["pi_upper"][0] > table["pi_upper"][1] > table["ci_upper"][1]


def test_extrapolation_is_flagged_outside_the_ranges_and_hidden_inside_them():
    rng = np.random.default_rng(0)
    a = rng.exponential(size=200)
    X = np.c_[a, a + 0.05 * rng.normal(size=200)]
    fit = perpend.ols(X, rng.normal(size=200))
    assert not fit.predict_interval(X)["extrapolated"].any()
    flagged = fit.predict_interval([[1, 1], [1, 2], [-0.1, -0.1]])["extrapolated"]
    assert flagged.tolist() == [False, True, True]


def test_score_on_held_out_rows():
    fit, held = perpend.ols("y ~ a + g", DATA), mixed_table(seed=1)
    errors = held["y"] - fit.predict(held)
    score = fit.score(held)
    assert score == pytest.approx(
        (1 - np.mean(errors**2) / held["y"].var(), np.mean(errors**2) ** 0.5, 60)
    )
    assert fit.score({"a": held["a"], "g": held["g"]}, held["y"]) == score
    assert fit.score(DATA).r2 == pytest.approx(fit.r2)


def refit_errors(X, response, weights, folds, seed, **options):
    fold_of = np.random.default_rng(seed).permutation(len(X)) % folds
    errors = np.empty(len(X))
    for held in (fold_of == fold for fold in range(folds)):
        fit = perpend.ols(X[~held], response[~held], weights=weights[~held], **options)
        errors[held] = response[held] - fit.predict(X[held])
    return errors


@pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")
@pytest.mark.parametrize("family", ["time_ns_second", "year_quintic", "mixed_scales", "dummy_trap"])
@pytest.mark.parametrize("folds", [2, 7, 60])
def test_cross_validation_equals_refits(family, folds):
    case, weights = hard_cases.make(family, 0, 60), DATA["w"]
    fit = perpend.ols(case.X[:, 1:], case.y, weights=weights, collinear="min_norm")
    errors = refit_errors(case.X[:, 1:], case.y, weights, folds, 3, collinear="min_norm")
    squares = weights @ errors**2
    score = fit.cross_validate(folds, seed=3)
    assert_allclose(
        [score.rmse**2 * weights.sum(), score.r2], [squares, 1 - squares / fit.tss], rtol=1e-10
    )
    if folds == 60:
        assert fit.press == pytest.approx(squares, rel=1e-10)


def test_cross_validation_keeps_the_constraints():
    X, options = np.c_[DATA["a"], DATA["b"]], {"constraints": "x0 + x1 = 3"}
    errors = refit_errors(X, DATA["y"], np.ones(60), 10, 0, **options)
    score = perpend.ols(X, DATA["y"], **options).cross_validate()
    assert score.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-12)


@pytest.mark.parametrize("folds", [5, 60])
def test_a_level_with_one_row_cannot_be_predicted_from_the_rest(folds):
    fit = perpend.ols("y ~ a + g", DATA | {"g": np.r_[["rare"], DATA["g"][1:]]})
    with pytest.warns(perpend.EstimabilityWarning, match="first in row 0"):
        assert fit.cross_validate(folds).nobs == 59


@pytest.mark.parametrize("weight", [1, 1e-20, 1e20])
def test_predictions_and_intervals_agree_on_what_is_estimable(weight):
    a, b = DATA["a"] + 1000, DATA["b"] + 1000
    X = np.c_[a, b, a - b]
    fit = perpend.ols(X, DATA["y"], weights=np.full(len(a), weight), collinear="min_norm")
    new = X.copy()
    new[:, 2] += np.logspace(-16, -2, len(a))
    with pytest.warns(perpend.EstimabilityWarning):
        found, expected = fit.predict(new), fit.predict_interval(new, weights=1)["fit"]
    assert np.isfinite(found[0]) and np.isnan(found[-1])
    assert_allclose(found, expected, rtol=1e-14)


@pytest.mark.parametrize("form", ["category", "aliased", "dense", "sparse", "no intercept"])
@pytest.mark.parametrize("weight", [None, 1e-60])
def test_intervals_of_many_rows_are_those_of_a_few_at_a_time(form, weight):
    rng, n = np.random.default_rng(5), 3000
    options = {} if weight is None else {"weights": weight * rng.uniform(1, 2, n)}
    if form in ("category", "aliased"):
        x, g = rng.normal(size=n), np.arange(n) % 150
        data = pd.DataFrame({"x": x + 1e4, "z": 2 * (g == 3), "g": g, "y": rng.normal(size=n)})
        formula = "y ~ x + C(g)" + " + z" * (form == "aliased")
        new = data[:1000].assign(x=1e4 + 2 * x[:1000])
        new.loc[3, "z"], new.loc[5, "x"] = 1, np.nan
        arguments = formula, data
    else:
        matrix = rng.normal(size=(n, 120)) * (rng.random((n, 120)) < 0.02)
        matrix[:, 0] = rng.uniform(1, 2, n)
        new = matrix[:1000] * rng.uniform(0.95, 1.1, (1000, 1))
        new[1, 0], new[2], new[3], new[4, 7] = 0, 1e170 * new[2], 1e-170 * new[3], np.nan
        options["intercept"] = form != "no intercept"
        if form != "dense":
            matrix, new = csr_array(matrix), csr_array(new)
        arguments = matrix, rng.normal(size=n)
    with warnings.catch_warnings(action="ignore"):
        fit = perpend.ols(*arguments, **options)
        whole = fit.predict_interval(new, weights=weight)
        few = [fit.predict_interval(new[i : i + 200], weights=weight) for i in range(0, 1000, 200)]
    for name in ("fit", "se_fit", "extrapolated"):
        expected = np.concatenate([each[name] for each in few])
        assert_allclose(whole[name], expected, rtol=1e-14)
    assert 0 < whole["extrapolated"].sum() < 500
    if form not in ("category", "aliased"):
        rows, fitted = (csr_array(each).toarray() for each in (new, matrix))
        beyond = ((rows < fitted.min(axis=0)) | (rows > fitted.max(axis=0))).any(axis=1)
        assert whole["extrapolated"][beyond & ~np.isnan(rows).any(axis=1)].all()
