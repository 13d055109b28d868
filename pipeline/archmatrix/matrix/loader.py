"""Reads a matrix. Nothing in it is run.

One that was valid before is recalled by its content, without PyYAML.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from archmatrix import backends
from archmatrix.matrix import problems, sources
from archmatrix.matrix.assemble import assemble
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.problems import Problem
from archmatrix.model.data import Data, frozen
from archmatrix.model.errors import MatrixError, UsageError
from archmatrix.system import console, memo

NAMES = ("matrix.yaml", "matrix.yml")


@functools.cache
def builtin() -> Data:
    """Return the definitions of the built-in backends and profiles."""
    data = memo.recall("matrices", "built in")
    if not data:
        from archmatrix.matrix import reading

        data = reading.read_builtin()
        memo.remember("matrices", "built in", data)
    result: Data = frozen(data)
    return result


def from_data(file: Path, data: dict[str, Any]) -> Matrix:
    """Return a matrix made from data that we wrote ourselves."""
    return assemble(file, frozen(data), builtin(), [])


def default() -> Matrix:
    """Return the matrix to use where there is none: every built-in backend, with no targets."""
    data: dict[str, Any] = {"backends": {name: {} for name in backends.NAMES}}
    return from_data(Path.cwd() / "matrix.yaml", data)


def load(path: str | os.PathLike[str], *, check_files: bool = False) -> Matrix:
    """Read and check a matrix. The bare default name is looked for with `find`.

    Raises a MatrixError that lists every fault. `check_files` also looks for the sources.
    """
    if str(path) == NAMES[0]:
        path = find() or path
    given = Path(path)
    file = Path(os.path.realpath(given.parent), given.name)
    checked = _checked(file)
    matrix = from_data(file, checked["data"])
    if check_files:
        report(matrix, sources.check(matrix, list(matrix.backends.values())))
    for warning in checked["warnings"]:
        console.notice(f"{matrix.file.name}: warning: {warning}")
    return matrix


def reload(matrix: Matrix) -> Matrix:
    """Return the matrix as its file has it now. Its warnings are not given again."""
    return from_data(matrix.file, _checked(matrix.file)["data"])


def find() -> Path | None:
    """Return the matrix in the working folder, or the nearest above it within the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        found = find_in(folder)
        if found or (folder / ".git").exists():
            return found
    return None


def find_in(folder: Path) -> Path | None:
    """Return the matrix that lies in this very folder."""
    for name in NAMES:
        if os.path.lexists(folder / name):
            return folder / name
    return None


def _checked(file: Path) -> dict[str, Any]:
    """Return what `reading.read` does for the file, from memory if its content is known."""
    content = _content(file)
    key = hashlib.sha256(content).hexdigest()
    checked = memo.recall("matrices", key)
    if not checked:
        from archmatrix.matrix import reading

        checked = reading.read(file, content, builtin())
        memo.remember("matrices", key, checked)
    return checked


def report(matrix: Matrix, found: Iterable[Problem]) -> None:
    """Raise for faults that turned up after loading, with their places in the file."""
    faults = problems.first(found)
    if not faults:
        return
    if not matrix.file.exists():
        raise UsageError(faults[0].message, faults[0].remedy)

    from archmatrix.matrix import reading

    raise reading.error_for(matrix.file, _content(matrix.file), faults)


def _content(file: Path) -> bytes:
    try:
        with open(file, "rb") as stream:
            return stream.read(problems.MOST_BYTES + 1)
    except OSError as error:
        remedy = "Name the matrix with --matrix FILE, or write one with `archmatrix init`."
        raise MatrixError(f"{file}: {error.strerror}", remedy) from None
