"""The parts that a fetched toolchain is made of: a compiler, and each library by itself.

A `Part` is what a recipe asks for. Solving it gives `Package`s, which are exact files.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import MachineError
from archmatrix.model.load_rules import Words
from archmatrix.model.toolchain_spec import Library, LibrarySource, Recipe, ToolchainSpec
from archmatrix.system import files


class Package(NamedTuple):
    """One file to download. It holds no address, so that it means the same behind any mirror."""

    source: str
    """conda, debian, pypi for a wheel that a recipe pins, or index for one that was solved."""
    file: str
    """Its path within the channel or the mirror; for a wheel, `name==version` or its file's name."""
    sha256: str
    bytes: int = 0
    license: str = ""
    toolkit: str = ""
    """For torch, the CUDA that it was built with, so that a lock settles the toolchain with no download."""

    @property
    def is_pinned(self) -> bool:
        """Return whether a recipe gives it by hash."""
        return self.source in ("pypi", "debian")


class Part(NamedTuple):
    name: str
    description: str = ""
    channel: str = ""
    conda: Words = ()
    beside: Words = ()
    """For a library: the compiler's packages. They settle its version, and no dependency of either is fetched."""
    pypi: tuple[Data, ...] = ()
    debian: tuple[Data, ...] = ()
    files: Mapping[str, str] = EMPTY
    links: Mapping[str, str] = EMPTY
    stubs: Words = ()
    symbols: str = ""
    wheel: str = ""
    """A requirement to solve on the Python package index, for the CPU family `machine`."""
    machine: str = ""
    take: str = ""
    """What to keep of that wheel: `torch` for what compiling against it needs, or by default all."""

    def pinned_packages(self) -> list[Package]:
        """Return the wheels and Debian packages, which a recipe gives by hash and which need no solving."""
        wheels = [
            Package(
                "pypi",
                w["requirement"],
                w["sha256"],
                w.get("megabytes", 0) * 10**6,
                w.get("license", ""),
            )
            for w in self.pypi
        ]
        return wheels + [
            Package("debian", deb["file"], deb["sha256"], deb.get("bytes", 0))
            for deb in self.debian
        ]

    def for_this_python(self, wheels: list[Package]) -> list[Package]:
        """Return the one of the part's wheels that the running Python can import."""
        usable = set(sys_tags())
        if found := [wheel for wheel in wheels if usable & parse_wheel_filename(wheel.file)[3]][:1]:
            return found
        remedy = "Name another version. If there is a matrix.lock, write it with the oldest Python that you use."
        raise MachineError(f"{self.name} has no wheel for Python {sys.version.split()[0]}", remedy)

    @property
    def key(self) -> str:
        """Return a hash of which packages are asked for. What is done with them afterwards is not part of it."""
        pinned = [package.sha256 for package in self.pinned_packages()]
        wheel = [self.wheel, self.machine] if self.wheel else []
        return files.digest(self.channel, self.conda, self.beside, pinned, *wheel)[:16]


def requirement(name: str, version: str) -> str:
    """Return the requirement for a release, or where it has two numbers, for its latest patch."""
    return f"{name}=={version}{'.*' if version.count('.') == 1 else ''}"


def label(spec: ToolchainSpec, recipe: Recipe) -> str:
    return f"{spec.name or os.path.basename(recipe.compiler or spec.compiler[0])} {recipe.version}"


def of_compiler(spec: ToolchainSpec, recipe: Recipe) -> Part:
    return Part(
        name=label(spec, recipe),
        description=recipe.description,
        channel=recipe.channel,
        conda=recipe.conda,
        pypi=recipe.pypi,
        debian=recipe.debian,
        files=recipe.files,
        links=recipe.links,
    )


def source_for(library: Library, recipe: Recipe) -> LibrarySource | None:
    """Return the library's first source that suits the recipe and this machine."""
    for source in library.fetch:
        if source.host in ("", os.uname().machine) and versions.meets(
            recipe.version, versions.series(source.recipes)
        ):
            return source
    return None


def of_libraries(
    spec: ToolchainSpec, recipe: Recipe, libraries: Mapping[str, Library]
) -> list[Part]:
    """Return the parts with these libraries' headers and link stubs, for those that the recipe doesn't hold."""
    parts = []
    for name, library in libraries.items():
        if (source := source_for(library, recipe)) and (source.conda or source.debian):
            part = Part(name, debian=source.debian, stubs=source.stubs, symbols=library.symbols)
            parts.append(_with_conda(part, source.conda, spec, recipe))
    return parts


def of_real_libraries(
    spec: ToolchainSpec, recipe: Recipe, libraries: Mapping[str, Library]
) -> list[Part]:
    """Return the parts that running these libraries takes, for those that have one."""
    return [
        _with_conda(Part(f"{name} runtime"), source.runtime, spec, recipe)
        for name, library in libraries.items()
        if (source := source_for(library, recipe)) and source.runtime
    ]


def _with_conda(part: Part, conda: Words, spec: ToolchainSpec, recipe: Recipe) -> Part:
    if not conda:
        return part  # the same files serve every recipe
    name = f"{part.name} for {label(spec, recipe)}"
    return part._replace(
        name=name, channel=recipe.channel, conda=conda, beside=recipe.conda or conda
    )
