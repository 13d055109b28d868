"""A checked matrix, as frozen objects."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from archmatrix.matrix.sections import (
    Dependency,
    Generator,
    HubSection,
    Module,
    ProjectSection,
    PythonPackage,
    PythonSection,
    TorchSection,
    TritonSection,
    WheelSection,
)
from archmatrix.matrix.units import Declaration, Unit
from archmatrix.model import versions
from archmatrix.model.data import Data
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend

OLDEST_TRITON = "3.1"
PROVABLE_FLOORS = ("toolkit", "triton")
"""The keys under `floors` that a floor session proves, each on its own."""


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    archs: Words
    layer: Data = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What tells the builds of one target apart."""

    toolkit: str | None = None
    torch: str | None = None
    python: str | None = None
    profile: str | None = None

    def build_id(self, name: str) -> str:
        parts = [name]
        if self.toolkit:
            parts.append(self.toolkit)
        if self.torch:
            parts.append(f"torch{self.torch}")
        if self.python:
            parts.append(versions.python_abi(self.python))
        if self.profile:
            parts.append(self.profile)
        return "-".join(parts)


@dataclass(frozen=True, kw_only=True)
class Profile:
    layer: Data
    backends: Words
    is_listed: bool
    """False for a built-in one that the matrix doesn't name, which gets no sessions."""

    def covers(self, backend: Backend) -> bool:
        return backend.is_selected_by(self.backends)


