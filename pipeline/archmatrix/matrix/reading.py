"""Parses and checks a matrix's text.

This takes PyYAML, jsonschema and all the checks, so `loader.py` imports it only for a new text.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from archmatrix import backends
from archmatrix.matrix import checks, problems, sources
from archmatrix.matrix.assemble import assemble
from archmatrix.matrix.document import Document, schema
from archmatrix.matrix.problems import Problem
from archmatrix.model.data import Data, frozen
from archmatrix.model.errors import MatrixError


def read_builtin() -> dict[str, Any]:
    """Return the definitions of the built-in backends and profiles."""

    def read_file(name: str, part: dict[str, Any]) -> Any:
        file = backends.FOLDER / f"{name}.yaml"
        return Document(file, file.read_bytes(), part).data

    sections = schema()["properties"]
    backend_schema = sections["backends"]["additionalProperties"]
    return {
        "backends": {name: read_file(name, backend_schema) for name in backends.NAMES},
        "profiles": read_file("profiles", sections["profiles"]),
    }


def read(file: Path, content: bytes, builtin: Data) -> dict[str, Any]:
    """Return a valid matrix's `data` and `warnings`. Raises a MatrixError with every fault."""
    document = Document(file, content)
    too_many = checks.too_many_builds(document.data)
    if too_many:
        raise problems.error(file, [*document.faults, document.locate(too_many)])

    found: list[Problem] = []
    matrix = assemble(file, frozen(document.data), builtin, found)
    found = problems.first(itertools.chain(found, checks.check(matrix)))
    if found or document.faults:
        # So that one round of edits mends all.
        found += problems.first(sources.check(matrix, list(matrix.backends.values())))
        located = [document.locate(problem) for problem in found if not document.explains(problem)]
        raise problems.error(file, [*document.faults, *located])
    return {"data": document.data, "warnings": list(checks.warnings(matrix))}


def error_for(file: Path, content: bytes, found: Iterable[Problem]) -> MatrixError:
    """Return the error for problems that turned up after loading, with their places in the text."""
    document = Document(file, content)
    return problems.error(file, [document.locate(problem) for problem in found])
