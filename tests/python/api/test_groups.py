"""Each group's fit is that of `ols` on the group's rows, and no group stops another."""

import datetime
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import perpend
from support import hard_cases
from support.exact import digits, exact_fit
from support.stacked import assert_same_fit

quiet = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def table(n=240, groups=6, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    g = rng.permutation(n) % groups
    columns = {"g": g, "x": x, "z": z, "y": g * x + z + noise, "w": rng.integers(0, 4, n) * 1.0}
    return pd.DataFrame(columns | {"c": rng.choice(["a", "b"], n), "firm": rng.integers(0, 9, n)})


def assert_matches(formula, data, fits=None, **options):
    fits = fits or perpend.ols_by(formula, data, by="g", **options)
    for key in fits:
        assert_same_fit(fits, key, perpend.ols(formula, data[data.g == key], **options), 1e-14)
        np.testing.assert_array_equal(fits.rows(key), np.flatnonzero(data.g == key))
    return fits


@pytest.mark.parametrize("order", ["scattered", "sorted"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ 0 + c + x:c", "y ~ 1"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"weights": "w", "weight_kind": "frequency"},
        {"sigma": 2, "method": "svd"},
        {"cov": "HC3", "weights": "w", "method": "qr"},
        {"cov": perpend.Cluster("firm")},
        {"cov": perpend.HAC(2)},
    ],
)
def test_groups_equal_separate_fits(order, formula, options):
    data = table(120, 3) if order == "scattered" else table(120, 3).sort_values("g")
    assert set(assert_matches(formula, data, **options).status) == {"ok"}


@quiet
@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
def test_groups_keep_the_accuracy_promise(family):
    cases = [hard_cases.make(family, seed, 60) for seed in range(3)]
    X, y = (np.concatenate([getattr(case, part) for case in cases]) for part in "Xy")
    data = {f"x{j}": X[:, j] for j in range(cases[0].intercept, X.shape[1])}
    weights = None if cases[0].weights is None else np.concatenate([c.weights for c in cases])
    formula = "y ~ ." if cases[0].intercept else "y ~ 0 + ."
    fits = perpend.ols_by(formula, data | {"y": y}, np.repeat([0, 1, 2], 60), weights=weights)
    for row, case in enumerate(cases):
        truth = exact_fit(case.X, case.y, case.weights)
        assert digits(fits.coef[row], truth.coef) >= 14
        assert digits(fits.se[row], truth.stderr) >= 11


def awkward():
    x, y, ones = np.arange(1.0, 7), np.array([1.0, 3, 2, 5, 4, 6]), np.ones(6)
    groups = {
        "plain": (x, y, ones),
        "one row": (x[:1], y[:1], ones[:1]),
        "two rows": (x[:2], y[:2], ones[:2]),
        "constant x": (ones, y, ones),
        "constant y": (x, 0.1 * ones, ones),
        "line": (x, 0.1 + 0.3 * x, ones),
        "weightless": (x, y, 0 * ones),
        "missing": (x * np.nan, y, ones),
        "huge": (x * 1e-200, y * 1e200, ones),
    }
    frames = [pd.DataFrame({"g": g, "x": x, "y": y, "w": w}) for g, (x, y, w) in groups.items()]
    return pd.concat(frames, ignore_index=True).sample(frac=1, random_state=0)


@quiet
@pytest.mark.parametrize("options", [{}, {"collinear": "min_norm"}, {"sigma": 1}, {"cov": "HC1"}])
def test_awkward_groups_stop_no_other(options):
    data, options = awkward(), options | {"weights": "w", "missing": "drop"}
    fits = perpend.ols_by("y ~ x", data, by="g", **options)
    known = "sigma" in options
    assert dict(zip(fits, fits.status, strict=True)) == {
        "plain": "ok",
        "one row": "too few rows",
        "two rows": "ok" if known else "too few rows",
        "constant x": "rank deficient",
        "constant y": "ok" if known else "perfect fit",
        "line": "ok" if known else "perfect fit",
        "weightless": "no rows",
        "missing": "no rows",
        "huge": "out of range",
    }
    for row, key in enumerate(fits):
        if fits.status[row] in ("no rows", "out of range"):
            assert np.isnan([fits.coef[row], fits.se[row], fits.p[row]]).all()
            assert np.isnan(fits.r2[row])
            assert fits.nobs[row] == (6 if key == "huge" else 0)
            with pytest.raises(perpend.InputError, match=f"no fit for '{key}'"):
                fits[key]
        else:
            assert_same_fit(fits, key, perpend.ols("y ~ x", data[data.g == key], **options), 1e-14)


def test_lost_rank_is_told_once_or_refused():
    data = table().assign(z=lambda t: np.where(t.g >= 4, 2 * t.x, t.z))
    told = r"in 2 of 6 groups, the first being 4, where z = 2.*x"
    with pytest.warns(perpend.CollinearityWarning, match=told) as warnings:
        perpend.ols_by("y ~ x + z", data, by="g")
    assert len(warnings) == 1
    with pytest.raises(perpend.RankError, match=told):
        perpend.ols_by("y ~ x + z", data, by="g", collinear="raise")


def test_a_group_with_one_cluster_gets_a_status():
    data = table().assign(firm=lambda t: np.where(t.g == 1, 0, t.firm))
    fits = perpend.ols_by("y ~ x", data, by="g", cov=perpend.Cluster("firm"))
    assert fits.status[:3].tolist() == ["ok", "too few clusters", "ok"]
    assert np.isfinite(fits.coef).all()
    assert np.isnan([fits.se[1], fits.p[1], *fits.conf_int()[1]]).all()


@pytest.mark.parametrize("order", ["scattered", "sorted"])
@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [("x", np.inf, "infinite"), ("y", np.nan, "missing"), ("w", -1, "negative")],
)
def test_the_first_bad_row_is_named(order, column, value, fault):
    data = table(40_000, 400)
    data = data if order == "scattered" else data.sort_values("g", ignore_index=True)
    data.loc[data.g == data.g[777], "w"] = 0
    data.loc[[777, 778, 5000, 39_999], column] = value
    with pytest.raises(perpend.InputError, match=f"'{column}' is {fault}.* in row 777:"):
        perpend.ols_by("y ~ x", data, by="g", weights="w")


