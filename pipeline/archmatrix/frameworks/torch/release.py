"""Chooses the torch for a build, and says what that asks of the toolchain. Nothing is downloaded here."""

from __future__ import annotations

import dataclasses
import glob
import os
from collections.abc import Sequence
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.toolchain_spec import TorchSpec
from archmatrix.plan.builds import Build
from archmatrix.runtime import torch_builds
from archmatrix.runtime.torch_builds import Torch
from archmatrix.toolchain import parts
from archmatrix.toolchain.parts import Package, Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver


class Release(NamedTuple):
    torch: Torch
    spec: TorchSpec
    """What the build's backend needs of it."""
    stable_abi: str = ""
    part: Part | None = None
    packages: Sequence[Package] = ()
    """Those two are set for a torch that is fetched."""

    def __str__(self) -> str:
        how = (
            f"translated for {self.spec.flavour}"
            if self.stands_in
            else "fetched"
            if self.part
            else "installed"
        )
        return f"{'the stable ABI of ' if self.stable_abi else ''}{self.torch}, {how}"

    @property
    def stands_in(self) -> bool:
        """Return whether it is of another flavour than the backend's, so that its headers must be translated."""
        return self.spec.flavour not in ("", self.torch.flavour)

    @property
    def toolkit(self) -> str | None:
        """Return the major version that the toolkit must have, if any."""
        if self.stands_in and self.spec.stand_in:
            return self.spec.stand_in.toolkit
        return (
            str(versions.major(self.torch.toolkit))
            if self.spec.flavour and self.torch.toolkit
            else None
        )

    @property
    def vendor_include_dirs(self) -> list[str]:
        """Return the folders in which pip has put the vendor's headers, beside an installed torch."""
        site = glob.escape(os.path.dirname(self.torch.folder))
        patterns = self.spec.pip_include_dirs if self.torch.folder and not self.stands_in else ()
        return sorted(folder for pattern in patterns for folder in glob.glob(f"{site}/{pattern}"))

    def constrain(self, needs: Needs) -> Needs:
        """Return the needs of a toolchain that suits this torch, and has the libraries that its headers include."""
        backend, spec, folders = needs.backend, self.spec, self.vendor_include_dirs
        lacking = [
            name
            for name in (spec.stable_abi_libraries if self.stable_abi else spec.libraries)
            if not any(
                os.path.exists(f"{each}/{backend.toolchain.libraries[name].headers[0]}")
                for each in folders
            )
        ]
        # Torch brings its own translator.
        backend = dataclasses.replace(
            backend, libraries=tuple(dict.fromkeys([*backend.libraries, *lacking])), hipify=False
        )
        if not self.toolkit:
            return needs._replace(backend=backend)
        same_release = (
            [] if self.stands_in else [f"=={'.'.join((self.torch.toolkit or '').split('.')[:2])}"]
        )
        if self.stable_abi and spec.static_runtime:
            return needs._replace(
                backend=backend, kernel_floors=[*needs.kernel_floors, *same_release]
            )
        name = f"torch {self.torch.version} ({spec.flavour})" if self.stands_in else str(self.torch)
        ranges = {name: f"=={self.toolkit}", **needs.versions}
        return Needs(backend, needs.targets, ranges, [*needs.kernel_floors, *same_release])


def _part(version: str, build: Build) -> Part:
    machine = build.backend.host_machine(build.targets)
    name = f"torch {version}" + ("" if machine == os.uname().machine else f" for {machine}")
    requirement = parts.requirement("torch", version)
    return Part(
        name,
        "only its headers and lists of its symbols are kept",
        wheel=requirement,
        machine=machine,
        take="torch",
    )


def _installed_for(build: Build, version: str) -> Torch | None:
    """Return the installed torch, if it is of this version and of the build's flavour and CPU."""
    torch = torch_builds.installed()
    if not torch or build.backend.host_machine(build.targets) != os.uname().machine:
        return None
    fits = build.backend.toolchain.torch.flavour in ("", torch.flavour) and versions.meets(
        torch.version, f"=={version}"
    )
    return torch if fits else None


def _named_version(matrix: Matrix, build: Build) -> str:
    return build.torch or (matrix.torch.stable_abi if matrix.torch else "")


def _version(matrix: Matrix, build: Build) -> str:
    if named := _named_version(matrix, build):
        return named
    if not (torch := torch_builds.installed()):
        remedy = 'Install torch, or name what to build for, as in `torch: {versions: ["2.13"]}`.'
        raise MachineError("the matrix names no version of torch, and none is installed", remedy)
    return torch.version


def part_to_lock(matrix: Matrix, build: Build) -> Part | None:
    """Return the wheel that a lock file must hold for the build. Where the matrix names a version, there is one."""
    version = _version(matrix, build)
    is_named = bool(_named_version(matrix, build))
    spec = build.backend.toolchain.torch
    is_on_index = spec.flavour in ("", "cuda") or bool(spec.stand_in)
    return (
        _part(version, build)
        if is_on_index and (is_named or not _installed_for(build, version))
        else None
    )


def for_build(matrix: Matrix, build: Build, solver: Solver) -> Release:
    """Return the installed torch where it fits, and otherwise the one from the index."""
    assert matrix.torch
    spec, stable_abi = build.backend.toolchain.torch, matrix.torch.stable_abi
    version, part = _version(matrix, build), part_to_lock(matrix, build)
    installed = _installed_for(build, version)
    if installed and not (solver.lock and part):
        return Release(installed, spec, stable_abi)
    if part:
        (wheel,) = packages = solver.packages(part)
        exact = parse_wheel_filename(wheel.file)[1].public
        fetched = Torch(exact, "cuda" if wheel.toolkit else "cpu", wheel.toolkit or None)
        if (
            installed
            and installed.version == exact
            and (not spec.flavour or str(installed) == str(fetched))
        ):
            return Release(installed, spec, stable_abi)
        if spec.flavour in ("", fetched.flavour) or (
            spec.stand_in and spec.stand_in.flavour == fetched.flavour
        ):
            return Release(fetched, spec, stable_abi, part, packages)
    raise MachineError(
        f"{build.id} needs torch {version} ({spec.flavour}), which is neither installed nor on the package index",
        "Install it from PyTorch's own index for that hardware.",
    )
