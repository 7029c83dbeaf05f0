"""Formulas never misread their data, at the fit or at a prediction."""

import copy
import json
import pickle
import sys
from collections import ChainMap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from perpend._base.errors import InputError
from perpend._formula.saved import load as load_encoding
from support.design_matrix import coefficients, dense
from support.observing import observe

X = np.arange(1.0, 7)
Z = np.array([0, 1, 0, 1, 1, 0])
DATA = {"x": X, "y": np.array([1.0, 3, 2, 5, 4, 6]), "z": Z, "g": list("aabbcc")}
TABLES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def read(formula, data=DATA, **options):
    caller = sys._getframe(1)
    return observe(formula, data, context=ChainMap(caller.f_locals, caller.f_globals), **options)


def test_integers_are_converted_before_they_are_multiplied():
    data = {"x": np.arange(1, 7, dtype=np.int32) * 20000, "y": [1, 3, 2, 5, 7, 12]}
    assert coefficients(read("y ~ x + I(x**2)", data))[2] == pytest.approx(1.2054e-9, rel=1e-4)
    product = dense(read("y ~ x:k", {**data, "k": data["x"]}))[:, 1]
    np.testing.assert_array_equal(product, (X * 20000) ** 2)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((x > 1) + (x > 2))", [0, 1, 2, 2, 2, 2]),
        ("I(~b & (x > 1))", [0, 0, 1, 0, 0, 1]),
        ("exp(x > 0)", [np.e] * 6),
        ("exp(b)", np.exp(Z)),
        ("exp10(x)", 10**X),
        ("I(t == '1')", Z),
        ("I(t + 1)", Z + 1),
        ("np.where(g == 'a', x, 0)", [1, 2, 0, 0, 0, 0]),
        ("scale(x * 1e160)", (X - 3.5) / np.sqrt(3.5)),
        ("log(log)", np.log(X)),
        ("np.nan_to_num(gap)", [0, 2, 3, 4, 5, 6]),
    ],
)
def test_expressions_mean_what_they_say(term, expected):
    data = {**DATA, "b": Z > 0, "t": Z.astype(str), "log": X, "gap": [None, 2, 3, 4, 5, 6]}
    np.testing.assert_allclose(dense(read(f"y ~ {term}", data))[:, 1], expected, rtol=1e-15)


def test_the_order_of_knots_does_not_matter():
    designs = [dense(read(f"y ~ bs(x, knots={knots})")) for knots in ([2, 4], [4, 2])]
    np.testing.assert_array_equal(*designs)


@pytest.mark.parametrize("table", TABLES)
def test_state_and_levels_come_from_the_used_rows(table):
    data = table({**DATA, "x": [1, 2, None, 4, 5, 6], "y": [None, None, 2, 5, 4, 6]})
    observed = read("y ~ center(x) + g + I(x > 4)", data, missing="drop")
    assert observed.encoding.names == ("Intercept", "center(x)", "g[T.c]", "I(x > 4)")
    assert dense(observed)[:, 1].tolist() == [-1, 0, 1]
    with pytest.raises(InputError, match=r"'x' is missing .* in row 2"):
        read("z ~ I(x > 4)", data)


def test_a_repeated_index_loses_only_the_incomplete_row():
    data = pd.DataFrame({**DATA, "x": [1, np.nan, 3, 4, 5, 6]}, index=[0, 0, 0, 1, 1, 1])
    assert read("y ~ x + C(g)", data, missing="drop").used.tolist() == [0, 2, 3, 4, 5]


