"""The manual's relative links and anchors resolve, and its index lists every page."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.running import ROOT

INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / name for name in ("README.md", "CONTRIBUTING.md", "SECURITY.md")] + MANUAL


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each relative link and image."""
    for token in tokens(page):
        for child in token.children or ():
            if address := child.attrGet("href") or child.attrGet("src"):
                parts = urlsplit(address)
                if not parts.scheme:
                    file = (page.parent / unquote(parts.path)).resolve() if parts.path else page
                    yield file, unquote(parts.fragment)


def anchors(page):
    """The anchors that GitHub gives the page's headings. It numbers a repeated one from 1."""
    seen = Counter()
    for token, inline in zip(tokens(page), tokens(page)[1:], strict=False):
        if token.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    return [
        f"{file}#{anchor}" if anchor else str(file)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    assert set(MANUAL) - {file for file, _ in links(INDEX)} - {INDEX} == set()


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# 1. The `run` command\n## Limits\n## Limits\n```sh\n# comment\n```\n"
        "[a](#1-the-run-command) [b](page.md#limits-1) [c](https://example.com/x.md)\n\n"
        "| Head |\n| --- |\n| [d](#comment) ![e](gone.png) |\n"
    )
    assert broken_links(page) == [f"{page}#comment", str(tmp_path / "gone.png")]
