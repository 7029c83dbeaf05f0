import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import perpend
from support.event_panel import event_panel
from support.pages import HOSTILE

DATA = event_panel()


@pytest.fixture(scope="module")
def fits():
    return {
        "pooled": perpend.ols("y ~ law + x + I(x**2) + region", DATA),
        "dummies": perpend.ols("y ~ law + x + C(state)", DATA, cov=perpend.Cluster("state")),
        "within": perpend.ols(
            "y ~ law + x | state + year", DATA, cov=perpend.Cluster("state", "year")
        ),
    }


def rows(table):
    return {label: [table[c][k] for c in table.columns] for k, label in enumerate(table.index)}


def shown(table):
    return list(table.index[: len(table) - table.footer : 2])


def test_keep_sets_the_order_and_takes_terms_in_any_spacing(fits):
    table = perpend.side_by_side(fits, keep=["I(x**2)", "region", "law"], drop="region[T.west]")
    assert shown(table) == ["I(x ** 2)", "region[T.south]", "law"]
    assert "Not shown: x, region[T.west] (pooled)." in table.notes
    assert rows(table)["I(x ** 2)"][1:] == ["", ""]


def test_a_baseline_has_a_row_if_it_is_named(fits):
    table = perpend.side_by_side(fits, keep=["region[north]", "region"], rename={"region": "R"})
    assert shown(table) == ["R: north", "R: south", "R: west"]
    assert rows(table)["R: north"] == ["baseline", "", ""]


def test_hidden_dummies_and_absorbed_sets_share_a_row(fits):
    found = rows(perpend.side_by_side(fits, drop="C(state)"))
    assert not any(label.startswith("C(state)") for label in found)
    assert found["state effects"] == ["no", "yes", "yes"]
    assert found["year effects"] == ["no", "no", "yes"]
    assert "region effects" not in found
    assert found["Within R²"] == ["", "", f"{fits['within'].r2_within:.3f}"]


def test_clusters_have_rows_also_in_loaded_models(fits, tmp_path):
    for title, fit in fits.items():
        fit.save(tmp_path / title)
    for each in (fits, {title: perpend.load(tmp_path / title) for title in fits}):
        found = rows(perpend.side_by_side(each, keep="law"))
        assert found["Clustered by"] == ["", "state", "state, year"]
        assert found["Clusters"] == ["", "36", "36, 12"]


def test_rename_labels_coefficients_terms_and_variables(fits):
    labels = {"region": "Region", "region[T.west]": "West", "y": "Deaths", "state": "State"}
    table = perpend.side_by_side(fits, keep="region", rename=labels)
    assert shown(table) == ["Region: south", "West"]
    found = rows(table)
    assert (found["Response"][0], found["Clustered by"][1]) == ("Deaths", "State")
    assert found["State effects"] == ["no", "yes", "yes"]


def test_coefficients_of_different_fits_share_a_row_if_renamed_alike():
    both = [perpend.ols(f"y ~ 0 + {name}", DATA) for name in ("x", "law")]
    table = perpend.side_by_side(both, rename={"x": "Dose", "law": "Dose"}, stars=False, digits=5)
    assert shown(table) == ["Dose"]
    assert rows(table)["Dose"] == [f"{fit.coef[0]:.5f}" for fit in both]
    assert table.notes[0] == "Standard errors are in parentheses."


@pytest.mark.parametrize("seed", range(12))
def test_a_row_has_one_number_of_decimals_and_shows_its_errors(seed):
    rng = np.random.default_rng(seed)
    X, units = rng.normal(size=(40, 6)), 10.0 ** rng.integers(-14, 14, 6)
    both = [perpend.ols(X * units, rng.normal(size=40) * size) for size in (1, 30)]
    table = perpend.side_by_side(both)
    for j in range(7):
        cells = [table[c][2 * j + k].strip("(*)") for c in table.columns for k in (0, 1)]
        assert len({len(cell.split("e")[0].partition(".")[2]) for cell in cells}) == 1
        truth = [value for fit in both for value in (fit.coef[j], fit.se[j])]
        assert (np.abs(np.array(cells, float) - truth) <= 0.05 * np.repeat(truth[1::2], 2)).all()