@pytest.mark.parametrize("term", ["log(x)", "center(log(x))", "bs(log(x), df=4)", "C(np.sqrt(x))"])
def test_an_undefined_term_names_its_row_and_value(term):
    data = {**DATA, "x": [np.nan, 2, 3, -4, 5, 6]}
    with pytest.raises(InputError, match=r"the term .*\(x\).* in row 3, where x = -4"):
        read(f"y ~ {term}", data, missing="drop")


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(list("aabbcc"), list("zcba")),
        pl.Series(list("aabbcc"), dtype=pl.Enum(list("zcba"))),
        pa.DictionaryArray.from_arrays([3, 3, 2, 2, 1, 1], list("zcba")),
    ],
)
def test_a_declared_order_is_kept_without_its_empty_levels(column):
    observed = read("y ~ g", {**DATA, "g": column})
    assert observed.encoding.names == ("Intercept", "g[T.b]", "g[T.a]")
    assert dense(observed)[:, 2].tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "texts", ["1 2 oops 4 5 6", "1 1 NA NA NA NA", "1 2 2,5 3,5 4,5 5,5", "1 2 low low low low"]
)
def test_numbers_with_a_stray_word_never_become_categories(table, texts):
    data = table({**DATA, "x": texts.split()})
    with pytest.raises(InputError, match=f"'x' holds '{texts.split()[2]}' in row 2"):
        read("y ~ x", data)
    assert len(read("y ~ C(x)", data).encoding.names) == len(set(texts.split()))


