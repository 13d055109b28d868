"""The installed compilers that a backend's `search` turns up, in order."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import signatures

_CACHES = ("ccache", "sccache")


class Candidate(NamedTuple):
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

        A name with a slash is a path from the matrix. A cache's stand-in for the compiler is passed over.
        """
        folders = [
            folder
            for folder in self.machine.env.get("PATH", os.defpath).split(os.pathsep)
            if folder
        ]
        for name in names:
            if "/" not in name:
                self.tried.append(signatures.program(name))  # for a later run with another PATH
            for folder in [str(self.machine.cwd or "")] if "/" in name else folders:
                path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
                if self._exists(path) and (
                    "/" in name or os.path.basename(os.path.realpath(path)) not in _CACHES
                ):
                    yield path

    def at(self, spec: ToolchainSpec, place: str) -> Iterator[Candidate]:
        """Yield the compilers at `place`: a toolkit's folder, a compiler, or a value such as CXX='ccache g++'."""
        if os.path.isdir(place):
            paths = (os.path.join(os.path.abspath(place), inner) for inner in places_within(spec))
            if compiler := next(filter(self._exists, paths), None):
                yield Candidate(compiler, os.path.abspath(place))
        else:
            words = (
                [place]
                if os.path.isfile(place)
                else [word for word in place.split() if word not in _CACHES]
            )
            yield from map(Candidate, self.programs(words[:1]))

    def candidates(self, spec: ToolchainSpec) -> Iterator[Candidate]:
        seen = set()
        for candidate in self._all(spec):
            if (real := os.path.realpath(candidate.compiler)) not in seen:
                seen.add(real)
                yield candidate

    def _all(self, spec: ToolchainSpec) -> Iterator[Candidate]:
        for entry in spec.search:
            if entry == "PATH":
                yield from map(Candidate, self.programs(spec.compiler))
            elif not isinstance(entry, str):
                if program := next(self.programs(entry[:1]), None):
                    answer = self.machine.run([program, *entry[1:]])
                    if answer.code == 0 and answer.stdout.strip():
                        yield from self.at(spec, answer.stdout.strip().splitlines()[-1])
            elif entry.startswith("$"):
                if place := self.machine.expand(entry):
                    yield from self.at(spec, place)
            else:
                pattern = os.path.join(
                    glob.escape(str(self.machine.cwd or "")), os.path.expanduser(entry)
                )
                self.tried.append(
                    signatures.listing(pattern) if glob.has_magic(pattern) else pattern
                )
                for place in sorted(
                    glob.glob(pattern), key=lambda path: (len(path), path), reverse=True
                ):
                    yield from self.at(spec, place)


def places_within(spec: ToolchainSpec) -> list[str]:
    return list(spec.within) or [f"bin/{os.path.basename(name)}" for name in spec.compiler]


def variables(spec: ToolchainSpec) -> list[str]:
    """Return the environment variables that can change which compilers are found."""
    named = [
        entry[1:].partition("/")[0]
        for entry in spec.search
        if isinstance(entry, str) and entry.startswith("$")
    ]
    return ["CC", "CXX", "CUDAHOSTCXX", *named]
