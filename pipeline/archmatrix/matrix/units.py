"""What a build compiles: units, and their sources."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from archmatrix.model.data import EMPTY, Data
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend

UnitKind = Literal["kernel", "program", "module", "support"]


@dataclass(frozen=True, kw_only=True)
class Unit:
    """A kernel, a program, a module's own sources or the support code, for one backend."""

    name: str
    kind: UnitKind
    sources: Words
    """Patterns, relative to the source folder. `sources.of_unit` gives the files."""
    include_dirs: Words
    macros: Words
    flags: Words
    host_flags: Words
    link: Words
    targets: Words | None
    archs: Words | None
    """What it is compiled for, where that is not simply the build's targets."""
    floor: str
    budget: Mapping[str, int]
    memory_per_job: str
    when_built: Words
    triton: str
    """The function that launches a Triton kernel, as `FILE:FUNCTION`.

    Empty where the unit has sources for this backend.
    """

    @property
    def compiled_for(self) -> Words:
        """Return the targets of its device code, once a build has selected it."""
        return self.archs or self.targets or ()

    @property
    def entry_files(self) -> Words:
        """Return the files and patterns from which its code is reached."""
        if self.triton:
            return (self.triton.rpartition(":")[0],)
        return self.sources


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A unit as the matrix gives it, where most keys may have a value for each backend."""

    place: tuple[str, ...]
    """The keys that lead to it in the file. The last is its name."""
    kind: UnitKind
    data: Data

    @property
    def name(self) -> str:
        return self.place[-1]

    @property
    def lists_sources(self) -> bool:
        """Return whether it has sources for any backend."""
        return bool(self.data.get("sources"))

    def for_backend(self, backend: Backend) -> Unit:
        sources = self._value("sources", backend)
        floors = self._value("floors", backend, default=EMPTY)
        return Unit(
            name=self.name,
            kind=self.kind,
            sources=sources,
            include_dirs=self._value("include_dirs", backend),
            macros=self._macros(backend),
            flags=self._value("flags", backend),
            host_flags=self._value("host_flags", backend),
            link=self._value("link", backend),
            targets=self._value("targets", backend, default=None),
            archs=self._archs(backend),
            floor=floors.get("toolkit", ""),
            budget=self.data.get("budget", EMPTY),
            memory_per_job=self.data.get("memory_per_job", ""),
            when_built=self.data.get("when_built", ()),
            triton="" if sources else self.data.get("triton", ""),
        )

    def _value(self, key: str, backend: Backend, default: Any = ()) -> Any:
        value = self.data.get(key, default)
        return _for_backend(value, backend, default) if isinstance(value, Mapping) else value

    def _archs(self, backend: Backend) -> Words | None:
        given = self._value("archs", backend, default=None)
        if given is None:
            return None
        spelt = [backend.scheme.known(text) for text in given]
        return tuple(arch for arch in spelt if arch)  # the loader reports any other

    def _macros(self, backend: Backend) -> Words:
        given = self.data.get("macros", ())
        if isinstance(given, str):
            return (given,)
        if not isinstance(given, Mapping):
            return tuple(given)
        macros = []
        by_backend = {}
        for name, value in given.items():
            if isinstance(value, tuple):
                by_backend[name] = value
            else:
                macros.append(f"{name}={value}" if value else name)
        return (*macros, *_for_backend(by_backend, backend, ()))


def _for_backend(values: Mapping[str, Any], backend: Backend, default: Any) -> Any:
    """Return the value for a backend, or for the nearest backend that it extends."""
    name = backend.nearest_in(values)
    return values[name] if name else default


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file that is compiled."""

    path: str
    language: str
    """As CMake names it. Empty for a backend that compiles with a command."""
