"""The CMake variables that depend on which of the matrix's Python packages are installed."""

from __future__ import annotations

from importlib import metadata

from archmatrix.matrix.objects import Matrix


def variables_for_absent(matrix: Matrix) -> dict[str, str]:
    """Return the `when_absent` variables of the packages that this Python lacks."""
    variables: dict[str, str] = {}
    for name, package in matrix.python_packages.items():
        if package.when_absent and not any(metadata.distributions(name=name)):
            variables |= package.when_absent
    return variables
