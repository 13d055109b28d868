"""The files and folders that a matrix names."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.matrix.sections import Dependency
from archmatrix.matrix.units import Declaration, Source, Unit
from archmatrix.model.errors import nearest
from archmatrix.model.spec import Backend
from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES

_HOST_LANGUAGES = {".c": "C", ".cc": "CXX", ".cpp": "CXX", ".cxx": "CXX"}

_GENERATED = "{generated}"
_FOR_A_SUBMODULE = "For a submodule, run `git submodule update --init`."

_listings: ContextVar[dict[object, list[str]] | None] = ContextVar("listings", default=None)


@contextmanager
def listing_once() -> Iterator[None]:
    """Within the block, list each folder or glob only once.

    Builds share most of them, and a checkout can be large.
    """
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def once(key: object, find: Callable[[], list[str]]) -> list[str]:
    """Return what `find` does, or under `listing_once` what it did for this key."""
    known = _listings.get()
    if known is None:
        return find()
    if key not in known:
        known[key] = find()
    return known[key]


def expand(matrix: Matrix, folder: Path, pattern: str) -> list[str]:
    """Return the absolute paths that a pattern matches.

    A `**` never takes the files that CMake writes into our own folders.
    """
    literal = os.path.normpath(os.path.join(folder, pattern))
    if os.path.isfile(literal):
        return [literal]
    names = once((folder, pattern), lambda: glob.glob(pattern, root_dir=folder, recursive=True))
    # A pattern that itself leads into one of our folders means to take from it.
    avoided = [output for output in matrix.outputs if not files.within(literal, output)]
    paths = []
    for name in names:
        path = os.path.normpath(os.path.join(folder, name))
        if os.path.isfile(path) and "/CMakeFiles/" not in path and not files.within(path, *avoided):
            paths.append(path)
    return sorted(paths)


def within_generated(path: str) -> str | None:
    """Return the rest of a path or pattern that starts with {generated}, or None for any other."""
    first, _, rest = path.partition("/")
    if first != _GENERATED:
        return None
    return rest or "."


def files_of(
    matrix: Matrix, backend: Backend, unit: Unit, generated: Path | None = None
) -> list[str]:
    """Return the paths of all that a unit lists under `sources`, headers too.

    Generated files count only where their folder is given.
    """
    folder = matrix.source(backend)
    paths = []
    for pattern in unit.sources:
        inner = within_generated(pattern)
        if not inner:
            paths += expand(matrix, folder, pattern)
        elif generated:
            paths += expand(matrix, generated, inner)
    return list(dict.fromkeys(paths))


def of_unit(matrix: Matrix, backend: Backend, unit: Unit, generated: Path) -> list[Source]:
    """Return those of a unit's files that are compiled."""
    listed = files_of(matrix, backend, unit, generated)
    paths = [path for path in listed if not path.endswith(HEADER_SUFFIXES)]
    return [Source(path=path, language=_language_of(backend, path)) for path in paths]


def include_dirs_of(matrix: Matrix, backend: Backend, unit: Unit, generated: Path) -> list[str]:
    """Return the absolute paths of a unit's `include_dirs`."""
    folders = []
    for name in unit.include_dirs:
        inner = within_generated(name)
        folder = generated / inner if inner else matrix.source(backend) / name
        folders.append(os.path.normpath(folder))
    return folders


def _language_of(backend: Backend, path: str) -> str:
    if not backend.language or path.endswith(backend.suffixes):
        return backend.language
    suffix = os.path.splitext(path)[1]
    return _HOST_LANGUAGES.get(suffix, backend.language)


def has_own_project(matrix: Matrix, backend: Backend) -> bool:
    return (
        matrix.share != "triton" and backend.driver == "cmake" and matrix.has_cmake_lists(backend)
    )


def check(matrix: Matrix, backends: list[Backend]) -> Iterator[Problem]:
    """Yield a problem for each file or folder that the matrix names, and that is not there."""
    for backend in backends:
        folder = matrix.source(backend)
        if not folder.is_dir():
            key = ("backends", backend.name, "source") if backend.source else ("project", "source")
            message = f"the source folder {files.shown(folder)} does not exist"
            yield Problem(key, message, "Give it relative to this file.")
            continue
        for declaration in matrix.declarations:
            yield from _check_sources(matrix, backend, folder, declaration)
            yield from _check_launcher(folder, declaration)
            yield from _check_include_dirs(matrix, backend, folder, declaration)
    for name, dependency in matrix.dependencies.items():
        if dependency.source and not dependency.is_fetched:
            yield from _check_local_dependency(matrix, ("dependencies", name), dependency)
    for name, package in matrix.python_packages.items():
        place = ("python_packages", name, "source")
        yield from _check_project(matrix, place, package.source, "pyproject.toml")


