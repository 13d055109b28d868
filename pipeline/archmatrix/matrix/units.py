"""What a build compiles: units, and their sources."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from archmatrix.model.data import EMPTY, Data
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend

UnitKind = Literal["kernel", "program", "support"]


@dataclass(frozen=True, kw_only=True)
class Unit:
    """A kernel, a program or the support code, as it stands for one backend."""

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
    floor: str
    budget: Mapping[str, int]
    memory_per_job: str
    triton: str
    """The function that launches a Triton kernel, as `FILE:FUNCTION`.

    Empty where the unit has sources for this backend.
    """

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
            macros=self._macros(),
            flags=self._value("flags", backend),
            host_flags=self._value("host_flags", backend),
            link=self._value("link", backend),
            targets=self._value("targets", backend, default=None),
            floor=floors.get("toolkit", ""),
            budget=self.data.get("budget", EMPTY),
            memory_per_job=self.data.get("memory_per_job", ""),
            triton="" if sources else self.data.get("triton", ""),
        )

    def _value(self, key: str, backend: Backend, default: Any = ()) -> Any:
        """Return a key's value for a backend, or for the nearest backend that it extends."""
        value = self.data.get(key, default)
        if not isinstance(value, Mapping):
            return value
        for name in backend.lineage:
            if name in value:
                return value[name]
        return default

    def _macros(self) -> Words:
        macros = self.data.get("macros", ())
        if isinstance(macros, str):
            return (macros,)
        if isinstance(macros, Mapping):
            return tuple(f"{name}={value}" if value else name for name, value in macros.items())
        return tuple(macros)


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file that is compiled."""

    path: str
    language: str
    """As CMake names it. Empty for a backend that compiles with a command."""
