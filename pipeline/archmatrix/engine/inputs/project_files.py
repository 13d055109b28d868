"""The files and folders of a project, as far as they can be told from the matrix."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archmatrix.engine.layout import MARKER
from archmatrix.matrix import rules, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Dependency
from archmatrix.model.spec import Backend
from archmatrix.system import cache, files, signatures
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_NOT_SOURCES = {"CMakeCache.txt", "pyvenv.cfg", "conda-meta", MARKER}


def holds_sources(matrix: Matrix, folder: str) -> bool:
    """Return whether a folder is a part of the project, unlike hidden ones, results, build trees and environments."""
    name = os.path.basename(folder)
    if (
        name.startswith(".")
        or name.endswith(".egg-info")
        or name in ("__pycache__", "node_modules")
    ):
        return False
    if folder in map(str, matrix.outputs):
        return False
    if folder == str(matrix.dist):  # which a project may also use for its distributed code
        return not all(
            name.startswith(".") or name.endswith((".whl", ".tar.gz"))
            for name in os.listdir(folder)
        )
    return not any(os.path.lexists(f"{folder}/{marker}") for marker in _NOT_SOURCES)


def _folders(matrix: Matrix, top: Path) -> Iterator[tuple[str, list[str]]]:
    user_cache = str(cache.root())
    for folder, subfolders, names in os.walk(top):
        paths = [f"{folder}/{name}" for name in sorted(subfolders)]
        subfolders[:] = [
            os.path.basename(path)
            for path in paths
            if path != user_cache and holds_sources(matrix, path)
        ]
        yield folder, sorted(names)


def walk(matrix: Matrix, top: Path) -> Iterator[str]:
    """Yield the files of a source folder, without hidden folders, build trees and environments."""
    return (f"{folder}/{name}" for folder, names in _folders(matrix, top) for name in names)


def listings(matrix: Matrix, top: Path, patterns: Sequence[str]) -> list[str]:
    """Return the inputs that change when a file with such a name comes or goes, anywhere under a folder."""
    folders = [glob.escape(folder) for folder, _ in _folders(matrix, top)]
    # Each folder's own listing is quick to check here. The one with `**` is for the manifest.
    globs = [f"{folder}/{name}" for name in (*patterns, "*/") for folder in folders]
    globs += [f"{glob.escape(str(top))}/**/{name}" for name in patterns]
    return list(map(signatures.listing, globs))


def whole(matrix: Matrix, path: str) -> list[str]:
    """Return the inputs that stand for a file, or for a folder with all that is in it."""
    return (
        [*walk(matrix, Path(path)), *listings(matrix, Path(path), ["*"])]
        if os.path.isdir(path)
        else [path]
    )


def environments(matrix: Matrix) -> list[str | Path]:
    """Return the folders of installed software, which may lie within a checkout and are no part of it."""
    folders: list[str | Path] = [cache.root(), sys.prefix, "/usr"]
    return [folder for folder in folders if not files.within(matrix.root, folder)]


def globbable(matrix: Matrix, folder: Path) -> list[str]:
    """Return the files that a glob in the folder's CMake project could find."""
    endings = (*SOURCE_SUFFIXES, ".cmake", "CMakeLists.txt")
    return sources.listed(
        folder, lambda: [path for path in walk(matrix, folder) if path.endswith(endings)]
    )


def dependencies(matrix: Matrix, backend: Backend) -> dict[str, Dependency]:
    """Return the backend's dependencies, in the order in which they are built."""
    declared = matrix.dependencies
    order = rules.dependency_order(declared)
    return {name: declared[name] for name in order if declared[name].serves(backend)}


def cmake_folders(matrix: Matrix, backend: Backend) -> list[Path]:
    """Return the source folders of the CMake projects that a build of the backend configures."""
    folders = []
    if sources.has_own_project(matrix, backend):
        folders.append(matrix.source(backend))
    for dependency in dependencies(matrix, backend).values():
        folders.append((matrix.root / dependency.source).resolve())
    return folders


def checkout(matrix: Matrix, backend: Backend) -> Path:
    """Return the folder that moves as one: the repository, or else the one that holds all that the matrix names."""
    source = matrix.source(backend)
    named = [matrix.root, source, *cmake_folders(matrix, backend)]
    for unit in matrix.units(backend):
        named += [
            (source / path).resolve()
            for path in (*unit.entry_files, *unit.include_dirs)
            if path.startswith("..")
        ]
    common = Path(os.path.commonpath(named))
    return next(
        (folder for folder in (common, *common.parents) if (folder / ".git").exists()), common
    )


def portable(
    matrix: Matrix, backend: Backend, paths: Iterable[str], foreign: Iterable[str | Path]
) -> list[str]:
    """Return those paths of a build that mean the same in another checkout, relative to the matrix."""
    top = checkout(matrix, backend)
    elsewhere = [*matrix.outputs, *environments(matrix), files.PACKAGE, top / ".git", *foreign]
    elsewhere = [folder for folder in elsewhere if not files.within(matrix.root, folder)]
    own = (path for path in paths if files.within(path, top) and not files.within(path, *elsewhere))
    return sorted({os.path.relpath(path, matrix.root) for path in own})
