import base64
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest

import perpend
from support.pages import HOSTILE, Page
from support.small_data import mixed_table, x, y

DATA = mixed_table()


@pytest.fixture
def written(tmp_path):
    def write(fit):
        fit.report(tmp_path / "fit.html")
        return (tmp_path / "fit.html").read_text(encoding="utf-8")

    return write


def sections(html):
    return re.findall(r'<section id="(\w+)">', html)


def pictures(html):
    found = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', html)
    return {title: base64.b64decode(data).decode() for title, data in found}


def hostile_fit():
    rng = np.random.default_rng(0)
    index = [f"<script>{i}" for i in range(40)]
    X = pd.DataFrame(rng.normal(size=(40, len(HOSTILE))), index, HOSTILE)
    response = (9 * X["a_$b^{"] + rng.normal(size=40) + 50 * (np.arange(40) == 7)).rename(
        "</title>"
    )
    return perpend.ols(X, response)


def test_findings_come_first_and_the_numbers_are_the_fits(written):
    a = np.linspace(0, 3, 80)
    fit = perpend.ols("y ~ a", {"a": a, "y": a**2 + np.random.default_rng(0).normal(size=80) / 5})
    html = written(fit)
    text = Page(html).text
    assert sections(html) == ["findings", "summary", "tables", "plots", "checks", "conventions"]
    assert fit.diagnose()[0].remedy in text
    assert f"{fit['a'].estimate:#.6g}" in text
    assert f"{perpend.diagnostics.reset(fit).statistic:#.4g}".rstrip(".") in text
    assert f"{fit.influence()['cooks_distance'].max():#.4g}" in text
    assert "H is idempotent" in text
    assert len(pictures(html)) == 7
    assert "Fitted curve" in pictures(html)


def test_names_stay_text_and_nothing_is_fetched(written):
    html = written(hostile_fit())
    page = Page(html)
    assert set(page.pieces) >= {*HOSTILE, "<script>7", "Least squares: </title>"}
    assert not page.tags & {"script", "link", "iframe", "a"}
    assert all(value.startswith("data:") for name, value in page.attributes if name == "src")
    assert not re.search(r"https?:|url\(|@import", html)
    for svg in pictures(html).values():
        assert "script" not in Page(svg).tags
    assert set(Page(pictures(html)["Coefficients"]).pieces) >= set(HOSTILE)


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize(
    ("formula", "options", "phrase"),
    [
        ("y ~ 1", {}, "rank 1,"),
        ("y ~ 0 + a", {"sigma": 2}, "Uncentred"),
        ("y ~ C(g)", {"cov": perpend.Cluster("firm")}, "classical variance"),
        ("y ~ a + b + I(a + b)", {"weights": "w"}, "a + b"),
        ("y ~ a * C(h)", {"weights": "k", "weight_kind": "frequency"}, "one repeat"),
        ("y ~ a + b", {"constraints": "a = 1"}, "constraints tie"),
        ("y ~ a", {"constraints": "a = 1, Intercept = 0"}, "constraints fix"),
        ("I(2 * a) ~ a", {}, "perfect"),
        ("I(0 * a + 0.1) ~ a", {}, "does not vary"),
        ("y ~ C(a)", {}, "no residual degrees"),
        ("I(y * 1e-170) ~ I(a * 1e-160) + I(b + 1.7e9)", {}, "in units of"),
    ],
)
def test_awkward_fits_get_a_report_that_explains_them(written, formula, options, phrase):
    html = written(perpend.ols(formula, DATA, **options))
    assert phrase in Page(html).text + "".join(pictures(html).values())


def test_a_fit_without_rows_says_what_is_left_out(written, tmp_path):
    perpend.ols("y ~ a + C(g)", DATA).save(tmp_path / "model.json")
    loaded = perpend.load(tmp_path / "model.json")
    html = written(loaded)
    assert sections(html) == ["findings", "summary", "tables", "plots", "omissions", "conventions"]
    assert list(pictures(html)) == ["Coefficients", "Projection"]
    assert "needs the fitted rows" in Page(html.partition('id="omissions"')[2]).text
    with pytest.raises(perpend.InputError, match="needs the fitted rows"):
        loaded.plot("qq")


def test_without_matplotlib_only_the_plots_are_lost(tmp_path):
    script = """
import sys, perpend
sys.modules["matplotlib"] = None
fit = perpend.ols([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
fit.report("fit.html")
fit.plot()
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "ImportError: plot needs matplotlib" in run.stderr
    html = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert sections(html) == ["findings", "summary", "tables", "checks", "omissions", "conventions"]
    assert "extra 'plot'" in Page(html).text


def test_edited_data_are_an_error_that_leaves_the_old_report(written, tmp_path):
    a = x.copy()
    fit = perpend.ols(a, y)
    before = written(fit)
    a[0] = 9
    with pytest.raises(perpend.InputError, match="changed"):
        written(fit)
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == [before]


def test_the_page_depends_on_no_setting_or_thread(written, tmp_path):
    fit = perpend.ols(x, y)
    expected = written(fit)
    paths = [tmp_path / "first.html", tmp_path / "second.html"]
    with matplotlib.rc_context({"text.usetex": True, "text.color": "white"}):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fit.report, paths))
        assert matplotlib.rcParams["text.color"] == "white"
    assert all(path.read_text(encoding="utf-8") == expected for path in paths)


@pytest.mark.parametrize(("n", "p"), [(600, 3), (2_000, 500), (100_000, 3)])
def test_the_page_stays_small(written, n, p):
    rng = np.random.default_rng(0)
    fit = perpend.ols(rng.uniform(size=(n, p)), rng.uniform(size=n), weights=rng.uniform(1, 2, n))
    assert len(written(fit).encode()) < 2_000_000


# A page of the test's own holds the report in a frame of each width, and measures it.
PROBE = """<body><script>
for (const width of [380, 1200]) {
  const frame = Object.assign(document.createElement("iframe"), {src: "fit.html", width});
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    const drawn = [...page.images].filter(image => image.naturalWidth > 0).length;
    const spill = root.scrollWidth - root.clientWidth;
    document.body.append(`[${width}: ${drawn} drawn, ${spill} over, ${page.scripts.length} run]`);
  };
  document.body.append(frame);
}
</script>"""


def test_a_browser_shows_every_plot_at_any_width(written, tmp_path):
    browser = shutil.which("chromium")
    if browser is None:
        stop = pytest.fail if os.environ.get("PERPEND_REQUIRE_REFERENCE") else pytest.skip
        stop("chromium is not installed")
    written(hostile_fit())
    (tmp_path / "probe.html").write_text(PROBE)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    command = [browser, *options, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "[380: 7 drawn, 0 over, 0 run]" in shown
    assert "[1200: 7 drawn, 0 over, 0 run]" in shown
