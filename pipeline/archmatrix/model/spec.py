"""A backend as its YAML defines it. schema/matrix.schema.json describes each field."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, ClassVar, NamedTuple

from .data import EMPTY, Data, merge, pick
from .load_rules import DetectStep as DetectStep
from .load_rules import LoadRules, StoredDefinition
from .load_rules import Query as Query
from .load_rules import RuntimeSpec as RuntimeSpec
from .load_rules import Words as Words


class Recipe(NamedTuple):
    version: str
    compiler: str = ""
    host: str = ""
    description: str = ""
    lacks: str = ""
    on_request: bool = False
    channel: str = ""
    conda: Words = ()
    pypi: tuple[Data, ...] = ()
    debian: tuple[Data, ...] = ()
    files: Mapping[str, str] = EMPTY
    links: Mapping[str, str] = EMPTY
    link_flags: Words = ()


class LibrarySource(NamedTuple):
    recipes: str = ""
    host: str = ""
    conda: Words = ()
    debian: tuple[Data, ...] = ()
    stubs: Words = ()
    runtime: Words = ()


class Library(NamedTuple):
    headers: Words = ()
    link: Words = ()
    programs: Words = ()
    cmake: Words = ()
    symbols: str = ""
    needs: Words = ()
    fetch: tuple[LibrarySource, ...] = ()

    @classmethod
    def parse(cls, data: Data) -> Library:
        sources = tuple(LibrarySource(**source) for source in data.get("fetch", ()))
        return cls(**pick(data, cls._fields))._replace(fetch=sources)

    def provides(self, name: str) -> bool:
        """Return whether a header, CMake name, link name, program or function is this library's."""
        # AMD's translator writes <hipblas.h> for <hipblas/hipblas.h>.
        headers = (*self.headers, *map(os.path.basename, self.headers[:1] if self.link else ()))
        return (
            any(fnmatchcase(name, pattern) for pattern in (*headers, *self.link))
            or any(fnmatchcase(name.lower(), pattern.lower()) for pattern in self.cmake)
            or os.path.basename(name) in map(os.path.basename, self.programs)
            or bool(self.symbols and re.fullmatch(self.symbols, name))
        )


class TorchSpec(NamedTuple):
    flavour: str = ""
    link: Words = ()
    libraries: Words = ()
    pip_include_dirs: Words = ()
    macros: Words = ()
    flags: Words = ()
    variables: Mapping[str, str] = EMPTY
    stable_abi_libraries: Words = ()
    stable_abi_macros: Words = ()
    static_runtime: Mapping[str, str] = EMPTY
    stand_in: Data = EMPTY


class ToolchainSpec(NamedTuple):
    name: str = ""
    compiler: Words = ()
    search: tuple[str | Words, ...] = ("PATH",)
    within: Words = ()
    root: tuple[Query, ...] = ()
    version: tuple[Query, ...] = ()
    dialect: str = "gnu"
    lists: tuple[Query, ...] = ()
    accepts: Words = ()
    supports: Mapping[str, str] = EMPTY
    host_gcc: Mapping[str, str] = EMPTY
    host_compiler: str = "system"
    forbidden_in_paths: str = ""
    never_bundle: Words = ()
    recipes: tuple[Recipe, ...] = ()
    libraries: Mapping[str, Library] = EMPTY
    torch: TorchSpec = TorchSpec()
    variables: Mapping[str, str] = EMPTY
    flags: Words = ()
    host_flags: Words = ()
    include_dirs: Words = ()
    env: Mapping[str, str] = EMPTY

    @classmethod
    def parse(cls, data: Data) -> ToolchainSpec:
        fields = pick(data, cls._fields)
        for name in ("root", "version", "lists"):
            fields[name] = tuple(Query(**query) for query in data.get(name, ()))
        fields["recipes"] = tuple(Recipe(**recipe) for recipe in data.get("recipes", ()))
        fields["libraries"] = {
            name: Library.parse(entry) for name, entry in data.get("libraries", EMPTY).items()
        }
        fields["torch"] = TorchSpec(**data.get("torch", EMPTY))
        return cls(**fields)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backend(LoadRules):
    """A backend's load rules, and all that building for it needs."""

    _fields: ClassVar[Words]
    """The names of its fields, those that it inherits among them."""

    name: str
    definition: Data
    lineage: Words = ()
    """This backend's name, then those of the backends it extends."""
    language: str = ""
    suffixes: Words = ()
    device_code: bool = False
    target_variables: Words = ()
    exclude_targets: Words = ()
    toolchain: ToolchainSpec = dataclasses.field(default_factory=ToolchainSpec)
    command: Data = dataclasses.field(default_factory=lambda: EMPTY)
    emulator: Data = dataclasses.field(default_factory=lambda: EMPTY)
    variants: tuple[Data, ...] = ()
    toolkits: Mapping[str, str] = dataclasses.field(default_factory=lambda: EMPTY)
    libraries: Words = ()
    hipify: bool = False
    triton: Data = dataclasses.field(default_factory=lambda: EMPTY)
    source: str = ""
    memory_per_job: str = ""
    requirements: Words = ()
    extras: Mapping[str, Words] = dataclasses.field(default_factory=lambda: EMPTY)

    @classmethod
    def parse(cls, name: str, data: Data, lineage: Words = ()) -> Backend:
        fields = pick(data, _OWN_FIELDS)
        fields["toolchain"] = ToolchainSpec.parse(data.get("toolchain", EMPTY))
        return cls(name=name, definition=data, lineage=lineage or (name,), **fields)

    def _replace(self, **changes: Any) -> Backend:
        return dataclasses.replace(self, **changes)

    @property
    def driver(self) -> str:
        """Return the driver that compiles its sources: its own `command` where it has one, and CMake otherwise."""
        return "command" if self.command else "cmake"

    @property
    def has_fat_binaries(self) -> bool:
        return self.accelerator and self.driver == "cmake"

    def host_machine(self, targets: Sequence[str]) -> str:
        """Return the CPU family that the host code for these targets is for, as `uname -m` names it."""
        return self.scheme.machine(targets[0]) or os.uname().machine

    @property
    def needed_libraries(self) -> dict[str, Library]:
        """Return the libraries that the backend names, and those that they bring along."""
        known = self.toolchain.libraries
        names = [*self.libraries, *(["hipify"] if self.hipify else [])]
        for name in names:  # grows as it goes
            names += [other for other in known[name].needs if other not in names]
        return {name: known[name] for name in names}

    def triton_facts(self, chip: str) -> dict[str, int]:
        """Return a chip's limits and sizes. Of the patterns that match it, a later one wins."""
        matching = (
            facts
            for pattern, facts in self.triton["chips"].items()
            if self.scheme.matches(pattern, chip)
        )
        return {name: value for facts in matching for name, value in facts.items()}

    def specialised(self, targets: Sequence[str]) -> Backend:
        """Return the backend with the variants applied that match these targets on this host."""
        host = os.uname().machine
        matching = [
            pick(variant, ("toolchain", "command", "emulator"))
            for variant in self.variants
            if variant.get("host", host) == host
            and any(
                fnmatchcase(target, pattern) for target in targets for pattern in variant["targets"]
            )
        ]
        return (
            self.parse(self.name, merge(self.definition, *matching), self.lineage)
            if matching
            else self
        )


_OWN_FIELDS = tuple(field.name for field in dataclasses.fields(Backend))
Backend._fields = (*_OWN_FIELDS, *StoredDefinition.__annotations__)
