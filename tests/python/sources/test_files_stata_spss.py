"""Stata and SPSS files: value labels, missing codes and times."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from perpend import File, InputError, ols
from perpend._sources.files import stata_spss
from perpend._sources.files.opening import open_source

Y = np.sin(np.arange(12.0))


@pytest.fixture(params=["dta", "sav", "zsav"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stata_spss, "_CHUNK_CELLS", 10)

    def write(values, labels=None, name="a"):
        path = tmp_path / f"{name}.{request.param}"
        frame = pd.DataFrame({"y": Y, "g": np.resize(values, 12)})
        options = {"variable_value_labels": labels and {"g": labels}}
        if request.param == "dta":
            pyreadstat.write_dta(frame, path, **options)
        else:
            pyreadstat.write_sav(frame, path, compress=request.param == "zsav", **options)
        return path

    return write


def read(file, name="g"):
    return open_source(file).read([name])[name].to_pylist()


@pytest.mark.parametrize("chunk_rows", [None, 7])
def test_labels_are_categories_in_the_order_of_their_codes(write, chunk_rows):
    path = write([10, 2, 3], {2: "low", 3: "mid", 10: "high", 11: "unused"})
    fit = ols("y ~ g", path, chunk_rows=chunk_rows)
    assert fit.names == ("Intercept", "g[T.mid]", "g[T.high]")
    high, low, mid = Y.reshape(4, 3).mean(axis=0)
    assert_allclose(fit.coef, [low, mid - low, high - low], rtol=1e-13)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 2, 3], {1: "disagree", 3: "agree"}),
        ([1, 2, 3, 4, 5], {1: "left", 3: "centre", 5: "right"}),
        ([20, 35, 99], {99: "99 or older"}),
        ([1.5, 2.5], {99: "Refused"}),
    ],
)
def test_a_measurement_with_some_labels_stays_numbers(write, values, labels):
    expected = ols("y ~ g", {"y": Y, "g": np.resize(values, 12)})
    assert_allclose(ols("y ~ g", write(values, labels)).coef, expected.coef, rtol=1e-13)


@pytest.mark.parametrize(("code", "label"), [(5, "Don't know"), (99, "weiß nicht"), (-1, "k.A.")])
def test_a_labelled_missing_code_is_refused_with_advice_that_works(write, code, label):
    path = write([1, 2, 4, code], {code: label})
    with pytest.raises(InputError, match=re.escape(f"File(path, na={label!r})")):
        ols("y ~ g", path)
    for word in (label, str(code)):
        assert read(File(path, na=word)) == [1, 2, 4, None] * 3


def test_a_category_that_lacks_a_label_is_refused_with_advice_that_works(write):
    path = write([1, 2, 3, 4], {1: "north", 2: "south", 3: "east"})
    with pytest.raises(InputError, match=r"none for 4.*File\(path, text='g'\)"):
        ols("y ~ g", path)
    assert ols("y ~ g", File(path, text="g")).names[1:] == ("g[T.south]", "g[T.east]", "g[T.4]")
    assert read(File(path, rows=3)) == ["north", "south", "east"]


def test_codes_that_share_a_label_stay_apart(write):
    path = write([1, 7, 8], {1: "a", 7: "other", 8: "other"})
    assert read(path)[:3] == ["a", "other (7)", "other (8)"]


def test_files_must_agree_on_their_labels(write):
    first = write([1, 2], {1: "a", 2: "b"})
    assert read([first, write([3], {3: "c"}, "b")]) == ["a", "b"] * 6 + ["c"] * 12
    with pytest.raises(InputError, match="same labels"):
        read([first, write([1], {1: "b"}, "b")])


def test_bad_files_and_options_are_named(write):
    path = write([1.5, 2])
    with pytest.raises(InputError, match="decimal does not apply"):
        read(File(path, decimal=","))
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match="damaged or cut short"):
        read(path)


def test_missing_codes_are_missing(tmp_path):
    stata, spss = tmp_path / "a.dta", tmp_path / "a.sav"
    pyreadstat.write_dta(
        pd.DataFrame({"g": [1, "a", 2, "z"]}),
        stata,
        variable_value_labels={"g": {1: "yes", 2: "no", "a": "refused"}},
        missing_user_values={"g": ["a", "z"]},
    )
    pyreadstat.write_sav(
        pd.DataFrame({"g": [1, -1, 2, 95], "s": ["a", "?", "b", "b"]}),
        spss,
        variable_value_labels={"g": {1: "yes", 2: "no", -1: "refused"}, "s": {"a": "Apple"}},
        missing_ranges={"g": [-1, {"lo": 90, "hi": 99}], "s": ["?"]},
    )
    assert read(stata) == read(spss) == ["yes", None, "no", None]
    assert read(spss, "s") == ["Apple", None, "b", "b"]


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_times_are_those_that_pandas_wrote(tmp_path, unit):
    times = pd.to_datetime(["1959-01-01", None, "2024-01-01"])
    path = tmp_path / "a.dta"
    pd.DataFrame({"g": times}).to_stata(path, convert_dates={"g": unit}, write_index=False)
    assert pd.to_datetime(read(path)).as_unit("s").equals(times.as_unit("s"))


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 23377, date(2024, 1, 2)),
        ("dta", "%tq", -1, date(1959, 10, 1)),
        ("dta", "%tw", 53, date(1961, 1, 8)),
        ("dta", "%ty", 2024, 2024),
        ("sav", "EDATE10", 13923532800, date(2024, 1, 2)),
        ("sav", "DATETIME23.3", 13923457445.123, datetime(2024, 1, 1, 3, 4, 5, 123000)),
        ("sav", "TIME8", 90000, timedelta(hours=25)),
    ],
)
def test_the_display_format_makes_a_time(tmp_path, suffix, display, stored, expected):
    path, frame = tmp_path / f"a.{suffix}", pd.DataFrame({"g": [float(stored), np.nan]})
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_format={"g": display})
    assert read(path) == [expected, None]
