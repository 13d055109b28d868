"""Whether an artifact can run on this machine's CPU, devices, driver and runtime, and how well.

Each function named `*_fault` returns why the artifact cannot run, or None.
"""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..model import manylinux, versions
from ..model.errors import Error
from ..model.load_rules import LoadRules
from ..model.targets.base import Rank
from ..model.targets.cpu import Cpu
from . import advice, libraries, torch_builds
from . import manifest as manifests
from .manifest import Manifest
from .probe import cpu
from .probe.detect import detect
from .probe.findings import Device, Findings, Machine


class Refused(Exception):
    """An artifact cannot be used, for the reason given."""


class Fit(NamedTuple):
    """How well an artifact fits. Among those of one backend, the highest is the best.

    The fields are compared in this order.
    """

    has_the_named_code: bool
    devices_served: int
    rank: Rank
    kernel_count: int
    is_for_this_very_torch: bool
    has_its_runtime_loaded: bool
    toolchain_version: versions.Key
    code: str
    """The one of its targets that would run."""
    device: str
    """The chip that it would run on."""


def look(
    backend: LoadRules,
    *,
    seconds: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    may_start_driver: bool = False,
) -> Findings:
    """Detect the devices: through the driver's libraries if possible, and else by tools."""
    simulated = backend.scheme.known(os.environ.get("ARCHMATRIX_SIMULATED_DEVICE", ""))
    if simulated:
        return Findings(devices=(Device(name=f"{simulated} (simulated)", target=simulated),))
    ask = functools.partial(
        detect, backend, seconds=seconds, cwd=cwd, env=env, may_start_driver=may_start_driver
    )
    direct = ask(steps=backend.runtime.detect) if backend.runtime.detect else Findings()
    if direct.devices or direct.is_final:
        return direct
    found = ask(trust_the_kernel=True)
    # A device that a tool lists is of no use while the driver won't start in this process.
    broken = found.broken or bool(direct.problems and found.devices)
    return found._replace(problems=(*direct.problems, *found.problems), broken=broken)


def listed(devices: Sequence[Device]) -> str:
    """Return the devices' targets for a message, each once."""
    names = [device.exact or f"{device.name} (unknown target)" for device in devices]
    return ", ".join(dict.fromkeys(names))


def no_device(backend: LoadRules, found: Findings) -> str:
    """Say that the backend has no device to run on, with any problems that may explain it."""
    return "; ".join([f"no working {backend.name} device was found", *found.problems])


def judge(backend: LoadRules, manifest: Manifest, found: Findings, target: str | None) -> Fit:
    """Return how well an artifact fits this machine, or raise Refused.

    A `target` stands in for the devices, and the driver is then not asked.
    """
    scheme = backend.scheme
    if target and not scheme.known(target):
        raise Refused(f"{target} is not a {backend.name} target")
    _refuse_for(host_fault(backend, manifest) or python_fault(manifest))

    devices = (Device(name=target, target=scheme.known(target)),) if target else found.devices
    if not devices or found.broken:
        raise Refused(no_device(backend, found))
    served = _served_devices(backend, manifest, devices)
    rank, device = max(served, key=lambda rank_and_device: rank_and_device[0])
    code = next(code for code in manifest["targets"] if scheme.rank(code, device.exact) == rank)

    if "torch" in manifest:
        import torch  # noqa: F401  # the vendor's libraries that it loads are the ones that count
    if target:
        fault = _compiler_fault(backend, manifest)
    else:
        fault = device_fault(backend, manifest, found, device) or library_fault(backend, manifest)
    _refuse_for(runtime_clash(backend, manifest) or fault)

    # `sm_100` names a chip, which gets its best code. `sm_100f` names the code itself.
    names_more_than_a_chip = bool(target) and code != scheme.chip(code)
    version = manifest["toolchain"]["version"] or ""
    return Fit(
        has_the_named_code=names_more_than_a_chip and code == device.exact,
        devices_served=len(served),
        rank=rank,
        kernel_count=len(kernels_on(backend, manifest, device.exact)),
        is_for_this_very_torch=is_for_this_very_torch(manifest),
        has_its_runtime_loaded=all(libraries.is_loaded(name) for name in vendor_needs(manifest)),
        toolchain_version=versions.key(version) if versions.is_version(version) else (),
        code=code,
        device=device.exact or "",
    )


def _refuse_for(fault: str | None) -> None:
    if fault:
        raise Refused(fault)


def _served_devices(
    backend: LoadRules, manifest: Manifest, devices: Sequence[Device]
) -> list[tuple[Rank, Device]]:
    """Return each device that the artifact runs on, with its rank. Raise Refused for none."""
    served = []
    for device in devices:
        rank = rank_on(backend, manifest, device.exact)
        if rank:
            served.append((rank, device))
    if not served:
        raise Refused(f"its code, for {code_in_words(manifest)}, does not run on {listed(devices)}")
    return served


def code_in_words(manifest: Manifest) -> str:
    """Return an artifact's targets, and those of its kernels that have their own."""
    words = ", ".join(manifest["targets"])
    own = [f"{name} for {', '.join(archs)}" for name, archs in manifest["kernel_archs"].items()]
    return f"{words} ({'; '.join(own)})" if own else words


