"""Where an artifact's tests can run: on a device, on an emulator, or nowhere."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping
from typing import NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders, switches
from archmatrix.model.data import EMPTY
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import EmulatorSpec
from archmatrix.plan.builds import Build
from archmatrix.runtime import fitness
from archmatrix.runtime.manifest import Manifest
from archmatrix.runtime.probe import visibility
from archmatrix.runtime.probe.findings import Findings, json_in
from archmatrix.system import process
from archmatrix.testing import devices

_BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


class Location(NamedTuple):
    status: str
    """hardware, emulated or not-run."""
    about: str
    launcher: tuple[str, ...] = ()
    env: Mapping[str, str] = EMPTY
    devices: int = 1


def find(
    matrix: Matrix,
    build: Build,
    manifest: Manifest,
    values: Mapping[str, str],
    env: Mapping[str, str],
) -> Location:
    backend = build.backend.specialised(build.targets)
    if launcher := tuple(placeholders.fill_all(build.settings.launcher, values)):
        return _through(launcher, matrix, build, env)
    # In the order of the bus, the driver's numbers are those that the test is given below.
    in_order = env if visibility.set_in(backend.visibility, env) else {**env, **_BY_BUS}
    found = devices.look(backend, matrix.probe_timeout, matrix.root, in_order)
    fitting = [
        i
        for i, device in enumerate(found.devices)
        if backend.scheme.best_rank(build.targets, device.exact)
    ]
    if fitting and not found.broken:
        return _on_device(build, manifest, found, fitting, env)
    reason = f"no working {backend.name} device here runs {', '.join(build.targets)}"
    if others := ", ".join(dict.fromkeys(device.exact or device.name for device in found.devices)):
        reason += f" (found {others})"
    reason = "; ".join([reason, *found.problems])
    if backend.emulator and not switches.is_on("ARCHMATRIX_REQUIRE_DEVICE"):
        return _on_emulator(backend.emulator, values, reason)
    return nowhere(reason)


def _through(
    launcher: tuple[str, ...], matrix: Matrix, build: Build, env: Mapping[str, str]
) -> Location:
    program = launcher[0]
    if not shutil.which(matrix.root / program if "/" in program else program, path=env.get("PATH")):
        return nowhere(f"its launcher, {program}, is not installed")
    if (emulated := build.settings.emulated) is None:
        emulated = not _reaches_device(matrix, build, launcher, env)
    return Location("emulated" if emulated else "hardware", f"through {program}", launcher)


def _on_device(
    build: Build, manifest: Manifest, found: Findings, fitting: list[int], env: Mapping[str, str]
) -> Location:
    """Return the location for a test on a real device.

    `fitting` holds the indices of the devices that run the build's code.
    """
    backend, device = build.backend, found.devices[fitting[0]]
    if fault := fitness.device_fault(backend, manifest, found, device):
        raise MachineError(
            f"{build.id} cannot be tested here: {fault}",
            "Update this machine, or build for an older one.",
        )
    place = Location(
        "emulated" if build.settings.emulated else "hardware",
        f"on {device.name}",
        devices=len(fitting),
    )
    if (
        backend.visibility
        and len(fitting) < len(found.devices)
        and not visibility.set_in(backend.visibility, env)
    ):
        # Tests take the first device, which on a mixed machine may not be one that this code runs on.
        visible = {backend.visibility[0]: ",".join(map(str, fitting)), **_BY_BUS}
        return place._replace(env=visible)
    return place


def _on_emulator(emulator: EmulatorSpec, values: Mapping[str, str], why_no_device: str) -> Location:
    launcher = tuple(placeholders.fill_all(emulator.launcher, values))
    absent = [
        path for path in placeholders.fill_all(emulator.needs, values) if not os.path.exists(path)
    ]
    absent += [program for program in launcher[:1] if not shutil.which(program)]
    if absent:
        return nowhere(f"{why_no_device}; its emulator needs {', '.join(absent)}")
    about = f"through {launcher[0]}" if launcher else "on the CPU"
    return Location("emulated", about, launcher, placeholders.fill_map(emulator.env, values))


def nowhere(reason: str) -> Location:
    if switches.is_on("ARCHMATRIX_REQUIRE_DEVICE"):
        raise MachineError(
            f"ARCHMATRIX_REQUIRE_DEVICE is set, and {reason}",
            "Run this session on a machine with the device.",
        )
    return Location("not-run", f"built, not run: {reason}")


def _reaches_device(
    matrix: Matrix, build: Build, launcher: tuple[str, ...], env: Mapping[str, str]
) -> bool:
    """Return whether a launcher leads to real hardware.

    A scheduler leads to the device, and an emulator doesn't. QEMU passes for one, so it is known by name.
    """
    if os.path.basename(launcher[0]).startswith("qemu") or not build.backend.detect:
        return False
    probe = [
        sys.executable,
        "-m",
        "archmatrix",
        "probe",
        build.backend.name,
        "--json",
        "--matrix",
        str(matrix.file),
    ]
    answer = json_in(process.run([*launcher, *probe], env=env, cwd=matrix.root).stdout)
    if not isinstance(answer, dict) or "backends" not in answer:
        return False
    devices = answer["backends"][build.backend.name]["devices"]
    return any(
        build.backend.scheme.best_rank(build.targets, device["target"]) for device in devices
    )
