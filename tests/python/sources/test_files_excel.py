"""Workbooks follow the layout rules of text files, and their cells keep their types."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
import xlwt
from numpy.testing import assert_allclose

from perpend import File, InputError, LevelWarning, ols
from perpend._sources.files.opening import open_source

HEADER = ["g", "y", "x"]
ROWS = [["a", 1.5, 1], ["b", 3.25, 2], ["a", 2.5, 3], ["b", 5, 4], ["a", 4.75, 6], ["b", 9, 7]]
CLEAN = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))


@pytest.fixture
def write(tmp_path):
    def write(rows, **more_sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, cells in {**more_sheets, "Data": rows}.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
            for row in cells:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return write


def column(write, cells, **options):
    path = write([["n", "c"], *enumerate(cells)])
    return open_source(File(path, **options)).read(["c"])["c"].to_pylist()


def assert_clean(data, **options):
    found, expected = ols("y ~ .", data, **options), ols("y ~ .", CLEAN)
    assert found.names == expected.names
    assert_allclose(found.coef, expected.coef, rtol=1e-13)


@pytest.mark.parametrize("chunk_rows", [None, 4])
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [[], ["Trial", 2024], [], HEADER, *ROWS[:2], [], [" "], *ROWS[2:], []],
        [[None, *row[:1], None, *row[1:]] for row in [HEADER, *ROWS]],
        [[None, *HEADER], *([n, *row] for n, row in enumerate(ROWS))],
        [HEADER, *([g, str(y), x] for g, y, x in ROWS[:3]), *ROWS[3:]],
    ],
)
def test_ordinary_layouts_need_no_option(write, rows, chunk_rows):
    assert_clean(write(rows), chunk_rows=chunk_rows)


@pytest.mark.parametrize(
    ("rows", "place", "option", "value"),
    [
        ([[], HEADER, ["name", "kg", "m"], *ROWS], "row 3", "skip_after_header", 1),
        ([[], HEADER, *ROWS, ["Total", 26, 23]], "row 9", "rows", 6),
        ([HEADER, *ROWS, [], ["Source: a survey"]], "row 9", "rows", 6),
    ],
)
def test_rows_that_are_not_data_get_advice_that_works(write, rows, place, option, value):
    path = write(rows)
    with pytest.raises(InputError, match=rf"{place}\b.*File\(path, {option}={value}\)"):
        ols("y ~ .", path)
    assert_clean(File(path, **{option: value}))


def test_skip_counts_the_rows_of_the_sheet(write):
    assert_clean(File(write([[], [], ["p", "q", "r"], HEADER, *ROWS]), skip=3))


def test_the_sheet_is_never_guessed(write):
    other = [HEADER, *ROWS[:4]]
    assert_clean(write([HEADER, *ROWS], Notes=[["About"], ["y is yield"]], Empty=[], Hidden=other))
    path = write([HEADER, *ROWS], Draft=other)
    with pytest.raises(InputError, match=r"'Draft', 'Data'.*File\(path, sheet='Draft'\)"):
        ols("y ~ x", path)
    assert ols("y ~ x", File(path, sheet="Draft")).nobs == 4
    assert_clean(File(path, sheet=1))
    for absent in ("data", 2):
        with pytest.raises(InputError, match="its sheets are 'Draft', 'Data'"):
            ols("y ~ x", File(path, sheet=absent))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["02134", 10001, "NA"], {}, ["02134", "10001", None]),
        ([1, 2.5, "3", "#N/A"], {}, [1, 2.5, 3, None]),
        ([1.234, "2,5", "1.000"], {"thousands": "."}, [1.234, 2.5, 1000]),
        ([1, -999, "?"], {"na": ["-999", "?"]}, [1, None, None]),
        ([7, 2.5, "NA"], {"text": "c"}, ["7", "2.5", "NA"]),
        ([True, None, False], {}, [True, None, False]),
        ([date(2024, 1, 2), "NA"], {}, [date(2024, 1, 2), None]),
        (
            [date(2024, 1, 2), datetime(2024, 1, 2, 3)],
            {},
            [datetime(2024, 1, 2, h) for h in (0, 3)],
        ),
        (
            [date(2024, 1, 2), "03/01/2024"],
            {"date_format": "%d/%m/%Y"},
            [datetime(2024, 1, day) for day in (2, 3)],
        ),
        ([timedelta(hours=30), None], {}, [timedelta(hours=30), None]),
    ],
)
def test_cells_keep_their_types(write, cells, options, expected):
    assert column(write, cells, **options) == expected


def test_codes_with_a_leading_zero_are_a_category(write):
    path = write([["y", "zip"], [1, "02134"], [2, "10001"], [4, "02134"], [7, "10001"]])
    assert ols("y ~ zip", path).names == ("Intercept", "zip[T.10001]")


@pytest.mark.parametrize("others", [[1.5, 2], ["a", "b"]])
def test_an_error_cell_is_refused_with_advice_that_works(write, others):
    with pytest.raises(InputError, match=r"#DIV/0! in row 4 .*" + re.escape("na='#DIV/0!'")):
        column(write, [*others, "#DIV/0!"])
    assert column(write, [*others, "#DIV/0!"], na="#DIV/0!") == [*others, None]
    assert column(write, [*others, "#DIV/0!"], rows=2) == others


def test_an_old_workbook_keeps_every_digit(tmp_path):
    values = (np.random.default_rng(0).normal(size=9) * 10.0 ** np.arange(-20, 25, 5)).tolist()
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, cell in enumerate(["x", *values[:4], None, *values[4:]]):
        sheet.write(row, 0, cell)
    book.save(tmp_path / "a.xls")
    found = open_source(tmp_path / "a.xls").read(["x"])["x"].to_pylist()
    assert found == [*values[:4], None, *values[4:]]


def test_bad_files_and_options_are_named(write):
    with pytest.raises(InputError, match="is empty"):
        ols("y ~ x", write([]))
    with pytest.raises(InputError, match="stray cell"):
        ols("y ~ x", write([HEADER, *ROWS, *[[]] * 9000, {"XFD": 1}]))
    path = write([HEADER, *ROWS])
    with pytest.raises(InputError, match="delimiter does not apply"):
        ols("y ~ x", File(path, delimiter=";"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        ols("y ~ x", path)


@pytest.mark.parametrize("typo", ["a.", "ａ"])
def test_a_mistyped_level_is_shown(write, typo):
    with pytest.warns(LevelWarning, match=f"'a' and '{typo}'"):
        ols("y ~ g", write([HEADER, *ROWS, [typo, 2, 2]]))


def with_macros(path):
    """The same workbook, under the name and the content type of one that may hold macros."""
    plain = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
    enabled = b"application/vnd.ms-excel.sheet.macroEnabled.main+xml"
    with ZipFile(path) as old, ZipFile(path.with_suffix(".xlsm"), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(plain, enabled))
    return path.with_suffix(".xlsm")


@pytest.mark.parametrize("suffix", ["ods", "xlsb", "xlsm"])
def test_other_formats_keep_their_types(write, suffix):
    """Gnumeric wrote the stored .ods, and pyxlsbwriter the .xlsb."""
    expected = CLEAN | {
        "day": [date(2024, 1, day) for day in range(1, 7)],
        "ok": [True, False] * 3,
        "gap": [0.1, None, None, -2, 3, 4],
    }
    path = Path(__file__).parents[1] / "fixtures" / "workbooks" / f"trial.{suffix}"
    if suffix == "xlsm":
        rows = [list(expected), *zip(*expected.values(), strict=True)]
        path = with_macros(write(rows, Cover=[["Notes"]]))
    for file in path, File(path, sheet="Data"):
        assert open_source(file).read(list(expected)).to_pydict() == expected