def test_stars_take_other_levels_and_zero_has_no_sign(fits):
    fit = fits["pooled"]
    table = perpend.side_by_side([fit], stars=[0.01, 0.9], digits=0)
    cells = table["Model 1"][: 2 * len(fit.p) : 2]
    assert [cell.count("*") for cell in cells] == [int(p < 0.9) + int(p < 0.01) for p in fit.p]
    assert "* p < 0.9, ** p < 0.01." in table.notes[0]
    assert ((fit.coef < 0) & (fit.coef > -0.5)).any()
    assert not any(cell.startswith("-0") for cell in cells)


def test_no_nan_stands_where_a_blank_is_meant(fits):
    assert "NaN" not in str(perpend.side_by_side(fits))
    assert "NaN" not in str(fits["pooled"].anova())
    assert "NaN" not in str(perpend.ols("y ~ 0 + x", DATA).verify())


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("terms", ["x + C(rel)", "0 + C(rel)", "x * C(rel, contr.treatment(-1))"])
def test_a_stack_is_blank_just_where_a_group_has_no_such_column(terms):
    stack = perpend.ols_by(f"y ~ {terms}", DATA[DATA["year"] != 2003], by="year")
    lines = stack.coefficients().to_markdown().splitlines()[2:]
    blank = [not line.split("|")[3].strip() for line in lines]
    assert blank == [name not in stack[key].names for key in stack for name in stack.names]
    assert any(blank)


def test_levels_at_midnight_print_as_dates():
    fit = perpend.ols("y ~ C(date)", DATA)
    assert shown(perpend.side_by_side([fit]))[1] == "C(date)[T.2001-03-01]"
    assert shown(perpend.side_by_side([fit], rename={"date": "Day"}))[1] == "Day: 2001-03-01"
    groups = perpend.ols_by("y ~ x", DATA, by=["region", "date"])
    assert perpend.side_by_side(groups).columns[0] == "north, 2000-03-01"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"keep": "lwa"}, perpend.InputError, "keep names 'lwa'"),
        ({"drop": ["C(town)"]}, perpend.InputError, "drop names"),
        ({"rename": {"z": "Z"}}, perpend.InputError, "rename names"),
        ({"rename": {"x": "law"}}, perpend.InputError, "two coefficients"),
        ({"rename": ["x"]}, TypeError, "rename must"),
        ({"rename": {"x": 1}}, TypeError, "as text"),
        ({"keep": 1}, TypeError, "keep must"),
        ({"digits": -1}, perpend.InputError, "digits"),
        ({"stars": 0.05}, TypeError, "stars must"),
        ({"stars": [5, 1]}, perpend.InputError, "between 0 and 1"),
        ({"caption": 1}, TypeError, "caption"),
        ({"label": "tab:a"}, perpend.InputError, "needs a caption"),
        ({"caption": "A", "label": "a}b"}, perpend.InputError, "only letters"),
    ],
)
def test_bad_options_are_refused(fits, options, error, message):
    with pytest.raises(error, match=message):
        perpend.side_by_side(fits, **options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("dcolumn", [False, True])
def test_the_latex_compiles_with_the_packages_that_it_names(fits, dcolumn, tmp_path):
    names = [*filter(str.isascii, HOSTILE), "[1]", "*", "β₁ ≥ 2"]
    X = np.random.default_rng(0).normal(size=(30, len(names)))
    odd = perpend.ols(pd.DataFrame(X, columns=names), X[:, 0] ** 2 * 1e20)
    tables = [
        perpend.side_by_side(fits, drop="state", caption="50% of $x_1$ [a]", label="tab:main_1"),
        perpend.side_by_side(dict.fromkeys(names[-4:], odd), digits=0),
        perpend.ols("I(y + 1e6) ~ x", DATA).coefficients(),
    ]
    body = "".join(table.to_latex(dcolumn=dcolumn) for table in tables)
    assert r"\label{tab:main_1}" in body
    assert "phantom" not in body
    packages = "booktabs,dcolumn" if dcolumn else "booktabs"
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(source + body + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
