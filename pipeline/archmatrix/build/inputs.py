"""What a build is made from, worked out with no compiler."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from archmatrix.build.layout import MARKER
from archmatrix.matrix import rules, sources
from archmatrix.matrix.objects import Matrix, Unit
from archmatrix.model import cache, files, stamp
from archmatrix.model.data import EMPTY, Data, pick
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build

_NOT_SOURCES = {"CMakeCache.txt", "pyvenv.cfg", "conda-meta", MARKER}
_COMPILE_SETTINGS = (
    "build_type",
    "preset",
    "variables",
    "flags",
    "host_flags",
    "link_flags",
    "remove_flags",
    "env",
    "audit",
)
_BACKEND_KEYS = ("source", "language", "command", "toolchain", "variants", "suffixes", "libraries", "hipify")


def walk(matrix: Matrix, top: Path) -> Iterator[str]:
    """The files of a source folder, without hidden folders, build trees and environments."""
    ours = {str(folder) for folder in (*matrix.outputs, cache.root())}
    for folder, subfolders, names in os.walk(top):
        if folder != str(top) and (folder in ours or _NOT_SOURCES & {*names, *subfolders}):
            subfolders.clear()
            continue
        subfolders[:] = sorted(
            name for name in subfolders if name[0] != "." and name not in ("__pycache__", "node_modules")
        )
        yield from (f"{folder}/{name}" for name in sorted(names))


def unit_files(matrix: Matrix, backend: Backend, unit: Unit) -> list[str]:
    folder = matrix.source(backend)
    return list(dict.fromkeys(path for pattern in unit.sources for path in sources.expand(matrix, folder, pattern)))


def dependencies(matrix: Matrix, backend: Backend) -> dict[str, Data]:
    declared = matrix.section("dependencies")
    wanted = {
        name for name, data in declared.items() if set(data.get("backends") or backend.lineage) & set(backend.lineage)
    }
    return {name: declared[name] for name in rules.dependency_order(declared) if name in wanted}


def cmake_folders(matrix: Matrix, backend: Backend) -> list[Path]:
    own = [matrix.source(backend)] if sources.has_own_project(matrix, backend) else []
    return own + [(matrix.root / data["source"]).resolve() for data in dependencies(matrix, backend).values()]


def recipe(matrix: Matrix, build: Build) -> str:
    """A hash of all that the matrix says about how this build compiles. The same in every checkout."""
    backend = build.backend
    declared = [matrix.section("backends").get(name, EMPTY) for name in backend.lineage]
    units = [
        (unit, [os.path.relpath(path, matrix.root) for path in unit_files(matrix, backend, unit)])
        for unit in matrix.units(backend)
    ]
    return files.digest(
        matrix.section("project"),
        build.targets,
        build.wanted_versions,
        pick(build.settings._asdict(), _COMPILE_SETTINGS),
        [pick(data, _BACKEND_KEYS) for data in declared],
        units,
        dependencies(matrix, backend),
        sources.has_own_project(matrix, backend),
    )


def source_digest(matrix: Matrix, build: Build, paths: list[str]) -> str:
    """`paths` are relative to the matrix. Where CMake globs, the names of the files that it could find count too."""
    cmake_files = (path for path in paths if path.endswith(("CMakeLists.txt", ".cmake")))
    globs = any(
        re.search(r"(?i)\(\s*GLOB|aux_source_directory", files.read_text(matrix.root / path)) for path in cmake_files
    )
    folders = cmake_folders(matrix, build.backend) if globs else []
    names = [
        os.path.relpath(path, matrix.root)
        for top in folders
        for path in walk(matrix, top)
        if path.endswith(stamp.SOURCE_SUFFIXES)
    ]
    return files.digest(recipe(matrix, build), names, {path: stamp.content(matrix.root / path) for path in paths})


def checkout(matrix: Matrix, backend: Backend) -> Path:
    """The folder that moves as one: the repository, or else the one that holds all that the matrix names."""
    source = matrix.source(backend)
    named = [matrix.root, source, *cmake_folders(matrix, backend)]
    for unit in matrix.units(backend):
        named += [(source / path).resolve() for path in (*unit.sources, *unit.include_dirs) if path.startswith("..")]
    common = Path(os.path.commonpath(named))
    return next((folder for folder in (common, *common.parents) if (folder / ".git").exists()), common)


def portable(matrix: Matrix, backend: Backend, paths: Iterable[str], foreign: Iterable[str | Path]) -> list[str]:
    """Of the files that a build read, those that another checkout has too, relative to the matrix."""
    top = checkout(matrix, backend)
    elsewhere = [*matrix.outputs, cache.root(), sys.prefix, files.PACKAGE, top / ".git", "/usr", *foreign]
    elsewhere = [folder for folder in elsewhere if not files.within(matrix.root, folder)]
    own = (path for path in paths if files.within(path, top) and not files.within(path, *elsewhere))
    return sorted({os.path.relpath(path, matrix.root) for path in own if os.path.isfile(path)})
