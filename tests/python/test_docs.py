"""Every example in the manual and in the docstrings runs, and every public name is documented."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import perpend
import perpend.sklearn

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PUBLIC = {name: getattr(perpend, name) for name in perpend.__all__}
PUBLIC |= {name: getattr(perpend.diagnostics, name) for name in perpend.diagnostics.__all__}
PUBLIC["LinearRegression"] = perpend.sklearn.LinearRegression


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = text_of(page), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        lines_before = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_before + example[1], page, "exec"), namespace)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented(name):
    public = PUBLIC[name]
    assert inspect.getdoc(public)
    reference = text_of(ROOT / "docs" / "reference.md")
    assert re.search(rf"\b{name}\b", reference)
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, name, globs={"perpend": perpend}):
        assert runner.run(example).failed == 0


def test_every_member_of_a_fit_is_documented():
    reference = text_of(ROOT / "docs" / "reference.md")
    for name in (name for name in dir(perpend.Fit) if not name.startswith("_")):
        assert getattr(perpend.Fit, name).__doc__, name
        assert f"`{name}" in reference, name
