"""Which sessions a change can affect. Only code and prose are narrowed down: any other file affects them all."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.plan.builds import Build, all_builds
from archmatrix.plan.selection import possible_units
from archmatrix.plan.sessions import Session
from archmatrix.system import console, files, includes, process
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".tpp", ".ipp", ".def", ".in")
_CMAKE = ("/CMakeLists.txt", ".cmake")
_PROSE = (".md", ".rst", ".adoc", "/LICENSE")
_PICTURES = (".png", ".jpg", ".svg")
_NAME = re.compile(r"[\w.+-]+")
_LEAVES_FOLDER = re.compile(
    r"(?i)\.\./|/\.\.|[\s(\"]\.\.[\s)\"]|get_filename_component|cmake_path|execute_process|add_custom_|\$ENV"
)


class _Doubt(Exception):
    """No session can be ruled out, for the reason given."""


def _git(folder: Path, *arguments: str) -> str:
    result = process.run(["git", *arguments], cwd=folder, timeout=120)
    if result.code != 0:
        raise _Doubt(f"git {arguments[0]} {result.describe()}")
    return result.stdout


def _changed(matrix: Matrix, ref: str) -> tuple[Path, list[str]]:
    """Return the repository's top and the files changed since the branch left `ref`.

    Uncommitted and new files count, and a rename counts under both names.
    """
    top = Path(_git(matrix.root, "rev-parse", "--show-toplevel").rstrip("\n"))
    base = _git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    tracked = _git(
        top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", base, "--"
    )
    new = _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    paths = [str(top / name) for name in tracked.split("\0") if name]
    paths += [
        str(top / name)
        for name in new.split("\0")
        if name and not files.within(top / name, *matrix.outputs)
    ]
    return top, [path for path in paths if "/__pycache__/" not in path]


def _computes_names(path: str, text: str) -> bool:
    """Return whether a file may read others whose names don't stand in it."""
    if path.endswith(_CMAKE):
        return bool(_LEAVES_FOLDER.search(text))
    return any(not reference.name for reference in includes.scan(text))


