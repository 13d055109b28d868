"""What a framework does for a build. These classes are also the framework of plain Python."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Protocol

from archmatrix.matrix.objects import Matrix
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.runtime.manifest import Manifest
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver

Libraries = Mapping[str, Path]
"""The shared libraries of an artifact, by their names in it."""


class Translator(Protocol):
    """Turns CUDA sources into HIP."""

    @property
    def files(self) -> list[str]:
        """Return the files that it consists of. Its translations stand while these do."""

    def translate(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Return the translation of each text, under the path of the file that it came from."""


class Sdk:
    """A framework as it lies ready for the compilers: what it adds to a compile, and its checks."""

    includes_python: ClassVar[bool] = False
    """Whether its headers include Python's."""
    opens_libraries: ClassVar[bool] = False
    """Whether it opens the build's libraries itself, so no program can supply their symbols."""
    keeps_device_asserts: ClassVar[bool] = False
    """Whether device files go without NDEBUG, where the project has no CMake files."""
    allows_host_kernels: ClassVar[bool] = False
    """Whether a GPU's kernel may be all host code."""
    include_dirs: ClassVar[Sequence[str]] = ()
    """Further folders of headers for listed sources, with placeholders."""

    @property
    def description(self) -> str:
        """Return which release it is, in words. Empty where a build needs none."""
        return ""

    @property
    def watched(self) -> Sequence[str]:
        """Return the files whose change means another release."""
        return ()

    def for_module(self, name: str) -> Sdk:
        """Return it as one of the matrix's modules sees it, which may be only a part."""
        return self

    # What it adds to a compile

    def cmake_variables(self) -> dict[str, str]:
        return {}

    def cmake_properties(self) -> dict[str, str]:
        """Return the properties of a CMake target that compiles listed sources."""
        return {}

    def default_flags(self, language: str) -> list[str]:
        """Return the flags for one of CMake's languages, where the project has no CMake files.

        The matrix's come after them, and so override them.
        """
        return []

    def respelt(self, flags: list[str]) -> list[str]:
        """Return the matrix's flags for the backend's language, as the framework means them."""
        return flags

    def python_path(self, *, is_running: bool) -> Path | None:
        """Return the folder from which a build's Python must import it, unless that has it.

        `is_running` says whether that is our own Python.
        """
        return None

    def macros(self, module: str | None, sources: Sequence[str]) -> dict[str, str]:
        """Return the macros that these listed sources get, unless the matrix defines them.

        `module` is the name of the module that they go into, without its package.
        """
        return {}

    def link_items(self, *, is_module: bool) -> list[str]:
        """Return what a binary of listed sources is linked to, as CMake takes it."""
        return []

    def translator(self) -> Translator | None:
        """Return its own translator, which takes the place of the toolkit's."""
        return None

    # Its checks

    def brings_library(self, name: str) -> bool:
        """Return whether a process that has the framework also has this shared library."""
        return False

    def may_supply(self, library: str, symbol: str) -> bool:
        """Return whether a binary may count on the library at this path for a mangled symbol."""
        return True

    def owns_symbol(self, symbol: str) -> bool:
        """Return whether a demangled symbol is one that the framework would define."""
        return False

    def may_define(self, symbol: str) -> bool:
        """Return whether it could define a demangled symbol that the linked libraries lack."""
        return False

    def advice_for_undefined(self) -> str:
        """Return what to do about symbols that it owns and does not define."""
        return ""

    def check(self, libraries: Libraries) -> list[str]:
        """Raise BuildError for a fault in the libraries. Returns what could not be verified."""
        return []

    def describe(self, manifest: Manifest, libraries: Libraries) -> None:
        """Add its part of the manifest."""


class Framework:
    """What one build is compiled against, and what has to be fetched for that."""

    own_libraries: ClassVar[Sequence[str]] = ("libpython3*",)
    """Patterns for its shared libraries. A process may have only one of each, so none ships."""
    python_bindings: ClassVar[Sequence[str]] = ()
    """Those of its libraries that tie whatever links them to one version of Python."""

    def __init__(self, matrix: Matrix, build: Build, solver: Solver | None = None) -> None:
        """`solver` gives the packages to fetch, in place of the matrix's lock or the index."""
        self.matrix = matrix
        self.build = build
        self.solver = solver

    @classmethod
    def serves(cls, matrix: Matrix, backend: Backend) -> bool:
        """Return whether the backend's builds are compiled against this framework."""
        return True

    @classmethod
    def advice(cls, output: str, headers: Sequence[str], packages: Sequence[str]) -> list[str]:
        """Return the fixes for a failed step that lacked these headers and CMake packages.

        Every framework is asked, as the fix may be to turn it on.
        """
        fixes = []
        if module := re.search(r"No module named '(\w+)'", output):
            fixes.append(
                f"Install {module[1]} beside archmatrix, "
                "or give its folder as PYTHONPATH under 'env'."
            )
        if "Python.h" in headers:
            fixes.append(
                "Python.h comes with Python's development files, as from `apt install python3-dev`."
            )
        return fixes

    def parts_to_lock(self) -> list[Part]:
        """Return what a lock file must hold of the framework."""
        return []

    def constrain(self, needs: Needs) -> Needs:
        """Return the needs of a toolchain that also suits the framework. Nothing is downloaded."""
        return needs

    def prepare(self, toolchain: Toolchain) -> Sdk:
        """Lay the framework out for this toolchain, fetching it if need be."""
        return Sdk()

    def test_variables(
        self, artifact: Path, scratch: Path, env: Mapping[str, str]
    ) -> dict[str, str]:
        """Return what to set on top of `env`, so that a project's tests find the artifact."""
        return {}