def test_missing_values_and_labels_are_dropped_only_on_request():
    data = table().astype({"g": float})
    data.loc[[3, 50], "g"] = np.nan
    with pytest.raises(perpend.InputError, match=r"'g' is missing .* row 3"):
        perpend.ols_by("y ~ x", data, by="g")
    data.loc[[7, 239], "x"] = np.nan
    fits = assert_matches("y ~ x", data, missing="drop")
    assert fits.dropped_rows.tolist() == [3, 7, 50, 239]
    assert fits.nobs.sum() == 236


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_several_label_columns_give_tuples(convert):
    data = table()
    data.loc[(data.g == 2) & (data.c == "a"), "c"] = "b"
    columns = {name: data[name].tolist() for name in ("g", "c", "x", "y")}
    columns["c"][5] = None
    fits = perpend.ols_by("y ~ .", convert(columns), by=["c", "g"], missing="drop")
    parts = dict(list(data.drop(5).groupby(["c", "g"])))
    assert fits.keys == tuple(parts)
    for key, part in parts.items():
        assert_same_fit(fits, key, perpend.ols("y ~ x", part), 1e-14)
    long = fits.coefficients().to_pandas().reset_index()
    assert long.loc[3, ["c", "g", "term", "estimate"]].tolist() == ["a", 1, "x", fits.coef[1, 1]]


def test_labels_may_be_vectors():
    data = table()
    expected = perpend.ols_by("y ~ x", data, by="c")
    for by in (data.c, data.c.tolist(), [data.c.to_numpy()], ["c"], data.c.astype("category")):
        np.testing.assert_array_equal(perpend.ols_by("y ~ x", data, by=by).coef, expected.coef)
    for by, message in (["gg", "did you mean 'g'"], [[], "empty"], [[1, 2], "has 2 rows"]):
        with pytest.raises(perpend.InputError, match=message):
            perpend.ols_by("y ~ x", data, by=by)
    with pytest.raises(TypeError, match="by must be"):
        perpend.ols_by("y ~ x", data, by=None)


def test_transforms_are_learnt_from_the_group():
    data = table()
    fit = perpend.ols_by("y ~ center(x)", data, by="g")[2]
    alone = perpend.ols("y ~ x", data.assign(x=data.x - data.x[data.g == 2].mean())[data.g == 2])
    np.testing.assert_allclose(fit.coef, alone.coef, rtol=1e-12)
    np.testing.assert_allclose(fit.predict(data[data.g == 2]), alone.fitted, rtol=1e-12)


def test_a_group_can_be_clustered_later():
    data, cov = table(), perpend.Cluster("firm")
    found = perpend.ols_by("y ~ x", data, by="g")[1].with_cov(cov)
    np.testing.assert_allclose(found.se, perpend.ols("y ~ x", data[data.g == 1], cov=cov).se, 1e-14)


