"""Runs a backend's `detect` steps. A tool's presence or exit code is never a device; only a parsed device is."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ...model import placeholders
from ...model.errors import UsageError
from ...model.spec import Backend, DetectStep
from ...system import cache, files, threads
from . import amd, ascend, cpu, intel, neuron, nvidia, visibility
from .findings import Device, Findings, Machine, timeout

_HEAD_START = 0.05
"""The share of the time-out that a step has to itself before the next one starts."""
_GRACE = 1.0


def _read_pattern(step: DetectStep, machine: Machine, text: str) -> Findings:
    rows = [match.groupdict() for match in re.finditer(step.match, text, re.M)]
    devices = (
        Device(row.get("name") or row.get("target") or step.target, row.get("target"))
        for row in rows
    )
    return Findings(
        tuple(devices), driver=next((row["driver"] for row in rows if row.get("driver")), None)
    )


STRATEGIES: dict[str, Callable[[DetectStep, Machine, str], Findings]] = {
    "pattern": _read_pattern,
    "cpu": cpu.read,
    "cuda-driver": nvidia.read_driver,
    "nvidia-smi": nvidia.read_smi,
    "kfd": amd.read_kfd,
    "rocminfo": lambda step, machine, text: amd.parse_rocminfo(text),
    "sycl-ls": lambda step, machine, text: intel.parse_sycl_ls(text),
    "xpu-smi": lambda step, machine, text: intel.parse_xpu_smi(text),
    "npu-smi": ascend.read,
    "neuron-ls": neuron.read,
}
_SEES_ONLY_VISIBLE = {"cuda-driver"}


def detect(
    backend: Backend,
    *,
    seconds: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    steps: Sequence[DetectStep] | None = None,
    trust_the_kernel: bool = False,
) -> Findings:
    """Return the visible devices, by the first step that finds any, with the problems of the steps before it.

    With `trust_the_kernel`, no tool is run after the driver or sysfs has said that there is none.
    """
    seconds = timeout(seconds)
    machine = Machine(os.environ if env is None else env, seconds, cwd, time.monotonic() + seconds)
    steps = backend.detect if steps is None else steps
    tasks: list[threads.Task[Findings]] = []
    for step in steps:
        # A slow step doesn't hold up the next, and all share one deadline, so hung tools cost one time-out.
        tasks.append(threads.Task(functools.partial(_try, backend, step, machine)))
        answer = tasks[-1].result() if tasks[-1].wait(_HEAD_START * seconds) else Findings()
        if answer.devices or (trust_the_kernel and answer.is_final):
            break
    problems: list[str] = []
    found, broken = Findings(), False
    for step, task in zip(steps, tasks, strict=False):
        # Tools are stopped at the deadline. A call into a stuck driver can only be left behind.
        stuck = f"{step.run[0] if step.run else step.path or step.strategy} timed out. Check the driver."
        found = (
            task.result()
            if task.wait(machine.seconds_left + _GRACE)
            else Findings(problems=(stuck,))
        )
        problems += found.problems
        broken |= found.broken
        if found.devices:
            if step.strategy not in _SEES_ONLY_VISIBLE:
                found = _filter(backend, found._replace(problems=()), machine)
                problems += found.problems
            break
    found = found._replace(problems=tuple(dict.fromkeys(problems)), broken=broken)
    if backend.target_override and backend.target_override in machine.env:
        return amd.overridden(found, backend.target_override, machine.env[backend.target_override])
    return found


def _try(backend: Backend, step: DetectStep, machine: Machine) -> Findings:
    found = _consult(backend, step, machine)
    devices = [
        device._replace(target=backend.scheme.known(device.target or step.target))
        for device in found.devices
    ]
    unknown = [
        f"the architecture of {device.name} is unknown. Name the target to build, or update the driver."
        for device in devices
        if not device.target
    ]
    return found._replace(devices=tuple(devices), problems=(*found.problems, *unknown))


def _consult(backend: Backend, step: DetectStep, machine: Machine) -> Findings:
    read = STRATEGIES[step.strategy]
    if not step.run:
        path = os.path.join(machine.cwd or "", step.path)
        return read(step._replace(path=path), machine, files.peek(path) if step.match else "")
    tool, *arguments = placeholders.fill_all(step.run, {"python": sys.executable})
    fetched = cache.fetched(f"bin/{tool}") if step.fetched else []
    if not (
        program := machine.find(tool, [*step.folders, *(str(path.parent) for path in fetched)])
    ):
        return Findings()
    # Some tools apply these variables and some don't. Hide them from all, and apply them once ourselves.
    ours = {
        *backend.visibility,
        *visibility.set_in(backend.visibility, machine.env),
        backend.target_override,
    }
    result = machine._replace(env={k: v for k, v in machine.env.items() if k not in ours}).run(
        [program, *arguments]
    )
    found = read(step._replace(run=(program, *arguments)), machine, result.output)
    fault = next(
        (fault for fault in step.faults if re.search(fault["match"], result.output, re.M)), None
    )
    if fault and not found.devices:
        said = (f"{tool}: {fault['say']}",) if fault.get("say") else ()
        return Findings(problems=said, broken=fault.get("broken", False))
    if result.code == 0 and (found.devices or found.problems or not result.output.strip()):
        return found
    # What a tool listed before it failed is kept, but may not be all.
    what = (
        "printed nothing that names a device" if result.code == 0 else result.describe().rstrip(".")
    )
    problem = f"{tool} {what}. Run `{' '.join([tool, *arguments])}` to see what is wrong."
    return found._replace(problems=(*found.problems, problem))


def _filter(backend: Backend, found: Findings, machine: Machine) -> Findings:
    for variable in visibility.set_in(backend.visibility, machine.env):
        if not found.devices:
            break
        value = machine.env[variable]
        devices = visibility.visible(found.devices, value)
        problems = [] if devices else [visibility.hides_all(variable, value)]
        if backend.runtime.detect and nvidia.order_matters(
            found.devices, devices, value, machine.env
        ):
            asked = threads.Task(lambda: _try(backend, backend.runtime.detect[0], machine))
            if asked.wait(machine.seconds_left) and asked.result().devices:
                return asked.result()
            problems.append(
                f"{variable} may count GPUs in another order. Set CUDA_DEVICE_ORDER=PCI_BUS_ID."
            )
        found = found._replace(devices=devices, problems=(*found.problems, *problems))
    return found


def from_environment(backend: Backend) -> tuple[str, list[str]] | None:
    """Return the variable that overrides detection, if one is set, and the targets that it names."""
    for variable in backend.target_variables:
        value = os.environ.get(variable, "").strip()
        if value and value.lower() not in ("native", "auto"):
            try:
                return variable, list(dict.fromkeys(backend.scheme.split(value)))
            except ValueError as error:
                remedy = f"Unset it, or list targets such as {backend.scheme.example}."
                raise UsageError(f"{variable}: {error}", remedy) from None
    return None
