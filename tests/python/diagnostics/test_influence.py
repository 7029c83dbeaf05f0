"""Deletion measures against R and against real refits."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from support.r_cases import NAMES, RCase, assert_agrees
from support.rational import RationalFit
from support.small_data import mixed_table, w, x, y

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

MEASURES = {
    "standardized": "rstandard",
    "studentized": "rstudent",
    "cooks_distance": "cooks_distance",
    "dffits": "dffits",
    "covratio": "covratio",
}


@pytest.mark.parametrize("name", NAMES)
def test_measures_agree_with_r(reference_dir, name):
    case = RCase(reference_dir, name)
    table, changes = case.fit.influence(), case.fit.dfbetas()
    for ours, theirs in MEASURES.items():
        assert_agrees(table[ours], case.expected[theirs])
    np.testing.assert_array_equal(table["leverage"], case.fit.leverage)
    for found, expected in zip(changes.T, case.expected["dfbetas"].values(), strict=True):
        assert_agrees(found, expected or [None] * len(found))


def log_volume(fit):
    """The log of the product of the covariance's eigenvalues that are not zero."""
    return np.log(np.linalg.eigvalsh(np.nan_to_num(fit.vcov))[-fit.rank :]).sum()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + g", {}),
        ("y ~ 0 + a + b", {"weights": "w"}),
        ("y ~ a + b + I(a + b) + c", {"weights": "w"}),
        ("y ~ a + b + c", {"constraints": "a + b = 1", "weights": "w"}),
        ("y ~ a + b + I(a + b)", {"constraints": "a = 2 * b"}),
        ("y ~ a + b", {"sigma": 2.0}),
    ],
)
def test_measures_agree_with_refits(formula, options):
    data = mixed_table(20)
    fit = perpend.ols(formula, data, **options)
    table, changes = fit.influence(), fit.dfbetas()
    weights = data["w"] if "weights" in options else np.ones(20)
    for i in range(20):
        rest = perpend.ols(formula, {k: np.delete(v, i) for k, v in data.items()}, **options)
        shift = fit.fitted - rest.predict(data)
        error = math.hypot(
            rest.predict_interval(data, weights=1)["se_fit"][i], rest.sigma / weights[i] ** 0.5
        )
        expected = {
            "studentized": (fit.residuals[i] + shift[i]) / error,
            "cooks_distance": weights @ shift**2 / fit.rank / fit.sigma**2,
            "dffits": shift[i] * math.sqrt(weights[i] / fit.leverage[i]) / rest.sigma,
            "covratio": math.exp(log_volume(rest) - log_volume(fit)),
        }
        for name, value in expected.items():
            assert table[name][i] == pytest.approx(value, rel=1e-9), name
        assert_allclose(changes[i], (fit.coef - rest.coef) / fit.se * fit.sigma / rest.sigma, 1e-8)


def test_weighted_cooks_distance():
    for factor in (1, 1e-12):
        table = perpend.ols(x, y, weights=w * factor).influence()
        assert table["cooks_distance"][3] == pytest.approx(0.69454, abs=5e-6)


def test_frequency_weights_equal_repeated_rows():
    data = mixed_table(30)
    counts = data["k"]
    fit = perpend.ols("y ~ a + g", data, weights="k", weight_kind="frequency")
    long = perpend.ols("y ~ a + g", {name: np.repeat(v, counts) for name, v in data.items()})
    table, expected = fit.influence(), long.influence()
    for name in table.columns:
        assert_allclose(np.repeat(table[name], counts), expected[name], rtol=1e-11)
    assert_allclose(np.repeat(fit.dfbetas(), counts, axis=0), long.dfbetas(), atol=1e-12)
    assert np.isnan(table["studentized"][counts == 0]).all()


