"""NVIDIA GPUs, from nvidia-smi or from the driver's own library."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping, Sequence

from ...model import versions
from ...model.spec import DetectStep
from ...system import files
from . import visibility
from .findings import Device, Findings, Machine

_UNKNOWN = r"N/A|\[[\w/ ]+\]"
_CAPABILITY, _DRIVER = rf", *(\d{{1,2}}\.\d|{_UNKNOWN})", rf", *(\d+(?:\.\d+)+|{_UNKNOWN})[ \r]*$"
_ROW = re.compile(f"^(.+?){_CAPABILITY}{_DRIVER}", re.M | re.A)
_OLD_ROW = re.compile(f"^(.+?)(){_DRIVER}", re.M | re.A)
_STUB, _NO_DEVICE = 34, 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


def parse_smi(text: str, old: bool = False) -> Findings:
    """Read rows of `name, compute_cap, driver_version`, or from `old` drivers of `name, driver_version`."""
    rows = (_OLD_ROW if old else _ROW).findall(text)
    devices = [
        Device(name, f"sm_{cap.replace('.', '')}" if cap[:1].isdigit() else None)
        for name, cap, _ in rows
    ]
    return Findings(
        tuple(devices), driver=next((row[2] for row in rows if versions.is_version(row[2])), None)
    )


def read_smi(step: DetectStep, machine: Machine, text: str) -> Findings:
    def ask(fields: str) -> str:
        return machine.run([step.run[0], f"--query-gpu={fields}", "--format=csv,noheader"]).stdout

    found = (
        parse_smi(ask("name,driver_version"), old=True)
        if "not a valid field" in text
        else parse_smi(text)
    )
    if found.devices and "GPU-" in machine.env.get("CUDA_VISIBLE_DEVICES", ""):
        uuids = re.findall(r"GPU-[\w-]+", ask("uuid"))
        if len(uuids) == len(found.devices):
            named = (
                device._replace(uuid=uuid)
                for device, uuid in zip(found.devices, uuids, strict=True)
            )
            return found._replace(devices=tuple(named))
    return found


def order_matters(
    listed: Sequence[Device], chosen: Sequence[Device], value: str, env: Mapping[str, str]
) -> bool:
    """Return whether the visible devices depend on the order in which they are counted.

    The driver counts its devices fastest first, and nvidia-smi by bus. Only the driver knows its order.
    """
    mixed = len({device.target for device in listed}) > 1
    by_position = value.strip()[:1].isdigit() and 0 < len(chosen) < len(listed)
    return mixed and by_position and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def read_driver(step: DetectStep, machine: Machine, text: str) -> Findings:
    """Ask libcuda, which applies CUDA_VISIBLE_DEVICES itself. This initialises CUDA in the calling process."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Findings()
    if status := cuda.cuInit(0):
        problem = f"the CUDA driver does not start (cuInit gives error {status}). Run nvidia-smi to see why."
        if status != _NO_DEVICE:
            return Findings(problems=(problem,), broken=status != _STUB, is_final=status != _STUB)
        value = machine.env.get("CUDA_VISIBLE_DEVICES")
        hidden = [] if value is None else [visibility.hides_all("CUDA_VISIBLE_DEVICES", value)]
        return Findings(problems=tuple(hidden), is_final=True)

    def number(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        getattr(cuda, function)(ctypes.byref(value), *arguments)
        return value.value

    devices = []
    for index in range(number("cuDeviceGetCount")):
        handle, name = number("cuDeviceGet", index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), handle)
        major, minor = (
            number("cuDeviceGetAttribute", part, handle)
            for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        devices.append(Device(name.value.decode(errors="replace"), f"sm_{major}{minor}"))
    release = number("cuDriverGetVersion")
    driver = files.peek("/sys/module/nvidia/version").strip() or None
    return Findings(
        tuple(devices), driver=driver, runtime=f"{release // 1000}.{release % 1000 // 10}"
    )
