"""Titles, row labels, units, totals and footers, and the labels and times of text files."""

import ast
import re
import shlex
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend import File, InputError
from perpend._cli.main import main
from perpend._sources.files import csv_file
from perpend._sources.files.opening import open_source

X, Y = range(1, 9), [1, 3, 2, 5, 4, 6, 9, 7]
COEF = np.polyfit(X, Y, 1)[::-1]


def rows(pattern="{x},{y}"):
    return "".join(pattern.format(x=x, y=y, n=x - 1) + "\n" for x, y in zip(X, Y, strict=True))


SHOPS = "shop,x,y\n" + rows("s{x},{x},{y}")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture(params=[None, 3])
def fit(request, path, monkeypatch):
    if request.param:
        monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 37)

    def fit(content, formula="y ~ x", missing="raise", cov="classical", **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        file = File(path, **options)
        return perpend.ols(formula, file, missing=missing, cov=cov, chunk_rows=request.param)

    return fit


@pytest.mark.parametrize(
    "content",
    [
        "# run 4, bench 2\n# gain 10\nx,y\n" + rows(),
        "# x y\n" + rows("{x} {y}"),
        "Source:,Example Lab\n\nx,y\n" + rows(),
        ",x,y\n" + rows("{n},{x},{y}"),
        '"x"\t"y"\n' + rows('"{x}"\t{x}\t{y}'),
        '"x" "y"\n' + rows('"car, {x}" {x} {y}'),
        "   x  y\n" + rows("{n}  {x}  {y}"),
        "x y\n" + rows("{x} {y}"),
        "Run 4, bench 2\nx y\n" + rows("{x} {y}"),
    ],
)
def test_a_dot_finds_the_clean_table(fit, content):
    found = fit(content, "y ~ .")
    assert found.names == ("Intercept", "x")
    assert_allclose(found.coef, COEF)


def test_an_unnamed_index_can_be_named(fit):
    assert_allclose(fit(",x,y\n" + rows("{x},0,{y}"), "y ~ column0").coef, COEF)


def test_spaces_and_tabs_mix(fit):
    assert_allclose(fit("x\tz y\n" + rows("{x}   0\t{y}")).coef, COEF)


def test_spaces_inside_names_and_labels_do_not_split(fit):
    assert_allclose(fit("the shop\tx\ty\n" + rows("Shop {x}\t{x}\t{y}")).coef, COEF)


def test_decimal_commas_are_not_taken_for_row_names(fit):
    with pytest.raises(InputError, match=r"line 2 .* has 3 fields"):
        fit("x,y\n" + rows("{y}{x},5,{y}"))


def test_years_can_be_names_below_a_title(fit):
    title = '\ufeff"Data Source","Indicators",\n\n"Updated","2026-01-02",\n\n'
    content = title + '"Name","Code","1990","2010",\n' + rows('"Land {x}","L{x}","{x}","{y}",')
    assert_allclose(fit(content, "`2010` ~ `1990`").coef, COEF)


def test_a_dot_is_missing(fit):
    assert_allclose(fit("x,y\n" + rows() + "9,.\n", missing="drop").coef, COEF)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y\ns,mV\n" + rows(), "in line 2"),
        ('x,y\n"Hours","Marks, of ten"\n"{""Id"":""Q1""}","{""Id"":""Q2""}"\n' + rows(), "2 to 3"),
        ("x,y\n" + rows() + "\nCopyright 2026 Example Lab\n", "line 11 "),
        ("x,y\n" + rows() + ",\nCopyright 2026 Example Lab,\n", "line 11 "),
        (SHOPS + ",,\nSource: a survey,,\nFigures are rounded,,\n", "line 11 "),
        (SHOPS + "Total,36,37\n", "line 10 .*totals"),
        (SHOPS + "\nGrand total,36,\n,,\n", "line 11 .*totals"),
        (SHOPS + "Yhteensä,36,37\n", "line 10 .*totals"),
        (SHOPS + "Total,36,37\nMean,4.5,4.6\n", "line 10 .*totals"),
        (SHOPS + "Average,4.5,4.6\n", "line 10 .*means"),
        (SHOPS + "Total,36,37\nSource: a survey\n", "line 10 .*totals"),
        ("x,y\n" + rows() + "Total,37\n", "line 10 .*totals"),
        ("x,y\n" + rows() + "36,37\n", "line 10 .*totals"),
        (SHOPS.replace("\n", "\nAll shops,36,37\n", 1), "line 2 .*totals"),
        ("x;y\n" + rows("{x},0;{y}"), "decimal comma"),
        (("x,y\n" + rows()).encode("utf-16"), "encoding.*UTF-16"),
        (("x,y,g\n" + rows("{x},{y},é")).encode("cp1252"), "line 2 .*encoding"),
    ],
    ids=range(17),
)
def test_advice_can_be_followed_as_printed(fit, path, capfd, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        fit(content)
    advice = re.search(r"File\(path, (\w+)=(.*?)\) or (--\S+ \S+)", str(caught.value))
    option, value, flag = advice.groups()
    assert_allclose(fit(content, **{option: ast.literal_eval(value)}).coef, COEF)
    assert not main(["fit", str(path), "y ~ x", *shlex.split(flag)])
    assert f"{COEF[1]:.3f}"[:-1] in capfd.readouterr().out


def test_a_word_for_missing_can_be_copied(fit):
    content = "x,y\n" + rows() + "9,..\n"
    with pytest.raises(InputError, match=r"data row 8 .* --na \.\. "):
        fit(content)
    assert_allclose(fit(content, na="..", missing="drop").coef, COEF)


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,1\n2,2\n3,3\n",
        "x,y\n" + "".join(f"{2**n},{2**n}\n" for n in [0, *range(8)]),
        "x,y\n" + "0,0\n" * 5 + "1,1\n1,1\n",
        "x,y\n" + rows() + "36,100\n",
        "firm,year,x,y\n" + rows("f{x},2024,{x},{y}") + "Total,2024,5,6\n",
        "sector,year,x,y\n" + rows("s{x},202{y},{x},{y}") + "Media,2024,9,1\n",
        "g,x,y\na,0,2\nb,1,3\nall,1,9\n",
        "sex,x,y\n" + "m,1,2\nf,2,3\nTotal,1.5,2.5\n" * 3,
    ],
)
def test_ordinary_last_rows_are_not_totals(fit, content):
    assert fit(content).nobs == content.count("\n") - 1


