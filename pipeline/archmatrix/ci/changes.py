"""Which sessions a change can affect.

Only code and prose are narrowed down: any other file affects them all.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from archmatrix.ci.reach import PROSE, Reach, Repository, reach_of
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import all_builds
from archmatrix.plan.sessions import Session
from archmatrix.system import console, files, process
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".tpp", ".ipp", ".def", ".in")
_PICTURES = (".png", ".jpg", ".svg")


class _Doubt(Exception):
    """No session can be ruled out, for the reason given."""


def keep_affected(matrix: Matrix, sessions: Sequence[Session], ref: str) -> list[Session]:
    """Return the sessions that the changes since `ref` can affect: all of them, if in doubt."""
    try:
        ids = _affected_builds(matrix, ref)
    except _Doubt as doubt:
        console.notice(f"Keeping every session: {doubt}")
        return list(sessions)

    backends = {build.backend.name for build in all_builds(matrix) if build.id in ids}
    kept = []
    for session in sessions:
        is_affected = session.build.id in ids if session.build else session.backend in backends
        if is_affected:
            kept.append(session)
    left_out = len(sessions) - len(kept)
    if left_out:
        console.notice(f"Leaving out {left_out} sessions that no change since {ref} can affect.")
    return kept


def _affected_builds(matrix: Matrix, ref: str) -> set[str]:
    """Return the ids of the builds that may read a changed file."""
    top = Path(_git(matrix.root, "rev-parse", "--show-toplevel").rstrip("\n"))
    changed = _changed_files(matrix, top, ref)
    repository = Repository(matrix, top, changed)
    reaches = {build.id: reach_of(matrix, build, repository) for build in all_builds(matrix)}
    ids: set[str] = set()
    for path in changed:
        ids |= _readers(path, reaches, top)
    if changed:
        ids |= {name for name, reach in reaches.items() if reach.unbounded}
    return ids


def _changed_files(matrix: Matrix, top: Path, ref: str) -> list[str]:
    """Return the files changed since the branch left `ref`.

    Uncommitted and new files count, and a rename counts under both names.
    """
    base = _git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    tracked = _git_paths(
        top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", base, "--"
    )
    untracked = _git_paths(top, "ls-files", "--others", "--exclude-standard", "-z")
    new = [path for path in untracked if not files.within(path, *matrix.outputs)]
    return [path for path in tracked + new if "/__pycache__/" not in path]


def _git(folder: Path, *arguments: str) -> str:
    result = process.run(["git", *arguments], cwd=folder, timeout=120)
    if result.code != 0:
        raise _Doubt(f"git {arguments[0]} {result.describe()}")
    return result.stdout


def _git_paths(top: Path, *arguments: str) -> list[str]:
    """Run a git command that lists names with `-z`, and return them as whole paths."""
    names = _git(top, *arguments).split("\0")
    return [str(top / name) for name in names if name]


def _readers(path: str, reaches: dict[str, Reach], top: Path) -> set[str]:
    """Return the ids of the builds that are known to reach a file."""
    readers = {name for name, reach in reaches.items() if path in reach.files}
    if _is_prose(path, top):
        return readers
    if not path.endswith(_CODE):
        raise _Doubt(f"{files.shown(path)} may affect any of them")
    if not path.endswith(SOURCE_SUFFIXES):
        # A header from outside the repository may include it.
        for name, reach in reaches.items():
            if files.within(path, *reach.include_dirs):
                readers.add(name)
    # A deleted source no longer matches the glob that made it part of a build.
    if not readers or not os.path.exists(path):
        raise _Doubt(f"it is not known what reads {files.shown(path)}")
    return readers


def _is_prose(path: str, top: Path) -> bool:
    if path.endswith(_PICTURES):
        return "docs" in Path(path).relative_to(top).parts
    return path.endswith(PROSE)