def rank_on(backend: LoadRules, manifest: Manifest, device: str | None) -> Rank | None:
    """Return how well an artifact suits a chip, or None where none of its code runs there."""
    scheme = backend.scheme
    if manifest["kernel_archs"] and manifest["code_forms"]:
        # It can have a target for which none of its kernels was compiled.
        forms = [form for group in manifest["code_forms"] for form in group if scheme.known(form)]
        if not scheme.best_rank(forms, device):
            return None
    return scheme.best_rank(manifest["targets"], device)


def kernels_lacking(backend: LoadRules, manifest: Manifest, device: str | None) -> dict[str, str]:
    """Return why each of the matrix's kernels that an artifact can't run on a chip is missing.

    With no chip, those are the kernels that are left out altogether.
    """
    scheme = backend.scheme
    best = scheme.best_rank(manifest["targets"], device)
    lacking = {}
    for entry in manifest["excluded"]:
        if "targets" not in entry:
            lacking[entry["kernel"]] = entry["reason"]
        elif entry["kernel"] not in manifest["kernel_archs"]:
            kept = [target for target in manifest["targets"] if target not in entry["targets"]]
            if scheme.best_rank(kept, device) != best:
                lacking[entry["kernel"]] = entry["reason"]
    for name, archs in manifest["kernel_archs"].items():
        if device and not scheme.best_rank(archs, device):
            lacking[name] = f"its code, for {', '.join(archs)}, does not run on {device}"
    return lacking


def kernels_on(backend: LoadRules, manifest: Manifest, device: str | None) -> list[str]:
    """Return the kernels that an artifact has for a chip, or with no chip all that it has."""
    lacking = kernels_lacking(backend, manifest, device)
    return [name for name in manifest["kernels"] if name not in lacking]


def is_for_this_very_torch(manifest: Manifest) -> bool:
    if "torch" not in manifest:
        return False
    torch = torch_builds.installed()
    return torch is not None and torch.version == manifest["torch"]["version"]


def device_fault(
    backend: LoadRules, manifest: Manifest, found: Findings, device: Device
) -> str | None:
    """Return why the artifact cannot run here, on a device that its code suits.

    Tests and `load` both go by this.
    """
    portable = _needs_portable(backend, manifest, device.exact)
    return (
        host_fault(backend, manifest)
        or _compiler_fault(backend, manifest)
        or driver_fault(backend, found)
        or _toolkit_fault(backend, manifest, found, portable=portable)
        or _code_format_fault(manifest, found)
    )


def runtime_clash(backend: LoadRules, manifest: Manifest) -> str | None:
    """Say so if this process has another version of a runtime that it may have only once."""
    for name in _needed_to_load(manifest):
        stem = name.partition(".so")[0]
        if stem not in backend.runtime.exclusive or libraries.is_loaded(name):
            continue
        others = libraries.mapped(stem)
        if not others:
            continue
        clash = (
            f"it needs {name}, and this process already has {others[0]}; "
            "two of them cannot work together"
        )
        major = re.search(r"\.so\.(\d+)", others[0])
        if major and backend.runtime.name:
            return f"{clash}. {_how_to_build_for(backend, major[1])}"
        return clash
    return None


def _how_to_build_for(backend: LoadRules, major: str) -> str:
    line = f'toolkits: {{{backend.name}{major}: "{major}"}}'
    runtime = backend.runtime.name
    return advice.either(
        builder=f"A build for {runtime} {major} takes `{line}` under backends.{backend.name}",
        wheel_user=f"The authors of {advice.PACKAGE} may have a build for {runtime} {major}",
    )


def python_fault(manifest: Manifest) -> str | None:
    """Return why this Python or its torch cannot open the artifact."""
    if "torch" in manifest:
        fault = torch_builds.fault(manifest["torch"], torch_builds.installed())
        if fault:
            return fault
    return torch_builds.python_fault(manifest)


def host_fault(backend: LoadRules, manifest: Manifest) -> str | None:
    """Return why this machine's CPU or C library cannot run the artifact's host code.

    Opening a library runs some of its code, so this holds even where the caller names the target.
    """
    if not manifests.is_native(manifest):
        here = os.uname().machine
        return f"its host code is for {manifest['machine']}, and this machine is {here}"
    symbol_versions = manifest["symbol_versions"]
    return cpu_fault(backend, manifest) or libraries.version_fault(backend, symbol_versions)


def cpu_fault(backend: LoadRules, manifest: Manifest) -> str | None:
    """Return why this CPU is below the level of the artifact's host code."""
    if not backend.accelerator:
        here = cpu.level()
        targets = manifest["targets"]
        if not backend.scheme.best_rank(targets, backend.scheme.known(here)):
            return f"this CPU ({here}) cannot execute {', '.join(targets)}"
    elif "host_level" in manifest:
        here = cpu.level()
        level = manifest["host_level"]
        if not Cpu().known(level) or not Cpu().rank(level, here):
            return f"its host code needs {level}, and this CPU is {here}"
    return None


