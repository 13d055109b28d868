"""Where things go.

An id starts with a letter or a digit, so the folders that start with `_` are never a build's.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.matrix.project_files import MARKER
from archmatrix.model.data import Data, pick
from archmatrix.model.errors import UsageError
from archmatrix.system import files

TWIN_AREA = "_twin"
"""For the builds that the simulator runs."""

_OWN_FILES = ("archmatrix/launcher", "archmatrix/cache.cmake")
"""Either shows that a tree is ours, though it has lost its marker."""


def slug(name: str) -> str:
    """Return an id as a folder's name.

    A colon would split a search path, so it becomes `@`, which no id holds.
    """
    return name.replace(":", "@")


@dataclass(frozen=True)
class Layout:
    root: Path
    area: str = ""
    """Set for builds that must not touch the normal trees and artifacts."""

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def records(self) -> Path:
        return self.build / "_records"

    @property
    def artifacts(self) -> Path:
        if self.area:
            return self.build / self.area / "_artifacts"
        return self.root / "artifacts"

    def tree(self, name: str) -> Path:
        # All trees lie equally deep, as the compiler cache goes by the sources' relative paths.
        folder = f"{self.area}-{slug(name)}" if self.area else slug(name)
        return Path(os.path.realpath(self.build / folder))

    def generated(self, name: str) -> Path:
        """Return a build's {generated}. It is beside the tree, which may be emptied at any time."""
        return self.private("generated", name)

    def private(self, topic: str, name: str) -> Path:
        return Path(os.path.realpath(self.build), self.area, f"_{topic}", slug(name))


@dataclass
class TreeState:
    """What a build tree was last made from. It is kept in the tree's marker file."""

    origin: str = ""
    """A hash of all that, when it changes, makes every file of the tree worthless."""
    settings: str = ""
    """A hash of the variables that we give to CMake."""
    scripts: str = ""
    """A hash of the project's CMake files."""
    cache: str = ""
    """A hash of CMakeCache.txt."""
    generated: str = ""
    """A hash of what CMake wrote."""
    configure_inputs: list[str] = field(default_factory=list)
    """What the project reads while configuring, apart from its CMake files."""
    configured_files: list[str] = field(default_factory=list)
    """The files that configuring has put into the tree, which no step would make again."""
    compiles: bool = False
    is_in_doubt: bool = False
    """Whether something that configuring read changed while it ran."""
    overrides: Data = field(default_factory=dict)
    """The command line's settings, for --no-configure."""
    started: int = 0
    """When the last compile started."""
    read: dict[str, str] = field(default_factory=dict)
    """The signatures of the files that the tree's outputs were made from."""
    named: dict[str, list[str]] = field(default_factory=dict)
    """What the custom commands named when they last ran, by their outputs."""

    @classmethod
    def load(cls, tree: Path) -> TreeState:
        saved = files.load_state(tree / MARKER)
        known = pick(saved, tuple(cls.__dataclass_fields__))
        return cls(**known)

    def save(self, tree: Path) -> None:
        files.save_state(tree / MARKER, vars(self))


def claim(tree: Path) -> None:
    """Mark a folder as ours to empty. One that holds someone else's files is refused."""
    if (tree / MARKER).exists():
        return
    lost_marker = any((tree / name).is_file() for name in _OWN_FILES)
    if tree.exists() and any(tree.iterdir()) and not lost_marker:
        raise UsageError(
            f"{files.shown(tree)} holds files that archmatrix did not put there",
            "Move them, or give another --build-dir.",
        )
    tree.mkdir(parents=True, exist_ok=True)
    (tree / MARKER).touch()


def empty(tree: Path) -> None:
    """Delete all that is in a build tree.

    The marker stays, without its contents, so that a run that is killed half-way can start again.
    """
    claim(tree)
    files.write(tree / MARKER, "")
    for entry in tree.iterdir():
        if entry.name != MARKER:
            files.remove(entry)
