"""Packs an sdist: the Python package's own, and with it all that the matrix's builds read.

That must be told without compiling. It is the matrix's sources with every file that they name,
and the whole of each folder in which a script or a CMake project could read anything.
"""

from __future__ import annotations

import gzip
import io
import os
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from archmatrix.buildapi.request import Request
from archmatrix.ci import reach
from archmatrix.engine import module_links
from archmatrix.engine.layout import Layout
from archmatrix.matrix import loader, project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.system import console, files, includes, process
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES
from archmatrix.wheel import archive, backend

_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, "/CMakeLists.txt", ".cmake")


@dataclass(frozen=True)
class _Member:
    data: bytes
    is_executable: bool


def pack(request: Request, scratch: Path) -> Path:
    matrix = request.matrix
    source = backend.source_of(matrix)
    loader.report(matrix, sources.check(matrix, list(matrix.backends.values())))
    needed = _needed_files(matrix, source)

    plain = request.hooks.pack("sdist", scratch)
    members = _members(plain)
    top = next(iter(members)).partition("/")[0]
    for link in module_links.present(matrix, Layout(matrix.root)):
        members.pop(f"{top}/{link.relative_to(source)}", None)
    for output in matrix.outputs:  # which some backends pack
        prefix = f"{top}/{os.path.relpath(output, source)}/"
        members = {name: each for name, each in members.items() if not name.startswith(prefix)}
    for path in needed:
        name = f"{top}/{os.path.relpath(path, source)}"
        members.setdefault(name, _Member(Path(path).read_bytes(), os.access(path, os.X_OK)))
    _write(members, scratch / plain.name)
    return scratch / plain.name


def _needed_files(matrix: Matrix, source: Path) -> list[str]:
    repository = reach.Repository(matrix, source, changed=[])
    reached: set[str] = set()
    places: list[str | Path] = [matrix.file]
    for build in builds.all_builds(matrix):
        found = reach.reach_of(matrix, build, repository)
        reached |= found.files
        if found.unbounded:
            reached.update(path for path in repository.paths if path.endswith(_CODE))
        places += [folder for folder in found.include_dirs if _is_projects(matrix, build, folder)]
        places += project_files.cmake_folders(matrix, build.backend)
        places += project_files.dependency_folders(matrix, build.backend)
    code = [path for path in reached if path.endswith(_CODE) and os.path.isfile(path)]
    _refuse_outside([*places, *code, *_included_from_above(code)], source)

    own = {path for path in reached if files.within(path, source)}
    needed = _publishable(matrix, source, own) | {str(matrix.file), str(matrix.lock_file)}
    return sorted(path for path in needed if os.path.isfile(path))


def _is_projects(matrix: Matrix, build: Build, folder: Path) -> bool:
    """Return whether a folder comes with the checkout, and not with the machine."""
    return files.within(folder, project_files.checkout(matrix, build.backend))


def _included_from_above(paths: Iterable[str]) -> Iterator[str]:
    """Yield the files that these include by a path with `..` in it."""
    for path in paths:
        for name in includes.headers(files.read_text(path)):
            header = os.path.normpath(os.path.join(os.path.dirname(path), name))
            if name.startswith("..") and os.path.isfile(header):
                yield header


def _refuse_outside(paths: Iterable[str | Path], source: Path) -> None:
    for path in paths:
        if not files.within(path, source):
            raise UsageError(
                f"an sdist can hold only what lies in {source}, and the builds need {path}",
                "Move pyproject.toml up to a folder that holds the matrix and all its sources.",
            )


def _publishable(matrix: Matrix, source: Path, paths: set[str]) -> set[str]:
    """Return those of the paths that can't be a developer's private files.

    They are C and CMake code, and what git tracks. Outside git, they are all but hidden files.
    """
    walked = paths.intersection(project_files.walk(matrix, source))
    ordinary = {path for path in walked if not os.path.basename(path).startswith(".")}
    code = {path for path in ordinary if path.endswith(_CODE)}
    tracked = _git_files(source, "--recurse-submodules")
    if not tracked:
        return ordinary

    untracked = _git_files(source, "--others", "--exclude-standard") & (ordinary - code)
    if untracked:
        names = ", ".join(files.shown(path) for path in sorted(untracked)[:10])
        console.notice(f"warning: a build may read {names}. To ship that, `git add` it.")
    return code | (paths & tracked)


def _git_files(folder: Path, *options: str) -> set[str]:
    result = process.run(["git", "ls-files", "-z", *options], cwd=folder)
    if result.code != 0:
        return set()
    return {f"{folder}/{name}" for name in result.stdout.split("\0") if name}


def _members(sdist: Path) -> dict[str, _Member]:
    members = {}
    with tarfile.open(sdist) as tar:
        for info in tar:
            if info.isfile() and (file := tar.extractfile(info)):
                members[info.name] = _Member(file.read(), bool(info.mode & 0o100))
    return members


def _write(members: dict[str, _Member], sdist: Path) -> None:
    """Write the archive, so that the same files give the same bytes."""
    date = int(archive.environment()["SOURCE_DATE_EPOCH"])
    with (
        gzip.GzipFile(sdist, "wb", mtime=date) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for name, member in sorted(members.items()):
            info = tarfile.TarInfo(name)
            info.size = len(member.data)
            info.mtime = date
            info.mode = 0o755 if member.is_executable else 0o644
            tar.addfile(info, io.BytesIO(member.data))
