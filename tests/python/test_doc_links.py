"""Every link in the manual leads to a file, and to a heading in it if it names one."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"`[^`]*`")
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def prose_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """The anchors that GitHub makes from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for name, anchor in LINK.findall(CODE.sub("", prose_of(page))):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append((name, anchor))
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    text = "## `Fits` in 0.2\n[a](#fits-in-02) [b](page.md#gone) [c](gone.md) `f[0](x)`"
    page.write_text(text, encoding="utf-8")
    assert broken_links(page) == [("page.md", "gone"), ("gone.md", "")]


def test_the_readme_leads_to_every_page():
    linked = {name for name, _ in LINK.findall(prose_of(ROOT / "README.md"))}
    assert {f"docs/{page.name}" for page in MANUAL} - linked == set()
