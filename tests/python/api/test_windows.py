"""Which rows each window has, and the options and errors of `ols_rolling`."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import perpend
from perpend import InputError, ols_rolling


@pytest.fixture
def table():
    """Unsorted rows of three firms, with gaps and ties in time."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 90))
    day = pd.Timestamp("2024-02-01") + pd.to_timedelta(rng.integers(0, 60, 90), "D")
    firm = rng.choice(["a", "b", "c"], 90)
    return pd.DataFrame({"day": day, "firm": firm, "x": x, "y": 1 + 2 * x + noise})


def assert_fits_rows(fits, table, rows_of, min_rows=2, **options):
    for i in range(len(table)):
        rows = rows_of(i)
        assert sorted(fits.rows(i)) == sorted(rows)
        own = table.iloc[rows].dropna(subset=["x", "y"])
        assert fits.nobs[i] == len(own)
        if len(own) < min_rows:
            assert fits.status[i] == ("too few rows" if len(own) else "no rows")
            assert np.isnan(fits.coef[i]).all()
        elif i % 5 == 0:
            alone = perpend.ols("y ~ x", own, **options)
            np.testing.assert_allclose(fits.coef[i], alone.coef, rtol=1e-12)
            np.testing.assert_allclose(fits.p[i], alone.p, rtol=1e-9)
            np.testing.assert_allclose(fits[i].se, alone.se, rtol=1e-12)


@pytest.mark.parametrize("by", [None, "firm"])
@pytest.mark.parametrize("window", [6, timedelta(days=9), timedelta(hours=30), None])
@pytest.mark.parametrize("gaps", [False, True])
def test_windows_follow_time_within_groups(table, by, window, gaps):
    if gaps:
        table.loc[[3, 40], "x"], table.loc[[7, 41], "day"], table.loc[9, "firm"] = (
            np.nan,
            None,
            None,
        )
    fits = ols_rolling("y ~ x", table, window=window, on="day", by=by, min_rows=4, missing="drop")
    day, firm = table["day"].to_numpy(), table["firm"]

    def rows_of(i):
        own = (day <= day[i]) & (by is None or (firm == firm[i]).to_numpy())
        if isinstance(window, timedelta):
            own &= day > day[i] - np.timedelta64(window)
        rows = np.flatnonzero(own)
        if window != 6:
            return rows
        rows = rows[(day[rows] < day[i]) | (rows <= i)]
        return rows[np.argsort(day[rows], kind="stable")][-6:]

    assert_fits_rows(fits, table, rows_of, 4)
    assert fits.dropped_rows.tolist() == (sorted([3, 7, 40, 41] + [9] * bool(by)) if gaps else [])


def test_without_on_the_rows_keep_their_order(table):
    table.loc[30, "y"] = np.nan
    fits = ols_rolling("y ~ x", table, window=5, by="firm", missing="drop")
    firm = table["firm"].to_numpy()
    assert_fits_rows(fits, table, lambda i: np.flatnonzero(firm[: i + 1] == firm[i])[-5:], 5)
    arrays = ols_rolling(table["x"].to_numpy(), table["y"], window=5, by=firm, missing="drop")
    np.testing.assert_array_equal(arrays.coef, fits.coef)


def test_expanding_windows_start_when_the_coefficients_are_determined(table):
    fits = ols_rolling("y ~ x", table, window=None)
    assert_fits_rows(fits, table, lambda i: np.arange(i + 1))
    assert np.isfinite(fits.coef[1]).all()
    assert fits.status[:3].tolist() == ["too few rows", "too few rows", "ok"]
    assert repr(fits) == "<Fits y ~ x in expanding windows: 88 ok, 2 too few rows>"


def test_every_kind_of_table_and_time_gives_the_same(table, tmp_path):
    options = {"window": timedelta(days=9), "on": "day", "by": "firm", "min_rows": 3}
    expected = ols_rolling("y ~ .", table, **options).coef
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv", index=False)
    for data in (
        pl.from_pandas(table).with_columns(pl.col("day").dt.date()),
        pl.from_pandas(table).lazy(),
        pa.Table.from_pandas(table),
        table.assign(day=table["day"].dt.strftime("%Y-%m-%d")),
        table.assign(day=table["day"].dt.to_period("D")),
        table.assign(day=table["day"] - table["day"].max()),
        table.assign(day=table["day"].dt.tz_localize("Asia/Tokyo")),
        tmp_path / "a.parquet",
        tmp_path / "a.csv",
    ):
        np.testing.assert_array_equal(ols_rolling("y ~ .", data, **options).coef, expected)
    for window in pd.Timedelta("9D"), np.timedelta64(216, "h"):
        fits = ols_rolling(table, "y", **options | {"window": window})
        np.testing.assert_array_equal(fits.coef, expected)


