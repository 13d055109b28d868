"""Which builds an install gets: those asked for, else this machine's GPUs', else the matrix's."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Sequence

from archmatrix.buildapi.request import Request
from archmatrix.cli import shared
from archmatrix.machine import detected
from archmatrix.matrix.objects import Matrix, Target, Variant
from archmatrix.model import versions
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.runtime.probe.detect import from_environment
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import console


def for_wheel(request: Request, torch: Torch | None) -> list[Build]:
    """Return the builds for a wheel, with no more device code than this machine needs."""
    chosen = _choose(request, torch, is_lean=True)
    if torch:  # a build that names no version is for the installed torch, whatever the lock says
        chosen = _for_toolkit_of(torch, request.matrix, chosen)
        return _for_versions(request.matrix, chosen, [None])
    return _for_versions(request.matrix, chosen, request.torch_versions)


def for_editable(request: Request, torch: Torch | None) -> list[Build]:
    """Return the builds for an editable install, under the ids that sessions know them by."""
    chosen = _choose(request, torch, is_lean=False)
    if not torch:
        return _for_versions(request.matrix, chosen, request.torch_versions)
    assert request.matrix.torch
    chosen = _for_toolkit_of(torch, request.matrix, chosen)
    listed = request.matrix.torch.versions
    if not listed:
        return chosen
    release = versions.major_and_minor(torch.version)
    version = torch.version if torch.version in listed else release
    return _for_versions(request.matrix, chosen, [version])


def _choose(request: Request, torch: Torch | None, *, is_lean: bool) -> list[Build]:
    """Return the builds for this Python, whichever the matrix lists."""
    running = f"3.{sys.version_info.minor}{sys.abiflags}"
    chosen = {}
    for build in _for_any_python(request, torch, is_lean=is_lean):
        own = builds.with_versions(request.matrix, build, python=running) if build.python else build
        chosen[own.id] = own
    return list(chosen.values())


def _for_any_python(request: Request, torch: Torch | None, *, is_lean: bool) -> list[Build]:
    matrix = request.matrix
    if request.targets:
        return _asked_for(request, torch)

    backends = [each for each in matrix.backends.values() if _suits(matrix, each, torch)]
    if not backends:
        raise MachineError(
            f"{torch} is installed, and the matrix has only {', '.join(matrix.backends)}",
            "Install a torch for one of those, or build without one, as with -C torch=2.14.",
        )
    for_devices = []
    for backend in backends:
        if backend.accelerator and not backend.is_for_another_machine:
            for_devices += _for_devices(matrix, backend, is_lean=is_lean)
    if for_devices:
        for_cpu = [each for each in _shipped(matrix, backends) if not each.backend.accelerator]
        return [*for_devices, *for_cpu]

    if any(backend.accelerator for backend in backends):
        console.announce("No GPU was found, so this builds for the matrix's targets.")
    return _listed(matrix, backends, torch) or detected.detected_builds(matrix)


def _asked_for(request: Request, torch: Torch | None) -> list[Build]:
    named = shared.named_builds(request.matrix, request.targets)
    for build in named:
        if not _suits(request.matrix, build.backend, torch):
            raise UsageError(
                f"{build.name} is for {build.backend.name}, and {torch} is installed",
                "Install a torch for that, or build without one, as with -C torch=2.14.",
            )
    return named


def _suits(matrix: Matrix, backend: Backend, torch: Torch | None) -> bool:
    """Return whether the backend's builds can be opened under the destination's torch."""
    if not torch or not matrix.torch_of(backend):
        return True
    return backend.toolchain.torch.flavour in ("", torch.flavour)


def _shipped(matrix: Matrix, backends: Sequence[Backend]) -> list[Build]:
    """Return the builds of these backends that a released wheel for this machine has."""
    names = {backend.name for backend in backends}
    return [each for each in builds.in_wheel(matrix) if each.backend.name in names and _runs(each)]


def _runs(build: Build) -> bool:
    return build.backend.host_machine(build.targets) == os.uname().machine


def _listed(matrix: Matrix, backends: Sequence[Backend], torch: Torch | None) -> list[Build]:
    """Return the released wheel's builds, and those for torch's own device where it has none."""
    shipped = _shipped(matrix, backends)
    if not torch:
        return shipped
    own = []
    for backend in backends:
        flavour = backend.toolchain.torch.flavour or "cpu"
        if flavour == torch.flavour:
            own.append(backend.name)
    if any(build.backend.name in own for build in shipped):
        return shipped
    plain = [build for build in builds.all_builds(matrix) if not build.profile and _runs(build)]
    return [build for build in plain if build.backend.name in own] + shipped


def _for_devices(matrix: Matrix, backend: Backend, *, is_lean: bool) -> list[Build]:
    """Return the builds for the backend's devices, or for the targets that a variable names."""
    override = from_environment(backend)
    if override:
        variable, archs = override
        console.announce(f"{variable} asks for {', '.join(archs)}.")
        found = [builds.for_target(matrix, backend, arch) for arch in archs]
    else:
        found = []
        archs = []
        (findings,) = detected.devices(matrix, [backend])
        for device in findings.devices:
            build = builds.for_device(matrix, backend, device.exact)
            if build:
                found.append(build)
                archs.append(_best_arch(build, device.exact))
    if found and is_lean and not any(_has_own_settings(matrix, build) for build in found):
        return [_of_exactly(matrix, backend, archs)]
    return list({build.id: build for build in found}.values())


def _best_arch(build: Build, device: str | None) -> str:
    return max(build.targets, key=lambda arch: build.backend.scheme.rank(arch, device) or ())


def _has_own_settings(matrix: Matrix, build: Build) -> bool:
    targets = matrix.targets[build.backend.name]
    return any(target.layer for target in targets if target.name == build.name)


def _of_exactly(matrix: Matrix, backend: Backend, archs: Sequence[str]) -> Build:
    """Return one build that has these targets and no others."""
    distinct = tuple(dict.fromkeys(archs))
    if len(distinct) == 1:
        return builds.for_target(matrix, backend, distinct[0])
    target = Target(name="-".join(distinct), archs=distinct)
    variant = matrix.completed(backend, Variant())
    return dataclasses.replace(builds.make(matrix, backend, target, variant), listed=False)


def _for_toolkit_of(torch: Torch, matrix: Matrix, chosen: Sequence[Build]) -> list[Build]:
    """Return the builds with the first of `toolkits` that suits this torch, or else with none."""
    suited = []
    for build in chosen:
        if torch.toolkit and builds.torch_toolkit_range(matrix, build):
            fitting = []
            for label, wanted in build.backend.toolkits.items():
                if versions.allows_major(versions.series(wanted), torch.toolkit):
                    fitting.append(label)
            suited.append(builds.with_versions(matrix, build, toolkit=next(iter(fitting), None)))
        else:
            suited.append(build)
    return list({build.id: build for build in suited}.values())


def _for_versions(
    matrix: Matrix, chosen: Sequence[Build], releases: Sequence[str | None]
) -> list[Build]:
    """Return each build for each of these releases of torch. With none, they stay as they are."""
    variants = []
    for build in chosen:
        section = matrix.torch_of(build.backend)
        if releases and section and not section.stable_abi:
            variants += [builds.with_versions(matrix, build, torch=release) for release in releases]
        else:
            variants.append(build)
    return list({build.id: build for build in variants}.values())
