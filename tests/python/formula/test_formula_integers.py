"""Integers beyond 2**53 are added, subtracted and compared as Python's own are."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import perpend
from support.formula_routes import ROUTES, check_term

START = 1_700_000_000_000_000_000
RNG = np.random.default_rng(3)
A = [START + int(k) for k in RNG.integers(0, 500, 14)]
B = [a + int(k) for a, k in zip(A, RNG.integers(-60, 90, 14), strict=True)]
GAPS = np.array([b - a for a, b in zip(A, B, strict=True)], dtype=float)
Y = RNG.normal(size=14)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["int64", "uint64", "Int64", "UInt64", "int64[pyarrow]"])
def test_a_difference_is_exact_on_every_route(route, kind, tmp_path):
    frame, gaps = pd.DataFrame({"a": A, "b": B}, dtype=kind), GAPS.copy()
    if kind not in ("int64", "uint64"):
        frame.loc[7, "a"], gaps[7] = None, np.nan
    check_term("I(b - a)", gaps, frame, tmp_path, route)
    check_term("center(b - a)", gaps - np.nanmean(gaps), frame, tmp_path, route)


@pytest.mark.parametrize(
    ("term", "exact"),
    [
        ("I((b - a) / 1e9)", lambda a, b: (b - a) / 1e9),
        ("I(a - 1700000000000000001)", lambda a, b: a - START - 1),
        ("I(-a + 1.7e18)", lambda a, b: START - a),
        ("I(a + 1 - b)", lambda a, b: a + 1 - b),
        ("I(b + b + b + b + b + b - a - a - a - a - a - a)", lambda a, b: 6 * (b - a)),
        ("I(a + a + a + a + a + a - 10200000000000000000)", lambda a, b: 6 * (a - START)),
        ("I(b > a)", lambda a, b: b > a),
        ("I(a <= 1700000000000000200)", lambda a, b: a <= START + 200),
        (f"I(a == {A[2]})", lambda a, b: a == A[2]),
        (f"I(a == '{A[2]}')", lambda a, b: a == A[2]),
        ("I(np.maximum(a, b) - a)", lambda a, b: max(a, b) - a),
        ("I(np.where(b > a, a, b) - a)", lambda a, b: min(a, b) - a),
        ("I(a % 7)", lambda a, b: a % 7),
        ("I(a // 10 - b // 10)", lambda a, b: a // 10 - b // 10),
        ("abs(b - a)", lambda a, b: abs(b - a)),
    ],
)
def test_terms_agree_with_python(term, exact, tmp_path):
    check_term(term, list(map(exact, A, B)), pd.DataFrame({"a": A, "b": B}), tmp_path)


def test_the_ends_of_the_types_do_not_overflow(tmp_path):
    low, high = [-(2**63) + k for k in range(5)], [2**64 - 1 - k * k for k in range(5)]
    frame = pd.DataFrame({"a": np.array(low), "b": np.array(high, dtype=np.uint64)})
    expected = [b - a - 3 * 2**63 for a, b in zip(low, high, strict=True)]
    check_term(f"I(b - a - {3 * 2**63})", expected, frame, tmp_path)


@pytest.mark.parametrize(
    "column",
    [
        [None, *A[1:]],
        [np.nan, *A[1:]],
        [None, *map(str, A[1:])],
        np.ma.MaskedArray(A, np.arange(14) == 0),
        pl.Series([None, *A[1:]], dtype=pl.Int128),
    ],
)
def test_other_columns_with_gaps_keep_their_digits(column):
    fit = perpend.ols("y ~ I(b - a)", {"y": Y, "a": column, "b": B}, missing="drop")
    assert_allclose(fit.coef, np.polyfit(GAPS[1:], Y[1:], 1)[::-1])


@pytest.mark.parametrize("first", ["a.min()", "np.min(a)", "least"])
def test_the_least_value_is_exact(first):
    least = np.int64(min(A))
    fit = perpend.ols(f"y ~ I(a - {first})", {"y": Y, "a": A})
    assert_allclose(fit.coef, np.polyfit([a - int(least) for a in A], Y, 1)[::-1])


def test_folds_learn_from_exact_differences():
    data = pd.DataFrame({"y": Y, "a": pd.array(A, "Int64"), "b": B, "gap": GAPS})
    fit = pickle.loads(pickle.dumps(perpend.ols("y ~ bs(b - a, df=4)", data)))
    plain = perpend.ols("y ~ bs(gap, df=4)", data)
    assert str(fit.cross_validate()) == str(plain.cross_validate())


@pytest.mark.parametrize("kind", ["unordered", "ordered", "text"])
@pytest.mark.parametrize("term", ["g == b", "b != g", "g < b", "b + 0 <= g"])
def test_a_category_of_large_integers_is_compared_exactly(term, kind):
    g, b = 2**60 + np.array([[0, 1, 2, 2, 1, 0], [1, 1, 0, 2, 2, 0]])
    labels = pd.Categorical(g.astype(str) if kind == "text" else g, ordered=kind == "ordered")
    data = {"y": eval(term, {"g": g, "b": b}) * 1.0, "g": labels, "b": b}
    np.testing.assert_allclose(perpend.ols(f"y ~ 0 + I({term})", data).fitted, data["y"])


def test_a_category_of_large_integers_is_subtracted_exactly():
    data = {"y": [0, 1, 2], "g": pd.Categorical(2**60 + np.arange(3)), "b": [2**60] * 3}
    np.testing.assert_allclose(perpend.ols("y ~ 0 + I(g - b)", data).coef, [1])