def test_a_duration_is_elapsed_time_across_a_change_of_the_clocks():
    time = pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/Berlin")
    x, y = np.random.default_rng(1).normal(size=(2, 12))
    fits = ols_rolling(x[::-1], y[::-1], window=timedelta(hours=4), on=time[::-1])
    assert fits.nobs[::-1].tolist() == [1, 2, 3] + [4] * 9


@pytest.mark.parametrize("by", [None, [0, 0, 0, 0, 0]])
def test_nanoseconds_are_exact_over_centuries(by):
    on = np.array([-(2**63) + 5, 2**63 - 9, 2**63 - 8, 2**63 - 7, 2**63 - 5]).view("M8[ns]")
    x, y = [1, 2, 4, 8, 9], [1, 0, 3, 1, 5]
    fits = ols_rolling(x, y, window=np.timedelta64(3, "ns"), on=on, by=by)
    assert fits.nobs.tolist() == [1, 1, 2, 3, 2]
    fits = ols_rolling(x, y, window=timedelta.max, on=on, by=by)
    assert fits.nobs.tolist() == [1, 2, 3, 4, 5]


def test_rows_of_weight_zero_do_not_count(table):
    table["w"] = np.where(table.index == 20, 0, 1 + table.index % 3)
    fits = ols_rolling("y ~ x", table, window=5, weights="w")
    assert set(fits.status[20:25]) == {"too few rows"}
    fits = ols_rolling("y ~ x", table, window=5, min_rows=4, weights="w", weight_kind="frequency")
    repeated = table.iloc[18:23].loc[lambda own: own.index.repeat(own["w"])]
    assert fits.nobs[22] == len(repeated)
    np.testing.assert_allclose(fits.se[22], perpend.ols("y ~ x", repeated).se, rtol=1e-12)
    table.loc[20, "x"] = np.inf
    with pytest.raises(InputError, match="'x' is infinite in row 20"):
        ols_rolling("y ~ x", table, window=5, weights="w")


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cov": perpend.HAC(2)}, {"sigma": 2.0}])
def test_other_covariances(table, options):
    fits = ols_rolling("y ~ x", table.iloc[:30], window=20, on="day", **options)
    last = int(np.argsort(table["day"][:30].to_numpy(), kind="stable")[-1])
    alone = perpend.ols("y ~ x", table.iloc[:30].sort_values("day", kind="stable")[10:], **options)
    np.testing.assert_allclose(fits.se[last], alone.se, rtol=1e-12)
    np.testing.assert_allclose(fits.conf_int()[last], alone.conf_int(), rtol=1e-10)


def test_known_errors_of_each_row(table):
    table["error"] = 1 + table.index % 4
    fits = ols_rolling("y ~ x", table, window=20, sigma="error")
    alone = perpend.ols("y ~ x", table[-20:], sigma="error")
    np.testing.assert_allclose(fits.p[-1], alone.p, rtol=1e-10)
    assert fits[-1].goodness_of_fit.p == pytest.approx(alone.goodness_of_fit.p, rel=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x + firm", "y ~ 0 + firm + x", "y ~ size + firm + x"])
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_a_window_that_lacks_a_level_is_rank_deficient(table, formula, collinear, recwarn):
    table["size"] = table["firm"].map({"a": 1.0, "b": 2.5, "c": 7.0})
    fits = ols_rolling(formula, table, window=6, collinear=collinear)
    assert len(recwarn) == (collinear == "drop")
    for i in range(5, 90):
        alone = fits[i]
        firms = set(table["firm"][i - 5 : i + 1])
        is_full = len(firms) == 3 and "size" not in formula
        assert fits.status[i] == ("ok" if is_full else "rank deficient")
        for member in "coef", "se", "r2":
            expected = getattr(alone, member)
            if member != "r2" and collinear == "drop" and "a" not in firms:
                is_lost = ["0 +" not in formula and name != "x" for name in fits.names]
                expected = np.where(is_lost, np.nan, expected)
            np.testing.assert_allclose(getattr(fits, member)[i], expected, rtol=1e-10)


def test_dependent_columns_warn_once_or_raise(table):
    table.loc[10:20, "x"] = 0.1
    message = "in 7 of 90 windows, the first being 14, where x = 0.1"
    with pytest.warns(perpend.CollinearityWarning, match=message):
        fits = ols_rolling("y ~ x", table, window=5)
    assert fits.coef[14, 0] == pytest.approx(table["y"][10:15].mean(), rel=1e-14)
    with pytest.raises(perpend.RankError, match=message):
        ols_rolling("y ~ x", table, window=5, collinear="raise")
    table["near"] = (3 * table["y"] + 1).astype(np.float32)
    with pytest.warns(perpend.CollinearityWarning, match="nearly dependent in the window"):
        ols_rolling("x ~ y + near", table, window=30)


@pytest.mark.parametrize(
    "term",
    ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=4)", "I(x - x.mean())", "np.cumsum(x)"],
)
def test_terms_that_would_see_the_future_are_refused(table, term):
    for formula in f"y ~ {term}", f"{term} ~ y":
        with pytest.raises(InputError, match=r"could see the future|several responses"):
            ols_rolling(formula, table, window=20)


