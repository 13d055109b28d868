"""Reads a matrix. Nothing in it is run.

One that was valid before is recalled by its content, without PyYAML.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from archmatrix import backends
from archmatrix.matrix import checks, problems, sources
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
        data = _read_builtin()
        memo.remember("matrices", "built in", data)
    result: Data = frozen(data)
    return result


def _read_builtin() -> dict[str, Any]:
    from archmatrix.matrix.document import Document, schema  # with PyYAML and jsonschema

    def read(name: str, part: dict[str, Any]) -> Any:
        file = backends.FOLDER / f"{name}.yaml"
        return Document(file, file.read_bytes(), part).data

    sections = schema()["properties"]
    backend_schema = sections["backends"]["additionalProperties"]
    return {
        "backends": {name: read(name, backend_schema) for name in backends.NAMES},
        "profiles": read("profiles", sections["profiles"]),
    }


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
    matrix = _load(file, check_files)
    for warning in checks.warnings(matrix):
        console.notice(f"{matrix.file.name}: warning: {warning}")
    return matrix


def reload(matrix: Matrix) -> Matrix:
    """Return the matrix as its file has it now. Its warnings are not given again."""
    return _load(matrix.file, check_files=False)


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


def _load(file: Path, check_files: bool) -> Matrix:
    content = _content(file)
    key = hashlib.sha256(content).hexdigest()
    data = memo.recall("matrices", key)
    if not data:
        data, matrix = _read(file, content, check_files)
        memo.remember("matrices", key, data)
        return matrix
    matrix = from_data(file, data)
    if check_files:
        report(matrix, sources.check(matrix, list(matrix.backends.values())))
    return matrix


def _read(file: Path, content: bytes, check_files: bool) -> tuple[dict[str, Any], Matrix]:
    """Parse and check a matrix. Returns its data, to be remembered, and the matrix."""
    from archmatrix.matrix.document import Document  # with PyYAML and jsonschema

    document = Document(file, content)
    too_many = checks.too_many_builds(document.data)
    if too_many:
        raise problems.error(file, [*document.faults, document.locate(too_many)])

    found: list[Problem] = []
    matrix = assemble(file, frozen(document.data), builtin(), found)
    found = problems.first(itertools.chain(found, checks.check(matrix)))
    if check_files or found or document.faults:
        found += problems.first(sources.check(matrix, list(matrix.backends.values())))
    if not found and not document.faults:
        return document.data, matrix
    located = [document.locate(problem) for problem in found if not document.explains(problem)]
    raise problems.error(file, [*document.faults, *located])


def report(matrix: Matrix, found: Iterable[Problem]) -> None:
    """Raise for faults that turned up after loading, with their places in the file."""
    faults = problems.first(found)
    if not faults:
        return
    if not matrix.file.exists():
        raise UsageError(faults[0].message, faults[0].remedy)

    from archmatrix.matrix.document import Document  # with PyYAML and jsonschema

    document = Document(matrix.file, _content(matrix.file))
    raise problems.error(matrix.file, [document.locate(fault) for fault in faults])


def _content(file: Path) -> bytes:
    try:
        with open(file, "rb") as stream:
            return stream.read(problems.MOST_BYTES + 1)
    except OSError as error:
        remedy = "Name the matrix with --matrix FILE, or write one with `archmatrix init`."
        raise MatrixError(f"{file}: {error.strerror}", remedy) from None