class _Repository:
    """Which files name which others. Going by name needs no preprocessor, and holds for any language."""

    def __init__(self, matrix: Matrix, top: Path, changed: list[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._named: dict[str, list[str]] = {}
        self.computes_names: set[str] = set()
        self.paths = list(dict.fromkeys([*_files_under(top, matrix.outputs), *changed]))
        for path in self.paths:
            self._by_name[os.path.basename(path)].append(path)
        self._odd_names = [name for name in self._by_name if not _NAME.fullmatch(name)]

    def named_in(self, text: str) -> list[str]:
        """Return the files whose names stand in a text."""
        words = {word.rstrip(".") for word in _NAME.findall(text)} | {
            name for name in self._odd_names if name in text
        }
        return [path for word in words & self._by_name.keys() for path in self._by_name[word]]

    def _leads_to(self, path: str) -> list[str]:
        if path not in self._named:
            text = files.read_text(path) if os.path.isfile(path) else ""
            self._named[path] = [
                os.path.realpath(path),
                *([] if "\0" in text[:1000] else self.named_in(text)),
            ]
            if not path.endswith(_PROSE) and _computes_names(path, text):
                self.computes_names.add(path)
        return self._named[path]

    def reached_from(self, starts: Iterable[str]) -> set[str]:
        """Return these files, and all that they name or link to, however indirectly."""
        reached = set(starts)
        pending = list(reached)
        while pending:
            new = set(self._leads_to(pending.pop())) - reached
            reached |= new
            pending += new
        return reached


def _files_under(top: Path, outputs: Sequence[Path]) -> Iterator[str]:
    """Yield every file and link, hidden ones too, apart from git's own, our results and Python environments."""
    for folder, subfolders, names in os.walk(top):
        if "pyvenv.cfg" in names or Path(folder) in outputs:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if name != ".git"]
        links = (name for name in subfolders if os.path.islink(f"{folder}/{name}"))
        yield from (f"{folder}/{name}" for name in (*names, *links))


class _Reach:
    """All that one build, or its tests, may read."""

    def __init__(self, matrix: Matrix, build: Build, repository: _Repository) -> None:
        backend, source = build.backend, matrix.source(build.backend)
        units = possible_units(matrix, build)
        listed = [path for unit in units for path in sources.files_of(matrix, backend, unit)]
        listed += [
            os.path.normpath(source / unit.triton.rpartition(":")[0])
            for unit in units
            if unit.triton
        ]
        self.include_dirs = [
            (source / name).resolve() for unit in units for name in unit.include_dirs
        ]

        settings = [
            build.settings,
            backend.command,
            backend.toolchain.flags,
            backend.toolchain.variables,
            backend.toolchain.env,
        ]
        arguments = files.to_json(
            [
                *settings,
                project_files.dependencies(matrix, backend),
                [(u.flags, u.host_flags, u.link, u.macros) for u in units],
            ]
        )
        arguments = placeholders.fill(
            arguments, {"root": str(matrix.root), "source_dir": str(source)}
        )
        words = {
            word.removeprefix("-I").removeprefix("-L")
            for word in re.split(r"[\s\"=;:,]+", arguments)
        } - {""}
        named = [
            Path(path)
            for word in words
            for top in (matrix.root, source)
            if os.path.isdir(path := os.path.join(top, word)) and "/" in word
        ]
        tests = [matrix.root / path for path in build.settings.test.pytest]
        # A CMake project or a command can read any file of its folder, by a glob or a variable.
        self.folders = [
            folder.resolve()
            for folder in (*project_files.cmake_folders(matrix, backend), *named, *tests)
        ]
        self.folders += [source] if backend.command else []
        inside: list[str] = []
        for folder in self.folders:  # grows as links to other folders are found
            own = [path for path in repository.paths if files.within(path, folder)]
            linked = {
                Path(path).resolve() for path in own if os.path.islink(path) and os.path.isdir(path)
            }
            self.folders += [each for each in linked if not files.within(each, *self.folders)]
            inside += own
        self.files = repository.reached_from([*listed, *inside, *repository.named_in(arguments)])
        self.unbounded = not self.files.isdisjoint(repository.computes_names)


def _affected(path: str, reaches: dict[str, _Reach], top: Path) -> set[str]:
    """Return the ids of the builds that may read a file."""
    readers = {name for name, reach in reaches.items() if path in reach.files}
    is_prose = path.endswith(_PROSE) or (
        path.endswith(_PICTURES) and "docs" in Path(path).relative_to(top).parts
    )
    if not is_prose:
        if not path.endswith(_CODE):
            raise _Doubt(f"{files.shown(path)} may affect any of them")
        if not path.endswith(
            SOURCE_SUFFIXES
        ):  # a header from outside the repository may include it
            readers |= {
                name for name, reach in reaches.items() if files.within(path, *reach.include_dirs)
            }
        # A deleted source no longer matches the glob that made it part of a build.
        if not readers or not os.path.exists(path):
            raise _Doubt(f"it is not known what reads {files.shown(path)}")
    return readers | {name for name, reach in reaches.items() if reach.unbounded}


def keep_affected(matrix: Matrix, sessions: Sequence[Session], ref: str) -> list[Session]:
    try:
        top, paths = _changed(matrix, ref)
        repository = _Repository(matrix, top, paths)
        reaches = {build.id: _Reach(matrix, build, repository) for build in all_builds(matrix)}
        ids = {name for path in paths for name in _affected(path, reaches, top)}
    except _Doubt as doubt:
        console.notice(f"Keeping every session: {doubt}")
        return list(sessions)
    backends = {build.backend.name for build in all_builds(matrix) if build.id in ids}
    kept = [s for s in sessions if (s.build.id in ids if s.build else s.backend in backends)]
    if len(kept) < len(sessions):
        console.notice(
            f"Leaving out {len(sessions) - len(kept)} sessions that no change since {ref} can affect."
        )
    return kept
