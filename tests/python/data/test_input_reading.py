"""Arrays and tables are read as the numbers they hold, or refused with the place and a remedy."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from perpend._base.errors import InputError
from perpend._data.columns import read_numbers
from perpend._formula.saved import load as load_encoding
from support.design_matrix import coefficients, dense
from support.observing import observe

X = np.arange(1.0, 7)
Y = np.array([1.0, 3, 2, 5, 4, 6])
Z = np.array([0.0, 1, 0, 1, 1, 0])
G = ["b", "a", "b", "c", "a", "c"]
TABLES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def odd_strides(values):
    records = np.zeros(len(values), dtype="u1,f8")
    records["f1"] = values
    return records["f1"]


def decimals(values):
    return [Decimal(int(value)) for value in values]


def texts(values):
    return [f" {value}" for value in values]


FORMS = [
    *(lambda v, t=t: v.astype(t) for t in ("f2", "f4", ">f8", ">i4", "u1", "g", object, str)),
    *(lambda v, t=t: pd.Series(v).astype(t) for t in ("Int64", "Float32", "int64[pyarrow]", "O")),
    *(lambda v, f=f: f(decimals(v)) for f in (list, pd.Series, pl.Series, pa.array)),
    *(lambda v, f=f: f(texts(v)) for f in (list, pd.Series, pl.Series, pa.array)),
    *(list, tuple, odd_strides, np.ma.array, pl.Series, pa.array, pd.Index),
    lambda v: v[:, None],
    lambda v: v[:, None].astype(object),
    lambda v: v[::-1].copy()[::-1],
    lambda v: np.frombuffer(v.tobytes()),
    lambda v: pl.Series(v).cast(pl.Int128),
    lambda v: pa.chunked_array([v[:2], v[2:]]),
    lambda v: pd.DataFrame({"v": v}),
]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_numbers_reads_as_float64_does(form):
    observed = observe(form(X), form(Y), weights=form(X))
    np.testing.assert_array_equal(dense(observed)[:, 1], X)
    np.testing.assert_array_equal(observed.response, Y)
    np.testing.assert_array_equal(observed.weights, X)


@pytest.mark.parametrize("table", TABLES)
def test_booleans_with_a_null_are_numbers(table):
    data = table({"b": [True, None, False, True, True, False], "y": Y})
    for observed in (observe(data, "y", missing="drop"), observe("y ~ b", data, missing="drop")):
        assert dense(observed)[:, 1].tolist() == [1, 0, 1, 1, 0]


def test_arrays_are_not_copied():
    matrix = np.asfortranarray(np.column_stack([X, Z]), dtype=np.float32)
    assert np.shares_memory(observe(matrix, Y).column_groups[0], matrix)
    bare = observe(matrix, np.column_stack([Y, Y]), intercept=False, several=True)
    assert (bare.encoding.names, bare.response.shape) == (("x0", "x1"), (6, 2))


@pytest.mark.parametrize("role", ["y", "weights", "groups", "later", "dict"])
def test_a_different_index_is_never_paired_by_position(role):
    table, other = pd.DataFrame({"x": X}), pd.Series(Y)[::-1]
    calls = {
        "y": lambda: observe(table, other),
        "weights": lambda: observe(X, pd.Series(Y), weights=other),
        "groups": lambda: observe("x ~ 1", table, groups=[other]),
        "later": lambda: observe(table["x"], Y).grouping(other),
        "dict": lambda: observe("y ~ x", {"x": table["x"], "y": other}),
    }
    with pytest.raises(InputError, match="index"):
        calls[role]()


def test_a_masked_entry_is_missing():
    y = np.ma.masked_equal([1, 3, 2, 5, 4, -999], -999)
    assert "'y' is missing (NaN or null) in row 5" in str(observe(X, y).bad_cell(5, 2))
    assert coefficients(observe(X, y, missing="drop"))[1] == pytest.approx(0.8)


def test_a_bad_cell_is_named_with_its_kind():
    matrix = np.column_stack([X, [0, 1, np.inf, 1, np.nan, 0]])
    observed = observe(matrix, Y, names=["a", "b"], weights=-X)
    assert "'b' is infinite in row 2" in str(observed.bad_cell(2, 2))
    assert "'b' is missing (NaN or null) in row 4" in str(observed.bad_cell(4, 2))
    assert "weights is negative (-2) in row 1" in str(observed.bad_cell(1, 4))
    crossed = observe("y ~ x:b:g", {"y": Y, "x": X, "b": matrix[:, 1], "g": G})
    assert "'b' is infinite in row 2" in str(crossed.bad_cell(2, 3))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X + 1j, Y), {}, "complex"),
        ((np.array(list(X + 1j), dtype=object), Y), {}, "complex"),
        ((np.empty((0, 2)), np.empty(0)), {}, "no rows"),
        ((X[:, None], Y[:5]), {}, "y has 5 rows"),
        ((X[:, None], Y), {"weights": X[:5]}, "weights has 5 rows"),
        (([[1, 2], [3]], [1, 2]), {}, "different lengths"),
        ((np.ones((6, 1, 1)), Y), {}, "shape"),
        ((X, np.ones((6, 2))), {}, "one column"),
        ((pd.DataFrame(np.ones((6, 2)), columns=["a", "a"]), Y), {}, "2 columns named 'a'"),
        ((np.ones((6, 2)), Y), {"names": ["a", "a"]}, "2 columns named 'a'"),
        ((X, Y), {"names": ["a", "b"]}, "names has 2"),
        ((X, Y * np.nan), {"missing": "drop"}, "all 6 rows"),
        (({"g": G}, Y), {}, "'g' holds 'b' in row 0.*formula"),
        (({"g": pd.Categorical(X)}, Y), {}, "'g' is categorical.*formula"),
        (({"height": X, "y": Y}, "y"), {"weights": "Hieght"}, "did you mean 'height'"),
        (("y ~ x", {"x": X, "y": Y}), {"intercept": False}, "0 \\+"),
        (("y ~ x", {"x": X, "y": Y}), {"names": ["a"]}, "names"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        observe(*arguments, **options)


@pytest.mark.parametrize(
    "arguments", [(None, Y), (X, None), ({"x": 1}, Y), ("y ~ x", X), (pl.LazyFrame({"x": X}), Y)]
)
def test_the_wrong_kind_of_object_is_a_type_error(arguments):
    with pytest.raises(TypeError):
        observe(*arguments)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("start", [datetime.datetime(2020, 1, 1), datetime.timedelta(0)])
def test_times_are_refused_as_numbers_and_accepted_as_categories(table, start):
    data = table({"t": [start + datetime.timedelta(days=day) for day in Z], "y": Y})
    for arguments in [(data, "y"), ("y ~ t", data), ("t ~ y", data)]:
        with pytest.raises(InputError, match="'t' holds dates"):
            observe(*arguments)
    encoding = load_encoding(observe("y ~ C(t)", data).encoding.to_dict())
    np.testing.assert_array_equal(dense(encoding.encode(data))[:, 1], Z)


@pytest.mark.parametrize("table", TABLES)
def test_all_inputs_share_one_row_mask(table):
    columns = {
        "x": [None, 2, 3, 4, 5, 6],
        "y": np.where(X == 2, np.nan, Y),
        "w": [1, 1, None, 0, 1, 1],
    }
    data = table({**columns, "g": ["a", "b", "b", "d", None, "c"]})
    for arguments in [(data, "y"), ("y ~ .", data)]:
        observed = observe(*arguments, weights="w", groups=["g"], missing="drop")
        assert observed.encoding.names == ("Intercept", "x")
        assert observed.used.tolist() == [3, 5]
        assert dict(observed.dropped) == {"x": 1, "y": 1, "w": 1, "g": 1}
        (group,) = observed.groupings["clusters"]
        assert [group.labels[code] for code in group.codes[[3, 5]]] == ["d", "c"]


@pytest.mark.parametrize("vector", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("levels", [(-3, 0, 5), (2**60, 2**60 + 1, 2**62), (0.5, 1.0, 2.5), "abc"])
def test_groups_are_numbered_in_sorted_order(vector, levels):
    codes = [2, 0, 1, 1, 2, 0]
    group = observe(X, Y).grouping(vector([levels[code] for code in codes]))
    assert (group.codes.tolist(), list(group.labels)) == (codes, list(levels))
    assert group.codes.dtype == np.int32


def test_labels_chosen_later_are_those_of_the_table_at_the_fit():
    frame = pd.DataFrame({"x": X, "y": Y, "g": G, "h": [*G[:5], None]}, index=list("uvwxyz"))
    arrays = {"x": X, "y": Y, "g": np.array(G)}
    fits = [observe("y ~ x", frame), observe("y ~ x", arrays)]
    frame.loc["u", "g"] = "c"
    frame["h"] = G
    arrays["g"].sort()
    for observed in fits:
        assert observed.grouping("g").codes.tolist() == [1, 0, 1, 2, 0, 2]
    with pytest.raises(InputError, match="'h' is missing in row 5"):
        fits[0].grouping("h")
    copy = pickle.loads(pickle.dumps(fits[0]))
    assert (copy.row_labels([1, 5]), fits[1].row_labels([1])) == (["v", "z"], ["1"])
    with pytest.raises(InputError, match="as a vector"):
        copy.grouping("g")


def test_new_rows_are_matched_by_name_or_position():
    encoding = load_encoding(observe({"x": X, "z": Z}, Y).encoding.to_dict())
    record = {"z": 1, "other": "text", "x": 10}
    for new in (record, [record], pd.Series(record), pl.DataFrame([record]), [10, 1], [[10, 1]]):
        assert dense(encoding.encode(new)).tolist() == [[1, 10, 1]]
    assert encoding.encode([[1, np.nan], [2, 0]]).used.tolist() == [1]
    assert encoding.encode({**record, "y": 4}, response=True).response.tolist() == [4]
    assert encoding.encode([[1, 0], [2, 0]], weights=3).weights.tolist() == [3, 3]
    with pytest.raises(InputError, match="pass y as well"):
        encoding.encode(record, response=True)
    with pytest.raises(InputError, match="no column 'z'"):
        encoding.encode({"x": X})
    with pytest.raises(InputError, match="has 2 columns"):
        encoding.encode(np.ones((2, 3)))


def test_several_responses_keep_their_names():
    data = pd.DataFrame({"x": X, "y": Y, "z": Z})
    for arguments in [(data, ["y", "z"]), (data[["x"]], data[["y", "z"]]), ("y + z ~ .", data)]:
        observed = observe(*arguments, several=True)
        assert observed.encoding.names == ("Intercept", "x")
        assert observed.encoding.response_names == ("y", "z")
        for rows in (observed, observed.encoding.encode(data, response=True)):
            np.testing.assert_array_equal(rows.response, np.column_stack([Y, Z]))


def test_the_array_path_imports_no_table_library():
    script = (
        "import sys, perpend; "
        "perpend.ols([1, 2, 4], [3, 4, 4], cov=perpend.Cluster([*'aab'])).predict({'x0': 1}); "
        "sys.exit(any(name in sys.modules for name in ('pandas', 'formulaic', 'narwhals')))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("rare", [None, "b", "rare"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_level_in_one_row_of_a_long_column_is_found(rare, dtype):
    labels = ["b", "a"] * 10_000
    labels[1] = rare
    rows = np.arange(len(labels))
    (group,) = observe(
        rows, rows, groups=[pl.Series(labels, dtype=dtype)], missing="drop"
    ).groupings["clusters"]
    assert [group.labels[code] if code >= 0 else None for code in group.codes] == labels


@pytest.mark.parametrize(
    "kind", ["bool", "int8", "uint16", "int64", "halffloat", "float", "double"]
)
@pytest.mark.parametrize("gap", [1, None])
def test_arrow_columns_are_read_at_any_offset(kind, gap):
    values = [1, 0, 0, gap, 1, 1, 0, 1, 0, 0, gap, 1]
    array = pa.array(values, pa.float32()).cast(kind)
    for start, stop in ((0, 12), (3, 11), (9, 12), (5, 5)):
        part = array[start:stop]
        for column in (part, pa.chunked_array([part]), pa.chunked_array([part[:1], part[1:]])):
            found = read_numbers(column, "x")
            np.testing.assert_array_equal(found, np.array(values[start:stop], float))


class ForeignTable:
    """A table of a library that only narwhals knows, whose columns Arrow holds."""

    def __init__(self, columns):
        self.table = pa.table(columns)
        self._native_frame = self.native = self

    def _with_version(self, version):
        return self

    def __narwhals_dataframe__(self):
        return self

    def __narwhals_namespace__(self):
        return None

    def to_arrow(self):
        return self.table


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, ForeignTable])
def test_any_eager_table_of_narwhals_is_read(make):
    native = make({"y": Y, "x": X, "g": G})
    table = native if make is ForeignTable else narwhals.from_native(native)
    observed = observe("y ~ x + g", table)
    expected = np.column_stack([np.ones(6), X, np.equal(G, "b"), np.equal(G, "c")])
    np.testing.assert_array_equal(dense(observed), expected)
    np.testing.assert_array_equal(dense(observed.encoding.encode(table)), expected)


def test_a_lazy_table_of_narwhals_is_refused():
    with pytest.raises(TypeError, match="collect it"):
        observe("y ~ x", narwhals.from_native(pl.LazyFrame({"y": Y, "x": X})))


def test_integers_of_128_bits_are_labels():
    table = pl.DataFrame({"y": Y, "k": pl.Series([2**70 + 1, 2**70] * 3, dtype=pl.Int128)})
    assert dense(observe("y ~ C(k)", table))[:, 1].tolist() == [1, 0] * 3


def test_narwhals_does_not_hide_a_pandas_index():
    table = pd.DataFrame({"y": Y, "x": X})
    with pytest.raises(InputError, match="pandas index"):
        observe(table[["x"]], narwhals.from_native(table[::-1])["y"])


@pytest.mark.parametrize("kind", [pa.decimal32, pa.decimal64, pa.decimal256])
def test_arrow_decimals_of_every_width_are_numbers(kind):
    column = pa.chunked_array([[Decimal("1.25")], [None, Decimal("-3")]], kind(5, 2))
    np.testing.assert_array_equal(read_numbers(column, "x"), [1.25, np.nan, -3])


def test_a_pandas_frame_of_floats_gives_the_same_fit_as_lists():
    table = pd.DataFrame({"z": Z, "n": range(len(Y)), "x": X, "y": Y}, dtype=float)
    expected = coefficients(observe("y ~ x + z", table.to_dict("list")))
    observed = observe("y ~ x + z", table)
    np.testing.assert_array_equal(coefficients(observed), expected)
