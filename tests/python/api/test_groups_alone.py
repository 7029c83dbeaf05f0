"""A group's fit is that of its rows alone, whatever the other groups hold."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

LEVELS = {"p": ["a", "b", "c", "d"], "q": ["b", "c", "d"], "r": ["a", "b", "d"], "s": ["b", "c"]}
OPTIONS = [
    {},
    {"cov": "HC1", "weights": "w"},
    {"weights": "w", "weight_kind": "frequency", "collinear": "min_norm"},
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    k = rng.permutation(list(LEVELS) * 60)
    x, z, y = rng.normal(size=(3, 240))
    g = np.array([rng.choice(LEVELS[key]) for key in k])
    # One group has the first level, but only in rows of weight 0.
    w = rng.integers(1, 4, 240) * ~((k == "r") & (g == "a"))
    columns = {"k": k, "x": x + 50 * (k == "p"), "z": z, "y": y, "g": g, "w": w}
    table = pd.DataFrame(columns).assign(h=rng.integers(0, 2, 240))
    table.loc[::37, "y"] = np.nan
    return table


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ center(x) * z",
        "scale(y) ~ bs(x, df=4) + poly(z, 2) + g",
        "y ~ I(x - x.mean()) * z",
        "y ~ g * C(h) + x:z",
        "y ~ g + g:z",
        "y ~ 0 + g + z",
        "y ~ C(g, contr.sum) + z",
        "y ~ C(g, Treatment('b')) + C(g, Treatment(1)):z + z",
        "y ~ C(g, levels=['d', 'c', 'b', 'a'])",
        "y ~ scale(x) + g | h",
    ],
)
def test_each_group_is_fitted_as_if_alone(data, formula, options):
    fits = perpend.ols_by(formula, data, by="k", missing="drop", **options)
    for position, key in enumerate(fits):
        alone = perpend.ols(formula, data[data["k"] == key], missing="drop", **options)
        own = fits[key]
        assert own.names == alone.names and own.dropped_rows.tolist() == alone.dropped_rows.tolist()
        assert_allclose(own.fitted, alone.fitted, rtol=1e-10)
        for member in ("coef", "se"):
            expected = pd.Series(getattr(alone, member), alone.names)
            assert_allclose(getattr(own, member), expected, rtol=1e-11)
            stacked = getattr(fits, member)[position]
            # test_absent_levels.py checks which columns a lacking level takes with it.
            is_lost = np.isnan(stacked) & (key != "p" and "g" in formula)
            assert_allclose(stacked, expected.reindex(fits.names).mask(is_lost), rtol=1e-11)
        assert fits.df_resid[position] == alone.df_resid
        assert fits.r2[position] == pytest.approx(alone.r2, rel=1e-11)


def test_a_lacking_level_has_its_reason(data):
    with pytest.warns(perpend.CollinearityWarning, match=r"'q', .* give no 'g\[T.b\]'"):
        fits = perpend.ols_by("z ~ g", data, by="k")
    assert fits.status.tolist() == ["ok", *["rank deficient"] * 3]


@pytest.mark.parametrize("formula", ["z ~ bs(x, df=4) + scale(h) + g", "z ~ x + g"])
def test_a_saved_group_is_the_saved_fit_of_its_rows(data, formula, tmp_path):
    fits = pickle.loads(pickle.dumps(perpend.ols_by(formula, data, by="k")))
    fits["s"].save(tmp_path / "group.json")
    perpend.ols(formula, data[data["k"] == "s"]).save(tmp_path / "alone.json")
    assert (tmp_path / "group.json").read_text() == (tmp_path / "alone.json").read_text()


@pytest.mark.parametrize("term", ["poly(x, 2)", "scale(x)", "C(g, Treatment('a'))"])
def test_a_term_that_one_group_cannot_compute_stops_no_other(data, term):
    flat = data.assign(x=data["x"].mask(data["k"] == "q", 1.0))
    fits = perpend.ols_by(f"z ~ {term}", flat[flat["k"] < "r"], by="k")
    assert fits.status.tolist() == ["ok", "undefined term"] and fits.nobs.tolist() == [60, 60]
    assert np.isfinite(fits.coef[0]).all() and np.isnan(fits.coef[1]).all()
    with pytest.raises(perpend.InputError, match="no fit for 'q', because among its rows"):
        fits["q"]


@pytest.mark.parametrize("terms", ["center(x)", "x:w + g"])
def test_an_edit_is_found(data, terms):
    columns = {name: data[name].to_numpy(copy=True) for name in data}
    fits = perpend.ols_by(f"z ~ {terms}", columns, by="k")
    columns["x"][fits.rows("q")[0]] += 1
    with pytest.raises(perpend.InputError, match="data changed"):
        fits["q"]
