"""Keywords can name columns, and a string can hold any character."""

import keyword
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from support.formula_routes import check_term

X = np.array([0.5, 1.5, 2.5, 1.2, 2.2, 0.7, 1.9, 2.9])
Y = np.array([1.0, 3, 2, 6, 7, 13, 4, 5])


@pytest.mark.parametrize("word", keyword.kwlist)
def test_a_keyword_can_name_a_column(word, tmp_path):
    frame = pd.DataFrame({word: X})
    check_term(f"log(`{word}`)", np.log(X), frame, tmp_path)
    if word not in ("True", "False", "None"):
        assert check_term(f"log({word})", np.log(X), frame, tmp_path).names[1] == f"log({word})"
        check_term(f"I(2 - {word} * {word})", 2 - X * X, frame, tmp_path)
        fit = perpend.ols(f"log({word}) ~ .", frame.assign(y=Y))
        assert fit.names == ("Intercept", "y")


@pytest.mark.parametrize(
    "term",
    [
        "I([v if v not in (1, 9) and not v is None else 0 for v in x])",
        "I((lambda v, k=1.0: v * k)(x))",
        "I((lambda *v: v[0])(x))",
    ],
)
def test_keywords_keep_their_meaning_in_code(term):
    assert_allclose(perpend.ols(f"y ~ {term}", {"y": Y, "x": X}).coef, np.polyfit(X, Y, 1)[::-1])


@pytest.mark.parametrize(
    "level", ["(1, 2]", "[a", "a)", "}{", "a ~ b | c", "it's", 'a "b', "'\"", "`", "a\\", "5% in"]
)
def test_a_string_can_hold_any_character(level, tmp_path):
    frame = pd.DataFrame({"g": np.where(X > 2, level, "!")})
    check_term(f"I(g == {level!r})", X > 2, frame, tmp_path)
    check_term(f"{{g != {level!r}}}", X <= 2, frame, tmp_path)
    check_term(f"C(g, Treatment({level!r}))", X <= 2, frame, tmp_path)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(g == '(1, 2]')", X > 1),
        ("I(g >= '(1, 2]')", X > 1),
        ("C(g, Treatment('(1, 2]'))", X <= 1),
        ("C(g, contr.treatment(base='(1, 2]'))", X <= 1),
    ],
)
def test_intervals_are_named_by_their_text(term, expected, tmp_path):
    check_term(term, expected, pd.DataFrame({"g": pd.cut(np.minimum(X, 2), [0, 1, 2])}), tmp_path)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("x.shift(1)", lambda x: x.shift(1)),
        ("x.rolling(2).mean()", lambda x: x.rolling(2).mean()),
        ("(x - y).diff()", lambda x: (x - Y).diff()),
        ("x.fillna(0)", lambda x: x.fillna(0)),
    ],
)
def test_the_advice_for_a_pandas_method_works(term, expected):
    data = pd.DataFrame({"y": Y, "x": np.append(X[:-1], np.nan)})
    with pytest.raises(perpend.InputError, match="pass missing='drop'") as caught:
        perpend.ols(f"y ~ {term}", data)
    code, name = re.search(r"as in (.*), and write (\w+)", str(caught.value)).groups()
    exec(code, {"data": data})
    column = expected(data.x).dropna()
    fit = perpend.ols(f"y ~ {name}", data, missing="drop")
    assert_allclose(fit.coef, np.polyfit(column, Y[column.index], 1)[::-1])


def test_a_pandas_method_of_a_computed_value_is_explained():
    with pytest.raises(perpend.InputError, match="column of the table before the fit"):
        perpend.ols("y ~ I(log(x).shift(1))", {"y": Y, "x": X})
