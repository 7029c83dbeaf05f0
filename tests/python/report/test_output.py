import csv
import io
import json

import numpy as np
import pytest

import perpend
from support.pages import HOSTILE, Page
from support.small_data import w, x, y, z

DATA = {"x": x, "y": y, "z": z, "w": w}


@pytest.fixture
def table():
    return perpend.side_by_side(
        {
            "plain": perpend.ols("y ~ x", DATA),
            "robust": perpend.ols("I(-y) ~ x + z", DATA, cov="HC1", weights="w"),
        }
    )


def test_to_dict_holds_the_members_under_their_own_names():
    fit = perpend.ols("y ~ x", DATA)
    members = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert members == fit.to_dict()
    assert all(hasattr(fit, key) for key in members)
    for key in members.keys() - {"summary", "f_test", "conf_int"}:
        np.testing.assert_array_equal(members[key], getattr(fit, key))
    assert members["conf_int"] == fit.conf_int().tolist()
    assert members["f_test"]["p"] == pytest.approx(0.018845, rel=1e-4)


def test_to_dict_has_null_and_a_reason_for_what_is_undefined():
    with pytest.warns(perpend.CollinearityWarning):
        members = perpend.ols(np.c_[x, 2 * x], y).to_dict()
    json.dumps(members, allow_nan=False)
    assert members["coef"][2] is members["vcov"][0][2] is members["condition_number"] is None
    assert "x1 = 2" in members["summary"]["notes"][0]


def test_side_by_side_in_text(table):
    assert str(table).splitlines() == [
        "                plain    robust",
        "-------------------------------",
        "Intercept      0.400    0.247",
        "              (0.904)  (0.793)",
        "x              0.886*  -0.979**",
        "              (0.232)  (0.158)",
        "z                      -1.165",
        "                       (0.539)",
        "-------------------------------",
        "Response           y    I(-y)",
        "Observations       6        6",
        "R²             0.784    0.876",
        "Adjusted R²    0.731    0.794",
        "Sigma          0.971    1.292",
        "Standard errors are in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001.",
        "Covariance: HC1 (robust).",
        "Covariance: classical (plain).",
        "Weights: precision (robust).",
    ]


def test_side_by_side_in_every_export(table):
    assert (table["plain"][2], table["plain"][3], table["plain"][4]) == ("0.886*", "(0.232)", "")
    latex = table.to_latex()
    assert "0&.886$^{*}$" in latex
    assert latex.split("\\midrule\n")[2].startswith("Response")
    assert latex.isascii()
    assert "0.886\\*" in table.to_markdown()
    assert "0.886*" in Page(table._repr_html_()).text
    assert table.to_pandas().loc["x", "plain"] == table.to_polars()["plain"][2] == "0.886*"
    assert table.to_dict()["columns"]["robust"] == table["robust"].tolist()
    rows = list(csv.reader(io.StringIO(table.to_csv())))
    assert rows[3] == ["x", "0.886*", table["robust"][2]]
    # A spreadsheet would read a number in parentheses as negative.
    assert rows[4][1] == "'(0.232)"


def test_stars_follow_the_p_values():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 30))
    fit = perpend.ols(X, X @ np.linspace(0, 0.35, 30) + rng.normal(size=200))
    table = perpend.side_by_side([fit])
    stars = [cell.count("*") for cell in table["Model 1"][:62:2]]
    assert stars == (3 - np.digitize(fit.p, [0.001, 0.01, 0.05])).tolist()
    assert set(stars) == {0, 1, 2, 3}
    assert all(name in str(table).split() for name in fit.names)


def test_side_by_side_says_what_is_aliased_or_uncentred():
    with pytest.warns(perpend.CollinearityWarning):
        fits = [perpend.ols(np.c_[x, 2 * x], y), perpend.ols(x, y, intercept=False)]
    table = perpend.side_by_side(iter(fits))
    assert table["Model 1"][4] == "aliased"
    assert "R² is uncentred (Model 2)." in table.notes


def test_names_stay_text_in_side_by_side():
    X = np.random.default_rng(0).normal(size=(30, len(HOSTILE)))
    named = perpend.ols(X, X[:, 0] ** 2, names=HOSTILE)
    response = perpend.ols("`1$&<i>` ~ x", {"1$&<i>": y, "x": x})
    table = perpend.side_by_side({"<b>": named, "=A1": response})
    page = Page(table._repr_html_())
    assert set(map(str.rstrip, page.pieces)) >= {*HOSTILE, "<b>", "1$&<i>"}
    assert not page.tags & {"script", "img", "b", "i"}
    assert r"1\$\&\textless{}i" in table.to_latex()
    assert r"a\_\$b\textasciicircum{}\{" in table.to_latex()
    assert r"a\|b" in table.to_markdown()
    fields = {field for row in csv.reader(io.StringIO(table.to_csv())) for field in row}
    assert {"'=A1", "'=1+1"} <= fields


def test_side_by_side_refuses_what_is_not_some_fits():
    fit = perpend.ols(x, y)
    for wrong in (fit, "fit", [fit, None], {"a": 1}):
        with pytest.raises(TypeError, match="fits must"):
            perpend.side_by_side(wrong)
    for bad in ([], {1: fit, "1": fit}):
        with pytest.raises(perpend.InputError, match="fits"):
            perpend.side_by_side(bad)
