"""A column gets one verdict on every route and in any chunks, and each error's advice works."""

import pickle
import re
import warnings
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import perpend
from perpend import InputError, LevelWarning
from perpend._data.census import Census
from perpend._data.label_columns import read_labels
from perpend._data.number_text import looks_numeric
from perpend._data.places import CellError
from perpend._data.refusals import Subject
from perpend._data.times import TimeKind
from perpend._formula.saved import load
from support.design_matrix import dense
from support.observing import observe

ROUTES = {
    "dict": lambda formula, data, **options: perpend.ols(formula, data, **options),
    "pandas": lambda formula, data, **options: perpend.ols(formula, pd.DataFrame(data), **options),
    "polars": lambda formula, data, **options: perpend.ols(formula, pl.DataFrame(data), **options),
    "arrow": lambda formula, data, **options: perpend.ols(formula, pa.table(data), **options),
    "chunks": lambda formula, data, **options: perpend.ols(
        formula, pl.LazyFrame(data), chunk_rows=5, **options
    ),
}
routes = pytest.mark.parametrize("fit", ROUTES.values(), ids=ROUTES)


def table(values, repeats=3):
    values = list(values) * repeats
    return {"v": values, "y": np.random.default_rng(0).normal(size=len(values))}


def verdict(census):
    try:
        return census.verdict(Subject("column 'v'", "v"))
    except InputError as error:
        return str(error)


VERDICTS = [
    (["1", " 2.5", "-3e2", "nan", "0", "0.5", "", "."], "numbers"),
    (["a", "b", "1"], "category"),
    (["02134", "10001"], "category"),
    (["10 mg", "20 mg", "placebo"], "category"),
    (["0", "0", "10mg", "20mg"], "category"),
    (["08:00", "12:30", "6:15 pm"], "category"),
    ([f"{n} mg" for n in range(10)], "category"),
    ([f"{n}{seat}" for n in range(12) for seat in "AB"], "category"),
    ([f"{n}th" for n in range(4, 20)], "category"),
    ([f"{n}-{n + 4}" for n in range(0, 90, 5)], "category"),
    ([f"firm {n}" for n in range(20)], "category"),
    (["<$25k", "$25k-$50k", ">$50k"], "category"),
    (["2010-11", "2011-12", "2012-13"], "category"),
    (["May", "June"], "category"),
    ([f"{n} mg" for n in range(11)], "'0 mg' in row 0.*more than 10"),
    ([f"{n}00 USD" for n in range(1, 30)], "'100 USD' in row 0"),
    ([f"EUR {n}" for n in range(30)], "'EUR 0' in row 0"),
    ([f"{n}.5 km/h" for n in range(30)], "'0.5 km/h' in row 0"),
    ([f"{n} °C" for n in range(30)], "'0 °C' in row 0"),
    ([f"{n}:30" for n in range(24)], "'0:30' in row 0"),
    (["$5", "$6"], r"'\$5' in row 0"),
    (["₹5", "₹6"], "'₹5' in row 0"),
    (["5 €", "6 €"], "'5 €' in row 0"),
    (["12%", "15%"], "'12%' in row 0"),
    (["0.15D-02", "-1.5d+03"], "'0.15D-02' in row 0"),
    (["1", "2,5"], "'2,5' in row 1"),
    (["1", "+-1.5"], r"'\+-1.5' in row 1"),
    (["1", "2", "1_2"], "'1_2' in row 2"),
    (["1", "2", "n/a", "n/a", "n/a"], "'n/a' in row 2"),
    (["01", "02", "oops"], "'oops' in row 2"),
    (["2024-03-04", "5 March 2024", ""], TimeKind()),
    (["2024Q1", "2024Q2"], TimeKind()),
    (["2024-03-04T10:00Z", "2024-03-04 11:00+00:00"], TimeKind(zone="UTC")),
    (["2024-03-04 10:00+01:00", "2024-06-04 11:00+02:00"], TimeKind(zone="own offsets")),
    (["03/04/2024", "04/04/2024", "13/04/2024"], TimeKind(day_first=True)),
    (["03/04/2024", "04/13/2024"], TimeKind(day_first=False)),
    (["04/04/2024", "03/04/2024"], "'03/04/2024' in row 1.*could be swapped"),
    (["13/04/2024", "04/13/2024"], "'04/13/2024' in row 1.*day first"),
    (["13/04/24", "14/04/24"], "year is unclear"),
    (["2024-02-28", "2024-02-29", "2024-02-30"], "'2024-02-30' in row 2, which is not a date"),
    (["2024-02-28", "2024-02-29", "soon"], "'soon' in row 2, which is not a date"),
    (["2024-03-04 10:00Z", "2024-03-04 10:00"], "in row 1, which lacks the offset"),
]


@pytest.mark.parametrize(("values", "expected"), VERDICTS)
def test_the_verdict_is_that_of_the_whole_column_in_any_chunks(values, expected):
    found = set()
    for size in (1, 2, 7, len(values)):
        starts = range(0, len(values), size)
        parts = [Census.of(read_labels(values[i : i + size], "v"), i) for i in starts]
        found |= {verdict(reduce(Census.merge, order)) for order in (parts, parts[::-1])}
    (only,) = found
    if isinstance(expected, TimeKind) or expected in ("numbers", "category"):
        assert only == expected
    else:
        assert re.search(expected, only)