def _needs_portable(backend: LoadRules, manifest: Manifest, device: str | None) -> bool:
    """Return whether the driver must compile any of the artifact's functions, as from PTX."""
    scheme = backend.scheme
    for group in (manifest["targets"], *manifest["code_forms"]):
        forms = [form for form in group if scheme.known(form)]
        if scheme.best_rank(forms, device) and scheme.runs_only_portable(forms, device):
            return True
    return False


def _needed_to_load(manifest: Manifest) -> list[str]:
    return [name for name in manifest["needs"] if name not in manifest["program_needs"]]


def vendor_needs(manifest: Manifest) -> list[str]:
    """Return the libraries that opening the artifact takes, less those that every Linux has."""
    return [name for name in _needed_to_load(manifest) if name not in manylinux.LIBRARIES]


def _compiler_fault(backend: LoadRules, manifest: Manifest) -> str | None:
    known = backend.runtime.compilers
    if not known:
        return None
    from . import compilers  # here, to keep `load` quick

    made_by = manifest["toolchain"]
    try:
        compilers.check(made_by["name"], made_by["version"], known, backend.compiler_version)
    except Error as error:
        return error.one_line()
    return None


def library_fault(backend: LoadRules, manifest: Manifest) -> str | None:
    folders = libraries.runtime_folders(backend, _needed_to_load(manifest))
    absent = [name for name, folder in folders.items() if not folder]
    if not absent:
        return None
    return f"it needs {', '.join(absent)}: {how_to_get(backend, manifest, absent)}"


def how_to_get(backend: LoadRules, manifest: Manifest, absent: Sequence[str]) -> str:
    """Return what to do about libraries that the artifact needs, and that this machine lacks."""
    runtime = backend.runtime
    toolkit = manifest["toolchain"]["version"]
    remedy = f"{runtime.how_to_install(absent, toolkit)}, or add its folder to LD_LIBRARY_PATH"
    if not runtime.name:
        return remedy
    installed = _installed_runtime(backend, manifest)
    if not toolkit or not installed or not versions.is_version(installed):
        return remedy
    major = str(versions.major(installed))
    if versions.meets(toolkit, f"=={major}"):
        return remedy
    other_build = _how_to_build_for(backend, major)
    return f"{remedy}. {runtime.name} {installed} is no substitute. {other_build}"


def driver_fault(backend: LoadRules, found: Findings) -> str | None:
    """Return how the driver misses the matrix's floor. One of unknown version is let through."""
    floor = backend.floors.get("driver", "")
    if not found.driver or versions.meets(found.driver, floor):
        return None
    key = advice.either(builder=f" (backends.{backend.name}.floors.driver)", wheel_user="")
    return f"it needs driver {versions.spell(floor)}{key}, found {found.driver}"


def _toolkit_fault(
    backend: LoadRules, manifest: Manifest, found: Findings, *, portable: bool
) -> str | None:
    """Return why the driver or runtime is too old for the artifact's toolkit.

    `portable` is for code that the driver must compile, which it can do only for toolkits that it
    knows.
    """
    toolkit = manifests.toolkit(manifest)
    if not toolkit or not versions.is_version(toolkit):
        return None
    built_with = f"it was built with toolkit {toolkit}"
    least = versions.lookup(backend.runtime.least_driver, toolkit)
    # With a forward-compatibility package an old driver supports a newer toolkit, so the release
    # that it names itself comes first.
    if least and found.driver and not found.runtime and not versions.meets(found.driver, least):
        return f"{built_with}, which needs driver {least}; found {found.driver}"
    parts = 1 if backend.runtime.minor_compatible and not portable else 2
    needed = ".".join(toolkit.split(".")[:parts])
    runtime = found.runtime or _installed_runtime(backend, manifest)
    if runtime and not versions.meets(runtime, needed):
        return f"{built_with}, which needs a driver or runtime for {needed}; found {runtime}"
    return None


def _code_format_fault(manifest: Manifest, found: Findings) -> str | None:
    """Return why the driver is too old to open the artifact's device code, as to unpack it."""
    if "driver_need" not in manifest:
        return None
    need = manifest["driver_need"]
    # As for the toolkit, the release that the driver names itself comes first.
    if found.runtime:
        if versions.meets(found.runtime, need["toolkit"]):
            return None
        here = f"one for {found.runtime}"
    elif found.driver and not versions.meets(found.driver, need["driver"]):
        here = found.driver
    else:
        return None
    wanted = f"driver {need['driver']}, for toolkit {need['toolkit']}"
    return f"{need['reason']}, which needs {wanted}; found {here}"


def _installed_runtime(backend: LoadRules, manifest: Manifest) -> str | None:
    """Return the version of the machine's runtime, unless the artifact would not use that."""
    if not backend.runtime.version:
        return None
    needs = vendor_needs(manifest)
    if all(libraries.is_loaded(name) or libraries.from_pip(backend, name) for name in needs):
        return None  # the process brings its own, as with PyTorch or AMD's wheels
    from .probe import queries  # here, to keep `load` quick

    answers, _ = queries.ask(backend.runtime.version, {}, Machine(env=os.environ))
    return answers[0] if answers else None
