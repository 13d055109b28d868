"""Which sessions a change can affect. Only code and prose are narrowed down: any other file affects them all."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build, all_builds
from archmatrix.plan.selection import select
from archmatrix.plan.sessions import Session
from archmatrix.system import console, files, process
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".tpp", ".ipp", ".def", ".in")
_CMAKE = ("/CMakeLists.txt", ".cmake")
_PROSE = (".md", ".rst", ".adoc", "/LICENSE")
_PICTURES = (".png", ".jpg", ".svg")
_COMPUTED_INCLUDE = re.compile(r"^\s*#\s*include\s+[A-Za-z_]", re.M)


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
    tracked = _git(top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", base, "--")
    new = _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    paths = [str(top / name) for name in tracked.split("\0") if name]
    paths += [str(top / name) for name in new.split("\0") if name and not files.within(top / name, *matrix.outputs)]
    return top, [path for path in paths if "/__pycache__/" not in path]


class _Reach:
    """What one build is known to read."""

    def __init__(self, matrix: Matrix, build: Build) -> None:
        backend = build.backend
        own_project = sources.has_own_project(matrix, backend)
        units = select(matrix, build, None, judge_floors=False, own_project=own_project).units
        listed = [path for unit in units for path in project_files.unit_files(matrix, backend, unit)]
        self.sources = {*listed, *map(os.path.realpath, listed)}
        self.include_dirs = [(matrix.source(backend) / name).resolve() for unit in units for name in unit.include_dirs]
        self.folders = project_files.cmake_folders(matrix, backend)
        self.arguments = files.to_json([build.settings, backend.command, [(u.flags, u.host_flags) for u in units]])


class _Tracer:
    def __init__(self, matrix: Matrix, top: Path) -> None:
        self.matrix, self.top = matrix, top
        self.reach = {build.id: _Reach(matrix, build) for build in all_builds(matrix)}
        self.listed = {path for reach in self.reach.values() for path in reach.sources}

    @cached_property
    def texts(self) -> dict[str, str]:
        found = {path for path in project_files.walk(self.matrix, self.top) if path.endswith(_CODE + _CMAKE)}
        return {path: files.read_text(path, 64 << 20) for path in found | self.listed if os.path.isfile(path)}

    @cached_property
    def unbounded(self) -> set[str]:
        """Return the builds whose CMake files look outside their own folders."""
        leaving = [
            path for path, text in self.texts.items() if path.endswith(_CMAKE) and re.search(r"\.\./|/\.\.", text)
        ]
        return {
            name for name, reach in self.reach.items() if any(files.within(path, *reach.folders) for path in leaving)
        }

    def _with_users(self, changed: str, *, code: bool) -> set[str]:
        """Return the file, and all that name it, however indirectly. Going by name needs no preprocessor."""
        found = {changed} | {path for path, text in self.texts.items() if code and _COMPUTED_INCLUDE.search(text)}
        pending = list(found)
        while pending:
            used = pending.pop()
            name = os.path.basename(used)
            for path, text in self.texts.items():
                if path not in found and (name in text or (os.path.islink(path) and os.path.realpath(path) == used)):
                    found.add(path)
                    pending.append(path)
        return found

    def _readers(self, path: str) -> set[str]:
        return {
            name
            for name, reach in self.reach.items()
            if path in reach.sources
            or files.within(path, *reach.folders)
            or (path not in self.listed and files.within(path, *reach.include_dirs))
            or os.path.basename(path) in reach.arguments
        }

    def affected(self, path: str) -> set[str]:
        prose = path.endswith(_PROSE) or (path.endswith(_PICTURES) and "docs" in Path(path).relative_to(self.top).parts)
        code = path in self.listed or path.endswith(_CODE)
        if not prose and not code:
            raise _Doubt(f"{files.shown(path)} may affect any of them")
        users = self._with_users(path, code=code)
        if not code and users == {path} and not any(os.path.basename(path) in r.arguments for r in self.reach.values()):
            return set()
        # A deleted source no longer matches the glob that made it part of a build.
        if not os.path.exists(path) or not (readers := {name for user in users for name in self._readers(user)}):
            raise _Doubt(f"it is not known what reads {files.shown(path)}")
        return readers | self.unbounded


def keep_affected(matrix: Matrix, sessions: Sequence[Session], ref: str) -> list[Session]:
    try:
        top, paths = _changed(matrix, ref)
        tracer = _Tracer(matrix, top)
        ids = {name for path in paths for name in tracer.affected(path)}
    except _Doubt as doubt:
        console.notice(f"Keeping every session: {doubt}")
        return list(sessions)
    backends = {build.backend.name for build in all_builds(matrix) if build.id in ids}
    kept = [s for s in sessions if (s.build.id in ids if s.build else s.backend in backends)]
    if len(kept) < len(sessions):
        console.notice(f"Leaving out {len(sessions) - len(kept)} sessions that no change since {ref} can affect.")
    return kept
