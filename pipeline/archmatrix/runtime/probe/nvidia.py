"""NVIDIA GPUs, from nvidia-smi or from the driver's own library."""

import ctypes
import re

from ...model import versions
from ...model.load_rules import DetectStep
from .findings import Device, Findings, Machine

_UNKNOWN = r"N/A|\[[\w/ ]+\]"
_CAPABILITY = rf", *(\d{{1,2}}\.\d|{_UNKNOWN})"
_DRIVER = rf", *(\d+(?:\.\d+)+|{_UNKNOWN})[ \r]*$"
_ROW = f"^(.+?){_CAPABILITY}{_DRIVER}"
_OLD_ROW = f"^(.+?)(){_DRIVER}"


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


def read_driver(step: DetectStep, machine: Machine, text: str) -> Findings:
    """Return the devices that CUDA would give this process, with CUDA_VISIBLE_DEVICES applied."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Findings()
    from . import cuda_driver  # here, to keep `load` quick

    return cuda_driver.read(cuda, machine)
