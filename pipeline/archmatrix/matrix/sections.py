"""The top-level sections of a matrix. schema/matrix.schema.json describes each field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.matrix.settings import SETTINGS
from archmatrix.model.data import Data, pick, without
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend

FIRST_STABLE_ABI = "2.10"  # the first torch to heed TORCH_TARGET_VERSION


@dataclass(frozen=True, kw_only=True)
class ProjectSection:
    name: str = "kernels"
    source: str = "."


@dataclass(frozen=True, kw_only=True)
class TorchSection:
    versions: Words = ()
    stable_abi: str = ""
    module: str = ""


@dataclass(frozen=True, kw_only=True)
class PythonSection:
    versions: Words = ()


@dataclass(frozen=True, kw_only=True)
class TritonSection:
    version: str = ""


@dataclass(frozen=True, kw_only=True)
class WheelSection:
    package: str = ""
    """Empty only in a matrix that is about to be refused for lacking it."""
    source: str = "."
    build_backend: str = "setuptools.build_meta"
    builds: Words = ()
    split: Words = ()
    pypi: str = ""
    test_requirements: Words = ()

    def folder(self, root: Path) -> Path:
        """Return the folder of the Python project, given the matrix's."""
        return (root / self.source).resolve()


@dataclass(frozen=True, kw_only=True)
class HubSection:
    name: str = ""
    """Empty only in a matrix that is about to be refused for lacking it."""
    version: int = 1
    license: str = ""
    repo_id: str = ""
    package: str = ""
    python_depends: Words = ()

    @property
    def python_name(self) -> str:
        return self.name.replace("-", "_")

    def folder(self, root: Path) -> Path:
        """Return the folder of the kernel's Python package, given the matrix's."""
        return (root / (self.package or f"torch-ext/{self.python_name}")).resolve()


@dataclass(frozen=True, kw_only=True)
class Module:
    """A binary that the project's Python imports or opens. Its own sources are a unit."""

    name: str
    kernels: Words = ()
    limited_api: str = ""
    stable_abi: str | Mapping[str, str] = ""
    backends: Words = ()

    @property
    def package(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    def stable_abi_for(self, backend: Backend) -> str:
        """Return the oldest torch that it names for the backend, or nothing."""
        if isinstance(self.stable_abi, str):
            return self.stable_abi
        name = backend.nearest_in(self.stable_abi)
        return self.stable_abi[name] if name else ""

    def has_kernel(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.kernels)

    def serves(self, backend: Backend) -> bool:
        return backend.is_selected_by(self.backends)


@dataclass(frozen=True, kw_only=True)
class Generator:
    """A step under `generate`."""

    run: Words = ()
    backends: Words = ()


@dataclass(frozen=True, kw_only=True)
class Dependency:
    """Headers, or a CMake project that is built and installed before the matrix's own."""

    source: str = ""
    git: str = ""
    commit: str = ""
    url: str = ""
    sha256: str = ""
    include_dirs: Words = ()
    needs: Words = ()
    per_target: bool = True
    backends: Words = ()
    layer: Data = field(default_factory=dict)
    """Its own `cmake` and `env`."""

    @classmethod
    def parse(cls, data: Data) -> Dependency:
        return cls(layer=pick(data, SETTINGS), **without(data, SETTINGS))

    @property
    def is_fetched(self) -> bool:
        return bool(self.git or self.url)

    @property
    def is_built(self) -> bool:
        """Return whether its CMake project is built. Header-only libraries have one too."""
        return not self.include_dirs or "cmake" in self.layer

    def serves(self, backend: Backend) -> bool:
        return backend.is_selected_by(self.backends)


@dataclass(frozen=True, kw_only=True)
class PythonPackage:
    source: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    when_absent: Mapping[str, str] = field(default_factory=dict)
