"""The GPUs that CUDA would give this process, found without initialising it here.

Once a process has called cuInit, CUDA fails in every child that it forks, and its
CUDA_VISIBLE_DEVICES is fixed. So NVML answers where it can, and else a child asks the driver.
"""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence

from ...system import files
from . import libcuda, nvml, visibility
from .findings import Device, Findings, Machine, captured, json_in, kernel_module_version, python

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_HIDING_ALL = ("", "-1")

# libcuda's numbers for two errors.
_STUB_LIBRARY = 34
_NO_DEVICE = 100

_known: dict[tuple[str | None, str | None], Findings] = {}
"""Earlier answers, by the variables that choose and order the devices. Asking can take seconds."""


def read(cuda: ctypes.CDLL, machine: Machine) -> Findings:
    found = _find(cuda, machine)
    if not found.devices:
        return found
    # This is one of the few calls that need no cuInit.
    major, rest = divmod(libcuda.ask_number(cuda.cuDriverGetVersion), 1000)
    minor = rest // 10
    return found._replace(driver=kernel_module_version("nvidia"), runtime=f"{major}.{minor}")


def _find(cuda: ctypes.CDLL, machine: Machine) -> Findings:
    env = machine.env
    status = cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))  # it fails until cuInit is called
    if status == _STUB_LIBRARY:
        return _explain_failed_start(status, env)
    is_initialised = not status
    if is_initialised or machine.may_start_driver:
        return _findings_of(libcuda.start_and_list(cuda), env)
    if env.get(_VISIBLE) in _HIDING_ALL:
        return _explain_failed_start(_NO_DEVICE, env)

    key = (env.get(_VISIBLE), env.get("CUDA_DEVICE_ORDER"))
    found = _known.get(key) or _ask_nvml(env) or _ask_in_a_child(cuda, machine)
    if found.devices or found.is_final:
        _known[key] = found
    return found


def _ask_nvml(env: Mapping[str, str]) -> Findings | None:
    """Return the visible devices, or None where only the driver can tell."""
    listed = nvml.read()
    if not listed.devices:
        return None
    # A libcuda of another release than the kernel's driver, as containers bring, may not start.
    release = captured(r"\.so\.(\d{3,}\.[\d.]+)$", _library_file())
    if release and release != listed.driver:
        return None
    devices = _plainly_visible(listed.devices, env)
    return Findings(devices=devices) if devices else None


def _plainly_visible(listed: Sequence[Device], env: Mapping[str, str]) -> tuple[Device, ...]:
    """Return the devices that CUDA_VISIBLE_DEVICES leaves, or none if that is in any doubt."""
    value = env.get(_VISIBLE)
    if value is None:
        return tuple(listed)
    chosen = visibility.visible(listed, value)
    each_names_its_own = len(chosen) == len(value.split(",")) and "MIG-" not in value
    if not each_names_its_own or visibility.order_matters(listed, chosen, value, env):
        return ()
    return chosen


def _library_file() -> str:
    """Return the libcuda that this process has opened."""
    maps = files.peek("/proc/self/maps", 16 << 20)
    return captured(r"(?m) (/.*/libcuda\.so[\d.]*)$", maps) or "libcuda.so.1"


def _ask_in_a_child(cuda: ctypes.CDLL, machine: Machine) -> Findings:
    interpreter = python()
    if interpreter and os.path.isfile(libcuda.__file__):
        result = machine.run([interpreter, "-S", libcuda.__file__, _library_file()])
    else:
        from . import forked  # here, to keep `load` quick

        result = forked.run(functools.partial(libcuda.start_and_list, cuda), machine)
    answer = json_in(result.stdout)
    if not answer:
        problem = f"the process that asks the CUDA driver {result.describe()}. Check the driver."
        return Findings(problems=(problem,))
    return _findings_of(answer, machine.env)


def _findings_of(answer: libcuda.Answer, env: Mapping[str, str]) -> Findings:
    if answer["status"]:
        return _explain_failed_start(answer["status"], env)
    devices = [Device(name=gpu["name"], target=gpu["target"]) for gpu in answer["gpus"]]
    return Findings(devices=tuple(devices))


def _explain_failed_start(status: int, env: Mapping[str, str]) -> Findings:
    if status == _NO_DEVICE:
        found = Findings(is_final=True)
        if _VISIBLE in env:
            return found.with_problems(visibility.hides_all(_VISIBLE, env[_VISIBLE]))
        return found
    problem = (
        f"the CUDA driver does not start (cuInit gives error {status}). Run nvidia-smi to see why."
    )
    is_real_driver = status != _STUB_LIBRARY
    return Findings(problems=(problem,), broken=is_real_driver, is_final=is_real_driver)
