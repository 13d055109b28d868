"""Whether the user's arguments for pytest leave some of the suite out."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.plan.builds import Build
from archmatrix.system import files

_SELECTING = re.compile(
    r"-[qsvxl]*[km]"
    r"|--(deselect|ignore|lf$|last-failed$|sw$|sw-|stepwise|co$|collect-?only|setup-(only|plan))"
)


def is_narrowed(matrix: Matrix, build: Build, pytest_arguments: Sequence[str]) -> bool:
    """Return whether the user's arguments, or PYTEST_ADDOPTS, leave some of the suite out."""
    values = {"root": str(matrix.root), "source_dir": str(matrix.source(build.backend))}
    configured = placeholders.fill_all(build.settings.test.pytest, values)
    if not configured:
        return False
    for word in (*pytest_arguments, *os.environ.get("PYTEST_ADDOPTS", "").split()):
        if _SELECTING.match(word) or names_a_test(matrix.root, word, configured):
            return True
    return False


def names_a_test(root: Path, word: str, configured: Sequence[str]) -> bool:
    """Return whether a word after `--` names a file or test among the configured paths.

    That narrows the run, where adding it to the configured paths would not.
    """
    path = os.path.normpath(root / word.partition("::")[0])
    if not os.path.exists(path):
        return False
    return any(files.within(path, os.path.normpath(root / top)) for top in configured)


def pytest_words(root: Path, configured: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Return pytest's arguments: the user's, after the configured paths unless they name a test."""
    if any(names_a_test(root, word, configured) for word in arguments):
        return list(arguments)
    return [*configured, *arguments]
