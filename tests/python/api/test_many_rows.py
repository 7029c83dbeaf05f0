"""Fitted values, residuals and predictions of `Fits`, against each fit's own."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import perpend
from perpend import InputError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, 120))
    labels = {"g": rng.choice(["a", "b", "c"], 120), "h": rng.choice(["u", "v", "w"], 120)}
    time = 1.7e12 + np.arange(120.0)
    table = pd.DataFrame({"x": x, "y": y + time, "z": z, "t": time, **labels})
    table["w"] = np.where(table.index % 11 == 0, 0, 1 + rng.random(120))
    table.loc[[5, 70], "x"], table.loc[8, "y"], table.loc[9, "g"] = np.nan, np.nan, None
    return table


@pytest.fixture(autouse=True)
def _allow_dependent_columns():
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        yield


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("right", ["x + t", "center(x) + t", "x + t | h", "x + I(2 * x) + t", "h"])
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_each_row_of_a_group_has_its_own_fit(table, right, collinear):
    table.loc[(table["g"] == "b") & (table["h"] == "u"), "h"] = "v"
    options = {"missing": "drop", "weights": "w", "collinear": collinear}
    fits = perpend.ols_by(f"y ~ {right}", table, by="g", **options)
    new = table.drop(columns="y").assign(x=table["x"] + 1)
    expected = np.full((3, 120), np.nan)
    for key in fits:
        rows, fit = fits.rows(key), fits[key]
        expected[:, rows] = fit.fitted, fit.residuals, fit.predict(new.iloc[rows])
    assert_close([fits.fitted, fits.residuals, fits.predict(new)], expected)
    assert_close(fits.predict(pl.from_pandas(new)), expected[2])
    assert_close(fits.predict(new.drop(columns="g"), keys=table["g"]), expected[2])


@pytest.mark.parametrize("right", ["x + t", "x + t | h", "x + I(2 * x) + t"])
def test_each_response_has_a_column(table, right):
    fits = perpend.ols_many(f"y + z ~ {right}", table, missing="drop", weights="w")
    new = table[["x", "t", "h"]][:10]
    for found, of in (
        (fits.fitted, lambda fit: fit.fitted),
        (fits.residuals, lambda fit: fit.residuals),
        (fits.predict(new), lambda fit: fit.predict(new)),
    ):
        assert_close(found, np.column_stack([of(fits[key]) for key in fits]))


@pytest.mark.parametrize("right", ["x + t", "0 + x + t", "x + I(2 * x) + t"])
def test_each_row_is_the_last_of_its_window(table, right):
    options = {"missing": "drop", "weights": "w", "by": "g", "min_rows": 6}
    fits = perpend.ols_rolling(f"y ~ {right}", table, window=10, **options)
    new = table.assign(t=table["t"] + 1)
    expected = np.full((3, 120), np.nan)
    for i in np.flatnonzero(fits.rank):
        expected[:, i] = (
            fits[i].fitted[-1],
            fits[i].residuals[-1],
            fits[i].predict(new[i : i + 1])[0],
        )
    assert np.isfinite(expected[1]).sum() > 80
    assert_close([fits.fitted, fits.residuals, fits.predict(new)], expected)


def test_keys_choose_the_windows():
    x, y = np.random.default_rng(1).normal(size=(2, 30))
    fits = perpend.ols_rolling(x, y, window=5)
    assert_close(fits.predict([1.0, 2.0], keys=29), fits[29].predict([1.0, 2.0]))
    expected = [fits[7].predict([1.0])[0], np.nan, np.nan]
    assert_close(fits.predict([1.0, 2.0, 3.0], keys=[7, np.nan, 0]), expected)
    with pytest.raises(InputError, match="keys is -1 in row 0"):
        fits.predict(x, keys=np.arange(30) - 1)
    with pytest.raises(InputError, match="new has 2 rows, but there are 30 windows"):
        fits.predict([1.0, 2.0])
    with pytest.raises(InputError, match="infinite in row 1"):
        fits.predict([1.0, np.inf], keys=7)


def test_groups_are_found_by_their_keys(table):
    table["day"] = [date(2024, 1, 1 + i % 2) for i in range(120)]
    fits = perpend.ols_by("z ~ x", table, by=["g", "day"], missing="drop")
    expected = fits["b", date(2024, 1, 2)].predict({"x": [3.0]})
    assert_close(fits.predict({"x": 3.0, "g": "b", "day": "2024-01-02"}), expected)
    assert_close(fits.predict({"x": [3.0]}, keys=("b", date(2024, 1, 2))), expected)
    with pytest.raises(InputError, match=r"no group \('q', .* row 1 of new"):
        fits.predict({"x": [1, 2], "g": ["a", "q"], "day": ["2024-01-02"] * 2})
    with pytest.raises(InputError, match="new has no column 'g'"):
        fits.predict({"x": [1, 2]})


def test_what_a_fit_cannot_estimate_is_nan_with_one_warning(table):
    table.loc[table["g"] != "a", "x"] = 2.0
    fits = perpend.ols_by("z ~ x", table, by="g", missing="drop")
    with pytest.warns(perpend.EstimabilityWarning, match="2 of .* first in row 2") as caught:
        found = fits.predict({"x": [3, 2, 3, 3], "g": ["a", "b", "c", "b"]})
    assert (len(caught), np.isnan(found).tolist()) == (1, [False, False, True, True])
    fits = perpend.ols_many("y + z ~ x", table[table["g"] == "b"], missing="drop")
    with pytest.warns(perpend.EstimabilityWarning, match="'y' in row 1"):
        assert np.isnan(fits.predict({"x": [2, 3]})).tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize("n_rows", [0, 2])
def test_new_rows_may_all_be_incomplete_or_be_none(table, n_rows):
    table.loc[:60, "x"] = table.loc[table["g"] == "a", "x"] = 2.0
    new = pd.DataFrame({"x": [np.nan] * 2, "g": "a", "h": "u"})[:n_rows]
    for by in "g", ["g", "h"]:
        found = perpend.ols_by("z ~ x", table, by=by, missing="drop").predict(new)
        assert np.isnan(found).tolist() == [True] * n_rows
    windows = perpend.ols_rolling("z ~ x", table, window=10, missing="drop")
    assert windows.status[30] == "rank deficient"
    assert np.isnan(windows.predict(new, keys=30)).tolist() == [True] * n_rows


def test_only_names_and_whole_numbers_are_keys_of_responses(table):
    fits = perpend.ols_many("t + z ~ w", table)
    keys = "z", np.int8(-2), 2, True, ["z"], np.timedelta64(1, "D")
    assert [key in fits for key in keys] == [True, True, False, False, False, False]


def test_edited_rows_are_noticed():
    x, y, z = np.random.default_rng(2).normal(size=(3, 40))
    data = {"x": x, "y": y, "z": z, "g": np.arange(40) % 2}
    results = perpend.ols_by("y ~ x", data, by="g"), perpend.ols_many("y + z ~ x", data)
    x[3] += 1
    for fits in results:
        with pytest.raises(InputError, match="the data changed"):
            _ = fits.residuals
