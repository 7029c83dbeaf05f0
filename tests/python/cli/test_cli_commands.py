"""The command line gives the library's results, and one clear line when it cannot."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import perpend
from perpend._cli.main import main
from support import saved_cases

pytestmark = pytest.mark.filterwarnings("default::perpend.PerpendWarning")
COMMAND = [sys.executable, "-m", "perpend"]
#: More rows than the reader gives at once.
MANY = 300_000


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(saved_cases.table())
    frame.to_csv("data.csv", index=False)
    perpend.ols("y ~ x + g", frame).save("model.json")
    return frame


@pytest.fixture
def run(capfd):
    def succeed(*words):
        status, (out, err) = main(words), capfd.readouterr()
        assert (status, err) == (0, "")
        return out

    return succeed


@pytest.fixture
def refusal(capfd):
    def fail(*words):
        status, (out, err) = main(words), capfd.readouterr()
        assert status != 0 and out == ""
        assert err.startswith("perpend: error: ") and err.count("\n") == 1
        return err

    return fail


def parsed(text):
    return pl.read_csv(text.encode()).to_pandas()


def write_many(last="1,north"):
    Path("many.csv").write_text("x,g\n" + "1,north\n" * MANY + last + "\n")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {}),
        ("--cov hc3 --weights w", {"cov": "HC3", "weights": "w"}),
        ("--weights w --weight-kind frequency", {"weights": "w", "weight_kind": "frequency"}),
        ("--cluster firm --cluster k", {"cov": perpend.Cluster("firm", "k")}),
        ("--cov HAC --lags 3 --threads 1", {"cov": perpend.HAC(3)}),
        ("--cluster firm --cov cr2", {"cov": perpend.Cluster("firm", kind="CR2")}),
        ("--cluster firm --cov CR3", {"cov": perpend.Cluster("firm", kind="CR3")}),
        ("--cov hac --time x --unit firm", {"cov": perpend.HAC(time="x", unit="firm")}),
        ("--cov driscoll-kraay --time k --lags 1", {"cov": perpend.DriscollKraay("k", 1)}),
        ("--sigma 2 --constraints x=0.5", {"sigma": 2, "constraints": "x=0.5"}),
    ],
)
def test_fit_prints_what_the_library_gives(words, options, data, run):
    formula = "y ~ x + gappy + C(g)"
    expected = perpend.ols(formula, data, missing="drop", **options)
    command = ["fit", "data.csv", formula, "--missing", "drop", *words.split()]
    assert run(*command, "--level", "0.9") == f"{expected.summary(0.9)}\n"
    assert json.loads(run(*command, "--json")) == expected.to_dict()


@pytest.mark.parametrize(
    ("words", "cov"), [("--cluster firm", perpend.Cluster("firm")), ("--cov HC1", "HC1")]
)
def test_bootstrap_tests_follow_the_fit(words, cov, data, run):
    fit = perpend.ols("y ~ x + w", data, cov=cov)
    one, both = (fit.bootstrap(text, draws=199, seed=3, level=0.9) for text in ("x=1", "x,w"))
    words += " --bootstrap x=1 --bootstrap x,w --draws 199 --seed 3 --level 0.9"
    command = ["fit", "data.csv", "y ~ x + w", *words.split()]
    assert run(*command) == f"{fit.summary(0.9)}\n\nTest of x=1\n  {one}\n\nTest of x,w\n  {both}\n"
    found = json.loads(run(*command, "--json"))["bootstrap"]
    assert [found["x=1"]["p"], found["x,w"]["p"]] == [one.p, both.p]
    assert found["x=1"]["interval"] == pytest.approx(one.interval)


def test_answers_follow_the_fit(data, run):
    fit = perpend.ols("y ~ g * x", data)
    tables = [fit.means("g", level=0.9), fit.pairwise("g", level=0.9)]
    tables += [fit.slopes("x", "g", level=0.9), fit.delta("1 / x", 0.9)]
    words = "--means g --pairwise g --slopes x|g --delta 1/x --level 0.9"
    command = ["fit", "data.csv", "y ~ g * x", *words.split()]
    assert all(str(table) in run(*command) for table in tables[:3])
    found = json.loads(run(*command, "--json"))
    for key, text, table in zip(["slopes", "delta"], ["x|g", "1/x"], tables[2:], strict=True):
        assert found[key][text]["columns"]["ci_upper"] == pytest.approx(table["ci_upper"])


def test_file_options_reach_the_reader(run):
    text = "title\ny:x:zip\n1.000,5:1:01\n3:2:02\n?:3:01\n2:3:01\n7:4:é\n5:5:02\n"
    Path("odd.txt").write_bytes(text.encode("cp1252"))
    words = "--delimiter : --decimal , --thousands . --encoding cp1252 --skip 1 --na ? --text zip"
    found = json.loads(
        run("fit", "odd.txt", "y ~ x + C(zip)", "--missing=drop", "--json", *words.split())
    )
    clean = {"y": [1000.5, 3, 2, 7, 5], "x": [1, 2, 3, 4, 5], "zip": ["01", "02", "01", "é", "02"]}
    assert found["coef"] == perpend.ols("y ~ x + C(zip)", clean).to_dict()["coef"]


def test_a_warning_is_one_line_beside_pure_json(capfd):
    assert main(["fit", "data.csv", "y ~ x + z + total", "--json"]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["aliased"] == ["total"]
    assert err.startswith("perpend: warning: the columns are dependent") and err.count("\n") == 1


def test_fit_saves_a_model_and_a_report(data, run):
    run("fit", "data.csv", "y ~ bs(x, df=4)", "--save", "new.json", "--report", "fit.html")
    assert_array_equal(perpend.load("new.json").coef, perpend.ols("y ~ bs(x, df=4)", data).coef)
    assert "bs(x, df=4)" in Path("fit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["arguments", "job", "json", "ols", "__name__", "__file__"])
def test_a_formula_sees_no_variable_of_the_command(name, refusal):
    assert f"no column {name!r}" in refusal("fit", "data.csv", f"y ~ I(x + {name})")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "required"),
        ("fit data.csv", "FORMULA"),
        ("fit y~x data.csv", "file comes before"),
        ("fit absent.csv y~x", "absent.csv"),
        ("fit data.csv y~xx", "did you mean 'x'"),
        ("fit data.csv y~(x", "cannot be read"),
        ("fit data.csv y~gappy", "--missing drop"),
        ("fit data.csv y~x --cov HC9", "HC9"),
        ("fit data.csv y~x --cov HC1 --cluster g", "only one"),
        ("fit data.csv y~x --cluster g --cluster k --cluster firm", "at most twice"),
        ("fit data.csv y~x --lags 2", "--cov HAC"),
        ("fit data.csv y~x --cluster g --time k", "--time is for"),
        ("fit data.csv y~x --cov DK --time k --unit g", "--unit is for --cov HAC"),
        ("fit data.csv y~x --cov DK", "add --time"),
        ("fit data.csv y~x|g --cov HAC", "add --time, and for a panel add --unit"),
        ("fit data.csv y~x --cov HAC --time k", "add --unit, or use --cov DriscollKraay"),
        ("fit data.csv y~x --cov CR2", "add --cluster"),
        ("fit data.csv y~x --cov CR2 --cluster g --cluster k", "one way"),
        ("fit data.csv y~x --draws 99", "--draws is for --bootstrap"),
        ("fit data.csv y~x --bootstrap x=0", "give --cluster"),
        ("fit data.csv y~x --cluster firm --bootstrap xx=0 --save new.json", "'xx'"),
        ("fit data.csv y~x --cluster firm --bootstrap x=0 --draws 0", "draws"),
        ("fit data.csv y~x --level 95", "between 0 and 1"),
        ("fit data.csv y~x --save ./data.csv", "overwrite the input"),
        ("fit d*.csv y~x --report data.csv", "overwrite the input"),
        ("fit data.csv y~x --save out --report out", "overwrite the file of --save"),
        ("fit data.csv y~x --save absent/model.json", "folder does not exist"),
        ("fit data.csv y~x --report .", "not of a folder"),
        ("predict data.csv data.csv", "not a saved model"),
        ("predict model.json data.csv -o data.csv", "overwrite the input"),
        ("predict model.json data.csv -o model.json", "overwrite the input"),
        ("predict model.json data.csv --level 0.9", "--intervals"),
        ("predict model.json data.csv --intervals --weights ww", "no column 'ww'"),
    ],
)
def test_bad_input_is_one_line_and_harms_no_file(words, message, refusal):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refusal(*words.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_missing_extra_is_named(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "extra 'files'" in refusal("fit", "data.csv", "y ~ x")


def test_predict_keeps_every_row_and_digit_and_ignores_other_columns(run):
    Path("new.csv").write_text("y,g,x\n1%,south,0.1\n2,NA,2\n3,north,\nfour,<east>,1e3\n")
    new = {"x": [0.1, 2, np.nan, 1e3], "g": ["south", None, "north", "<east>"]}
    found = parsed(run("predict", "model.json", "new.csv"))
    assert found["row"].tolist() == [0, 1, 2, 3]
    assert_array_equal(found["fit"], perpend.load("model.json").predict(new))


@pytest.mark.parametrize("weights", ["firm", 2.5])
def test_intervals_are_the_librarys(weights, data, run, refusal):
    data["firm"] += 1
    data.to_parquet("data.parquet")
    fit = perpend.ols("y ~ x", data, weights="w")
    fit.save("model.json")
    command = ["predict", "model.json", "data.parquet", "--intervals", "--level", "0.8"]
    assert "--weights" in refusal(*command)
    assert run(*command, "--weights", str(weights), "-o", "out.csv") == ""
    found, expected = parsed(Path("out.csv").read_text()), fit.predict_interval(data, 0.8, weights)
    assert list(found) == ["row", *expected.columns]
    for name in expected.columns:
        assert_array_equal(found[name], expected[name])


@pytest.mark.parametrize(
    ("levels", "written", "term"),
    [
        (["01", "1", "A7"], ["01", "1"], "C(g)"),
        (["1.50", "b", "c"], ["1.50", "1.50"], "g"),
        (["NA", "true", "EU"], ["NA", "true"], "g"),
        (["1", "2", "3"], ["1", "2"], "I(g == '1')"),
        ([1, 2, 3], ["1.0", "02"], "C(g)"),
        ([1.0, 2.5, 3.0], ["1", "2.50"], "C(g, Sum)"),
        ([True, False, True], ["TRUE", "false"], "C(g)"),
        (["1", "2", "x"], np.array([1, 2]), "C(g)"),
        (["1", "2", "x"], np.array([1.0, 2.0]), "C(g)"),
        ([1, 2, 3], np.array(["1", "2"]), "C(g)"),
    ],
)
def test_labels_match_whatever_they_look_like(levels, written, term, run):
    fit = perpend.ols(f"y ~ {term}", {"y": [1, 5, 9, 2, 7, 8], "g": levels * 2})
    fit.save("model.json")
    if isinstance(written, list):
        Path("new").write_text("\n".join(["g", *written]) + "\n")
    else:
        pd.DataFrame({"g": written}).to_parquet("new")
    expected = fit.fitted[[0, int(written[0] != written[1])]]
    assert_allclose(parsed(run("predict", "model.json", "new"))["fit"], expected, rtol=1e-14)


def test_models_of_arrays_and_of_the_mean_predict(data, run):
    for fit in (perpend.ols(data[["z", "x"]], data["y"]), perpend.ols("y ~ 1", data)):
        fit.save("model.json")
        assert_allclose(parsed(run("predict", "model.json", "data.csv"))["fit"], fit.fitted)


def test_rows_are_counted_across_batches(run, refusal):
    write_many()
    assert_array_equal(parsed(run("predict", "model.json", "many.csv"))["row"], range(MANY + 1))
    write_many(last="1,west")
    Path("out.csv").write_text("old")
    message = refusal("predict", "model.json", "many.csv", "-o", "out.csv")
    assert f"'west' in data row {MANY} of many.csv," in message
    assert Path("out.csv").read_text() == "old"


def test_a_bad_weight_is_placed_in_its_file(refusal):
    Path("a.part").write_text("x,g,w\n1,north,1\n1,north,2\n")
    Path("b.part").write_text("x,g,w\n1,north,\n1,north,0\n")
    words = "predict model.json *.part --intervals --weights w -o out.csv"
    assert "'w' is 0 in data row 1 of b.part" in refusal(*words.split())


def test_one_warning_counts_the_inestimable_rows_of_all_batches(capfd):
    with pytest.warns(perpend.CollinearityWarning):
        perpend.ols("y ~ a + b", {"y": [1, 3, 2], "a": [1, 2, 3], "b": [2, 4, 6]}).save("two.json")
    for name, rows in enumerate(["1,2\n1,\n", "1,\n1,2\n1,0\n", "1,0\n"]):
        Path(f"{name}.part").write_text("a,b\n" + rows)
    assert main(["predict", "two.json", "*.part"]) == 0
    (line,) = capfd.readouterr().err.splitlines()
    assert "2 of the predictions, the first in data row 2 of 1.part," in line


def test_a_gap_in_a_file_of_one_column_keeps_its_row(data, run):
    fit = perpend.ols("y ~ x", data)
    fit.save("line.json")
    Path("new.csv").write_text("x\n1\n\n3\n\n")
    found = parsed(run("predict", "line.json", "new.csv"))["fit"]
    assert_array_equal(found, fit.predict({"x": [1, None, 3]}))


def test_a_text_column_is_a_category_from_the_fit_to_the_prediction(run):
    Path("zip.csv").write_text("y,z\n5,02\n1,01\n7,02\n3,01\n9,2\n")
    run("fit", "zip.csv", "y ~ z", "--text", "z", "--save", "zip.json")
    assert_allclose(parsed(run("predict", "zip.json", "zip.csv"))["fit"], [6, 2, 6, 2, 9])


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *words], text=True, **pipes | options)


@pytest.mark.parametrize(("status", "message"), [(141, "closed"), (130, "interrupted")])
def test_a_closed_pipe_or_an_interrupt_is_one_line(status, message):
    if os.name == "nt" and message == "interrupted":
        pytest.skip("Windows cannot send Ctrl-C to one process alone")
    write_many()
    # A test run in the background inherits the order to ignore interrupts.
    listen = None if os.name == "nt" else partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start("predict", "model.json", "many.csv", preexec_fn=listen) as process:
        assert process.stdout.readline() == "row,fit\n"
        if message == "closed":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        lines = process.stderr.readlines()
    assert process.returncode == status
    assert len(lines) == 1 and message in lines[0]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no full device")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        process = start("fit", "data.csv", "y ~ x", stdout=full)
    assert process.communicate()[1] == "perpend: error: No space left on device\n"
    assert process.returncode == 1


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "cp932", "utf-8"])
def test_the_summary_comes_in_the_encoding_of_the_output(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    process = start("fit", "data.csv", "y ~ x", "--sigma", "2", env=environment, encoding=encoding)
    out, err = process.communicate()
    assert err == "" and "χ²".encode(encoding, "backslashreplace").decode(encoding) in out


@pytest.mark.skipif(os.name == "nt", reason="Windows has no ASCII locale")
def test_an_ascii_locale_still_gets_the_summary():
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    out, err = start("fit", "data.csv", "y ~ x", env=os.environ | ascii_only).communicate()
    assert err == "" and out.isascii() and "Intercept" in out


def test_version_and_help_import_nothing_slow():
    script = (
        "import sys; from perpend._cli.main import main;"
        "main(['--version']); main(['fit', '--help']);"
        "sys.exit(bool({'scipy', 'formulaic', 'pandas', 'pyarrow'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith(
        f"perpend {perpend.__version__} ({perpend._core.instruction_set()}"
    )


def test_the_demo_fits_brownlees_data_without_any_extra(run, monkeypatch):
    for module in ("pyarrow", "matplotlib", "sklearn", "dask"):
        monkeypatch.setitem(sys.modules, module, None)
    out = run("demo")
    assert "-39.9197" in out and "Fitted 51 coefficients" in out


def test_absorbed_effects_are_fitted_saved_and_predicted(run, data):
    formula = "y ~ x | g:k + firm[z] + day"
    expected = perpend.ols(formula, data)
    found = json.loads(run("fit", "data.csv", formula, "--json", "--save", "effects.json"))
    assert_allclose(found["se"], expected.se, 1e-11)
    assert found["df_resid"] == expected.df_resid
    assert_allclose(found["r2_within"], expected.r2_within, 1e-12)
    assert_allclose(parsed(run("predict", "effects.json", "data.csv"))["fit"], expected.fitted)
    assert "firm" in run("fit", "data.csv", "y ~ x | firm", "--report", "report.html")
    assert "firm" in Path("report.html").read_text()


def test_absorbed_labels_stay_text_and_unlinked_rows_are_left_empty(run, refusal, capfd):
    rows = ["1,1,007,a", "2,3,007,a", "4,2,7,a", "3,5,7,a", "9,1,x,b", "5,2,x,b"]
    Path("panel.csv").write_text("\n".join(["y,x,worker,firm", *rows]))
    run("fit", "panel.csv", "y ~ x | worker + firm", "--save", "panel.json")
    Path("new.csv").write_text("x,worker,firm\n2,007,a\n2,7,b\n3.5,7,a\n2,,a\n")
    assert main(["predict", "panel.json", "new.csv"]) == 0
    out, err = capfd.readouterr()
    assert_allclose(parsed(out)["fit"], [1.5, np.nan, 3.5, np.nan])
    assert "1 of the predictions, the first in data row 1" in err and "absorbed effects" in err
    assert "leave --intervals out" in refusal("predict", "panel.json", "new.csv", "--intervals")
    Path("new.csv").write_text("x,worker,firm\n2,7,a\n2,07,a\n")
    assert "'07' in data row 1" in refusal("predict", "panel.json", "new.csv")


def test_a_model_saved_without_its_effects_cannot_predict(run, refusal):
    assert "add --save" in refusal("fit", "data.csv", "y ~ x | g", "--no-effects")
    run("fit", "data.csv", "y ~ x | g", "--save", "private.json", "--no-effects")
    assert "north" not in Path("private.json").read_text()
    assert "without --no-effects" in refusal("predict", "private.json", "data.csv")


def test_the_rewritten_formula_of_fixest_can_be_pasted_back(tmp_path, capfd):
    path = tmp_path / "rows.csv"
    path.write_text("y,d,z\n1,1,2\n3,2,1\n2,4,4\n6,5,7\n7,8,6\n", encoding="utf-8")
    assert main(["fit", str(path), "y ~ 1 | d ~ z"]) == 1
    formula = capfd.readouterr().err.partition(": write ")[2].strip().strip("'")
    assert main(["fit", str(path), formula]) == 0
    assert "two-stage" in capfd.readouterr().out.lower()
