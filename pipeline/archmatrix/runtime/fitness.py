"""Whether an artifact can run on this machine's CPU, devices, driver and runtime, and how well."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..model import manylinux, versions
from ..model.errors import Error
from ..model.spec import Backend
from ..model.targets.cpu import Cpu
from . import compilers, libraries, torch_builds
from . import manifest as manifests
from .manifest import Manifest, is_native
from .probe import cpu, queries
from .probe.detect import detect
from .probe.findings import Device, Findings, Machine


class Refused(Exception):
    """An artifact cannot be used, for the reason given."""


class Fit(NamedTuple):
    score: tuple[object, ...]
    """Higher is better, among the artifacts of one backend."""
    code: str
    """The one of its targets that would run."""


def look(
    backend: Backend,
    *,
    seconds: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Findings:
    """Detect the devices: by asking the driver in this process where the backend can, and its tools otherwise."""
    ask = functools.partial(detect, backend, seconds=seconds, cwd=cwd, env=env)
    direct = ask(steps=backend.runtime.detect) if backend.runtime.detect else Findings()
    if direct.devices or direct.is_final:
        return direct
    found = ask(trust_the_kernel=True)
    # A device that a tool lists is of no use while the driver won't start in this process.
    broken = found.broken or bool(direct.problems and found.devices)
    return found._replace(problems=(*direct.problems, *found.problems), broken=broken)


def listed(devices: Sequence[Device]) -> str:
    return ", ".join(
        dict.fromkeys(device.exact or f"{device.name} (unknown target)" for device in devices)
    )


def judge(backend: Backend, manifest: Manifest, found: Findings, target: str | None) -> Fit:
    """Return how well an artifact fits this machine, or raise Refused.

    A `target` stands in for the devices, and the driver is then not asked.
    """
    scheme, targets = backend.scheme, manifest["targets"]
    if target and not scheme.known(target):
        raise Refused(f"{target} is not a {backend.name} target")
    if fault := host_fault(backend, manifest) or python_fault(manifest):
        raise Refused(fault)
    devices = (Device(target, scheme.known(target)),) if target else found.devices
    if not devices or found.broken:
        raise Refused("; ".join([f"no working {backend.name} device was found", *found.problems]))
    served = [
        (rank, device) for device in devices if (rank := scheme.best_rank(targets, device.exact))
    ]
    if not served:
        raise Refused(f"its code, for {', '.join(targets)}, does not run on {listed(devices)}")
    rank, device = max(served, key=lambda pair: pair[0])
    code = next(code for code in targets if scheme.rank(code, device.exact) == rank)
    if "torch" in manifest:
        import torch  # noqa: F401  # the vendor's libraries that it loads are the ones that count
    if target:
        fault = _compiler_fault(backend, manifest)
    else:
        fault = device_fault(backend, manifest, found, device) or library_fault(backend, manifest)
    if fault := runtime_clash(backend, manifest) or fault:
        raise Refused(fault)
    # `sm_100` names a chip, which gets its best code. `sm_100f` names the code itself.
    names_more_than_a_chip = bool(target) and code != scheme.chip(code)
    named = names_more_than_a_chip and code == device.exact
    version = manifest["toolchain"]["version"] or ""
    newest = versions.key(version) if versions.is_version(version) else ()
    suits_the_process = (
        _is_for_this_very_torch(manifest),
        all(map(libraries.is_loaded, vendor_needs(manifest))),
    )
    return Fit(
        (named, len(served), rank, len(manifest["kernels"]), suits_the_process, newest), code
    )


def device_fault(
    backend: Backend, manifest: Manifest, found: Findings, device: Device
) -> str | None:
    """Return why the artifact cannot run here, on a device that its code suits. Tests and `load` both go by this."""
    portable = needs_portable(backend, manifest, device.exact)
    return (
        host_fault(backend, manifest)
        or _compiler_fault(backend, manifest)
        or version_fault(backend, manifest, found, portable=portable)
    )


def runtime_clash(backend: Backend, manifest: Manifest) -> str | None:
    """Say so if the artifact needs a runtime that a process may have only once, and this one has another version."""
    for name in needed_to_load(manifest):
        stem = name.partition(".so")[0]
        if (
            stem in backend.runtime.exclusive
            and not libraries.is_loaded(name)
            and (other := libraries.mapped(stem))
        ):
            major = re.search(r"\.so\.(\d+)", other[0])
            advice = (
                f". {_other_toolkit(backend, major[1])}" if major and backend.runtime.name else ""
            )
            return f"it needs {name}, and this process already has {other[0]}; two of them cannot work together{advice}"
    return None


def _other_toolkit(backend: Backend, major: str) -> str:
    line = f'toolkits: {{{backend.name}{major}: "{major}"}}'
    return (
        f"A build for {backend.runtime.name} {major} takes `{line}` under backends.{backend.name}"
    )


def python_fault(manifest: Manifest) -> str | None:
    """Return why this Python or its torch cannot open the artifact, if they cannot."""
    for_torch = (
        torch_builds.fault(manifest["torch"], torch_builds.installed())
        if "torch" in manifest
        else None
    )
    return for_torch or torch_builds.python_fault(manifest)


def _is_for_this_very_torch(manifest: Manifest) -> bool:
    torch = torch_builds.installed() if "torch" in manifest else None
    return bool(torch and torch.version == manifest["torch"]["version"])


def host_fault(backend: Backend, manifest: Manifest) -> str | None:
    """Return why this machine's CPU or C library cannot run the artifact's host code, if it cannot.

    Opening a library runs some of its code, so this holds even where the caller names the target.
    """
    if not is_native(manifest):
        return (
            f"its host code is for {manifest['machine']}, and this machine is {os.uname().machine}"
        )
    return cpu_fault(backend, manifest) or libraries.version_fault(
        backend, manifest["symbol_versions"]
    )


def cpu_fault(backend: Backend, manifest: Manifest) -> str | None:
    """Return why this CPU is below the level of the artifact's host code, if it is."""
    if backend.accelerator and "host_level" in manifest:
        level, here = manifest["host_level"], cpu.level()
        return (
            None
            if Cpu().known(level) and Cpu().rank(level, here)
            else f"its host code needs {level}, and this CPU is {here}"
        )
    if not backend.accelerator and not backend.scheme.best_rank(
        manifest["targets"], backend.scheme.known(here := cpu.level())
    ):
        return f"this CPU ({here}) cannot execute {', '.join(manifest['targets'])}"
    return None