def test_sizes_and_threads_change_no_bit():
    data = table(150_000, 3000)
    data.loc[:99_999, "g"] //= 1500
    one, three = (perpend.ols_by("y ~ x + z", data, by="g", threads=t) for t in (1, 3))
    np.testing.assert_array_equal([one.coef, one.se], [three.coef, three.se])
    for key in (0, 1, 2999):
        np.testing.assert_array_equal(one.se[key], perpend.ols("y ~ x + z", data[data.g == key]).se)


def test_edits_never_give_a_wrong_number():
    data = {name: column.to_numpy().copy() for name, column in table().items()}
    fits = perpend.ols_by("y ~ x", data, by="g")
    rows, before = fits.rows(0), fits[0]
    expected = data["y"][rows] - before.fitted
    data["y"][rows[:2]] = data["y"][rows[1::-1]]
    data["g"][:] = 0
    with pytest.raises(perpend.InputError, match="data changed"):
        fits[0]
    np.testing.assert_allclose(before.residuals, expected, atol=1e-14)
    np.testing.assert_array_equal(fits[1].coef, fits.coef[1])


def test_fits_are_immutable_picklable_and_brief():
    fits = perpend.ols_by("y ~ x", table(), by="g")
    for each in (fits, pickle.loads(pickle.dumps(fits))):
        assert_matches("y ~ x", table(), each)
        assert repr(each) == "<Fits y ~ x by g: 6 ok>"
        assert (list(each), len(each), 5 in each, 6 in each) == ([*range(6)], 6, True, False)
        for member in ("coef", "se", "t", "p", "r2", "nobs", "status", "sigma", "rank"):
            assert not getattr(each, member).flags.writeable
        with pytest.raises(AttributeError, match="immutable"):
            each.coef = None
        with pytest.raises(KeyError, match="the keys are 0, 1"):
            each[6]
    assert pickle.loads(pickle.dumps(fits[2])).nobs == 40


def test_the_long_table_takes_any_label():
    data = table().assign(t=lambda t: [datetime.date(2020, 1, 1 + g) for g in t.g])
    long = perpend.ols_by("y ~ x", data, by="t").coefficients()
    assert (long.index_name, len(long)) == ("t_", 12)
    assert long.to_polars()["t_"][2] == datetime.date(2020, 1, 2)
    assert "2020-01-06" in str(long)
    assert "2020-01-06" in json.dumps(long.to_dict())


def test_too_many_coefficients_are_refused():
    labels = np.arange(200_000)
    with pytest.raises(perpend.InputError, match="200,000 groups of 900 columns"):
        perpend.ols_by("y ~ C(c)", {"y": labels, "c": labels % 900}, by=labels)


def test_ctrl_c_stops_many_groups():
    code = """if True:
        import faulthandler, signal, threading, numpy as np
        from perpend import _core
        values = np.random.default_rng(0).normal(size=20_000_000)
        X = np.lib.stride_tricks.sliding_window_view(values, 1000)
        codes = np.arange(len(X), dtype=np.int32) // 20_000
        data = _core.view(len(X), (X,), values[: len(X)] ** 2, None, True, False, None, codes)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.dump_traceback_later(60, exit=True)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            _core.solve_groups(data, 1000, _core.SolveOptions(), 2)
        except KeyboardInterrupt:
            print("stopped")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "stopped", done.stderr


@pytest.mark.parametrize("weight", [None, 1e-20, 1e20])
def test_near_dependence_is_found_in_any_group(weight):
    rng = np.random.default_rng(0)
    g = np.arange(90) % 3
    a, b, y = rng.normal(size=(3, 90))
    a[g == 0] += 1e11
    options = {"by": "g", "weights": weight and np.full(90, weight)}
    perpend.ols_by("y ~ a + b", {"g": g, "a": a, "b": b, "y": y}, **options)
    b[g == 2] = a[g == 2].astype(np.float32)
    with pytest.warns(perpend.CollinearityWarning, match="nearly dependent in the group 2"):
        perpend.ols_by("y ~ a + b", {"g": g, "a": a, "b": b, "y": y}, **options)


def test_timestamps_do_not_make_groups_be_solved_again(monkeypatch):
    rng = np.random.default_rng(0)
    g = np.arange(900) // 30
    data = {"g": g, "t": 1.7e9 + 1e6 * g + rng.normal(size=900), "y": rng.normal(size=900)}
    monkeypatch.delattr("perpend._api.many.fit_set.OrdinaryEstimate")
    assert set(perpend.ols_by("y ~ t", data, by="g").status) == {"ok"}


def test_groups_stand_side_by_side():
    data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [1, 3, 2, 5, 4, 1]}
    table = perpend.side_by_side(perpend.ols_by("y ~ x", data, by="g"))
    assert (table["a"][2], table["b"][2]) == ("0.500", "-2.000")
