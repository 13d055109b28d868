"""Intel GPUs, from sycl-ls or xpu-smi."""

from __future__ import annotations

import re

from .findings import Device, Findings, json_in

# A GPU is listed once for each SYCL backend, beside other vendors' cards. Level Zero lists each Intel GPU once.
_LEVEL_ZERO = re.compile(
    r"^\[(?:ext_oneapi_)?level_zero:gpu[^ \n]* [^,\n]*, (.+) [\d.]+ +\[([^\]\n]*)\]", re.M
)


def parse_sycl_ls(text: str) -> Findings:
    targets = {}
    for block in re.split(r"^[ \t]*Device \[#\d+\]", text, flags=re.M)[1:]:
        name, target = (
            re.search(r"Name *: *(.+)", block),
            re.search(r"Architecture *: *(intel_gpu_\w+)", block),
        )
        if name and target:
            targets[name[1].strip()] = target[1]
    rows = _LEVEL_ZERO.findall(text)
    return Findings(
        tuple(Device(name, targets.get(name)) for name, _ in rows),
        driver=rows[0][1] if rows else None,
    )


def parse_xpu_smi(text: str) -> Findings:
    data = json_in(text)
    listed = data.get("device_list") if isinstance(data, dict) else None
    entries = (
        [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    )
    return Findings(
        tuple(
            Device(str(entry["device_name"]), None) for entry in entries if "device_name" in entry
        )
    )
