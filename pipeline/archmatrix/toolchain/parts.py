"""The parts that a fetched toolchain is made of: a compiler, and each library by itself.

A `Part` is what a recipe asks for. Solving it gives `Package`s, which are exact files.
"""

from __future__ import annotations

import dataclasses
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from archmatrix.model import versions
from archmatrix.model.data import Data
from archmatrix.model.errors import MachineError
from archmatrix.model.load_rules import Words
from archmatrix.model.toolchain_spec import Library, LibrarySource, Recipe, ToolchainSpec
from archmatrix.system import files

SOURCES = "sources"
"""Within the folder of a dependency's part, the folder of its files."""


class Package(NamedTuple):
    """One file to download. It holds no address, so that it means the same behind any mirror.

    The user cache stores it as a list, so the order of the fields must stay.
    """

    source: str
    """conda, debian, pypi for a wheel that a recipe pins, or index for one that was solved.

    A dependency's is git or url.
    """
    file: str
    """Its path within the channel or mirror; for a wheel, `name==version` or its file's name.

    For git, it is the commit.
    """
    sha256: str = ""
    """Empty only for git."""
    bytes: int = 0
    license: str = ""
    toolkit: str = ""
    """For torch, the CUDA that it was built with. A lock then settles the toolchain by itself."""

    @property
    def is_pinned(self) -> bool:
        """Return whether a recipe or a dependency gives it by hash."""
        return self.source in ("pypi", "debian", "git", "url")

    @property
    def pin(self) -> str:
        """Return the hash that settles its content."""
        return self.file if self.source == "git" else self.sha256


@dataclass(frozen=True)
class Part:
    name: str
    description: str = ""
    channel: str = ""
    conda: Words = ()
    beside: Words = ()
    """For a library: the compiler's packages.

    They settle its version, and no dependency of either is fetched.
    """
    pypi: tuple[Data, ...] = ()
    debian: tuple[Data, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    stubs: Words = ()
    symbols: str = ""
    wheel: str = ""
    """A requirement to solve on the Python package index, for the CPU family `machine`."""
    machine: str = ""
    index: str = ""
    """The one of PyTorch's own indexes that has the wheel, such as cu126."""
    take: str = ""
    """What to keep of that wheel: `torch` for what compiling against it needs, or else all."""
    address: str = ""
    """For a dependency: the repository that has `commit`, or the file that has `sha256`."""
    commit: str = ""
    sha256: str = ""

    def pinned_packages(self) -> list[Package]:
        """Return the packages that a recipe or a dependency gives by hash, and none solves."""
        packages = []
        for wheel in self.pypi:
            package = Package(
                source="pypi",
                file=wheel["requirement"],
                sha256=wheel["sha256"],
                bytes=wheel.get("megabytes", 0) * 10**6,
                license=wheel.get("license", ""),
            )
            packages.append(package)
        for deb in self.debian:
            package = Package(
                source="debian", file=deb["file"], sha256=deb["sha256"], bytes=deb.get("bytes", 0)
            )
            packages.append(package)
        if self.commit:
            packages.append(Package(source="git", file=self.commit))
        if self.sha256:
            name = file_name_in(self.address)
            packages.append(Package(source="url", file=name, sha256=self.sha256))
        return packages

    def for_this_python(self, wheels: list[Package]) -> list[Package]:
        """Return the one of the part's wheels that the running Python can import."""
        usable = set(sys_tags())
        for wheel in wheels:
            *_, tags = parse_wheel_filename(wheel.file)
            if usable & tags:
                return [wheel]
        python = sys.version.split()[0]
        raise MachineError(
            f"{self.name} has no wheel for Python {python}",
            "Name another version. "
            "If there is a matrix.lock, write it with the oldest Python that you use.",
        )

    @property
    def key(self) -> str:
        """Return a hash of which packages are asked for, whatever is done with them afterwards."""
        pinned = [package.pin for package in self.pinned_packages()]
        asked: list[object] = [self.channel, self.conda, self.beside, pinned]
        if self.wheel:
            asked += [self.wheel, self.machine]
        if self.index:
            asked.append(self.index)
        return files.digest(*asked)[:16]


def torch_index() -> str:
    """Return the address under which PyTorch has an index for each toolkit."""
    address = os.environ.get("ARCHMATRIX_TORCH_INDEX") or "https://download.pytorch.org/whl"
    return address.rstrip("/")


def file_name_in(url: str) -> str:
    """Return the last part of an address's path, as a safe name for a file."""
    name = re.sub(r"[^\w.+-]", "_", os.path.basename(urlsplit(url).path), flags=re.ASCII)
    return name.lstrip(".")[:120] or "download"


def requirement(name: str, version: str) -> str:
    """Return the requirement for a release, or where it has two numbers, for its latest patch."""
    if version.count(".") == 1:
        return f"{name}=={version}.*"
    return f"{name}=={version}"


def label(spec: ToolchainSpec, recipe: Recipe) -> str:
    """Return a name such as `nvcc 12.8.93`."""
    name = spec.name or os.path.basename(recipe.compiler or spec.compiler[0])
    return f"{name} {recipe.version}"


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
        if source.host not in ("", os.uname().machine):
            continue
        if versions.meets(recipe.version, versions.series(source.recipes)):
            return source
    return None


def of_libraries(
    spec: ToolchainSpec, recipe: Recipe, libraries: Mapping[str, Library]
) -> list[Part]:
    """Return the parts with the headers and link stubs of the libraries that the recipe lacks."""
    parts = []
    for name, library in libraries.items():
        source = source_for(library, recipe)
        if source and (source.conda or source.debian):
            part = Part(name, debian=source.debian, stubs=source.stubs, symbols=library.symbols)
            part = _with_conda(part, source.conda, spec, recipe)
            if source.of_another_release:
                part = dataclasses.replace(part, beside=source.conda)
            parts.append(part)
    return parts


def of_real_libraries(
    spec: ToolchainSpec, recipe: Recipe, libraries: Mapping[str, Library]
) -> list[Part]:
    """Return the parts that running these libraries takes, for those that have one."""
    parts = []
    for name, library in libraries.items():
        source = source_for(library, recipe)
        if source and source.runtime:
            parts.append(_with_conda(Part(f"{name} runtime"), source.runtime, spec, recipe))
    return parts


def _with_conda(part: Part, conda: Words, spec: ToolchainSpec, recipe: Recipe) -> Part:
    if not conda:
        return part  # the same files serve every recipe
    name = f"{part.name} for {label(spec, recipe)}"
    return dataclasses.replace(
        part, name=name, channel=recipe.channel, conda=conda, beside=recipe.conda or conda
    )
