"""Which files of a repository a build, or its tests, may read."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.units import Unit
from archmatrix.model import placeholders
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import possible_units
from archmatrix.system import files, includes

PROSE = (".md", ".rst", ".adoc", "/LICENSE")

_CMAKE = ("/CMakeLists.txt", ".cmake")
_NAME = re.compile(r"[\w.+-]+")
_LEAVES_FOLDER = re.compile(
    r"\.\./|/\.\.|[\s(\"]\.\.[\s)\"]"
    r"|get_filename_component|cmake_path|execute_process|add_custom_|\$ENV",
    re.IGNORECASE,
)


class Repository:
    """Which files name which others.

    Going by name needs no preprocessor, and holds for any language.
    """

    def __init__(self, matrix: Matrix, top: Path, changed: list[str]) -> None:
        self.paths = list(dict.fromkeys([*_files_under(top, matrix.outputs), *changed]))
        # Of the files read so far, those that may read others without naming them.
        self.computing_names: set[str] = set()
        self._leads: dict[str, list[str]] = {}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            self._by_name[os.path.basename(path)].append(path)
        self._odd_names = [name for name in self._by_name if not _NAME.fullmatch(name)]

    def named_in(self, text: str) -> list[str]:
        """Return the files whose names stand in a text."""
        words = {word.rstrip(".") for word in _NAME.findall(text)}
        words.update(name for name in self._odd_names if name in text)
        paths = []
        for name in words & self._by_name.keys():
            paths += self._by_name[name]
        return paths

    def reached_from(self, starts: Iterable[str]) -> set[str]:
        """Return these files, and all that they name or link to, however indirectly."""
        reached = set(starts)
        pending = list(reached)
        while pending:
            new = set(self._leads_to(pending.pop())) - reached
            reached |= new
            pending += new
        return reached

    def _leads_to(self, path: str) -> list[str]:
        """Return the files that one file names or links to."""
        if path in self._leads:
            return self._leads[path]
        text = files.read_text(path) if os.path.isfile(path) else ""
        leads = [os.path.realpath(path)]
        is_binary = "\0" in text[:1000]
        if not is_binary:
            leads += self.named_in(text)
        if _computes_names(path, text):
            self.computing_names.add(path)
        self._leads[path] = leads
        return leads


def _files_under(top: Path, outputs: Sequence[Path]) -> Iterator[str]:
    """Yield every file and link, apart from git's own, our results and Python environments."""
    for folder, subfolders, names in os.walk(top):
        if "pyvenv.cfg" in names or Path(folder) in outputs:
            subfolders.clear()
            continue
        if ".git" in subfolders:
            subfolders.remove(".git")
        links = [name for name in subfolders if os.path.islink(f"{folder}/{name}")]
        for name in names + links:
            yield f"{folder}/{name}"


def _computes_names(path: str, text: str) -> bool:
    """Return whether a file may read others whose names don't stand in it."""
    if path.endswith(PROSE):
        return False
    if path.endswith(_CMAKE):
        return bool(_LEAVES_FOLDER.search(text))
    return any(not reference.name for reference in includes.scan(text))


@dataclass(frozen=True, kw_only=True)
class Reach:
    """All that one build, or its tests, may read."""

    files: set[str]
    include_dirs: list[Path]
    unbounded: bool
    """Whether one of the files computes names, so that any other file may be read too."""


def reach_of(matrix: Matrix, build: Build, repository: Repository) -> Reach:
    source = matrix.source(build.backend)
    units = possible_units(matrix, build)
    starts: list[str] = []
    include_dirs: list[Path] = []
    for unit in units:
        starts += sources.files_of(matrix, build.backend, unit)
        if unit.triton:
            file, _, _ = unit.triton.rpartition(":")
            starts.append(os.path.normpath(source / file))
        include_dirs += [(source / name).resolve() for name in unit.include_dirs]

    settings = _settings_text(matrix, build, units)
    starts += repository.named_in(settings)
    starts += _files_in(_folders_read_whole(matrix, build, settings), repository)

    reached = repository.reached_from(starts)
    if matrix.generators(build.backend):
        reached.update(repository.paths)  # a step may read any of them
    unbounded = not reached.isdisjoint(repository.computing_names)
    return Reach(files=reached, include_dirs=include_dirs, unbounded=unbounded)


def _settings_text(matrix: Matrix, build: Build, units: list[Unit]) -> str:
    """Return every setting that could name a file or a folder, as one text."""
    backend = build.backend
    settings = [
        build.settings,
        backend.command,
        backend.toolchain.flags,
        backend.toolchain.variables,
        backend.toolchain.env,
        project_files.dependencies(matrix, backend),
        [(unit.flags, unit.host_flags, unit.link, unit.macros) for unit in units],
    ]
    values = {"root": str(matrix.root), "source_dir": str(matrix.source(backend))}
    return placeholders.fill(files.to_json(settings), values)


def _folders_read_whole(matrix: Matrix, build: Build, settings: str) -> list[Path]:
    """Return the folders of which the build or its tests may read any file.

    A CMake project or a command can read any file of its folder, by a glob or a variable.
    """
    source = matrix.source(build.backend)
    named = [
        *project_files.cmake_folders(matrix, build.backend),
        *project_files.dependency_folders(matrix, build.backend),
        *_folders_named_in(settings, [matrix.root, source]),
    ]
    named += [matrix.root / path for path in build.settings.test.pytest]
    folders = [folder.resolve() for folder in named]
    if build.backend.command:
        folders.append(source)
    return folders


def _folders_named_in(text: str, bases: list[Path]) -> Iterator[Path]:
    """Yield the folders whose paths stand in a text, whole or relative to one of the bases."""
    for word in set(re.split(r"[\s\"=;:,]+", text)):
        name = word.removeprefix("-I").removeprefix("-L")
        if "/" not in name:
            continue
        for base in bases:
            path = os.path.join(base, name)
            if os.path.isdir(path):
                yield Path(path)


def _files_in(starts: list[Path], repository: Repository) -> list[str]:
    """Return the repository's files in these folders, and in the folders that they link to."""
    folders = list(starts)
    found = []
    for folder in folders:  # grows as links to other folders are found
        own = [path for path in repository.paths if files.within(path, folder)]
        found += own
        linked = {Path(path).resolve() for path in own if _links_to_folder(path)}
        folders += [target for target in linked if not files.within(target, *folders)]
    return found


def _links_to_folder(path: str) -> bool:
    return os.path.islink(path) and os.path.isdir(path)
