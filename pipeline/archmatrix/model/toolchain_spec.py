"""A backend's `toolchain` section. schema/matrix.schema.json describes each field."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.load_rules import Query, Words


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to fetch one version of a toolchain."""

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
    files: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    link_flags: Words = ()


@dataclass(frozen=True, kw_only=True)
class LibrarySource:
    """How to fetch a library for some of the recipes."""

    recipes: str = ""
    host: str = ""
    conda: Words = ()
    of_another_release: bool = False
    debian: tuple[Data, ...] = ()
    stubs: Words = ()
    runtime: Words = ()


@dataclass(frozen=True, kw_only=True)
class Library:
    """One of a vendor's libraries, and the names by which a project asks for it."""

    headers: Words = ()
    link: Words = ()
    programs: Words = ()
    cmake: Words = ()
    symbols: str = ""
    error_if_absent: int = 0
    needs: Words = ()
    fetch: tuple[LibrarySource, ...] = ()

    @classmethod
    def parse(cls, data: Data) -> Library:
        values = dict(data)
        values["fetch"] = tuple(LibrarySource(**source) for source in data.get("fetch", ()))
        return cls(**values)

    def provides(self, name: str) -> bool:
        """Return whether a header, CMake name, link name, program or function is this library's."""
        patterns = [*self.headers, *self.link]
        if self.headers and self.link:
            # AMD's translator writes <hipblas.h> for <hipblas/hipblas.h>.
            patterns.append(os.path.basename(self.headers[0]))
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return True
        if any(fnmatchcase(name.lower(), pattern.lower()) for pattern in self.cmake):
            return True
        if any(os.path.basename(name) == os.path.basename(path) for path in self.programs):
            return True
        return bool(self.symbols and re.fullmatch(self.symbols, name))


@dataclass(frozen=True, kw_only=True)
class TorchStandIn:
    """Another flavour of torch, whose translated headers serve where the right one can't be had."""

    flavour: str = ""
    toolkit: str = ""
    link: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TorchSpec:
    """What a backend's builds need of torch."""

    flavour: str = ""
    link: Words = ()
    libraries: Words = ()
    pip_include_dirs: Words = ()
    macros: Words = ()
    flags: Words = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    stable_abi_libraries: Words = ()
    stable_abi_macros: Words = ()
    static_runtime: Mapping[str, str] = field(default_factory=dict)
    stand_in: TorchStandIn | None = None
    released: Mapping[str, Words] = field(default_factory=dict)

    @classmethod
    def parse(cls, data: Data) -> TorchSpec:
        values = dict(data)
        values["stand_in"] = TorchStandIn(**data["stand_in"]) if data.get("stand_in") else None
        return cls(**values)

    def released_for(self, torch: str) -> Words:
        """Return the toolkits that a version of torch was released for, as far as is known."""
        return self.released.get(versions.major_and_minor(torch), ())

    def toolkit_for(self, torch: str, wanted: str) -> str | None:
        """Return the first of those that suits a build with a toolkit in the range `wanted`."""
        fitting = [each for each in self.released_for(torch) if versions.allows_major(wanted, each)]
        return fitting[0] if fitting else None

    def is_on_pypi(self, torch: str, toolkit: str) -> bool:
        return self.flavour == "cuda" and self.released_for(torch)[:1] == (toolkit,)


@dataclass(frozen=True, kw_only=True)
class Compression:
    """One way to compress device code, with the oldest toolkit and driver that know it."""

    flags: Words
    toolkit: str = ""
    driver: str = ""


@dataclass(frozen=True, kw_only=True)
class ToolchainSpec:
    """How to find, question, fetch and call a backend's compiler."""

    name: str = ""
    label: str = ""
    compiler: Words = ()
    search: tuple[str | Words, ...] = ("PATH",)
    within: Words = ()
    root: tuple[Query, ...] = ()
    version: tuple[Query, ...] = ()
    dialect: str = "gnu"
    lists: tuple[Query, ...] = ()
    accepts: Words = ()
    supports: Mapping[str, str] = field(default_factory=dict)
    host_gcc: Mapping[str, str] = field(default_factory=dict)
    host_compiler: str = "system"
    forbidden_in_paths: str = ""
    programs: Words = ()
    never_bundle: Words = ()
    recipes: tuple[Recipe, ...] = ()
    libraries: Mapping[str, Library] = field(default_factory=dict)
    torch: TorchSpec = field(default_factory=TorchSpec)
    variables: Mapping[str, str] = field(default_factory=dict)
    flags: Words = ()
    host_flags: Words = ()
    compression: tuple[Compression, ...] = ()
    include_dirs: Words = ()
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, data: Data) -> ToolchainSpec:
        values = dict(data)
        for key in ("root", "version", "lists"):
            values[key] = tuple(Query(**query) for query in data.get(key, ()))
        values["recipes"] = tuple(Recipe(**recipe) for recipe in data.get("recipes", ()))
        values["compression"] = tuple(Compression(**way) for way in data.get("compression", ()))
        libraries = data.get("libraries", EMPTY)
        values["libraries"] = {name: Library.parse(entry) for name, entry in libraries.items()}
        values["torch"] = TorchSpec.parse(data.get("torch", EMPTY))
        return cls(**values)

    def label_of(self, version: str) -> str:
        """Return a release's name, such as cu130. Empty for a toolkit that has none."""
        (_, major), (_, minor), *_ = versions.key(version)
        return self.label.format(major=major, minor=minor)
