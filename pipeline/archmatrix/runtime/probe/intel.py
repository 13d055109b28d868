"""Intel GPUs, from sycl-ls or xpu-smi."""

import re

from .findings import Device, Findings, captured, json_in

# A GPU is listed once for each SYCL backend, beside other vendors' cards.
# Level Zero lists each Intel GPU once.
_LEVEL_ZERO = r"^\[(?:ext_oneapi_)?level_zero:gpu[^ \n]* [^,\n]*, (.+) [\d.]+ +\[([^\]\n]*)\]"


def parse_sycl_ls(text: str) -> Findings:
    targets = _targets_by_name(text)
    devices = []
    drivers = []
    for name, driver in re.findall(_LEVEL_ZERO, text, re.M):
        devices.append(Device(name=name, target=targets.get(name)))
        drivers.append(driver)
    return Findings(devices=tuple(devices), driver=drivers[0] if drivers else None)


def _targets_by_name(text: str) -> dict[str, str]:
    targets = {}
    for block in re.split(r"^[ \t]*Device \[#\d+\]", text, flags=re.M)[1:]:
        name = captured(r"Name *: *(.+)", block)
        target = captured(r"Architecture *: *(intel_gpu_\w+)", block)
        if name and target:
            targets[name.strip()] = target
    return targets


def parse_xpu_smi(text: str) -> Findings:
    data = json_in(text)
    if not isinstance(data, dict) or not isinstance(data.get("device_list"), list):
        return Findings()
    devices = []
    for entry in data["device_list"]:
        if isinstance(entry, dict) and "device_name" in entry:
            devices.append(Device(name=str(entry["device_name"]), target=None))
    return Findings(devices=tuple(devices))
