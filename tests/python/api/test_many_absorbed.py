"""With absorbed effects, each of many fits is the one that `ols` gives, and that dummies give."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import perpend
from perpend._engine.rows import MemoryRows
from support.stacked import assert_same_fit

OPTIONS = [
    {},
    {"cov": "HC1"},
    {"cov": "HC3"},
    {"cov": perpend.Cluster("town"), "weights": "w"},
    {"weights": "w", "weight_kind": "frequency", "sigma": 2.0},
]
BARS = ["firm", "worker + firm", "firm:year + worker", "firm[t] + year"]


@pytest.fixture
def data():
    rng, n = np.random.default_rng(3), 600
    frame = pd.DataFrame(rng.normal(size=(n, 5)), columns=["a", "b", "x", "z", "t"])
    frame["g"] = rng.choice(["east", "north", "west"], n)
    frame["worker"] = rng.integers(0, 40, n) * 10**12
    frame["firm"] = np.char.add("f", rng.integers(0, 6, n).astype(str))
    frame["year"] = rng.integers(2000, 2004, n)
    frame["town"] = rng.integers(0, 15, n)
    frame["w"] = rng.integers(1, 4, n).astype(float)
    frame["a"] += frame["x"] + frame["year"] + frame["worker"] / 10**13
    frame["c"] = frame["b"].mask(rng.random(n) < 0.3)
    return frame


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("bar", BARS)
def test_each_response_is_its_own_fit(bar, options, data):
    fits = perpend.ols_many(f"a + c + b ~ x + z | {bar}", data, missing="drop", **options)
    assert fits.status.tolist() == ["ok"] * 3
    for key in fits:
        alone = perpend.ols(f"{key} ~ x + z | {bar}", data, missing="drop", **options)
        assert_same_fit(fits, key, alone, 1e-9)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("bar", BARS)
def test_each_group_is_its_own_fit(bar, options, data):
    data.loc[::17, "firm"] = None
    formula = f"c ~ x + z | {bar}"
    fits = perpend.ols_by(formula, data, by="g", missing="drop", **options)
    for key in fits:
        alone = perpend.ols(formula, data[data["g"] == key], missing="drop", **options)
        assert_same_fit(fits, key, alone, 1e-9)
        for name, table in alone.effects().items():
            assert list(fits[key].effects()[name].index) == list(table.index)


def test_the_stacked_arrays_are_those_of_dummies(data):
    for fit_all in (
        lambda right: perpend.ols_many(f"a + b ~ x + z {right}", data),
        lambda right: perpend.ols_by(f"a ~ x + z {right}", data, by="g"),
    ):
        absorbed, dummies = fit_all("| firm + year"), fit_all("+ C(firm) + C(year)")
        slopes = [dummies.names.index(name) for name in absorbed.names]
        for name in ("coef", "se", "p"):
            assert_allclose(getattr(absorbed, name), getattr(dummies, name)[:, slopes], 1e-10)
        for name in ("r2", "sigma", "rank", "df_resid", "nobs"):
            assert_allclose(getattr(absorbed, name), getattr(dummies, name), 1e-12)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_arrays_take_absorb(missing, data):
    X, absorb = data[["x", "z"]].to_numpy(), [data["worker"], data["firm"]]
    fits = perpend.ols_many(X, data[["a", "b"]], absorb=absorb, missing=missing)
    assert_same_fit(fits, "b", perpend.ols(X, data["b"], absorb=absorb), 1e-10)
    by_name = perpend.ols_by("a ~ x", data, by="g", absorb=["worker", "firm"], missing=missing)
    assert_array_equal(by_name.se, perpend.ols_by("a ~ x | worker + firm", data, by="g").se)


def test_effects_alone(data):
    fits = perpend.ols_many("a + b ~ 1 | firm", data)
    assert_same_fit(fits, "a", perpend.ols("a ~ 1 | firm", data), 1e-12)
    fits = pickle.loads(pickle.dumps(perpend.ols_by("a ~ 1 | firm", data, by="g")))
    assert_same_fit(fits, "east", perpend.ols("a ~ 1 | firm", data[data["g"] == "east"]), 1e-12)
    assert len(fits.coefficients()) == 0


@pytest.mark.parametrize(("cov", "solves"), [("classical", 1), ("HC1", 2)])
def test_the_number_of_graphs_does_not_grow_with_the_responses(cov, solves, data, monkeypatch):
    calls, solve = [], MemoryRows.solve
    monkeypatch.setattr(MemoryRows, "solve", lambda *given: calls.append(1) or solve(*given))
    perpend.ols_many("a + b + t + z ~ x | worker + firm", data, cov=cov)
    assert len(calls) == solves


def test_a_group_holds_only_its_own_levels(data, tmp_path):
    data["firm"] = data["g"] + data["firm"]
    fit = perpend.ols_by("a ~ x | firm:year + firm", data, by="g")["east"]
    assert [each.num_levels for each in fit._estimate.rows.encoding.absorbed] == [24, 6]
    fit.save(tmp_path / "east.json")
    assert "westf" not in (tmp_path / "east.json").read_text()
    with pytest.raises(perpend.InputError, match="westf"):
        fit.predict(data[data["g"] == "west"])


def test_a_faulty_group_gets_a_status_and_stops_no_other():
    rng = np.random.default_rng(0)

    def group(name, **changes):
        x, y = rng.normal(size=(2, 8))
        columns = {"x": x, "y": y, "firm": np.arange(8) % 2, "w": 1.0}
        return pd.DataFrame({"g": name, **columns, **changes})

    x = np.arange(8.0)
    groups = [
        group("no rows", w=0.0),
        group("ok"),
        group("out of range", x=x * 1e-200, y=x * x * 1e200),
        group("perfect fit", x=x, y=2 * x + x % 2),
        group("rank deficient", x=x % 2),
        group("too few rows", firm=[0, 0, 1, 2, 3, 4, 5, 6]),
    ]
    with pytest.warns(perpend.CollinearityWarning, match="x = effects of 'firm'"):
        fits = perpend.ols_by("y ~ x | firm", pd.concat(groups), by="g", weights="w")
    assert tuple(fits.status) == fits.keys
    assert fits.nobs.tolist() == [0, 8, 8, 8, 8, 8]
    assert fits.df_resid.tolist() == [0, 5, 0, 5, 6, 0]


def test_a_bad_value_is_named_by_its_row_in_the_table(data):
    data.loc[431, "x"] = np.inf
    with pytest.raises(perpend.InputError, match="'x' is infinite in row 431"):
        perpend.ols_by("a ~ x | firm", data, by="g")


def test_edited_slopes_are_noticed(data):
    columns = {name: data[name].to_numpy().copy() for name in ("a", "x", "t", "year", "town")}
    fits = perpend.ols_by("a ~ x | year[t]", columns, by="town")
    columns["t"] += 1
    with pytest.raises(perpend.InputError, match="changed after the fit"):
        fits[0]