@dataclass(frozen=True, kw_only=True)
class Matrix:
    file: Path
    data: Data
    """All of it as it was read: for checking, for hashing, and as the first layer of settings."""
    project: ProjectSection
    backends: Mapping[str, Backend]
    targets: Mapping[str, tuple[Target, ...]]
    profiles: Mapping[str, Profile]
    declarations: tuple[Declaration, ...]
    modules: Mapping[str, Module]
    generate: Mapping[str, Generator]
    torch: TorchSection | None
    python: PythonSection
    triton: TritonSection
    wheel: WheelSection | None
    hub: HubSection | None
    dependencies: Mapping[str, Dependency]
    python_packages: Mapping[str, PythonPackage]
    requirements: Words
    extras: Mapping[str, Words]
    probe_timeout: float | None
    share: Literal["all", "native", "triton"] = "all"
    """Which of its units count. A floor is proved with only those that it concerns."""
    ignores_lock: bool = False
    """Set for an install on a machine whose torch, GPU or CPU the lock was not made for."""

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def lock_file(self) -> Path:
        return self.file.with_suffix(".lock")

    @property
    def outputs(self) -> tuple[Path, Path]:
        """Return the folders that builds write to, which hold no sources."""
        return self.root / "build", self.root / "artifacts"

    @property
    def dist(self) -> Path:
        """Return the folder that wheels are written to."""
        return self.root / "dist"

    @property
    def beside_wheels(self) -> tuple[Path, ...]:
        """Return the folders that are written within `dist`."""
        return self.dist / "debug", self.dist / "index", self.dist / "hub"

    @property
    def name(self) -> str:
        return self.project.name

    def source(self, backend: Backend) -> Path:
        """Return the folder that the backend's sources are relative to."""
        return Path(self.root, backend.source or self.project.source).resolve()

    @cached_property
    def kernels(self) -> Mapping[str, Declaration]:
        return {each.name: each for each in self.declarations if each.kind == "kernel"}

    @cached_property
    def listed_profiles(self) -> Mapping[str, Profile]:
        return {name: profile for name, profile in self.profiles.items() if profile.is_listed}

    def units(self, backend: Backend) -> list[Unit]:
        units = [declaration.for_backend(backend) for declaration in self.declarations]
        if self.share == "native":
            return [unit for unit in units if not unit.triton]
        if self.share == "triton":
            return [unit for unit in units if unit.triton]
        return units

    def generators(self, backend: Backend) -> dict[str, Generator]:
        """Return the `generate` steps of the backend's builds, in the order in which they run."""
        steps = self.generate.items()
        return {name: step for name, step in steps if backend.is_selected_by(step.backends)}

    def floors_to_prove(self, backend: Backend) -> list[str]:
        """Return those of PROVABLE_FLOORS that the backend sets, and has something to build for."""
        keys = ["toolkit"]
        if backend.triton and any(unit.triton for unit in self.units(backend)):
            keys.append("triton")
        return [key for key in keys if backend.floors.get(key)]

    def for_floor(self, backend: Backend, key: str) -> Matrix:
        """Return the matrix that proves one of the backend's floors."""
        if key == "toolkit":
            return dataclasses.replace(self, share="native")
        oldest = versions.lowest(backend.floors.get("triton", "")) or OLDEST_TRITON
        return dataclasses.replace(
            self,
            share="triton",
            triton=TritonSection(version=oldest),
            data={**self.data, "triton": {"version": oldest}},
        )

    def torch_of(self, backend: Backend) -> TorchSection | None:
        """Return the `torch` section as it holds for a backend whose builds compile against torch.

        Where all its binaries keep to the stable ABI, one build serves every torch from the
        latest that any of them names.
        """
        if not self.torch or backend.driver != "cmake":
            return None
        modules = [module for module in self.modules.values() if module.serves(backend)]
        if not any(module.stable_abi for module in modules):
            return self.torch
        oldest = [module.stable_abi_for(backend) or self.torch.stable_abi for module in modules]
        if self._has_code_outside_modules(backend):
            oldest.append(self.torch.stable_abi)
        if not all(oldest):
            return self.torch
        latest = max(oldest, key=versions.key)
        return dataclasses.replace(self.torch, versions=(), stable_abi=latest)

    def has_cmake_lists(self, backend: Backend) -> bool:
        return (self.source(backend) / "CMakeLists.txt").is_file()

    def _has_code_outside_modules(self, backend: Backend) -> bool:
        """Return whether the backend's builds may link a binary that is none of the modules."""
        if self.has_cmake_lists(backend):
            return True
        for declaration in self.declarations:
            if declaration.kind in ("module", "support"):
                continue
            in_a_module = any(each.has_kernel(declaration.name) for each in self.modules.values())
            is_outside = declaration.kind == "program" or not in_a_module
            if is_outside and declaration.for_backend(backend).sources:
                return True
        return False

    def torch_versions(self, backend: Backend) -> Words:
        """Return the releases of torch that the matrix lists for each of the backend's targets."""
        torch = self.torch_of(backend)
        return torch.versions if torch else ()

    def python_versions(self, backend: Backend) -> Words:
        """Return the listed Pythons, if each of the backend's builds may be tied to one."""
        if not self.python.versions or backend.driver != "cmake":
            return ()
        if self.modules:
            served = [module for module in self.modules.values() if module.serves(backend)]
            is_tied = any(not module.limited_api for module in served)
        else:
            is_tied = self.has_cmake_lists(backend)
        return self.python.versions if is_tied else ()

    def _axes(self, backend: Backend) -> dict[str, Words]:
        """Return the backend's values for each field of a Variant that defaults to its first."""
        return {
            "toolkit": tuple(backend.toolkits),
            "torch": self.torch_versions(backend),
            "python": self.python_versions(backend),
        }

    def variants_of(self, backend: Backend) -> Iterator[Variant]:
        """Yield each way in which a target of the backend is built."""
        profiles = [name for name, each in self.listed_profiles.items() if each.covers(backend)]
        axes = [values or (None,) for values in self._axes(backend).values()]
        for toolkit, torch, python in itertools.product(*axes):
            for profile in (None, *profiles):
                yield Variant(toolkit=toolkit, torch=torch, python=python, profile=profile)

    def completed(self, backend: Backend, variant: Variant) -> Variant:
        """Return the variant with the first value of each axis that it leaves out."""
        for axis, values in self._axes(backend).items():
            if values and not getattr(variant, axis):
                variant = dataclasses.replace(variant, **{axis: values[0]})
        return variant

    def shorter_forms(self, backend: Backend, variant: Variant) -> list[Variant]:
        """Return the variants that stand for this one: they leave out an axis's first value."""
        forms = [variant]
        if variant.toolkit or variant.torch or variant.python:
            for axis, values in self._axes(backend).items():
                if values and getattr(variant, axis) == values[0]:
                    forms += [dataclasses.replace(form, **{axis: None}) for form in forms]
        return forms[1:]


def size_in_bytes(text: str) -> int:
    """Return a size such as 2G or 512MiB as a number. An empty text is 0."""
    if not text:
        return 0
    size = text.removesuffix("B").removesuffix("i")
    unit = 1 << 30 if size.endswith("G") else 1 << 20
    return int(float(size[:-1]) * unit)
