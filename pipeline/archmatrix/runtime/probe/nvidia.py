"""NVIDIA GPUs, from nvidia-smi or from the driver's own library."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...model import versions
from ...model.load_rules import DetectStep
from . import visibility
from .findings import Device, Findings, Machine, kernel_module_version

_UNKNOWN = r"N/A|\[[\w/ ]+\]"
_CAPABILITY = rf", *(\d{{1,2}}\.\d|{_UNKNOWN})"
_DRIVER = rf", *(\d+(?:\.\d+)+|{_UNKNOWN})[ \r]*$"
_ROW = f"^(.+?){_CAPABILITY}{_DRIVER}"
_OLD_ROW = f"^(.+?)(){_DRIVER}"

# libcuda's numbers for two errors, and for two attributes of a device.
_STUB_LIBRARY = 34
_NO_DEVICE = 100
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


def parse_smi(text: str, old: bool = False) -> Findings:
    """Read rows of `name, compute_cap, driver_version`. An `old` driver's have no capability."""
    row = _OLD_ROW if old else _ROW
    devices = []
    driver = None
    for name, capability, version in re.findall(row, text, re.M | re.A):
        target = None
        if capability[:1].isdigit():
            target = "sm_" + capability.replace(".", "")
        devices.append(Device(name=name, target=target))
        if not driver and versions.is_version(version):
            driver = version
    return Findings(devices=tuple(devices), driver=driver)


def read_smi(step: DetectStep, machine: Machine, text: str) -> Findings:
    def ask(fields: str) -> str:
        return machine.run([step.run[0], f"--query-gpu={fields}", "--format=csv,noheader"]).stdout

    if "not a valid field" in text:
        found = parse_smi(ask("name,driver_version"), old=True)
    else:
        found = parse_smi(text)
    are_chosen_by_uuid = "GPU-" in machine.env.get("CUDA_VISIBLE_DEVICES", "")
    if not found.devices or not are_chosen_by_uuid:
        return found
    uuids = re.findall(r"GPU-[\w-]+", ask("uuid"))
    if len(uuids) != len(found.devices):
        return found
    pairs = zip(found.devices, uuids, strict=True)
    return found._replace(devices=tuple(device._replace(uuid=uuid) for device, uuid in pairs))


def order_matters(
    listed: Sequence[Device], chosen: Sequence[Device], value: str, env: Mapping[str, str]
) -> bool:
    """Return whether the visible devices depend on the order in which they are counted.

    The driver counts its devices fastest first, and nvidia-smi by bus. Only the driver knows its
    order.
    """
    mixed = len({device.target for device in listed}) > 1
    by_position = value.strip()[:1].isdigit() and 0 < len(chosen) < len(listed)
    return mixed and by_position and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def read_driver(step: DetectStep, machine: Machine, text: str) -> Findings:
    """Ask libcuda, which applies CUDA_VISIBLE_DEVICES itself.

    This initialises CUDA in the calling process.
    """
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Findings()
    status = cuda.cuInit(0)
    if status:
        return _explain_failed_start(status, machine.env)
    count = _ask_number(cuda.cuDeviceGetCount)
    devices = tuple(_ask_device(cuda, index) for index in range(count))
    major, rest = divmod(_ask_number(cuda.cuDriverGetVersion), 1000)
    minor = rest // 10
    driver = kernel_module_version("nvidia")
    return Findings(devices=devices, driver=driver, runtime=f"{major}.{minor}")


def _explain_failed_start(status: int, env: Mapping[str, str]) -> Findings:
    if status == _NO_DEVICE:
        found = Findings(is_final=True)
        variable = "CUDA_VISIBLE_DEVICES"
        if variable in env:
            return found.with_problems(visibility.hides_all(variable, env[variable]))
        return found
    problem = (
        f"the CUDA driver does not start (cuInit gives error {status}). Run nvidia-smi to see why."
    )
    is_real_driver = status != _STUB_LIBRARY
    return Findings(problems=(problem,), broken=is_real_driver, is_final=is_real_driver)


def _ask_device(cuda: ctypes.CDLL, index: int) -> Device:
    handle = _ask_number(cuda.cuDeviceGet, index)
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), handle)
    major = _ask_number(cuda.cuDeviceGetAttribute, _CAPABILITY_MAJOR, handle)
    minor = _ask_number(cuda.cuDeviceGetAttribute, _CAPABILITY_MINOR, handle)
    return Device(name=name.value.decode(errors="replace"), target=f"sm_{major}{minor}")


def _ask_number(function: Any, *arguments: int) -> int:
    """Call a function of libcuda that answers through a pointer, its first parameter."""
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value
