"""Chooses a build's torch, and says what that asks of the toolchain. Nothing is downloaded."""

from __future__ import annotations

import dataclasses
import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import parse_wheel_filename

from archmatrix.frameworks.torch import own_index
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import TorchSpec
from archmatrix.plan.builds import Build, torch_toolkit_range
from archmatrix.runtime import torch_builds
from archmatrix.runtime.torch_builds import Torch
from archmatrix.toolchain import parts
from archmatrix.toolchain.parts import Package, Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver


@dataclass(frozen=True, kw_only=True)
class Release:
    torch: Torch
    spec: TorchSpec
    """What the build's backend needs of it."""
    stable_abi: str = ""
    part: Part | None = None
    packages: Sequence[Package] = ()
    """Those two are set for a torch that is fetched."""
    borrowed_for: str = ""
    """The toolkit that the build has, where no torch for that could be had."""

    def __str__(self) -> str:
        if self.stands_in:
            how = f"translated for {self.spec.flavour}"
        elif self.borrowed_for:
            how = f"in place of one for {self.spec.flavour} {self.borrowed_for}"
        elif self.part:
            how = "fetched"
        else:
            how = "installed"
        if self.stable_abi:
            return f"the stable ABI of {self.torch}, {how}"
        return f"{self.torch}, {how}"

    @property
    def stands_in(self) -> bool:
        """Return whether its flavour is not the backend's, so its headers must be translated."""
        return self.spec.flavour not in ("", self.torch.flavour)

    @property
    def toolkit(self) -> str | None:
        """Return the major version that the toolkit must have, if any."""
        if self.borrowed_for:
            return str(versions.major(self.borrowed_for))
        if self.stands_in and self.spec.stand_in:
            return self.spec.stand_in.toolkit
        if self.spec.flavour and self.torch.toolkit:
            return str(versions.major(self.torch.toolkit))
        return None

    @property
    def has_pybind11_macros(self) -> bool:
        """Return whether its builder gives extensions the PYBIND11_ macros that torch had."""
        return not self.stable_abi and versions.meets(self.torch.version, "<2.9")

    @property
    def vendor_include_dirs(self) -> list[str]:
        """Return the folders where pip has put the vendor's headers, beside an installed torch."""
        if not self.torch.folder or self.stands_in:
            return []
        site = glob.escape(os.path.dirname(self.torch.folder))
        folders = []
        for pattern in self.spec.pip_include_dirs:
            folders += glob.glob(f"{site}/{pattern}")
        return sorted(folders)

    def constrain(self, needs: Needs) -> Needs:
        """Return the needs of a toolchain that suits this torch."""
        needs = dataclasses.replace(needs, backend=self._adapt(needs.backend))
        if not self.toolkit:
            return needs
        if not self.stands_in:
            built_with = versions.major_and_minor(self.borrowed_for or self.torch.toolkit or "")
            needs = dataclasses.replace(
                needs, kernel_floors=[*needs.kernel_floors, f"=={built_with}"]
            )
        if self.stable_abi and self.spec.static_runtime:
            return needs
        name = str(self.torch)
        if self.stands_in or self.borrowed_for:
            name = f"torch {self.torch.version} ({self.spec.flavour})"
        return dataclasses.replace(needs, versions={name: f"=={self.toolkit}", **needs.versions})

    def _adapt(self, backend: Backend) -> Backend:
        """Return the backend with the libraries that torch's headers include and pip lacks."""
        included = self.spec.stable_abi_libraries if self.stable_abi else self.spec.libraries
        folders = self.vendor_include_dirs
        libraries = list(backend.libraries)
        for name in included:
            if not _has_header(folders, backend, name):
                libraries.append(name)
        # Torch brings its own translator.
        return dataclasses.replace(backend, libraries=tuple(dict.fromkeys(libraries)), hipify=False)


def _has_header(folders: list[str], backend: Backend, library: str) -> bool:
    for folder in folders:
        header = backend.toolchain.libraries[library].headers[0]
        if os.path.exists(f"{folder}/{header}"):
            return True
    return False


def _part(version: str, build: Build) -> Part:
    machine = build.backend.host_machine(build.targets)
    name = f"torch {version}"
    if machine != os.uname().machine:
        name += f" for {machine}"
    return Part(
        name=name,
        description="only its headers and lists of its symbols are kept",
        wheel=parts.requirement("torch", version),
        machine=machine,
        take="torch",
    )


