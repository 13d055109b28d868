"""One configure of a project with a plan's settings, and what CMake's own files say of it."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.drivers.cmake import graph, trace
from archmatrix.init.scratch import Rehearsal
from archmatrix.init.sources import BackendPlan
from archmatrix.model.errors import Error
from archmatrix.model.spec import Backend
from archmatrix.system import files

_CACHE_ENTRY = re.compile(r"^((?://.*\n)*)([\w.+-]+):(\w+)=(.*)$", re.M)


@dataclass(frozen=True, kw_only=True)
class Call:
    """A command of the project that CMake ran, with its arguments expanded."""

    command: str
    words: list[str]
    file: str
    line: int


@dataclass(frozen=True, kw_only=True)
class Setting:
    """An entry that the project declares in CMake's cache."""

    value: str
    help: str
    choices: list[str]


@dataclass(frozen=True, kw_only=True)
class Compile:
    source: Path
    arguments: list[str]


@dataclass(frozen=True, kw_only=True)
class Trial:
    plan: BackendPlan
    backend: Backend
    root: Path
    """The copy of the matrix's folder."""
    tree: Path
    error: Error | None
    calls: list[Call]
    """In order, up to any fatal error."""
    settings: dict[str, Setting]
    """Those that neither the plan nor the backend sets."""
    compiles: list[Compile]
    custom_commands: list[str]
    """The shell lines of the project's own build steps."""

    def words_of(self, *commands: str) -> Iterator[list[str]]:
        """Yield the arguments of each call of these commands."""
        for call in self.calls:
            if call.command in commands:
                yield call.words


def run(rehearsal: Rehearsal, plan: BackendPlan) -> Trial:
    tree = rehearsal.tree
    # The tree is kept between trials, with whatever the project has downloaded into it.
    for name in (trace.FILE, "CMakeCache.txt"):
        files.remove(tree / name)
    error = rehearsal.run()

    root = rehearsal.workspace.matrix.root
    backend = rehearsal.build.backend
    calls = list(_calls(tree, root))
    given = {*rehearsal.build.settings.variables, *backend.toolchain.variables}
    return Trial(
        plan=plan,
        backend=backend,
        root=root,
        tree=tree,
        error=error,
        calls=calls,
        settings=_settings(tree, _declared(calls) - given),
        compiles=[] if error else _compiles(tree),
        custom_commands=[] if error else _custom_commands(tree),
    )


def _calls(tree: Path, root: Path) -> Iterator[Call]:
    """Yield the traced commands of the project's files, less those of CMake's own trials."""
    path = tree / trace.FILE
    if not path.exists():  # CMake never started
        return
    with open(path, errors="replace") as lines:
        for line in lines:
            traced = json.loads(line)
            file = traced.get("file", "")
            if files.within(file, root) and not files.within(file, tree):
                words = ";".join(traced["args"]).split(";")
                command = traced["cmd"].lower()
                yield Call(command=command, words=words, file=file, line=traced["line"])


def _declared(calls: Sequence[Call]) -> set[str]:
    names = set()
    for call in calls:
        sets_cache = call.command == "set" and "CACHE" in call.words and "FORCE" not in call.words
        if sets_cache or call.command in ("option", "cmake_dependent_option"):
            names.add(call.words[0])
    return {name for name in names if not name.startswith("CMAKE_")}


def _settings(tree: Path, names: set[str]) -> dict[str, Setting]:
    """Read these entries from CMake's cache, which it writes after an error too."""
    entries = _CACHE_ENTRY.findall(files.read_text(tree / "CMakeCache.txt"))
    values = {name: value for _, name, _, value in entries}
    settings = {}
    for comment, name, kind, value in entries:
        if name in names and kind not in ("INTERNAL", "STATIC"):
            choices = values.get(f"{name}-STRINGS", "").split(";")
            settings[name] = Setting(value=value, help=comment, choices=choices)
    return settings


def _compiles(tree: Path) -> list[Compile]:
    compiles = []
    for entry in json.loads((tree / "compile_commands.json").read_bytes()):
        arguments = shlex.split(entry["command"])
        compiles.append(Compile(source=Path(entry["file"]), arguments=arguments))
    return compiles


def _custom_commands(tree: Path) -> list[str]:
    return [line for line in graph.command_lines(tree).values() if line.startswith("cd ")]