def needs_portable(backend: Backend, manifest: Manifest, device: str | None) -> bool:
    """Return whether the driver must compile any of the artifact's functions, as from PTX, to run it on the device."""
    scheme = backend.scheme
    groups = (
        [form for form in forms if scheme.known(form)]
        for forms in (manifest["targets"], *manifest["code_forms"])
    )
    return any(
        scheme.best_rank(forms, device) and scheme.runs_only_portable(forms, device)
        for forms in groups
    )


def needed_to_load(manifest: Manifest) -> list[str]:
    return [name for name in manifest["needs"] if name not in manifest["program_needs"]]


def vendor_needs(manifest: Manifest) -> list[str]:
    """Return the libraries that opening the artifact takes, less those that every Linux machine has."""
    return [name for name in needed_to_load(manifest) if name not in manylinux.LIBRARIES]


def _compiler_fault(backend: Backend, manifest: Manifest) -> str | None:
    if known := backend.runtime.compilers:
        made_by = manifest["toolchain"]
        try:
            compilers.check(made_by["name"], made_by["version"], known, backend.toolchain.version)
        except Error as error:
            return error.one_line()
    return None


def library_fault(backend: Backend, manifest: Manifest) -> str | None:
    folders = libraries.runtime_folders(backend, needed_to_load(manifest))
    absent = [name for name, folder in folders.items() if not folder]
    return (
        f"it needs {', '.join(absent)}: {how_to_get(backend, manifest, absent)}" if absent else None
    )


def how_to_get(backend: Backend, manifest: Manifest, absent: Sequence[str]) -> str:
    """Return what to do about libraries that the artifact needs, and that are nowhere on this machine."""
    runtime, toolkit = backend.runtime, manifest["toolchain"]["version"]
    advice = f"{runtime.how_to_install(absent, toolkit)}, or add its folder to LD_LIBRARY_PATH"
    here = _installed_runtime(backend, manifest) if runtime.name else None
    if (
        here
        and toolkit
        and versions.is_version(here)
        and not versions.meets(toolkit, f"=={versions.major(here)}")
    ):
        advice += f". {runtime.name} {here} is no substitute. {_other_toolkit(backend, str(versions.major(here)))}"
    return advice


def driver_fault(backend: Backend, found: Findings) -> str | None:
    """Return how the driver misses the matrix's floor, if it does. One that doesn't give its version is let through."""
    floor = backend.floors.get("driver", "")
    if found.driver and not versions.meets(found.driver, floor):
        return f"it needs driver {versions.spell(floor)} (backends.{backend.name}.floors.driver), found {found.driver}"
    return None


def version_fault(
    backend: Backend, manifest: Manifest, found: Findings, *, portable: bool
) -> str | None:
    """Return why the driver or runtime is too old for the artifact's toolkit, if it is.

    `portable` is for code that the driver must compile, which it can do only for toolkits that it knows.
    """
    if fault := driver_fault(backend, found):
        return fault
    toolkit = manifests.toolkit(manifest)
    if not toolkit or not versions.is_version(toolkit):
        return None
    least = versions.lookup(backend.runtime.least_driver, toolkit)
    # With a forward-compatibility package an old driver supports a newer toolkit, so its own word comes first.
    if least and found.driver and not found.runtime and not versions.meets(found.driver, least):
        return (
            f"it was built with toolkit {toolkit}, which needs driver {least}; found {found.driver}"
        )
    parts = 1 if backend.runtime.minor_compatible and not portable else 2
    needed = ".".join(toolkit.split(".")[:parts])
    runtime = found.runtime or _installed_runtime(backend, manifest)
    if runtime and not versions.meets(runtime, needed):
        return f"it was built with toolkit {toolkit}, which needs a driver or runtime for {needed}; found {runtime}"
    return None


def _installed_runtime(backend: Backend, manifest: Manifest) -> str | None:
    own = (
        libraries.is_loaded(name) or libraries.from_pip(backend, name)
        for name in vendor_needs(manifest)
    )
    if not backend.runtime.version or all(own):
        return None  # the process brings its own, as with PyTorch or AMD's wheels
    return next(iter(queries.ask(backend.runtime.version, {}, Machine(os.environ))[0]), None)
