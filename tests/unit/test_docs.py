"""The docs' examples are valid, their links resolve, and the reference matches the schema."""

import re
import runpy
import textwrap

import pytest

from archmatrix.matrix import loader
from archmatrix.model import placeholders
from archmatrix.plan.sessions import all_sessions
from archmatrix.runtime.probe.detect import STRATEGIES
from support import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def matrices():
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^ *```ya?ml\n(.*?)^ *```", text, re.M | re.S):
            example = textwrap.dedent(block[1])
            if re.match(r"(#.*\n)*version:", example):
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(example, id=f"{page.name}:{line}")


@pytest.mark.parametrize("example", list(matrices()))
def test_each_whole_matrix_in_the_docs_is_valid(project, example):
    assert all_sessions(loader.load(project.write("matrix.yaml", example)))


def test_the_reference_is_current():
    script = runpy.run_path(str(REPO / "docs/make_reference.py"))
    assert script["PAGE"].read_text() == script["render"](), "Run `python docs/make_reference.py`."


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("matrix.md", [f"{{{name}}}" for name in placeholders.COMMAND]),
        ("matrix-reference.md", list(STRATEGIES)),
    ],
)
def test_every_placeholder_and_strategy_is_documented(page, words):
    text = (REPO / "docs" / page).read_text()
    assert [word for word in words if f"`{word}`" not in text] == []


def prose(page):
    """Return a page's text without its code blocks."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", [*PAGES, REPO / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []
