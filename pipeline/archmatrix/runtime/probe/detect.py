"""Runs a backend's `detect` steps.

A tool's presence or exit code is never a device; only a parsed device is.
"""

import functools
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...model import placeholders
from ...model.errors import UsageError
from ...model.load_rules import DetectStep, LoadRules
from ...system import cache, files, threads
from .. import advice
from . import amd, ascend, cpu, intel, neuron, nvidia, visibility
from .findings import Device, Findings, Machine, python, timeout

if TYPE_CHECKING:
    from archmatrix.model.spec import Backend  # absolute, so that wheels do not carry it

_HEAD_START = 0.05
"""The share of the time-out that a step has to itself before the next one starts."""
_GRACE = 1.0


def _read_pattern(step: DetectStep, machine: Machine, text: str) -> Findings:
    devices = []
    driver = None
    for match in re.finditer(step.match, text, re.M):
        row = match.groupdict()
        name = row.get("name") or row.get("target") or step.target
        devices.append(Device(name=name, target=row.get("target")))
        if not driver and row.get("driver"):
            driver = row["driver"]
    return Findings(devices=tuple(devices), driver=driver)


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
    backend: LoadRules,
    *,
    seconds: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    steps: Sequence[DetectStep] | None = None,
    trust_the_kernel: bool = False,
    may_start_driver: bool = False,
) -> Findings:
    """Return the visible devices of the first step that finds any, and the problems up to it.

    With `trust_the_kernel`, no tool is run after the driver or sysfs has said that there is none.
    """
    if env is None:
        env = os.environ
    if steps is None:
        steps = backend.detect
    seconds = timeout(seconds)
    machine = Machine(
        env=env,
        seconds=seconds,
        cwd=cwd,
        deadline=time.monotonic() + seconds,
        may_start_driver=may_start_driver,
    )

    tasks = _start_steps(backend, steps, machine, trust_the_kernel)
    found = _first_devices(backend, steps, tasks, machine)
    variable = backend.target_override
    if variable and variable in env:
        return amd.overridden(found, variable, env[variable])
    return found


def _start_steps(
    backend: LoadRules, steps: Sequence[DetectStep], machine: Machine, trust_the_kernel: bool
) -> list[threads.Task[Findings]]:
    """Start the steps in turn, until one has settled the matter.

    A slow step doesn't hold up the next, and all share one deadline, so hung tools cost one
    time-out.
    """
    tasks = []
    for step in steps:
        task = threads.Task(functools.partial(_run_step, backend, step, machine))
        tasks.append(task)
        if task.wait(_HEAD_START * machine.seconds):
            answer = task.result()
            if answer.devices or (trust_the_kernel and answer.is_final):
                break
    return tasks


def _first_devices(
    backend: LoadRules,
    steps: Sequence[DetectStep],
    tasks: Sequence[threads.Task[Findings]],
    machine: Machine,
) -> Findings:
    """Wait for the started steps in turn, until one has found devices."""
    found = Findings()
    problems: list[str] = []
    broken = False
    for step, task in zip(steps, tasks, strict=False):
        found = _wait_for(step, task, machine)
        problems += found.problems
        broken |= found.broken
        if not found.devices:
            continue
        if step.strategy not in _SEES_ONLY_VISIBLE:
            found = _keep_visible(backend, found._replace(problems=()), machine)
            problems += found.problems
        break
    return found._replace(problems=tuple(dict.fromkeys(problems)), broken=broken)


def _wait_for(step: DetectStep, task: threads.Task[Findings], machine: Machine) -> Findings:
    if task.wait(machine.seconds_left + _GRACE):
        return task.result()
    # Tools are stopped at the deadline. A call into a stuck driver can only be left behind.
    source = step.run[0] if step.run else step.path or step.strategy
    return Findings(problems=(f"{source} timed out. Check the driver.",))


def _run_step(backend: LoadRules, step: DetectStep, machine: Machine) -> Findings:
    """Return what a step finds, with each target in its canonical spelling."""
    found = _ask_tool(backend, step, machine) if step.run else _read_in_process(step, machine)
    devices = []
    for device in found.devices:
        target = backend.scheme.known(device.target or step.target)
        devices.append(device._replace(target=target))
        if not target:
            remedy = advice.either(
                builder="Name the target to build, or update the driver.",
                wheel_user="Update the driver.",
            )
            found = found.with_problems(f"the architecture of {device.name} is unknown. {remedy}")
    return found._replace(devices=tuple(devices))


def _read_in_process(step: DetectStep, machine: Machine) -> Findings:
    path = os.path.join(machine.cwd or "", step.path)
    text = files.peek(path) if step.match else ""
    read = STRATEGIES[step.strategy]
    return read(step._replace(path=path), machine, text)


def _ask_tool(backend: LoadRules, step: DetectStep, machine: Machine) -> Findings:
    tool, *arguments = placeholders.fill_all(step.run, {"python": python() or "python3"})
    program = _find_tool(tool, step, machine)
    if not program:
        return Findings()
    command = (program, *arguments)
    result = _without_device_variables(backend, machine).run(command)
    read = STRATEGIES[step.strategy]
    found = read(step._replace(run=command), machine, result.output)

    if not found.devices:
        explained = _known_fault(tool, step, result.output)
        if explained is not None:
            return explained
    if result.code != 0:
        what = result.describe().rstrip(".")
    elif found.devices or found.problems or not result.output.strip():
        return found
    else:
        what = "printed nothing that names a device"
    # What a tool listed before it failed is kept, but may not be all.
    typed = " ".join([tool, *arguments])
    return found.with_problems(f"{tool} {what}. Run `{typed}` to see what is wrong.")


def _find_tool(tool: str, step: DetectStep, machine: Machine) -> str | None:
    folders = list(step.folders)
    if step.fetched:
        folders += [str(path.parent) for path in cache.fetched(f"bin/{tool}")]
    return machine.find(tool, folders)


def _without_device_variables(backend: LoadRules, machine: Machine) -> Machine:
    """Return the machine without the variables that hide devices or disguise them.

    Some tools apply these and some don't. So they are hidden from all, and applied once here.
    """
    hidden = {*visibility.set_in(backend.visibility, machine.env), backend.target_override}
    env = {name: value for name, value in machine.env.items() if name not in hidden}
    return machine._replace(env=env)


def _known_fault(tool: str, step: DetectStep, output: str) -> Findings | None:
    """Return what the first of a step's `faults` that matches the output means, if any does."""
    for fault in step.faults:
        if re.search(fault["match"], output, re.M):
            found = Findings(broken=fault.get("broken", False))
            if fault.get("say"):
                return found.with_problems(f"{tool}: {fault['say']}")
            return found
    return None


def _keep_visible(backend: LoadRules, found: Findings, machine: Machine) -> Findings:
    """Apply each of the backend's visibility variables that is set."""
    for variable in visibility.set_in(backend.visibility, machine.env):
        listed = found.devices
        if not listed:
            break
        value = machine.env[variable]
        found = found._replace(devices=visibility.visible(listed, value))
        if not found.devices:
            found = found.with_problems(visibility.hides_all(variable, value))
        can_ask_driver = bool(backend.runtime.detect)
        if can_ask_driver and visibility.order_matters(listed, found.devices, value, machine.env):
            from_driver = _ask_driver(backend, machine)
            if from_driver.devices:
                return from_driver
            found = found.with_problems(
                f"{variable} may count GPUs in another order. Set CUDA_DEVICE_ORDER=PCI_BUS_ID."
            )
    return found


def _ask_driver(backend: LoadRules, machine: Machine) -> Findings:
    """Return what the driver itself finds, or nothing if it has not answered by the deadline."""
    task = threads.Task(functools.partial(_run_step, backend, backend.runtime.detect[0], machine))
    return task.result() if task.wait(machine.seconds_left) else Findings()


def from_environment(backend: "Backend") -> tuple[str, list[str]] | None:
    """Return the variable that overrides detection, if one is set, and the targets it names."""
    for variable in backend.target_variables:
        value = os.environ.get(variable, "").strip()
        if value.lower() in ("", "native", "auto"):
            continue
        try:
            targets = backend.scheme.split(value)
        except ValueError as error:
            remedy = f"Unset it, or list targets such as {backend.scheme.example}."
            raise UsageError(f"{variable}: {error}", remedy) from None
        return variable, list(dict.fromkeys(targets))
    return None
