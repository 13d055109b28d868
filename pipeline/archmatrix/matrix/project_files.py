"""The files and folders of a project, as far as they can be told from the matrix."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archmatrix.matrix import rules, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Dependency
from archmatrix.model.spec import Backend
from archmatrix.system import cache, files, signatures
from archmatrix.system.suffixes import SOURCE_SUFFIXES

MARKER = ".archmatrix"
"""The file that marks a folder as one of our build trees."""

_SIGNS_OF_TOOLS = {"pyvenv.cfg", "conda-meta", MARKER}
_SIGNS_OF_NO_SOURCES = {"CMakeCache.txt", *_SIGNS_OF_TOOLS}
_GLOBBABLE_ENDINGS = (*SOURCE_SUFFIXES, ".cmake", "CMakeLists.txt")


def holds_sources(matrix: Matrix, folder: str) -> bool:
    """Return whether a folder is a part of the project.

    Hidden folders, results, build trees and environments are not.
    """
    name = os.path.basename(folder)
    if name.startswith(".") or name.endswith(".egg-info"):
        return False
    if name in ("__pycache__", "node_modules"):
        return False
    if any(folder == str(output) for output in matrix.outputs):
        return False
    if folder == str(matrix.dist):  # which a project may also use for its distributed code
        return not _holds_only_distributions(matrix)
    return not any(os.path.lexists(f"{folder}/{sign}") for sign in _SIGNS_OF_NO_SOURCES)


def _holds_only_distributions(matrix: Matrix) -> bool:
    others = [path.name for path in matrix.dist.iterdir() if path not in matrix.beside_wheels]
    visible = [name for name in others if not name.startswith(".")]
    return all(name.endswith((".whl", ".tar.gz")) for name in visible)


def _folders(matrix: Matrix, top: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder of sources under `top`, with the names of its files."""
    user_cache = str(cache.root())
    for folder, subfolders, names in os.walk(top):
        to_enter = []
        for name in sorted(subfolders):
            path = f"{folder}/{name}"
            if path != user_cache and holds_sources(matrix, path):
                to_enter.append(name)
        subfolders[:] = to_enter
        yield folder, sorted(names)


def walk(matrix: Matrix, top: Path) -> Iterator[str]:
    """Yield the files of a source folder, without hidden folders, build trees and environments."""
    for folder, names in _folders(matrix, top):
        for name in names:
            yield f"{folder}/{name}"


def everything(top: Path, avoided: Sequence[str | Path]) -> list[str]:
    """Return every path under a folder that a program could take for a part of the project.

    Unlike `walk`, this has folders too, enters hidden ones and follows links. It leaves out only
    the avoided folders, our build trees, Python's environments and caches, and git's objects.
    """
    passed_over = {os.path.realpath(folder) for folder in (*avoided, cache.root())}
    passed_over.add(os.path.realpath(top / ".git" / "objects"))
    paths = []
    for folder, subfolders, names in os.walk(top, followlinks=True):
        passed_over.add(os.path.realpath(folder))  # a link may lead back here
        to_enter = []
        for name in sorted(subfolders):
            path = f"{folder}/{name}"
            if name == "__pycache__" or os.path.realpath(path) in passed_over:
                continue
            if not any(os.path.lexists(f"{path}/{sign}") for sign in _SIGNS_OF_TOOLS):
                to_enter.append(name)
        subfolders[:] = to_enter
        paths += [f"{folder}/{name}" for name in (*to_enter, *sorted(names))]
    return paths


def listings(matrix: Matrix, top: Path, patterns: Sequence[str]) -> list[str]:
    """Return the inputs that change when a file with such a name comes or goes under a folder."""
    folders = [glob.escape(folder) for folder, _ in _folders(matrix, top)]
    # Each folder's own listing is quick to check here. The one with `**` is for the manifest.
    globs = []
    for pattern in (*patterns, "*/"):
        globs += [f"{folder}/{pattern}" for folder in folders]
    escaped_top = glob.escape(str(top))
    globs += [f"{escaped_top}/**/{pattern}" for pattern in patterns]
    return [signatures.listing(each) for each in globs]


def whole(matrix: Matrix, path: str) -> list[str]:
    """Return the inputs that stand for a file, or for a folder with all that is in it."""
    if not os.path.isdir(path):
        return [path]
    folder = Path(path)
    return [*walk(matrix, folder), *listings(matrix, folder, ["*"])]


def environments(matrix: Matrix) -> list[str | Path]:
    """Return the folders of installed software, which are no part of a checkout that holds them."""
    folders: list[str | Path] = [cache.root(), sys.prefix, "/usr"]
    return [folder for folder in folders if not files.within(matrix.root, folder)]


def globbable(matrix: Matrix, folder: Path) -> list[str]:
    """Return the files that a glob in the folder's CMake project could find."""

    def find() -> list[str]:
        return [path for path in walk(matrix, folder) if path.endswith(_GLOBBABLE_ENDINGS)]

    return sources.once(folder, find)


def dependencies(matrix: Matrix, backend: Backend) -> dict[str, Dependency]:
    """Return the backend's dependencies, in the order in which they are built."""
    declared = matrix.dependencies
    order = rules.dependency_order(declared)
    return {name: declared[name] for name in order if declared[name].serves(backend)}


def cmake_folders(matrix: Matrix, backend: Backend) -> list[Path]:
    """Return the folders of the project's own that a build of the backend configures."""
    folders = []
    if sources.has_own_project(matrix, backend):
        folders.append(matrix.source(backend))
    for dependency in dependencies(matrix, backend).values():
        if dependency.is_built and not dependency.is_fetched:
            folders.append((matrix.root / dependency.source).resolve())
    return folders


def dependency_folders(matrix: Matrix, backend: Backend) -> list[Path]:
    """Return the folders of the backend's dependencies that are not fetched."""
    local = [each for each in dependencies(matrix, backend).values() if not each.is_fetched]
    return [(matrix.root / dependency.source).resolve() for dependency in local]


def checkout(matrix: Matrix, backend: Backend) -> Path:
    """Return the folder that moves as one.

    It is the repository, or else the folder that holds all that the matrix names.
    """
    source = matrix.source(backend)
    named = [matrix.root, source, *dependency_folders(matrix, backend)]
    for unit in matrix.units(backend):
        for path in (*unit.entry_files, *unit.include_dirs):
            if path.startswith(".."):
                named.append((source / path).resolve())
    common = Path(os.path.commonpath(named))
    for folder in (common, *common.parents):
        if (folder / ".git").exists():
            return folder
    return common


def portable(
    matrix: Matrix, backend: Backend, paths: Iterable[str], foreign: Iterable[str | Path]
) -> list[str]:
    """Return the paths that mean the same in another checkout, relative to the matrix."""
    top = checkout(matrix, backend)
    elsewhere = [*matrix.outputs, *environments(matrix), files.PACKAGE, top / ".git", *foreign]
    elsewhere = [folder for folder in elsewhere if not files.within(matrix.root, folder)]
    own = set()
    for path in paths:
        if files.within(path, top) and not files.within(path, *elsewhere):
            own.add(os.path.relpath(path, matrix.root))
    return sorted(own)
