"""Every example in the manual and in the docstrings runs, and every public name is documented."""

import doctest
import inspect
import json
import re

import pytest
from PIL import Image

import perpend
import perpend.sklearn
from support.manual import EXAMPLE, IMAGES, ROOT, SHOWN, drawn, run_examples

PAGES = sorted(set((ROOT / "docs").glob("*.md")) - set(SHOWN))
PUBLIC = {name: getattr(perpend, name) for name in perpend.__all__}
PUBLIC |= {name: getattr(perpend.diagnostics, name) for name in perpend.diagnostics.__all__}
PUBLIC["LinearRegression"] = perpend.sklearn.LinearRegression


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize("page", SHOWN, ids=lambda page: page.name)
def test_pages_show_what_their_examples_print_and_draw(page, tmp_path):
    """`make docs` renews the output and the plots."""
    printed, figures = run_examples(page, tmp_path)
    assert any(output for _, output in printed)
    for example, output in printed:
        assert (example["output"] or "") == output
    for name, figure in figures.items():
        with Image.open(IMAGES / name) as image:
            kept, found = json.loads(image.info["Drawn"]), drawn(figure)
        assert f"images/{name})" in text_of(page)
        assert found["words"] == kept["words"]
        assert found["numbers"] == pytest.approx(kept["numbers"], rel=1e-8, abs=1e-10)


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