@pytest.mark.parametrize("table", TABLES)
def test_prediction_reuses_the_encoding_on_any_table(table):
    observed = read("y ~ x + z", pd.DataFrame(DATA))
    design = dense(observed.encoding.encode(table({"z": [1], "x": [10]})))
    assert design @ coefficients(observed) == pytest.approx([9.4808], abs=5e-5)

    encoding = read("y ~ center(x) + g").encoding
    new = encoding.encode(table({"g": ["c", None, "a"], "x": [4.5, 1, None]}))
    assert (new.n_rows, new.used.tolist(), dense(new).tolist()) == (3, [0], [[1, 1, 0, 1]])
    assert dense(encoding.encode(table({"g": [None], "x": [1]}))).shape == (0, 4)
    with pytest.raises(InputError, match="level 'd' in row 1"):
        encoding.encode(table({"g": ["a", "d"], "x": [1, 2]}))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X", "did you mean 'x'"),
        ("y ~ id", "no column 'id'"),
        ("y ~ log(zz)", "did you mean 'z'"),
        ("y ~ centre(x)", "did you mean 'center'"),
        ("y ~ lag(x)", "shift the column"),
        ("x + z", "needs a response"),
        ("y ~ (x", "cannot be read"),
        ("y ~ I(x +)", "cannot be read"),
        ("y ~ (x | g)", "cannot be read"),
        ("y ~ 2 * x", "constant"),
        ("y ~ 0", "nothing to fit"),
        ("g ~ x", "'g' holds 'a'"),
        ("C(z) ~ x", "is a category"),
        ("y + z ~ x", "ols_many"),
        ("y ~ I(x[1:])", "5 values for 6 rows"),
        ("y ~ poly(x, 6)", "distinct values"),
        ("y ~ C(g, levels=['a', 'b'])", "level 'c' in row 4"),
        ("y ~ C(g, Treatment('d'))", "does not suit"),
        ("y ~ poly(x, 1000000000)", "1,000,000,000 columns"),
        ("y ~ x" + " + x" * 30000, "characters"),
        (f"y ~ ({'+'.join(f'a{i}' for i in range(30))})**20", "20,000 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        observe(formula, DATA)


def test_a_design_too_large_is_refused_with_its_term_and_size():
    rows = np.arange(90_000)
    data = {"y": rows, "id": rows, "a": rows // 300, "b": rows % 300}
    with pytest.raises(InputError, match=r"'C\(id\)' makes 89,999 columns"):
        read("y ~ C(id)", data)
    with pytest.raises(InputError, match=r"'C\(a\):C\(b\)' makes 89,401 columns"):
        read("y ~ C(a) * C(b)", data)


@pytest.mark.parametrize("term", ["I(x - x.mean())", "np.cumsum(x)", "trim(x)", "C(halves(x))"])
def test_a_term_that_mixes_rows_fits_but_never_predicts(term):
    def trim(x):
        return np.minimum(x, np.quantile(x, 0.9))

    def halves(x):
        return x > np.median(x)

    observed = read(f"y ~ {term}")
    assert dense(observed).shape == (6, 2)
    with pytest.raises(InputError, match="depends on the rest"):
        observed.encoding.encode({"x": 2})


def test_the_callers_vectors_and_functions_are_found_and_leave_the_data_alone():
    def clipped(x):
        x[x > 3] = 3
        return x

    outside, power = X**2, 3
    observed = read("y ~ clipped(x) + outside + I(x**power)")
    expected = np.column_stack([np.minimum(X, 3), outside, X**power])
    np.testing.assert_array_equal(dense(observed)[:, 1:], expected)
    assert X[-1] == 6
    assert dense(observed.encoding.encode({"x": 4, "outside": 7})).tolist() == [[1, 3, 7, 64]]
    with pytest.raises(InputError, match="no column 'outside'"):
        observed.encoding.encode(DATA)


@pytest.mark.parametrize(
    "edit",
    [
        "del bend",
        "def bend(x): return x**3",
        "def inner(x): return -x",
        "SHIFT[0] = 5",
        "SHIFT = [2]",
    ],
)
def test_an_edited_function_gives_the_same_prediction_or_an_error(edit, tmp_path, monkeypatch):
    source = "SHIFT = [1]\ndef inner(x): return x + SHIFT[0]\ndef bend(x): return inner(x)**2\n"
    (tmp_path / "bending.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "bending", raising=False)
    module = __import__("bending")
    encodings = [
        observe("y ~ bend(x)", DATA, context=vars(module)).encoding,
        read("y ~ module.bend(x)").encoding,
    ]
    pickles = [pickle.dumps(encoding) for encoding in encodings]
    for pickled in pickles:
        assert dense(pickle.loads(pickled).encode({"x": 3})).tolist() == [[1, 16]]
    exec(edit, vars(module))
    for encoding in [*encodings, *map(pickle.loads, pickles)]:
        try:
            assert dense(encoding.encode({"x": 3})).tolist() == [[1, 16]]
        except InputError as error:
            assert "the formula uses" in str(error)


@pytest.mark.parametrize(
    "term", ["own(x)", "I(x * k)", "x.clip(2)", "np.cumsum(x)", "I(x[::-1])", "{(lambda v: v)(x)}"]
)
def test_other_code_is_not_saved(term):
    encoding = observe(f"y ~ {term}", DATA, context={"own": np.cos, "k": 2}).encoding
    with pytest.raises(InputError, match="cannot be in a saved model"):
        encoding.to_dict()


@pytest.mark.parametrize(
    "code", ["open('f', 'w')", "np.save('f', x)", "x.tofile('f')", "I(np).save", "I(_call_)"]
)
def test_other_code_is_not_loaded(code):
    saved = json.dumps(read("y ~ log(x)").encoding.to_dict()).replace("log(x)", code)
    with pytest.raises(InputError, match="cannot be in a saved model"):
        load_encoding(json.loads(saved))


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def test_a_damaged_dict_raises_only_input_errors():
    saved = read("y ~ scale(x):C(g, Sum) + poly(x, 2) + g + z").encoding.to_dict()
    refused = 0
    for path in places([saved]):
        for junk in (None, "x", -1, True, [], {}, [[]], {"array": 1}) if path else ():
            damaged = node = [copy.deepcopy(saved)]
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = junk
            try:
                load_encoding(damaged[0]).encode(DATA, response=True)
            except InputError:
                refused += 1
    assert refused > 500


def test_levels_of_any_type_survive_saving():
    data = {**DATA, "bin": pd.cut(X, 2), "half": X // 4 / 2, "b": Z > 0, "t": Z.astype(str)}
    observed = read("y ~ bin + C(half) + C(b) + C(t) + C(z)", data)
    loaded = load_encoding(json.loads(json.dumps(observed.encoding.to_dict(), allow_nan=False)))
    np.testing.assert_array_equal(dense(loaded.encode(data)), dense(observed))


def test_a_lost_state_is_not_learnt_again_from_new_rows():
    saved = read("y ~ bs(x, df=4)").encoding.to_dict()
    saved["states"][0][2] = {"dict": []}
    with pytest.raises(InputError, match="lacks the state"):
        load_encoding(saved).encode(DATA)
