"""A formula that would not mean what its writer meant is refused, with what to write."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import perpend

DATA = {
    "y": [1, 3, 2, 5, 4, 6],
    "x": [1, 2, 3, 4, 5, 6],
    "flag": [0, 1, 0, 1, 1, 0],
    "Sepal.Length": [2, 1, 4, 3, 7, 5],
    "\u00b5g": [3, 1, 4, 1, 5, 9],
}


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x + x^2", "I(x ** 2)"),
        ("y ~ x + log(x)**3", "I(x ** 3)"),
        ("y**2 ~ x", "I(x ** 2)"),
        ("y ~ I(x^2)", "for a power, write **"),
        ("y ~ I(flag^2)", "for a power, write **"),
        ("y ~ I(x > 2 & flag)", "I((a > 1) & b)"),
        ("y ~ {flag & (x > 2) == 0}", "I((a > 1) & b)"),
        ("y ~ np.where(x == 1 | flag, 1, 0) | flag", "I((a > 1) & b)"),
        ("I(x >= 2 & x != 4) ~ y", "I((a > 1) & b)"),
        ("y ~ i(x, flag, ref=2)", "d + d:C(t, Treatment(base))"),
        ("y ~ asinh(x)", "np.arcsinh"),
        ("y ~ log(x, 2)", "divide by its logarithm"),
        ("y ~ np.maximum(x, flag, 2 * x)", "maximum() takes 2 arguments"),
        ("y ~ I(flag & x)", "take truth values"),
        ("y ~ (x - flag)**2", "I((...) ** 2)"),
        ("y ~ (x - flag - Sepal.Length)**2", "I((...) ** 2)"),
        ("y ~ (x - flag + 1)**2", "I((...) ** 2)"),
        ("y ~ (x + flag - 1)**2", "I((...) ** 2)"),
        ("y ~ (x - flag * Sepal.Length)**2", "I((...) ** 2)"),
        ("y ~ (-x + flag)**2", "I((...) ** 2)"),
        ("y ~ (x - flag) * (x - flag)", "I((a - b) * c)"),
        ("y ~ flag:(x - 1)", "I((a - b) * c)"),
        ("y ~ (x - flag) / Sepal.Length", "I((a - b) * c)"),
        ("y ~ (x + 1)^3", "I((...) ** 3)"),
        ("y ~ flag + (x >= 3)", "I(x > 0)"),
        ("y ~ x + (1 | flag)", "'y ~ x | group'"),
        ("y ~ 1/x", "I(1 / x)"),
        ("y - flag ~ x", "I(a - b)"),
        ("y ~ . - flga", "did you mean 'flag'"),
        ("y ~ log(Sepal.Length)", "Q('Sepal.Length')"),
        ("y ~ log(\u00b5g)", "Q('\u00b5g')"),
        ("y ~ factor(flag)", "use C()"),
        ("y ~ Q(2)", "Q('2')"),
        ("y ~ sin(x)", "np.sin"),
    ],
)
def test_a_slip_is_refused(formula, remedy):
    with pytest.raises(perpend.InputError, match=re.escape(remedy)):
        perpend.ols(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "column"),
    [
        ("y ~ I(flag ^ (x > 3))", [0, 1, 0, 0, 0, 1]),
        ("y ~ I((x > 2) & flag)", [0, 0, 0, 1, 1, 0]),
        ("y ~ I((flag & (x > 2)) == 0)", [1, 1, 1, 0, 0, 1]),
        ("y ~ np.where(x > 2, flag | (x == 3), 0)", [0, 0, 1, 1, 1, 0]),
        ("y ~ x - flag", DATA["x"]),
        ("y ~ log(Q('Sepal.Length'))", np.log(DATA["Sepal.Length"])),
        ("y ~ log(Q('\u00b5g'))", np.log(DATA["\u00b5g"])),
    ],
)
def test_its_neighbours_are_fitted(formula, column):
    expected = np.polyfit(column, DATA["y"], 1)[::-1]
    np.testing.assert_allclose(perpend.ols(formula, DATA).coef, expected)


@pytest.mark.parametrize("name", ["x", "e", "net income", "m\u00b2", "\u00b5g/L", "a>b&c", "if"])
def test_a_quoted_name_changes_nothing_else_in_its_term(name, tmp_path):
    x, longer, words = np.array(DATA["x"]), np.array(DATA["Sepal.Length"]), [name, "other"] * 3
    data = {"y": DATA["y"], name: x, f"{name} 2": longer, "g": words}
    for term, column in {
        f"`{name}`": x,
        f"exp(`{name}`)": np.exp(x),
        f"I(`{name} 2` / `{name}` + `{name}`)": longer / x + x,
        f"I(`{name}` * (g == '{name}'))": x * [1, 0, 1, 0, 1, 0],
    }.items():
        fit = perpend.ols(f"y ~ {term}", data)
        assert fit.names[1] == term.strip("`")
        np.testing.assert_allclose(fit.coef, np.polyfit(column, DATA["y"], 1)[::-1])
        fit.save(tmp_path / "model.json")
        np.testing.assert_allclose(perpend.load(tmp_path / "model.json").predict(data), fit.fitted)


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("(a + b + c)**2 - a:b", "a + b + c + a:c + b:c"),
        ("(a * b - a)**2", "b + b:a"),
        ("(a + b - b) * c - 1", "0 + a * c"),
        ("-1 + a * b - c", "0 + a * b"),
        ("(. - c - y)**2", "a * b"),
    ],
)
def test_terms_can_be_removed_in_and_around_products(terms, same):
    data = dict(zip("yabc", np.random.default_rng(0).normal(size=(4, 12)), strict=True))
    assert perpend.ols(f"y ~ {terms}", data).names == perpend.ols(f"y ~ {same}", data).names


@pytest.mark.parametrize(
    "term",
    [
        "I((flag | (x > 4)) > 0)",
        "I(0 == (flag ^ (x > 4)))",
        "I((((flag & (x > 2)) == 0) & (`Sepal.Length` > 1)) != 0)",
        "np.where((flag | (class == '`a|b`')) > 0, x, 0)",
    ],
)
def test_a_name_keeps_the_brackets_around_compared_logic(term):
    fit = perpend.ols(f"y ~ {term}", DATA | {"class": ["`a|b`", "c"] * 3})
    assert fit.names[1] == term
    assert fit.test(f"{term} = 0").statistic > 0


@pytest.mark.parametrize(
    "term", ["I(g * 2)", "C(2 * g)", "np.multiply(g, 2)", "I(g / x)", "I(g**2)"]
)
def test_text_is_not_multiplied(term):
    data = DATA | {"g": pd.Categorical(["1", "2"] * 3)}
    with pytest.raises(perpend.InputError, match="arithmetic on text"):
        perpend.ols(f"y ~ {term}", data)
    assert perpend.ols("y ~ C(g + '_' + g)", data).names[1].endswith("[T.2_2]")


def test_a_dot_of_one_column_has_powers():
    assert perpend.ols("y ~ .^2", {"y": DATA["y"], "x": DATA["x"]}).names == ("Intercept", "x")


@pytest.mark.parametrize("reader", ["pandas", "polars", "lazy", "dask", "arrow", "written twice"])
def test_a_dot_leaves_out_row_labels_whoever_read_them(tmp_path, reader):
    path = tmp_path / "rows.csv"
    table = pd.DataFrame({"y": [1, 3, 2, 5, 9], "x": [2, 1, 4, 4, 8]}, index=[0, 1, 3, 4, 9])
    table.to_csv(path)
    if reader == "written twice":
        pd.read_csv(path).to_csv(path)
    read = {"pandas": pd.read_csv, "polars": pl.read_csv, "lazy": pl.scan_csv, "dask": dd.read_csv}
    data = pa.table(table) if reader == "arrow" else read.get(reader, str)(path)
    fit = perpend.ols("y ~ .", data)
    assert fit.names == ("Intercept", "x")
    fit.save(tmp_path / "model.json")
    assert perpend.load(tmp_path / "model.json").names == fit.names
    if reader == "pandas":
        assert perpend.ols("y ~ . + `Unnamed: 0`", data).names[-1] == "Unnamed: 0"


def test_slips_around_a_formula_say_what_to_write(tmp_path):
    with pytest.raises(TypeError, match=re.escape("Cluster('x', 'flag')")):
        perpend.Cluster(["x", "flag"])
    path = tmp_path / "joined.csv"
    path.write_text("y,x\n1,1\n3,2\ny,x\n2,3\n5,4\n", encoding="utf-8")
    with pytest.raises(perpend.InputError, match=r"data row 2 .* repeats the header"):
        perpend.ols("y ~ x", path)
    with pytest.raises(TypeError, match="read the file first"):
        perpend.ols("y ~ x", DATA).predict(path)
