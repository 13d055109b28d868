"""AWS Neuron devices. neuron-ls also prints instance ids and command lines, and none of that leaves this module."""

from __future__ import annotations

import re
from collections.abc import Callable

from ...model.spec import DetectStep
from ...system import files
from . import visibility
from .findings import Device, Findings, Machine, json_in

_VISIBLE = "NEURON_RT_VISIBLE_CORES"


def _visible(cores: object, wanted: str) -> bool:
    ranges = [
        (int(low), int(high or low))
        for low, high in re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", wanted)
    ]
    if not ranges or not isinstance(cores, list):
        return True
    return any(
        low <= core <= high for low, high in ranges for core in cores if isinstance(core, int)
    )


def parse(
    text: str, family_of: Callable[[int], str] = lambda index: "", visible_cores: str = ""
) -> Findings:
    """Read neuron-ls's output.

    Older output has no instance type, and inf2 and trn1 then look alike: `family_of` asks the driver.
    """
    data = json_in(text)
    devices = []
    for entry in data if isinstance(data, list) else []:
        if not isinstance(entry, dict) or not isinstance(index := entry.get("neuron_device"), int):
            continue
        if _visible(entry.get("neuroncore_ids"), visible_cores):
            family = re.match(
                r"(inf|trn)\dn?", str(entry.get("instance_type") or family_of(index)).lower()
            )
            devices.append(Device(f"Neuron device {index}", family[0] if family else None))
    return Findings(tuple(devices))


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    def family_of(index: int) -> str:
        return files.peek(f"{step.path}/neuron{index}/info/architecture/instance_type")

    found = parse(text, family_of, cores := machine.env.get(_VISIBLE, ""))
    if not found.devices and parse(text).devices:
        return Findings(problems=(visibility.hides_all(_VISIBLE, cores),))
    return found._replace(driver=files.peek("/sys/module/neuron/version").strip() or None)