def _check_sources(
    matrix: Matrix, backend: Backend, folder: Path, declaration: Declaration
) -> Iterator[Problem]:
    for place, pattern in _entries(backend, declaration, "sources").items():
        if within_generated(pattern):
            yield from _check_generated(matrix, backend, place, pattern)
        elif not expand(matrix, folder, pattern):
            yield Problem(place, f"no source file matches '{pattern}'", _hint(folder, pattern))
        elif (
            pattern.endswith(".py")
            and backend.driver == "cmake"
            and not has_own_project(matrix, backend)
        ):
            yield Problem(
                place,
                f"'{pattern}' is Python, which {backend.name} cannot compile",
                "For a Triton kernel, name a function that launches it: `triton: FILE:FUNCTION`.",
            )


def _check_include_dirs(
    matrix: Matrix, backend: Backend, folder: Path, declaration: Declaration
) -> Iterator[Problem]:
    for place, name in _entries(backend, declaration, "include_dirs").items():
        if within_generated(name):
            yield from _check_generated(matrix, backend, place, name)
        elif not os.path.isdir(folder / name):
            yield Problem(place, f"the include folder '{name}' does not exist", _hint(folder, name))


def _check_generated(
    matrix: Matrix, backend: Backend, place: KeyPath, path: str
) -> Iterator[Problem]:
    """Check that a path under {generated} leads into a step's folder. The step is not run."""
    steps = matrix.generators(backend)
    inner = within_generated(path) or ""
    name, _, _ = inner.partition("/")
    if not steps:
        message = f"'{path}' is generated, and no step under 'generate' is for {backend.name}"
        yield Problem(place, message, "Add one, or list this for other backends only.")
    elif name != "." and not fnmatch.filter(steps, name):
        message = f"{backend.name} has no step '{name}' under 'generate'"
        remedy = f"{nearest(name, steps)} A step's files are in {_GENERATED}/<its name>."
        yield Problem(place, message, remedy)


def _check_local_dependency(
    matrix: Matrix, path: KeyPath, dependency: Dependency
) -> Iterator[Problem]:
    if dependency.is_built:
        yield from _check_project(matrix, (*path, "source"), dependency.source, "CMakeLists.txt")
    for index, name in enumerate(dependency.include_dirs):
        if not os.path.isdir(matrix.root / dependency.source / name):
            message = f"'{dependency.source}' has no folder '{name}'"
            remedy = f"Give it relative to 'source'. {_FOR_A_SUBMODULE}"
            yield Problem((*path, "include_dirs", index), message, remedy)


def _check_project(matrix: Matrix, place: KeyPath, folder: str, needed: str) -> Iterator[Problem]:
    if not os.path.isfile(matrix.root / folder / needed):
        remedy = f"Give the folder relative to this file. {_FOR_A_SUBMODULE}"
        yield Problem(place, f"'{folder}' has no {needed}", remedy)


def _check_launcher(folder: Path, declaration: Declaration) -> Iterator[Problem]:
    """Look for a Triton kernel's function in the text of its file, which is not run."""
    if "triton" not in declaration.data:
        return
    place = (*declaration.place, "triton")
    name, _, function = declaration.data["triton"].rpartition(":")
    if not os.path.isfile(folder / name):
        yield Problem(place, f"there is no file '{name}'", _hint(folder, name))
        return
    text = files.read_text(folder / name)
    if not re.search(rf"\b{function}\b|import \*", text):
        defined = re.findall(r"(?m)^def (\w+)", text)
        yield Problem(place, f"{name} has no function '{function}'", nearest(function, defined))


def _entries(backend: Backend, declaration: Declaration, key: str) -> dict[KeyPath, str]:
    """Return what a unit lists under `key` for the backend, by each entry's place in the matrix."""
    path: KeyPath = (*declaration.place, key)
    value = declaration.data.get(key, ())
    if isinstance(value, Mapping):
        closest = backend.nearest_in(value)
        if not closest:
            return {}
        path = (*path, closest)
        value = value[closest]
    return {(*path, index): text for index, text in enumerate(value)}


def _hint(folder: Path, pattern: str) -> str:
    """Return the remedy for a path that is not there, with a guess if a neighbour is like it."""
    remedy = f"Paths are relative to the source folder, {files.shown(folder)}."
    parent, name = os.path.split(pattern)
    if glob.has_magic(name) or not os.path.isdir(folder / parent):
        return remedy
    siblings = sorted(os.listdir(folder / parent))
    if not siblings:
        return remedy
    guess = nearest(name, siblings)
    return f"{guess} {remedy}" if guess.startswith("Did") else remedy