@pytest.mark.parametrize(
    ("wild_x", "wild_y"), [(6, 1e4), (6, 1e9), (6, 1e30), (1e4, 0), (1e7, 6), (1e12, 6)]
)
def test_a_wild_value_keeps_its_digits(wild_x, wild_y):
    X, response = np.c_[np.ones(6), [*x[:5], wild_x]], np.array([*y[:5], wild_y])
    whole, rest = RationalFit(X, response), RationalFit(X[:5], response[:5])
    slack, residual = 1 - whole.leverage()[5], whole.residuals[5]
    fit = perpend.ols(X[:, 1], response)
    table, sigma = fit.influence(), math.sqrt(rest.rss / 3)
    assert table["studentized"][5] == pytest.approx(
        float(residual) / math.sqrt(slack) / sigma, rel=1e-11
    )
    cooks = residual**2 * (1 - slack) / slack**2 / 2 / (whole.rss / 4)
    assert table["cooks_distance"][5] == pytest.approx(float(cooks), rel=1e-11)
    change = [float(value) for value in (whole.coef - rest.coef).entries()]
    units = [math.sqrt(whole.bread[j, j]) for j in range(2)]
    assert_allclose(fit.dfbetas()[5], np.divide(change, units) / sigma, rtol=1e-9)


def test_the_only_row_off_a_line_is_infinitely_far():
    table = perpend.ols(x, 0.1 * x + (x == 3)).influence()
    assert table["studentized"][2] == np.inf
    assert np.isfinite(np.delete(table["studentized"], 2)).all()
    assert "infinite" in table.notes[0]


def test_leverage_one_gives_nan_and_names_the_row():
    fit = perpend.ols(pd.DataFrame({"x": x, "last": x == 6}, index=list("abcdef")), y)
    table = fit.influence()
    assert list(table.index) == list("abcdef")
    for name in MEASURES:
        assert np.isnan(table[name]).tolist() == [False] * 5 + [True]
    assert np.isnan(fit.dfbetas()[5]).all()
    assert "'f'" in table.notes[0]
    assert [(each.kind, each.rows) for each in fit.diagnose()] == [("leverage", ("f",))]


@pytest.mark.parametrize(
    ("shift", "x_unit", "y_unit"), [(1.7e9, 1, 1), (0, 1e160, 1), (0, 1, 1e-170), (0, 1e-8, 1e200)]
)
def test_units_change_nothing(shift, x_unit, y_unit):
    plain, fit = perpend.ols(x, y), perpend.ols(x * x_unit + shift, y * y_unit)
    for name in MEASURES:
        assert_allclose(fit.influence()[name], plain.influence()[name], rtol=1e-12)
    assert_allclose(fit.dfbetas()[:, 1], plain.dfbetas()[:, 1], rtol=1e-12)


def test_dropped_rows_keep_their_places():
    fit = perpend.ols(np.insert(x, 2, np.nan), np.insert(y, 2, 0), missing="drop")
    expected = perpend.ols(x, y)
    assert_allclose(fit.influence()["dffits"], np.insert(expected.influence()["dffits"], 2, np.nan))
    assert_allclose(fit.dfbetas(), np.insert(expected.dfbetas(), 2, np.nan, axis=0))


@pytest.mark.parametrize("rows", [2, 6])
def test_rounding_noise_gives_no_measure(rows):
    table = perpend.ols(x[:rows], 0.1 + 0.3 * x[:rows]).influence()
    assert all(np.isnan(table[name]).all() for name in MEASURES)
    assert table["leverage"].sum() == pytest.approx(2)
    assert "Only the leverage" in table.notes[0]


def test_one_degree_of_freedom_cannot_be_studentized():
    table = perpend.ols(x[:3], y[:3]).influence()
    assert_allclose(np.abs(table["standardized"]), 1)
    assert np.isnan(table["studentized"]).all()


def test_edited_data_are_noticed():
    column = x.copy()
    fit = perpend.ols(column, y)
    column[0] = 9
    for method in (fit.influence, fit.dfbetas, fit.diagnose):
        with pytest.raises(perpend.InputError, match="changed"):
            method()