def _installed_for(matrix: Matrix, build: Build, version: str) -> Torch | None:
    """Return the installed torch, if it is of this version and suits the build."""
    torch = torch_builds.installed()
    if not torch or build.backend.host_machine(build.targets) != os.uname().machine:
        return None
    if build.backend.toolchain.torch.flavour not in ("", torch.flavour):
        return None
    if not _suits_toolkit(torch, torch_toolkit_range(matrix, build)):
        return None
    return torch if versions.meets(torch.version, f"=={version}") else None


def _suits_toolkit(torch: Torch, wanted: str) -> bool:
    return not wanted or not torch.toolkit or versions.allows_major(wanted, torch.toolkit)


def _named_version(matrix: Matrix, build: Build) -> str:
    return build.torch or _stable_abi(matrix, build)


def _stable_abi(matrix: Matrix, build: Build) -> str:
    section = matrix.torch_of(build.backend)
    return section.stable_abi if section else ""


def _version(matrix: Matrix, build: Build) -> str:
    named = _named_version(matrix, build)
    if named:
        return named
    torch = torch_builds.installed()
    if not torch:
        remedy = 'Install torch, or name what to build for, as in `torch: {versions: ["2.13"]}`.'
        raise MachineError("the matrix names no version of torch, and none is installed", remedy)
    return torch.version


def part_to_fetch(matrix: Matrix, build: Build, solver: Solver) -> Part | None:
    """Return the wheel that a lock file must hold for the build, if any.

    Where the matrix names no version, an installed torch that fits needs none.
    """
    version = _version(matrix, build)
    spec = build.backend.toolchain.torch
    if not _named_version(matrix, build) and _installed_for(matrix, build, version):
        return None
    on_pypi = _part(version, build)
    index = own_index.name_for(matrix, build, version)
    if index:
        own = dataclasses.replace(on_pypi, name=f"{on_pypi.name}+{index}", index=index)
        if own_index.has(own, solver):
            return own
    return on_pypi if spec.flavour in ("", "cuda") or spec.stand_in else None


def for_build(matrix: Matrix, build: Build, solver: Solver) -> Release:
    """Return the installed torch where it fits, and otherwise one from an index."""
    spec = build.backend.toolchain.torch
    version = _version(matrix, build)
    installed = _installed_for(matrix, build, version)
    fetched = None
    if solver.lock or not installed:
        fetched = _from_index(matrix, build, solver)
    if installed and (not fetched or _is_same(installed, fetched.torch, spec)):
        return Release(torch=installed, spec=spec, stable_abi=_stable_abi(matrix, build))
    if fetched and _can_serve(fetched.torch, spec):
        return fetched
    raise MachineError(
        f"{build.id} needs torch {version} ({spec.flavour}), "
        "which is neither installed nor on the package index",
        "Install it from PyTorch's own index for that hardware.",
    )


def _from_index(matrix: Matrix, build: Build, solver: Solver) -> Release | None:
    """Return the release that the lock or an index gives the build, if it is to have one."""
    part = part_to_fetch(matrix, build, solver)
    if not part:
        return None
    spec = build.backend.toolchain.torch
    wanted = torch_toolkit_range(matrix, build)
    toolkit = None
    if wanted:
        toolkit = spec.toolkit_for(_version(matrix, build), wanted) or versions.lowest(wanted)

    packages = solver.packages(part)
    (wheel,) = packages
    torch = _torch_in(wheel)
    if part.index:
        torch = torch._replace(flavour=spec.flavour, toolkit=toolkit)
    fits = torch.flavour == spec.flavour and _suits_toolkit(torch, wanted)
    return Release(
        torch=torch,
        spec=spec,
        stable_abi=_stable_abi(matrix, build),
        part=part,
        packages=packages,
        borrowed_for=toolkit if toolkit and not fits else "",
    )


def _torch_in(wheel: Package) -> Torch:
    _, version, _, _ = parse_wheel_filename(wheel.file)
    flavour = "cuda" if wheel.toolkit else "cpu"
    return Torch(version.public, flavour, wheel.toolkit or None)


def _is_same(installed: Torch, on_index: Torch, spec: TorchSpec) -> bool:
    """Return whether the two are alike in all that the backend depends on."""
    if installed.version != on_index.version:
        return False
    return not spec.flavour or str(installed) == str(on_index)


def _can_serve(torch: Torch, spec: TorchSpec) -> bool:
    """Return whether this torch has the backend's flavour, or the one that stands in for it."""
    if spec.flavour in ("", torch.flavour):
        return True
    return spec.stand_in is not None and spec.stand_in.flavour == torch.flavour