@routes
@pytest.mark.parametrize(("values", "expected"), VERDICTS[1:])
def test_every_route_gives_the_verdict_and_any_text_can_be_labels(fit, values, expected):
    data = table(values)
    if expected == "category":
        assert len(fit("y ~ v", data).names) == len(set(values))
        return
    message = r"days\(v\).*C\(v\)" if isinstance(expected, TimeKind) else expected
    with pytest.raises(InputError, match=message.replace("in row", r"in (data )?row")):
        fit("y ~ v", data, missing="drop")
    assert len(fit("y ~ C(v)", data, missing="drop").names) == len(set(values) - {""})


@pytest.mark.parametrize(
    "text", ["1", "-1.5e3", "1.234,5", "1 234", "$1,200", "12%", "(5)", "R$ 5"]
)
def test_numbers_of_any_locale_look_numeric(text):
    assert looks_numeric(text)
    assert not looks_numeric(f"a{text}b")


@pytest.mark.parametrize(
    ("values", "fault"), [(["1", "2", "x"], "not a number"), (["03/04/2024"], "ambiguous date")]
)
def test_an_unreadable_cell_names_its_column_and_fault(values, fault):
    with pytest.raises(CellError) as caught:
        perpend.ols("y ~ v", table(values))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.column, error.fault) == ("v", fault)


@routes
@pytest.mark.parametrize("blank", ["", "  ", ".", " . "])
@pytest.mark.parametrize("formula", ["y ~ v", "y ~ C(v)"])
def test_blank_text_is_missing(fit, blank, formula):
    data = table(["a", blank, "b"])
    found = fit(formula, data, missing="drop")
    assert found.nobs == 6
    assert found.coef[1] == pytest.approx(data["y"][2::3].mean() - data["y"][::3].mean())
    with pytest.raises(InputError, match="missing"):
        fit(formula, data)


@pytest.mark.parametrize("vector", [list, pd.Categorical, lambda v: pl.Series(v, dtype=pl.Enum(v))])
def test_a_blank_label_is_missing_in_any_type(vector):
    labels = read_labels(vector(["a", " ", "b", "."]), "g")
    assert (labels.codes.tolist(), labels.levels) == ([0, -1, 1, -1], ["a", "b"])


def test_a_saved_model_with_a_blank_level_still_predicts_it():
    saved = observe("y ~ v", table(["a", "b"])).encoding.to_dict()
    saved["shapes"][1]["levels"][0] = ""
    assert dense(load(saved).encode({"v": ["", "b"]})).tolist() == [[1, 0], [1, 1]]


def test_codes_are_refused_where_numbers_must_stand():
    with pytest.raises(InputError, match=r"'02134' in row 0.*C\(v\)"):
        perpend.ols(table(["02134", "10001"]), "y")


@routes
@pytest.mark.parametrize("twin", ["A", "a "])
def test_levels_that_look_alike_are_kept_with_one_warning(fit, twin):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = fit("y ~ v", table(["a", "b", "c", "d", "e", twin]))
        found.predict({"v": ["a"]})
    (warning,) = caught
    assert warning.category is LevelWarning
    assert all(repr(level) in str(warning.message) for level in ("a", twin))
    assert len(found.names) == 6


@routes
@pytest.mark.parametrize("name", ["v", "the answer"])
def test_the_advice_for_a_text_response_works(fit, name):
    data = {name: ["yes", "no", "no", "yes", "yes", "yes"], "x": [0, 0, 0, 1, 1, 1]}
    with pytest.raises(InputError) as caught:
        fit(f"`{name}` ~ x", data)
    left = re.search(r"write (I\(.*\)) on the left", str(caught.value))[1]
    assert fit(f"{left} ~ x", data).coef == pytest.approx([1 / 3, 2 / 3])


def test_the_advice_for_ambiguous_dates_works():
    data = pd.DataFrame(table(["03/04/2024", "02/05/2024"]))
    with pytest.raises(InputError) as caught:
        perpend.ols("y ~ v", data)
    code = re.search(r"as in (.*) if the day", str(caught.value))[1]
    data["v"] = eval(code, {"pandas": pd, "data": data})
    assert perpend.ols("y ~ C(v)", data).names[1] == "C(v)[T.2024-05-02 00:00:00]"


@pytest.mark.parametrize("chunk_rows", [None, 2])
def test_a_polars_categorical_is_sorted_from_parquet_too(tmp_path, chunk_rows):
    frame = pl.DataFrame(table("cab")).cast({"v": pl.Categorical})
    frame.write_parquet(path := tmp_path / "a.parquet")
    names = ("Intercept", "v[T.b]", "v[T.c]")
    assert perpend.ols("y ~ v", path, chunk_rows=chunk_rows).names == names
    assert perpend.ols("y ~ v", frame).names == names


@pytest.mark.parametrize(
    "convert", [lambda t: t, pl.from_arrow, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_bool8_and_json_columns_are_read(convert):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2, 1, 0, 0, 1], pa.int8()))
    texts = pa.ExtensionArray.from_storage(pa.json_(), pa.array(["[]"] * 3 + ["{}"] * 3))
    data = convert(pa.table({"b": flags, "j": texts, "y": [1.0, 3, 3, 5, 5, 7]}))
    for formula in ("y ~ b + j", "y ~ C(b) + C(j)"):
        assert perpend.ols(formula, data).coef == pytest.approx([1, 2, 4])
