"""Levels keep their order and meaning, however a table stores them or a formula names them."""

import uuid

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend._formula.resolved import label_columns

Y = [1.0, 3, 2, 6, 7, 11]
G = ["b", "b", "é", "é", "a", "a"]
MEANS = {"a": 9, "b": 2, "é": 4}
DECLARED = ["b", "é", "a"]
DICTIONARY = pa.DictionaryArray.from_arrays([0, 1, 2], DECLARED)


def in_pandas(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


@pytest.mark.parametrize("hold", [lambda array: array, in_pandas])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([4, 1, 2]),
        pa.array([0.5, None, 2.0]),
        pa.array([True, False, True]),
        pa.array(DECLARED),
        pa.array(DECLARED, pa.string_view()),
        DICTIONARY,
    ],
    ids=lambda values: str(values.type),
)
@pytest.mark.parametrize("formula", ["y ~ v", "y ~ C(v)"])
def test_runs_are_read_as_their_plain_form(formula, values, hold):
    runs = pa.RunEndEncodedArray.from_arrays([3, 5, 9], values)
    column = pa.chunked_array([runs.slice(1, 3), runs.slice(4, 0), runs.slice(4, 3)])
    plain = pa.concat_arrays([values.slice(run, 1) for run in (0, 0, 1, 1, 2, 2)])
    fit, expected = (
        perpend.ols(formula, {"y": Y, "v": v}, missing="drop") for v in (hold(column), plain)
    )
    assert fit.names == expected.names
    np.testing.assert_array_equal(fit.fitted, expected.fitted)


def test_runs_serve_as_response_weights_and_clusters():
    runs = pa.RunEndEncodedArray.from_arrays([2, 4, 6], [1, 5, 2])
    plain = pa.array([1, 1, 5, 5, 2, 2])
    fit, expected = (perpend.ols(Y, v, weights=v, cov=perpend.Cluster(v)) for v in (runs, plain))
    np.testing.assert_array_equal(fit.se, expected.se)


@pytest.mark.parametrize(
    "column",
    [
        narwhals.from_native(pd.Series(pd.Categorical(G, DECLARED)), series_only=True),
        narwhals.from_native(pl.Series(G, dtype=pl.Enum(DECLARED)), series_only=True),
        in_pandas(DICTIONARY.take([0, 0, 1, 1, 2, 2])),
    ],
)
def test_a_wrapped_category_keeps_its_declared_order(column):
    fit = perpend.ols("y ~ g", {"y": Y, "g": column})
    assert fit.names == ("Intercept", "g[T.é]", "g[T.a]")
    assert_allclose(fit.coef, [2, 2, 7])


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ I(g == 'é') + I('a' != g)"])
@pytest.mark.parametrize("order", [1, -1])
def test_text_and_its_bytes_are_one_level(formula, order, tmp_path):
    fitted, new = [G, [level.encode() for level in G]][::order]
    fit = perpend.ols(formula, {"y": Y, "g": fitted})
    fit.save(tmp_path / "model.json")
    for model in (fit, perpend.load(tmp_path / "model.json")):
        assert_allclose(model.predict({"g": new}), [MEANS[level] for level in G])


def test_a_number_equals_its_text_in_a_comparison():
    fit = perpend.ols("y ~ I(k == '7')", {"y": Y, "k": list("112277")})
    for new in ([7, 1], [7.0, 1.5], ["7", "1"]):
        assert_allclose(fit.predict({"k": new}), [9, 3])


@pytest.mark.parametrize(
    ("coding", "expected"),
    [
        ("Treatment(1)", {"": 2, "T.a": 7, "T.é": 2}),
        ("Treatment(reference=-1)", {"": 4, "T.a": 5, "T.b": -2}),
        ("Sum(omit='a')", {"": 5, "S.b": -3, "S.é": -1}),
        ("Sum(1)", {"": 5, "S.a": 4, "S.é": -1}),
    ],
)
def test_patsy_chooses_the_level_without_a_column(coding, expected, tmp_path):
    fit = perpend.ols(f"y ~ C(g, {coding})", {"y": Y, "g": G})
    assert [name.partition("[")[2][:-1] for name in fit.names] == list(expected)
    assert_allclose(fit.coef, list(expected.values()))
    fit.save(tmp_path / "model.json")
    predicted = perpend.load(tmp_path / "model.json").predict({"g": list(MEANS)})
    assert_allclose(predicted, list(MEANS.values()))


