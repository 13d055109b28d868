"""AWS Neuron devices.

neuron-ls also prints instance ids and command lines, and none of that leaves this module.
"""

import re
from collections.abc import Callable

from ...model.load_rules import DetectStep
from ...system import files
from . import visibility
from .findings import Device, Findings, Machine, captured, json_in, kernel_module_version

_VISIBLE = "NEURON_RT_VISIBLE_CORES"


def _has_visible_core(cores: object, visible_cores: str) -> bool:
    """Return whether any of a device's cores is in a list of ranges such as `0-3,6`."""
    ranges = re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", visible_cores)
    if not ranges or not isinstance(cores, list):
        return True
    numbers = [core for core in cores if isinstance(core, int)]
    for first, last in ranges:
        visible = range(int(first), int(last or first) + 1)
        if any(number in visible for number in numbers):
            return True
    return False


def parse(
    text: str, family_of: Callable[[int], str] = lambda index: "", visible_cores: str = ""
) -> Findings:
    """Read neuron-ls's output.

    Older output has no instance type, and inf2 and trn1 then look alike: `family_of` asks the
    driver.
    """
    entries = json_in(text)
    if not isinstance(entries, list):
        return Findings()
    devices = []
    for entry in entries:
        if not isinstance(entry, dict) or not isinstance(entry.get("neuron_device"), int):
            continue
        if not _has_visible_core(entry.get("neuroncore_ids"), visible_cores):
            continue
        index = entry["neuron_device"]
        instance_type = str(entry.get("instance_type") or family_of(index))
        family = captured(r"^((?:inf|trn)\dn?)", instance_type.lower())
        devices.append(Device(name=f"Neuron device {index}", target=family))
    return Findings(devices=tuple(devices))


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    def family_of(index: int) -> str:
        return files.peek(f"{step.path}/neuron{index}/info/architecture/instance_type")

    visible_cores = machine.env.get(_VISIBLE, "")
    found = parse(text, family_of, visible_cores)
    if not found.devices and parse(text).devices:
        return Findings(problems=(visibility.hides_all(_VISIBLE, visible_cores),))
    return found._replace(driver=kernel_module_version("neuron"))
