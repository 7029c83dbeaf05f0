"""`perpend predict` gives the fitted values on the fitted file, in every format."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend._cli.main import main

Y = np.sin(np.arange(12.0)) + 3
DAYS = [date(2024, 1, 2), date(2024, 3, 1), date(2023, 12, 25)]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predictions(capfd, *words):
    capfd.readouterr()
    status, (out, err) = main(["predict", "model.json", *words]), capfd.readouterr()
    assert (status, err) == (0, "")
    return pd.read_csv(io.StringIO(out))["fit"]


def group_means(groups):
    return pd.Series(Y).groupby(np.resize(groups, 12)).transform("mean")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("values", "term", "groups"),
    [
        ([1.0, 2.5, 3.0], 'I(g == "1")', [1, 0, 0]),
        (["01", "02", "10"], "C(g)", [0, 1, 2]),
        (["01", "1", "A7"], 'I(g == "1")', [0, 1, 0]),
        (["low", "mid", "high"], "g", [0, 1, 2]),
        (DAYS, "C(g)", [0, 1, 2]),
        (DAYS, "year(g)", [0, 0, 1]),
        (DAYS, 'I(g >= "2024-02-01")', [0, 1, 0]),
    ],
)
def test_the_fitted_file_gives_the_fitted_values(suffix, values, term, groups, capfd):
    name = f"data.{suffix}"
    WRITERS[suffix](pd.DataFrame({"y": Y, "g": values * 4}), name)
    assert main(["fit", name, f"y ~ {term}", "--save", "model.json"]) == 0
    assert_allclose(predictions(capfd, name), group_means(groups), rtol=1e-13)


@pytest.mark.parametrize(
    ("values", "term", "fit_only", "both", "groups"),
    [
        (["01", "1", "2"], 'I(g == "1")', [], [], [1, 1, 0]),
        (["01", "1", "2"], 'I(g == "1")', ["--text", "g"], [], [0, 1, 0]),
        (["NA", "EU", "US"], 'I(g == "NA")', ["--text", "g"], [], [1, 0, 0]),
        *(
            (["02/01/2024", "01/03/2024"], term, [], ["--date-format", "%d/%m/%Y"], [0, 1])
            for term in ("days(g)", "C(g)", 'I(g >= "2024-02-01")')
        ),
    ],
)
def test_a_text_file_is_read_as_in_the_fit(values, term, fit_only, both, groups, capfd):
    pd.DataFrame({"y": Y, "g": np.resize(values, 12)}).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", f"y ~ {term}", "--save", "model.json", *fit_only, *both]) == 0
    assert_allclose(predictions(capfd, "data.csv", *both), group_means(groups), rtol=1e-11)


def test_a_scale_stays_numbers_where_only_its_labelled_ends_occur(capfd):
    fit = perpend.ols("y ~ g", {"y": Y, "g": [1, 2, 3] * 4})
    fit.save("model.json")
    labels = {"g": {1: "disagree", 3: "agree"}}
    pyreadstat.write_sav(pd.DataFrame({"g": [1, 3]}), "new.sav", variable_value_labels=labels)
    assert_allclose(predictions(capfd, "new.sav"), fit.fitted[[0, 2]], rtol=1e-13)


def test_the_flags_for_sheets_and_rows_reach_the_reader(capfd):
    frame = pd.DataFrame({"y": ["kg", *Y, 99], "g": ["m", *[0, 1] * 6, 5]})
    with pd.ExcelWriter("book.xlsx") as book:
        frame[:4].to_excel(book, sheet_name="2023", index=False)
        frame.to_excel(book, sheet_name="2024", index=False)
    flags = ["--sheet", "2024", "--skip-after-header", "1", "--rows", "12"]
    assert main(["fit", "book.xlsx", "y ~ g", "--save", "model.json", *flags]) == 0
    assert_allclose(predictions(capfd, "book.xlsx", *flags), group_means([0, 1]), rtol=1e-13)


def test_a_decimal_comma_in_new_rows_gets_its_flag(capfd, tmp_path):
    fit = perpend.ols("y ~ x", {"y": Y, "x": np.arange(12)})
    fit.save("model.json")
    (tmp_path / "new.csv").write_text("n;x\n1;2,5\n2;3\n")
    assert main(["predict", "model.json", "new.csv"]) == 1
    assert "--decimal ," in capfd.readouterr().err
    found = predictions(capfd, "new.csv", "--decimal", ",")
    assert_allclose(found, fit.predict({"x": [2.5, 3]}), rtol=1e-13)