@pytest.mark.parametrize("levels", [[2, 2, 3, 3, 4, 4], list("112233")])
def test_a_position_is_not_guessed_among_numbers(levels):
    with pytest.raises(perpend.InputError, match="write the level itself"):
        perpend.ols("y ~ C(g, Treatment(1))", {"y": Y, "g": levels})


def test_a_position_counts_declared_levels_without_rows():
    data = {"y": Y, "g": pd.Categorical(G, ["unused", *DECLARED])}
    assert_allclose(perpend.ols("y ~ C(g, Treatment(1))", data).coef, [2, 2, 7])


def test_a_level_that_is_listed_twice_is_one_level():
    fit = perpend.ols("y ~ C(g, levels=['b', 'é', 'b', 'a'])", {"y": Y, "g": G})
    assert_allclose(fit.coef, [2, 2, 7])


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow has had UUIDs since version 18")
def test_uuids_are_labels(tmp_path):
    keys = [uuid.UUID(int=DECLARED.index(level)) for level in G]
    table = pa.table({"y": Y, "g": pa.array([key.bytes for key in keys], pa.uuid())})
    pq.write_table(table, tmp_path / "rows.parquet")
    for data in (table, tmp_path / "rows.parquet"):
        fit = perpend.ols("y ~ g", data)
        assert_allclose(fit.coef, [2, 2, 7])
        assert_allclose(fit.predict({"g": str(keys[-1])}), [9])


@pytest.mark.parametrize("term", ["I(1 < y < 5)", "I(g in ['a', 'b'])", "max(y, 2)"])
def test_logic_for_single_values_gets_the_spelling_for_columns(term):
    with pytest.raises(perpend.InputError, match=r"\(a > 1\) & \(a < 2\).*np.isin"):
        perpend.ols(f"y ~ {term}", {"y": Y, "g": G})


def test_an_unseen_level_gets_the_nearest_one_suggested():
    fit = perpend.ols("y ~ g", {"y": [1.0, 2, 4, 3], "g": ["IBM", "Goodyear"] * 2})
    with pytest.raises(perpend.InputError, match=r"'ibm' in row 0.*Did you mean 'IBM'"):
        fit.predict({"g": "ibm"})


def test_label_columns_are_those_that_stand_alone_in_a_category() -> None:
    formula = "y ~ C(a) + C(`b c`, Sum):x + C(d + 1) + I(e == '1') + f"
    assert label_columns(formula, ["y", "a", "b c", "d", "e", "f", "x"], (), {}) == {"a", "b c"}


CODES = np.array([1001, 1003, 48201] * 3)
OUTCOME = [1, 5, 9, 2, 7, 8, 4, 4, 12]
SPELLINGS = {
    "integers": CODES,
    "floats": CODES * 1.0,
    "text": [str(code) for code in CODES],
    "padded": [f"{code:05}" for code in CODES],
    "decimals": [f"{code}.0" for code in CODES],
}


@pytest.mark.parametrize("numbers", ["integers", "floats"])
@pytest.mark.parametrize("text", ["text", "padded", "decimals"])
@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ 1 | g", "y ~ 1"])
def test_a_number_and_its_text_are_one_level_in_new_rows(formula, text, numbers):
    for fitted, new in (text, numbers), (numbers, text):
        data = {"y": OUTCOME, "g": SPELLINGS[fitted]}
        is_grouped = formula == "y ~ 1"
        fit = perpend.ols_by(formula, data, by="g") if is_grouped else perpend.ols(formula, data)
        assert_allclose(fit.predict({"g": SPELLINGS[new][:3]}), [7 / 3, 16 / 3, 29 / 3])


@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ 1 | g"])
@pytest.mark.parametrize(
    ("levels", "new"),
    [
        (["07", "007", "a"], 7),
        (["07", "8", "a"], "7"),
        ([7, 8, 9], "7.5"),
        ([2**53, 8, 9], f"{2**53 + 1}.0"),
    ],
)
def test_a_level_is_not_guessed_from_its_value(formula, levels, new):
    fit = perpend.ols(formula, {"y": OUTCOME, "g": levels * 3})
    with pytest.raises(perpend.InputError, match="has the level"):
        fit.predict({"g": [new]})


def test_a_comparison_with_padded_text_holds_for_its_number():
    fit = perpend.ols("y ~ I(g == '01003')", {"y": OUTCOME, "g": SPELLINGS["padded"]})
    assert_allclose(fit.predict({"g": CODES[:3]}), [6, 16 / 3, 6])
