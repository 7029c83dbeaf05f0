import copy
import csv
import io
import json
import pickle
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import perpend
from perpend._base.errors import InputError
from perpend._table.table import Table

HOSTILE = ["<script>", "a_$b^{", "a|b", "=1+1", "[x]*", 'say "a", b', "\\end", "@A1", "-x"]


@pytest.fixture
def table():
    columns = {"estimate": [-1 / 3, 1250.5, np.nan], "df": [1, 20, 3], "p": [0.018845, 0.0, 1.0]}
    return Table(columns, index=["a", "b", "c"], index_name="term", title="Fit", notes=["Note."])


@pytest.fixture
def hostile():
    columns = dict.fromkeys(HOSTILE[:4], HOSTILE) | {"x": -np.arange(1.5, 10)}
    return Table(columns, index=HOSTILE, index_name="+i", title="<b>$t", notes=["- <i>50%"])


def test_text_form(table):
    assert str(table).splitlines() == [
        "Fit",
        "term     estimate  df         p",
        "-------------------------------",
        "a       -0.333333   1   0.01885",
        "b     1250.50      20  <1e-300",
        "c             NaN   3   1.000",
        "Note.",
    ]


def test_lookup_suggests_a_column(table):
    assert (len(table), table.columns, "df" in table) == (3, ("estimate", "df", "p"), True)
    with pytest.raises(KeyError, match="did you mean 'estimate'"):
        table["estimat"]


@pytest.mark.parametrize(
    ("columns", "kinds"), [({"a": [1]}, None), ({"a": [1, 2]}, {"b": "p"}), ({}, {"a": "q"})]
)
def test_mismatched_parts_are_refused(columns, kinds):
    with pytest.raises(InputError):
        Table(columns, index=range(2), kinds=kinds)


