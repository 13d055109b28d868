"""Finds the folder of each of the matrix's dependencies, fetching those that are pinned."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Dependency
from archmatrix.model.errors import BuildError
from archmatrix.model.spec import Backend
from archmatrix.system import secrets
from archmatrix.toolchain import parts, store
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.solver import Solver


def parts_of(matrix: Matrix, backends: Iterable[Backend]) -> list[Part]:
    """Return the parts of the dependencies that these backends fetch."""
    wanted = {}
    for backend in backends:
        for name, dependency in matrix.dependencies.items():
            if dependency.is_fetched and dependency.serves(backend):
                wanted[name] = _part(matrix, name, dependency)
    return list(wanted.values())


def folders(matrix: Matrix, backend: Backend) -> dict[str, Path]:
    """Return the folder of each of the backend's dependencies, by its name."""
    found = {}
    for name, dependency in matrix.dependencies.items():
        if not dependency.serves(backend):
            continue
        if dependency.is_fetched:
            found[name] = _top_folder(name, dependency, _fetch(matrix, name, dependency))
        else:
            found[name] = (matrix.root / dependency.source).resolve()
    return found


def _part(matrix: Matrix, name: str, dependency: Dependency) -> Part:
    address = dependency.git or dependency.url
    if ":" not in address:  # a repository on this machine
        address = os.path.normpath(matrix.root / address)
    return Part(
        name=f"dependency {name}",
        address=address,
        commit=dependency.commit,
        sha256=dependency.sha256,
    )


def _fetch(matrix: Matrix, name: str, dependency: Dependency) -> Path:
    part = _part(matrix, name, dependency)
    secrets.learn({part.name: part.address})
    lock = Solver.for_matrix(matrix).lock
    if lock:
        lock.require([part])
    return store.fetch(part, part.pinned_packages(), parts.SOURCES) / parts.SOURCES


def _top_folder(name: str, dependency: Dependency, fetched: Path) -> Path:
    """Return the folder that has what the matrix names. An archive may wrap it in another."""
    needed = list(dependency.include_dirs)
    if dependency.is_built:
        needed.append("CMakeLists.txt")
    tops = [fetched]
    entries = list(fetched.iterdir())
    if dependency.url and len(entries) == 1 and entries[0].is_dir():
        tops.insert(0, entries[0])
    for top in tops:
        folder = top / dependency.source
        if all((folder / each).exists() for each in needed):
            return folder

    folder = tops[0] / dependency.source
    missing = [
        os.path.join(dependency.source, each) for each in needed if not (folder / each).exists()
    ]
    held = ", ".join(sorted(os.listdir(tops[0]))[:20]) or "nothing"
    raise BuildError(
        f"the dependency {name} has no {missing[0]}. It holds {held}",
        "Name the folders of its headers under 'include_dirs', "
        "or that of its CMake project under 'source'.",
    )
