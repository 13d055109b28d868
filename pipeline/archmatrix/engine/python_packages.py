"""The CMake variables that depend on which of the matrix's Python packages are installed."""

from __future__ import annotations

from importlib import metadata

from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix


def variables_for_absent(matrix: Matrix) -> dict[str, str]:
    """Return the `when_absent` variables of the packages that this Python lacks."""
    absent = sources.once(("absent packages", matrix.file), lambda: _absent_packages(matrix))
    variables: dict[str, str] = {}
    for name in absent:
        variables |= matrix.python_packages[name].when_absent
    return variables


def _absent_packages(matrix: Matrix) -> list[str]:
    """Return the packages that have `when_absent` variables and are not installed."""
    absent = []
    for name, package in matrix.python_packages.items():
        if package.when_absent and not any(metadata.distributions(name=name)):
            absent.append(name)
    return absent
