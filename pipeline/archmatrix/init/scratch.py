"""Tries proposed matrices on a copy of the project, as its code may write among its sources."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from archmatrix.builder.build import build_one
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import loader, project_files, reading
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error
from archmatrix.plan.builds import Build, all_builds
from archmatrix.system import files, process

_LARGEST_COPY = 16 << 20
"""A larger file is data, and gets a link."""


@dataclass(frozen=True)
class Scratch:
    """The copy of a project's folder."""

    root: Path

    def prepare(self, lines: Iterable[str], *, configure_only: bool) -> Rehearsal:
        """Return the first build of the matrix that has these lines."""
        file = self.root / "matrix.yaml"
        text = "\n".join(["version: 1", *lines]) + "\n"
        files.write(file, text)
        checked = reading.read(file, text.encode(), loader.builtin())
        matrix = loader.from_data(file, checked["data"])
        workspace = Workspace(matrix, Options(configure_only=configure_only, quiet=True))
        return Rehearsal(workspace, all_builds(matrix)[0])

    def for_user(self, message: str) -> str:
        """Return a message without the copy's paths, or its pointer to a log that will be gone."""
        lines = [line for line in message.splitlines() if "The whole log is in" not in line]
        return "\n".join(lines).replace(f"{self.root}/", "").rstrip()


@dataclass(frozen=True)
class Rehearsal:
    """One build in the copy."""

    workspace: Workspace
    build: Build

    @property
    def tree(self) -> Path:
        return self.workspace.tree(self.build)

    def run(self) -> Error | None:
        """Run the build as `archmatrix build` would, and return its error."""
        return build_one(self.workspace, self.build).error


@contextmanager
def copy_of(machine: Matrix) -> Iterator[Scratch]:
    """Yield a temporary copy of the matrix's folder, within a copy of its repository."""
    root = machine.root
    repository = _git(root, "rev-parse", "--show-toplevel").rstrip("\n")
    top = Path(repository) if repository else root
    with tempfile.TemporaryDirectory(prefix="archmatrix-init-") as folder:
        new_top = Path(folder).resolve() / (top.name or "project")
        paths = {Path(path) for path in project_files.walk(machine, root)}
        paths.update(_not_walked(root, {path.parent for path in paths}))
        paths.discard(top / ".git")  # a worktree's, which leads to the user's repository
        if repository:
            # Projects ask git for their version. This clone borrows the objects, and writes none.
            _git(top, "clone", "--quiet", "--shared", "--no-checkout", str(top), str(new_top))
            _git(new_top, "reset", "--quiet")
            tracked = _git(top, "ls-files", "-z", "--recurse-submodules")
            paths.update(top / name for name in tracked.split("\0") if name)
        # In order, so that a link is made before any file that is listed through it.
        for path in sorted(paths):
            _copy(path, top, new_top)
        new_root = new_top / root.relative_to(top)
        for name in ("build", "artifacts"):  # the user may have linked these to another disk
            if (new_root / name).is_symlink():
                (new_root / name).unlink()
        yield Scratch(root=new_root)


def _git(folder: Path, *arguments: str) -> str:
    """Return what git prints, which is nothing outside a repository or without git."""
    # A hook's GIT_DIR or GIT_INDEX_FILE would turn the clone's commands on the user's repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return process.run(["git", *arguments], cwd=folder, env=env).stdout


def _not_walked(root: Path, folders: Iterable[Path]) -> Iterator[Path]:
    """Yield what a walk of the sources leaves out: links to folders, and hidden CMake files."""
    for folder in folders:
        yield from (path for path in folder.iterdir() if path.is_symlink())
    yield from root.glob(".*/*.cmake")
    yield from root.glob(".*/*.in")


def _copy(path: Path, top: Path, new_top: Path) -> None:
    copy = new_top / path.relative_to(top)
    if copy.parent.resolve() != copy.parent:  # it would be written through a link
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        target = Path(os.path.realpath(path))
        if target.is_relative_to(top):
            target = new_top / target.relative_to(top)
        copy.symlink_to(target)
    elif path.is_file() and os.access(path, os.R_OK):
        if path.stat().st_size > _LARGEST_COPY:
            copy.symlink_to(path)
        else:
            shutil.copy(path, copy)