@pytest.mark.parametrize(
    "clone", [lambda t: t, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_tables_are_immutable(clone):
    values = np.array([0.0, 0.5])
    original = Table({"q": values}, index=np.array([3, 7]), kinds={"q": "p"}, title="T")
    table = clone(original)
    assert str(table) == str(original)
    assert values.flags.writeable
    for array in (table["q"], table.index):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError):
        table.title = "other"


def test_a_huge_table_is_neither_copied_nor_printed_whole():
    rows = 10**12
    table = Table({"a": np.broadcast_to(0.5, rows)}, index=range(rows))
    for form in (str(table), table._repr_html_()):
        assert "999999999999" in form
        assert "of 1,000,000,000,000 rows" in form
        assert form.count("0.500000") == 30


def test_decimal_points_line_up_at_every_scale():
    values = [1e300, -1e-300, 12345.678, -0.00123, 99999.6, 1.5]
    rows = str(Table({"v": values}, index=range(6))).splitlines()[2:]
    assert len({row.index(".") for row in rows}) == 1
    np.testing.assert_allclose([float(row.split()[1]) for row in rows], values, rtol=5e-6)


def test_millions_need_no_exponent():
    table = Table({"v": [999999.6, -123456789.4, 1.5e10 + 0.5]}, index=range(3))
    assert str(table).split()[3::2] == ["1000000", "-123456789", "1.50000e+10"]


def test_cells_of_every_type():
    columns = {
        "count": [1234567.0, np.nan],
        "limit": [np.inf, -np.inf],
        "flag": [True, False],
        "id": [2**62 + 1, -1],
        "mixed": ["a", 0.25],
    }
    rows = [row.split()[1:] for row in str(Table(columns, index=range(2))).splitlines()[2:]]
    assert rows == [
        ["1234567", "inf", "True", str(2**62 + 1), "a"],
        ["NaN", "-inf", "False", "-1", "0.250000"],
    ]


def test_wide_combining_and_control_characters_stay_aligned():
    table = Table({"v": [1, 2, 3, 4]}, index=["身長", "e\u0301", "a\n", "\x1b[2J"])
    assert str(table).splitlines()[2:] == [
        "身長     1",
        "e\u0301        2",
        "a\\n      3",
        "\\x1b[2J  4",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_text_fits_and_long_names_stay_distinct(seed):
    rng = np.random.default_rng(seed)
    stem = "".join(rng.choice(list("ab長"), rng.integers(1, 120)))
    names = [f"{stem}{i}{stem}" for i in range(12)]
    columns = {name: rng.normal(size=12) * 10.0 ** rng.integers(-300, 300, 12) for name in names}
    text = str(Table(columns | {"words": names}, index=names, title=stem * 3, notes=[stem * 4]))
    lines = text.splitlines()
    assert max(len(line) + line.count("長") for line in lines) <= 100
    rules = [i for i, line in enumerate(lines) if set(line) == {"-"}]
    headings = [name for i in rules for name in re.split(r"\s{2,}", lines[i - 1].strip())]
    assert len(set(headings)) == 13
    assert all(name in "".join(lines[rules[0] + 1 : rules[1]]) for name in names)


@pytest.mark.parametrize("columns", [{}, {"a": []}])
def test_an_empty_table_has_every_form(columns):
    table = Table(columns, index=[], index_name="row")
    forms = [str(table), table._repr_html_(), table.to_markdown(), table.to_latex(), table.to_csv()]
    assert all("row" in form for form in forms)
    assert len(table.to_pandas()) == len(table.to_polars()) == 0


def test_labels_stay_text_in_html(hostile):
    tags, texts = set(), set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.add
    parser.feed(hostile._repr_html_())
    assert tags == {"style", "div", "table", "caption", "thead", "tbody", "tr", "th", "td", "p"}
    assert texts >= {*HOSTILE, "<b>$t", "- <i>50%"}


def test_labels_stay_text_in_markdown(hostile):
    title, body, note = hostile.to_markdown().split("\n\n")
    assert (title, note) == (r"**&lt;b&gt;\$t**", "\\- &lt;i&gt;50%\n")
    rows = [re.split(r" \| ", line[2:-2]) for line in body.splitlines()]
    assert {len(row) for row in rows} == {6}
    assert [row[0].strip() for row in rows[2:5]] == ["&lt;script&gt;", r"a\_\$b\^\{", r"a\|b"]


def test_labels_stay_text_in_latex(hostile):
    lines = hostile.to_latex().splitlines()
    body = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    assert [line.split(" & ")[0].strip() for line in body[:5]] == [
        r"\textless{}script\textgreater{}",
        r"a\_\$b\textasciicircum{}\{",
        r"a\textbar{}b",
        "=1+1",
        "{}[x]*",
    ]
    assert body[6].startswith(r"\textbackslash{}end ")
    assert r"50\%" in lines[-2]


def test_latex_spells_out_what_pdflatex_cannot_read():
    latex = Table({"λ ≥ 1": [1]}, index=["Σwe"]).to_latex()
    assert r"\ensuremath{\lambda} \ensuremath{\geq} 1" in latex
    assert r"\ensuremath{\Sigma}we" in latex
    assert latex.isascii()


def test_latex_lines_numbers_up_on_their_points():
    table = Table({"v": [-1.5e-30, 0.25, 12.5, np.inf], "n": [1, -20, 3, 4]}, index=range(4))

    def cells(latex):
        rows = latex.split("\\midrule\n")[1].splitlines()[:4]
        return [row.split()[2:5:2] for row in rows]

    assert "{l r@{}l r}" in table.to_latex()
    assert cells(table.to_latex()) == [
        [r"$-$1&$.50000\times10^{-30}$", "$1$"],
        ["0&.250000", "$-20$"],
        ["12&.5000", "$3$"],
        [r"$\infty$&", "$4$"],
    ]
    assert [row[0] for row in cells(table.to_latex(dcolumn=True))] == [
        r"-1.50000\times10^{-30}",
        "0.250000",
        "12.5000",
        r"\infty",
    ]


def test_blanks_print_as_nothing_and_export_as_missing():
    table = Table({"v": [np.nan, np.nan, 1.5]}, index="abc", blanks={"v": [True, False, False]})
    table = pickle.loads(pickle.dumps(table))
    assert str(table).splitlines()[2:4] == ["a", "b      NaN"]
    for form in (table.to_markdown(), table.to_latex(), table._repr_html_()):
        assert form.count("NaN") == 1
    assert table.to_dict()["columns"]["v"] == [None, None, 1.5]


def test_csv_disarms_formulas_but_not_negative_numbers(hostile):
    heading, *rows = csv.reader(io.StringIO(hostile.to_csv()))
    assert heading == ["'+i", "<script>", "a_$b^{", "a|b", "'=1+1", "x"]
    expected = [f"'{name}" if name in ("=1+1", "@A1", "-x") else name for name in HOSTILE]
    assert [row[0] for row in rows] == [row[1] for row in rows] == expected
    assert rows[0][-1] == "-1.5"


def test_csv_keeps_every_bit(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=25_000) * 10.0 ** rng.integers(-300, 300, 25_000)
    Table({"v": values}, index=range(len(values))).to_csv(tmp_path / "t.csv")
    assert np.array_equal(np.loadtxt(tmp_path / "t.csv", delimiter=",", skiprows=1)[:, 1], values)


def test_dict_is_strict_json():
    table = Table({"v": [np.nan, np.inf, 0.1], "b": [True] * 3}, index=np.arange(3), notes=["n"])
    assert json.loads(json.dumps(table.to_dict(), allow_nan=False)) == {
        "title": "",
        "index_name": "",
        "index": [0, 1, 2],
        "columns": {"v": [None, None, 0.1], "b": [True] * 3},
        "notes": ["n"],
    }


def test_frames_keep_labels_and_values(table):
    frame = table.to_pandas()
    assert (frame.index.name, frame.loc["b", "estimate"]) == ("term", 1250.5)
    frame.loc["b", "estimate"] = 0
    assert table.to_polars().row(1, named=True) == {
        "term": "b",
        "estimate": 1250.5,
        "df": 20,
        "p": 0,
    }
    assert Table({"index": [5]}, index=range(1)).to_polars().rows() == [(0, 5)]


def test_importing_tables_needs_only_numpy():
    code = "import sys, perpend._table.table; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"jinja2", b"pandas", b"polars", b"scipy"} & set(loaded.split())


def test_a_failed_write_keeps_the_old_csv(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "table.csv"
    path.write_text("old")
    table = perpend.ols("y ~ x", {"x": np.arange(99.0), "y": np.sin(np.arange(99))}).influence()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"table\.csv"):
            table.to_csv(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
