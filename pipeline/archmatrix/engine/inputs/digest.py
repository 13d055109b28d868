"""The portable digest of a build's sources and settings. It is the same in every checkout, and needs no compiler.

Released manifests hold it, so what goes into it for a matrix of theirs must never change.
"""

from __future__ import annotations

import fnmatch
import glob
import os
import re

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import project_files
from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model.data import EMPTY, pick
from archmatrix.plan.builds import Build
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files, signatures
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_CMAKE_SETTINGS = ("build_type", "preset", "variables", "flags", "host_flags", "link_flags", "remove_flags")
_LATER_SETTINGS = ("dispatch", "allow_undefined")
"""These count only where they are set, as the first release did not have them."""
_BACKEND_KEYS = ("source", "language", "command", "toolchain", "variants", "suffixes", "libraries", "hipify")


def of_settings(matrix: Matrix, build: Build) -> str:
    """Return a hash of all that the matrix says about how this build compiles."""
    backend, settings = build.backend, build.settings._asdict()
    declared = [matrix.section("backends").get(name, EMPTY) for name in backend.lineage]
    units = [  # the first release's units lacked the last field, `triton`
        (
            unit if unit.triton else unit[:-1],
            [os.path.relpath(path, matrix.root) for path in project_files.unit_files(matrix, backend, unit)],
        )
        for unit in matrix.units(backend)
    ]
    return files.digest(
        matrix.section("project"),
        build.targets,
        build.wanted_versions,
        pick(settings, (*_CMAKE_SETTINGS, "env", "audit", *(name for name in _LATER_SETTINGS if settings[name]))),
        [pick(data, _BACKEND_KEYS) for data in declared],
        units,
        project_files.dependencies(matrix, backend),
        sources.has_own_project(matrix, backend),
        *([build.torch, pick(matrix.section("torch"), ("stable_abi", "module"))] if matrix.uses_torch(backend) else []),
        *([{"glibc": backend.floors["glibc"]}] if "glibc" in backend.floors else []),
        *([matrix.section("triton"), backend.triton] if any(unit.triton for unit in matrix.units(backend)) else []),
        *(["wheel"] if "wheel" in matrix.data else []),
    )


def of_sources(matrix: Matrix, build: Build, paths: list[str]) -> str:
    """Return a hash of the settings and of these files, which are relative to the matrix.

    Where the project's CMake globs, the names of the files that it could find count too.
    """
    cmake_files = (matrix.root / path for path in paths if path.endswith(("CMakeLists.txt", ".cmake")))
    globs = any(re.search(r"(?i)\(\s*GLOB|aux_source_directory", files.read_text(path)) for path in cmake_files)
    folders = project_files.cmake_folders(matrix, build.backend) if globs else []
    found = (path for top in folders for path in project_files.walk(matrix, top))
    names = [os.path.relpath(path, matrix.root) for path in found if path.endswith(SOURCE_SUFFIXES)]
    contents = {path: signatures.content(matrix.root / path) for path in paths}
    return files.digest(of_settings(matrix, build), names, contents)


def of_globs(matrix: Matrix, build: Build, compiled: Compiled, foreign: list[str]) -> dict[str, str]:
    """Return a hash of what each of the project's globs and tests of existence finds, by its relative pattern.

    Those for every name or for a generated file are left out, as they find something else in a clean checkout.
    """
    patterns = [
        pattern
        for pattern in map(signatures.pattern_of, compiled.inputs)
        if pattern and not pattern.endswith(("*", "/")) and not fnmatch.filter(compiled.generated, pattern)
    ]
    return {each: of_glob(matrix, each) for each in project_files.portable(matrix, build.backend, patterns, foreign)}


def of_glob(matrix: Matrix, pattern: str) -> str:
    return files.digest(sorted(glob.glob(pattern, root_dir=matrix.root)))[:16]


def matches(matrix: Matrix, build: Build, manifest: Manifest) -> bool:
    """Return whether the manifest is of this build, with the sources and settings as they are now."""
    paths = manifest["sources"]
    # A manifest may come from another machine, and a path in it could name a pipe or a device here.
    all_there = all(os.path.isfile(matrix.root / path) for path in paths)
    none_new = not any(os.path.exists(matrix.root / path) for path in manifest["absent"])
    same_globs = all(of_glob(matrix, pattern) == before for pattern, before in manifest["globs"].items())
    return all_there and none_new and same_globs and manifest["source_digest"] == of_sources(matrix, build, paths)
