"""The manual holds together: its links resolve, as do the paths that it and the code name."""

import re

import pytest

from support.compilers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCE_FOLDERS = ("benchmarks", "examples", "jitprof", "native")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_path_that_the_manual_names_exists():
    path = rf"`((?:{'|'.join(SOURCE_FOLDERS)}|tests|\.ci|\.github)/[\w./-]*)[` ]"
    manual = (prose(page) for page in PAGES if page.name != "CHANGELOG.md")
    named = {each for text in manual for each in re.findall(path, text) if "NAME" not in each}
    assert named
    assert [each for each in named if not (ROOT / each).exists()] == []


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    others = [page.relative_to(ROOT).as_posix() for page in PAGES if page.name != "README.md"]
    assert others
    assert [page for page in others if f"]({page})" not in readme] == []


def test_every_page_that_the_code_names_exists():
    named = {
        link
        for folder in SOURCE_FOLDERS
        for source in (ROOT / folder).rglob("*")
        if source.suffix in (".py", ".c", ".h")
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source.read_text(encoding="utf-8"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []
