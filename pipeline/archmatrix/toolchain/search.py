"""The installed compilers that a backend's `search` turns up, in order."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import signatures

_CACHES = ("ccache", "sccache")


@dataclass(frozen=True)
class Candidate:
    compiler: str
    root: str = ""
    """Set where the compiler was found by way of its toolkit's folder."""


class Search:
    """One search for compilers.

    It notes every path that it tries: a compiler that later appears at one changes the answer.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.tried: list[str] = []

    def _exists(self, path: str) -> bool:
        self.tried.append(path)
        return os.path.isfile(path)

    def programs(self, names: Sequence[str]) -> Iterator[str]:
        """Yield the paths of the programs with these names.

        A name with a slash is a path from the matrix.
        """
        for name in names:
            if "/" not in name:
                yield from self._on_path(name)
                continue
            path = _absolute(str(self.machine.cwd or ""), name)
            if self._exists(path):
                yield path

    def _on_path(self, name: str) -> Iterator[str]:
        """Yield each program of this name on PATH, but not a cache's stand-in for it."""
        self.tried.append(signatures.program(name))  # for a later run with another PATH
        for folder in self.machine.env.get("PATH", os.defpath).split(os.pathsep):
            if not folder:
                continue
            path = _absolute(folder, name)
            if self._exists(path) and os.path.basename(os.path.realpath(path)) not in _CACHES:
                yield path

    def at(self, spec: ToolchainSpec, place: str) -> Iterator[Candidate]:
        """Yield the compilers at a toolkit's folder, a path, or a value such as `ccache g++`."""
        if os.path.isdir(place):
            root = os.path.abspath(place)
            for inner in places_within(spec):
                compiler = os.path.join(root, inner)
                if self._exists(compiler):
                    yield Candidate(compiler, root)
                    return
        elif os.path.isfile(place):
            yield from self._named([place])
        else:
            words = [word for word in place.split() if word not in _CACHES]
            yield from self._named(words[:1])

    def candidates(self, spec: ToolchainSpec) -> Iterator[Candidate]:
        """Yield each compiler that the spec's `search` leads to, once."""
        seen = set()
        for entry in spec.search:
            for candidate in self._from_entry(spec, entry):
                real = os.path.realpath(candidate.compiler)
                if real not in seen:
                    seen.add(real)
                    yield candidate

    def _named(self, names: Sequence[str]) -> Iterator[Candidate]:
        for path in self.programs(names):
            yield Candidate(path)

    def _from_entry(self, spec: ToolchainSpec, entry: str | Sequence[str]) -> Iterator[Candidate]:
        if entry == "PATH":
            yield from self._named(spec.compiler)
            return
        for place in self._places(entry):
            yield from self.at(spec, place)

    def _places(self, entry: str | Sequence[str]) -> list[str]:
        """Return the places that a command, a variable or a pattern stands for."""
        if not isinstance(entry, str):
            return self._printed_by(entry)
        if entry.startswith("$"):
            place = self.machine.expand(entry)
            return [place] if place else []
        return self._matching(entry)

    def _printed_by(self, command: Sequence[str]) -> list[str]:
        """Return the last line that the command prints, if it is installed and succeeds."""
        program = next(self.programs(command[:1]), None)
        if not program:
            return []
        answer = self.machine.run([program, *command[1:]])
        if answer.code != 0:
            return []
        return answer.stdout.strip().splitlines()[-1:]

    def _matching(self, entry: str) -> list[str]:
        """Return the paths that match a pattern, with the highest version first."""
        top = glob.escape(str(self.machine.cwd or ""))
        pattern = os.path.join(top, os.path.expanduser(entry))
        self.tried.append(signatures.listing(pattern) if glob.has_magic(pattern) else pattern)
        return sorted(glob.glob(pattern), key=lambda path: (len(path), path), reverse=True)


def _absolute(folder: str, name: str) -> str:
    return os.path.abspath(os.path.join(folder, os.path.expanduser(name)))


def places_within(spec: ToolchainSpec) -> list[str]:
    """Return the paths at which a toolkit's folder may hold the compiler."""
    return list(spec.within) or [f"bin/{os.path.basename(name)}" for name in spec.compiler]


def variables(spec: ToolchainSpec) -> list[str]:
    """Return the environment variables that can change which compilers are found."""
    names = ["CC", "CXX", "CUDAHOSTCXX"]
    for entry in spec.search:
        if isinstance(entry, str) and entry.startswith("$"):
            names.append(entry.removeprefix("$").partition("/")[0])
    return names
