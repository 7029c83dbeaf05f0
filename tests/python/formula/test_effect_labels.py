"""The sets of absorbed effects, from a formula or from `absorb` to the codes of the rows."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import perpend
from perpend._api.label_arguments import with_effects
from perpend._api.many.partition import subset
from perpend._data.specification import Roles, Specification
from perpend._engine.label_coding import code_labels
from perpend._engine.observe import observe
from perpend._formula.saved import load

DATA = {
    "y": [1.0, 3, 2, 5, 4, 6],
    "x": [1.0, 2, 4, 3, 6, 5],
    "t": [1, 2, 3, 1, 2, 3],
    "firm": ["b", "a", "b", "c", "a", "c"],
    "the year": [2001, 2003, 2001, 2003, 2001, 2001],
}


def read(model, data=DATA, absorb=None, missing="raise", **context):
    if isinstance(model, str):
        given = Specification(model, data, Roles(), missing=missing, context=context)
    else:
        given = Specification(None, model, Roles(data), missing=missing)
    return observe(with_effects(given._replace(label_reader=code_labels), absorb))


def labels_of(observations, position=0):
    levels, column = observations.encoding.absorbed[position], observations.effects[position]
    codes = column.codes if observations.used is None else column.codes[observations.used]
    assert codes.dtype == np.int32 and 0 <= codes.min() <= codes.max() < column.num_levels
    return [each.tolist() for each in levels.labels(codes)]


@pytest.mark.parametrize(
    ("formula", "shown", "names"),
    [
        ("y ~ x|firm+t", "y ~ x | firm + t", ("x",)),
        ("y ~ 0 + C(t) | C(firm)", "y ~ 0 + C(t) | firm", ("C(t)[T.2]", "C(t)[T.3]")),
        ("y ~ 1 | firm^`the year`", "y ~ 1 | firm:`the year`", ()),
        ("y ~ . | firm[t] + Q('the year')", "y ~ . | firm[t] + `the year`", ("x",)),
        ("y ~ 1 | firm:t[ x,`the year` ]", "y ~ 1 | firm:t[x, `the year`]", ()),
        ("y ~ I((x > 5) | (x < 2)) | t", "y ~ I((x > 5) | (x < 2)) | t", ("I((x > 5) | (x < 2))",)),
        ("y ~ I(firm == '|)') | t", "y ~ I(firm == '|)') | t", ("I(firm == '|)')",)),
    ],
)
def test_effects_follow_the_bar_and_replace_the_intercept(formula, shown, names):
    encoding = read(formula).encoding
    assert (encoding.formula, encoding.names, encoding.intercept) == (shown, names, False)
    assert [column for term in encoding.terms for column in term.columns] == [*range(len(names))]


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ("firm | t", "second bar"),
        ("firm | x ~ t", "instruments"),
        ("x ~ t", "instruments"),
        ("", "lacking"),
        ("firm +", "lacking"),
        ("log(t)", "cannot follow"),
        ("firm * t", "cannot follow"),
        ("firm[[t]]", "cannot follow"),
        ("0", "cannot follow"),
        ("firm + firm[t]", "same levels"),
        ("firm:t + t:firm", "same levels"),
        ("firm:firm", "repeats"),
        ("frim", "did you mean 'firm'"),
        ("t[firm]", "not a number"),
    ],
)
def test_anything_else_after_the_bar_is_refused(after, message):
    with pytest.raises(perpend.InputError, match=message):
        read(f"y ~ x | {after}")


def test_absorb_takes_vectors_and_names():
    X, y, firm = np.array(DATA["x"]), DATA["y"], DATA["firm"]
    assert labels_of(read(X, y, firm)) == [firm]
    both = read(X, y, [np.array(DATA["t"]), pd.Series(firm, name="firm")])
    assert [each.name for each in both.encoding.absorbed] == ["group", "firm"]
    assert (both.encoding.names, labels_of(both, 1)) == (("x0",), [firm])
    assert read(DATA, "y", ["firm", "t"]).encoding.names == ("x", "the year")
    assert read({"y": y, "firm": firm}, "y", "firm").encoding.names == ()
    assert read("y ~ x | t", absorb="firm").encoding.formula == "y ~ x | t + firm"
    assert labels_of(read("y ~ x | mine", mine=firm)) == [firm]
    with pytest.raises(perpend.InputError, match="'x0', 'group', 'firm'"):
        both.encoding.encode(X)


def test_a_vector_does_not_take_the_name_of_a_column_that_differs():
    table = pd.DataFrame(DATA)
    assert read("y ~ x", table, table.t).encoding.absorbed[0].variables == ("t",)
    assert read("y ~ x", table, table.t // 2).encoding.absorbed[0].variables == ("group",)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "levels",
    [
        [5, 3, 4],
        [2**62, -(2**63), 7],
        [0.5, -1.0, 2.0],
        ["é", "b", "a long label, past the inline size"],
        [datetime.date(2024, 1, day) for day in (3, 1, 2)],
    ],
)
def test_labels_of_any_type_are_coded_saved_and_found_again(table, levels):
    labels = [levels[i] for i in (0, 1, 0, 2, 1, 2)]
    data = table(DATA | {"g": labels})
    fitted = read("y ~ x | g + g:firm:`the year`[t]", data)
    assert labels_of(fitted) == [labels]
    assert labels_of(fitted, 1) == [labels, DATA["firm"], DATA["the year"]]
    codes = np.unique(fitted.effects[0].codes)
    first = fitted.encoding.absorbed[0]
    assert first.labels(codes[first.order(codes)])[0].tolist() == sorted(levels)
    loaded = load(json.loads(json.dumps(fitted.encoding.to_dict(), allow_nan=False)))
    assert loaded.formula == fitted.encoding.formula
    as_text = {name: values[::-1] for name, values in DATA.items()}
    as_text["g"] = list(map(str, labels[::-1]))
    for own, new in zip(fitted.effects, loaded.encode(as_text).effects, strict=True):
        assert new.codes.tolist() == own.codes[::-1].tolist()


def test_spellings_of_a_date_are_one_level():
    days = ["2024-03-04", "4 Mar 2024", "2024-03-05"] * 2
    expected = [datetime.date(2024, 3, day) for day in (4, 4, 5)] * 2
    assert labels_of(read("y ~ x | day", DATA | {"day": days})) == [expected]


def test_a_missing_label_or_slope_makes_a_row_incomplete():
    data = DATA | {"firm": ["b", " ", "b", None, "a", "c"], "t": [1, 2, 3, 1, np.nan, 3]}
    with pytest.raises(perpend.InputError, match=r"'firm' is missing .* row 1"):
        read("y ~ x | firm", data)
    with pytest.raises(perpend.InputError, match=r"'t' is missing .* row 4"):
        read("y ~ x | `the year`[t]", data)
    with pytest.raises(perpend.InputError, match="'t' is infinite in row 0"):
        read("y ~ x | firm[t]", DATA | {"t": [np.inf] * 6}, missing="drop")
    found = read("y ~ x | `the year`:firm[t]", data, missing="drop")
    assert dict(found.dropped) == {"firm": 2, "t": 1}
    assert labels_of(found) == [[2001] * 3, ["b", "b", "c"]]
    part = subset(found, np.array([1, 5]))
    assert (labels_of(part), part.effects[0].slopes[0].tolist()) == ([[2001], ["c"]], [2, 3])


def test_an_unseen_level_is_named():
    encoding = read("y ~ x | firm + firm:t").encoding
    with pytest.raises(perpend.InputError, match="'firm' has the level 'd' in row 1"):
        encoding.encode({"x": 1, "firm": ["a", "d"], "t": 2})
    with pytest.raises(perpend.InputError, match=r"level \('a', 7\) in row 0"):
        encoding.encode({"x": 1, "firm": "a", "t": 7})
    assert encoding.encode({"x": [np.nan, 1], "firm": ["d", "a"], "t": 2}).used.tolist() == [1]


def test_sets_can_be_saved_without_their_labels():
    saved = read("y ~ x | firm[t]").encoding.without_effect_labels().to_dict()
    assert '"a"' not in json.dumps(saved)
    loaded = load(saved)
    assert loaded.formula == "y ~ x | firm[t]"
    with pytest.raises(perpend.InputError, match="saved without the levels"):
        loaded.encode(DATA)