def test_terms_with_fixed_constants_are_allowed(table):
    formula = "y ~ poly(x, 2, raw=True) + days(day) + np.exp(x)"
    fits = ols_rolling(formula, table, window=20)
    np.testing.assert_allclose(fits.coef[-1], perpend.ols(formula, table[-20:]).coef, rtol=1e-11)


def test_a_sparse_design_gives_the_dense_result(table):
    X = np.maximum(table[["x"]].to_numpy() * [1, -1], 0)
    dense, sparse = (
        ols_rolling(each, table["y"], window=30, on=table["day"])
        for each in (X, scipy.sparse.csr_array(X))
    )
    np.testing.assert_array_equal(sparse.coef, dense.coef)
    np.testing.assert_array_equal(sparse.fitted, dense.fitted)
    last = int(table["day"].argmax())
    np.testing.assert_allclose(sparse[last].coef, dense.coef[last], rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 0}, InputError, "window must be from 1"),
        ({"window": 2.5}, TypeError, "whole number of rows"),
        ({"window": "30D"}, TypeError, r"timedelta\(days=30\)"),
        ({"window": True}, TypeError, "whole number of rows"),
        ({"window": timedelta(1)}, InputError, "needs on"),
        ({"window": timedelta(0), "on": "day"}, InputError, "positive duration"),
        ({"window": np.timedelta64("NaT", "s"), "on": "day"}, InputError, "positive duration"),
        ({"window": np.timedelta64(1, "M"), "on": "day"}, InputError, "no fixed length"),
        ({"window": timedelta(1), "on": np.arange(90)}, InputError, "needs dates or times"),
        ({"window": 5, "on": "firm"}, InputError, "order in time is not clear"),
        ({"window": 5, "on": "dya"}, InputError, "no column 'dya'"),
        ({"window": 5, "on": [1, 2]}, InputError, "on has 2 rows"),
        ({"window": 5, "on": np.full(90, np.nan)}, InputError, "missing .* in row 0"),
        ({"window": 5, "on": np.full(90, np.inf)}, InputError, "infinite in row 0"),
        ({"window": 5, "min_rows": 6}, InputError, "min_rows must be from 1 to 5"),
        ({"window": 5, "weights": -np.ones(90)}, InputError, "negative"),
    ],
)
def test_bad_options(table, options, error, message):
    with pytest.raises(error, match=message):
        ols_rolling("y ~ x", table, **options)


def test_bad_models_and_values(table):
    with pytest.raises(InputError, match="cannot absorb"):
        ols_rolling("y ~ x | firm", table, window=5)
    with pytest.raises(InputError, match="the limit for windows is 500"):
        ols_rolling(np.ones((3, 500)), np.ones(3), window=2)
    table.loc[[11, 50], "x"] = np.nan
    for on in None, "day":
        with pytest.raises(InputError, match=r"'x' is missing .* in row 11"):
            ols_rolling("y ~ x", table, window=5, on=on)


def test_keys_are_positions_and_tables_keep_the_labels(table):
    fits = ols_rolling("y ~ x", table.set_axis(table.index + 100), window=5, by="firm", on="day")
    assert (fits.keys, -90 in fits, 90 in fits, "a" in fits) == (range(90), True, False, False)
    with pytest.raises(InputError, match=r"fewer complete rows .* than min_rows"):
        fits[int(table["day"].argmin())]
    shown = fits.coefficients().to_pandas()
    assert shown.index[:3].tolist() == [100, 100, 101]
    assert shown["firm"][::2].tolist() == table["firm"].tolist()
    assert pd.to_datetime(shown["day"][::2]).tolist() == table["day"].tolist()
    copy = pickle.loads(pickle.dumps(fits))
    last = int(table["day"].argmax())
    np.testing.assert_array_equal(copy[last].coef, fits[last].coef)


def test_edited_rows_are_noticed():
    x, y = np.random.default_rng(2).normal(size=(2, 9000))
    early, late = ols_rolling(x, y, window=10), ols_rolling(x, y, window=10)
    late[20], late.predict(x)
    y[8000] += 1
    for use in lambda: early[20], lambda: late[8005], lambda: late.residuals:
        with pytest.raises(InputError, match="the data changed"):
            use()