def test_a_total_far_down_is_noticed(path):
    x = np.random.default_rng(0).normal(size=(100_000, 2)).round(3)
    table = pd.DataFrame(x, columns=["x", "y"]).rename_axis("shop")
    table.loc["Total"] = table.sum()
    table.to_csv(path)
    with pytest.raises(InputError, match=r"line 100002 .*rows=100000"):
        perpend.ols("y ~ x", path, chunk_rows=30_000)


def test_rows_count_through_files_and_what_follows_is_not_judged(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,1\n2,3\n")
    (tmp_path / "b.csv").write_bytes(b'x,y\n3,2\nx,0.5\n\xa9 "2026\n')
    table = open_source(File(tmp_path / "*.csv", rows=3)).read(["x", "y"])
    assert table.to_pydict() == {"x": [1, 2, 3], "y": [1, 3, 2]}
    assert str(table["y"].type) == "int64"


def test_a_long_field_is_read_in_any_encoding(fit):
    content = "x,y,note\n" + rows("{x},{y},é").replace("é", '  "' + "é" * 200_000 + '"', 1)
    assert_allclose(fit(content.encode("cp1252"), encoding="cp1252").coef, COEF)


def test_a_line_past_the_limit_is_refused(path):
    path.write_text("x,y\n1,2\n3," + "4" * 5_000_000)
    with pytest.raises(InputError, match=r"line 3 .*2,000,000"):
        perpend.ols("y ~ x", path)


def test_a_stray_quote_swallows_no_rows(fit):
    with pytest.raises(InputError, match=r"line 10 .*quote"):
        fit(SHOPS + '"a,1,2\nb,2,3\n"c",4,5\n')


def test_a_word_beside_numbers_is_just_a_label(fit):
    content = "kids,y\n1,1\n2,3\n3+,2\n1,5\n2,4\n3+,6\n1,9\n2,7\n"
    assert_allclose(fit(content, "y ~ C(kids)").coef, [5, -1 / 3, -1])


def test_labels_are_numbers_unless_one_has_a_leading_zero(fit):
    content = "g,y\n" + "10,1\n9,2\n" * 100
    assert fit(content, "y ~ C(g)").names[1:] == ("C(g)[T.10]",)
    assert fit(content + "02,3\n", "y ~ C(g)").names[1:] == ("C(g)[T.10]", "C(g)[T.9]")
    assert fit(content + "02,3\n", "y ~ g").names[1:] == ("g",)


@pytest.mark.parametrize(
    "use", [{"formula": "y ~ C(g)"}, {"formula": "y ~ 1", "cov": perpend.Cluster("g")}]
)
def test_two_spellings_of_a_label_are_refused(fit, use):
    content = "g,y\n250.1,1\n" + "3,2\n4,1\n" * 100 + "250.10,5\n"
    with pytest.raises(InputError, match=r"'250\.1' and '250\.10'.*--text g$"):
        fit(content, **use)
    assert fit(content, "y ~ C(g)", text="g").rank == 4


def test_spellings_are_compared_across_files(tmp_path):
    (tmp_path / "a.csv").write_text("g,y\n1,1\n2,3\n")
    (tmp_path / "b.csv").write_text("g,y\n1.0,2\n2,5\n")
    with pytest.raises(InputError, match=r"'1' and '1\.0'"):
        perpend.ols("y ~ C(g)", tmp_path / "*.csv")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %b %Y %H:%M:%S.%f"])
def test_a_date_format_gives_times(path, form):
    days = [date(2023, 12, 20) + timedelta(n) for n in range(300)]
    path.write_text("d,n\n,123456\n" + "".join(f"{day.strftime(form)},123456\n" for day in days))
    table = open_source(File(path, date_format=form)).read(["d", "n"])
    assert [time and time.date() for time in table["d"].to_pylist()] == [None, *days]
    assert table["n"][0].as_py() == 123456


@pytest.mark.parametrize("last", ["31/02/2024", "05/02/24"])
def test_a_date_that_does_not_fit_is_not_rolled_over(fit, last):
    content = "d,y\n" + "01/02/2024,1\n05/02/2024,2\n" * 100 + f"{last},3\n"
    with pytest.raises(InputError, match=f"'{last}' in data row 200 "):
        fit(content, "y ~ days(d)", date_format="%d/%m/%Y")
