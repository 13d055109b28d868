"""The docs' examples are valid, and what is derived from the schema has not drifted from it."""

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
            if re.match(r"(#.*\n)*version:", example := textwrap.dedent(block[1])):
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
        ("detection.md", list(STRATEGIES)),
    ],
)
def test_every_placeholder_and_strategy_is_documented(page, words):
    text = (REPO / "docs" / page).read_text()
    assert [word for word in words if f"`{word}`" not in text] == []
