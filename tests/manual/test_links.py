"""Every link to or within the manual leads somewhere."""

import re

import pytest

from tests.pages import DOCS, FENCED

ROOT = DOCS.parent
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
SOURCE_FOLDERS = ("benchmarks", "deploy", "examples", "schemas", "scripts", "tests", "worker")
SOURCE_SUFFIXES = (".json", ".py", ".toml", ".yaml", ".yml")


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    """GitHub's: a heading in lower case, with hyphens for spaces and no other punctuation."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_pages_that_source_files_name_exist():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    named = [
        (path, link)
        for path in files
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
    ]
    assert named
    assert [(path, link) for path, link in named if not resolves(link, README)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(README)}
    assert set(DOCS.rglob("*.md")) - listed == set()


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# How `auto` works\n```sh\n# comment\n```\n[a](#how-auto-works) [b](#comment) [c](gone.md)\n")
    assert [resolves(link, page) for link in links(page)] == [True, False, False]
