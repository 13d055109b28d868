"""AMD GPUs, from the kernel's KFD topology, which needs no ROCm, or from rocminfo."""

import os
import re
from pathlib import Path

from ...model.load_rules import DetectStep
from ...model.targets.amdgpu import from_numbers
from ...system import files
from .findings import Device, Findings, Machine, captured, kernel_module_version

_SRAM_ECC = 1 << 26
_HAS_MODES = r"gfx9(0[68a]|[45]\w)"


def parse_node(text: str, xnack: bool = False) -> Device | None:
    """Return the device that one node's `properties` describe, or None for a CPU."""
    rows = re.findall(r"^(\w+) (\d{1,20})$", text, re.M | re.A)
    values = {name: int(value) for name, value in rows}
    version = values.get("gfx_target_version", 0)
    if not version:
        return None
    target = from_numbers(version // 10000, version // 100 % 100, version % 100)
    modes = ""
    if re.fullmatch(_HAS_MODES, target):
        has_ecc = values.get("capability", 0) & _SRAM_ECC
        modes += ":sramecc+" if has_ecc else ":sramecc-"
        modes += ":xnack+" if xnack else ":xnack-"
    device_id = values.get("device_id", 0)
    unique_id = values.get("unique_id", 0)
    return Device(
        name=f"AMD GPU {device_id:#06x}", target=target, modes=modes, uuid=f"GPU-{unique_id:016x}"
    )


def read_kfd(step: DetectStep, machine: Machine, text: str) -> Findings:
    nodes = _properties_of_nodes(step.path)
    xnack = machine.env.get("HSA_XNACK") == "1"
    device_folder = step.device_files
    if not device_folder and step.path.startswith("/sys/"):
        device_folder = "/dev"

    devices = []
    closed_files = []
    for properties in nodes:
        gpu = parse_node(properties, xnack)
        if not gpu:
            continue
        # Anyone may read the topology, but the runtime passes over a GPU that it can't open.
        closed = _closed_file(device_folder, properties) if device_folder else None
        if closed:
            closed_files.append(closed)
        else:
            devices.append(gpu)

    driver = kernel_module_version("amdgpu")
    if devices:
        return Findings(devices=tuple(devices), driver=driver, is_final=True)
    if closed_files:
        problem = (
            f"{closed_files[0]} cannot be opened. "
            "Join the 'render' group; in a container, pass in /dev/kfd and /dev/dri."
        )
        return Findings(problems=(problem,), driver=driver, broken=True, is_final=True)
    unreadable = nodes.count("")
    if unreadable:
        problem = (
            f"{unreadable} KFD node(s) in {step.path} are unreadable. "
            "Ask for a GPU, or join the 'render' group."
        )
        return Findings(problems=(problem,), driver=driver, is_final=True)
    return Findings(driver=driver, is_final=bool(nodes))


def _properties_of_nodes(topology: str) -> list[str]:
    """Return the text of each node's `properties`, in the order of their numbers.

    A scheduler makes the nodes of other jobs' GPUs unreadable, and their texts are then empty.
    The runtime passes over those too.
    """
    if not os.path.isdir(topology):
        return []
    nodes = sorted(Path(topology).glob("[0-9]*"), key=lambda node: (len(node.name), node.name))
    return [files.peek(node / "properties") for node in nodes]


def _closed_file(folder: str, properties: str) -> str | None:
    """Return the first of a GPU's device files that this process may not use."""
    # Opening /dev/kfd would register the process with the driver.
    kfd = f"{folder}/kfd"
    if not os.access(kfd, os.R_OK | os.W_OK, effective_ids=True):
        return kfd
    for minor in re.findall(r"^drm_render_minor ([1-9]\d*)$", properties, re.M):
        path = f"{folder}/dri/renderD{minor}"
        try:
            os.close(os.open(path, os.O_RDWR))
        except OSError:
            return path
    return None


def parse_rocminfo(text: str) -> Findings:
    """Read rocminfo's output.

    An agent's name is its target. Its ISAs give its modes, and also list generic targets, which
    are no devices.
    """
    devices = []
    agents = re.split(r"^[ \t]*Name:[ \t]+(gfx[0-9a-f]+)[ \t]*$", text, flags=re.M)
    for target, block in zip(agents[1::2], agents[2::2], strict=True):
        name = captured(r"Marketing Name:[ \t]*(\S.*)", block) or target
        modes = captured(rf"amdhsa--{target}((?::\w+[+-])+)", block) or ""
        uuid = captured(r"Uuid:\s+(GPU-\w+)", block) or ""
        devices.append(Device(name=name.strip(), target=target, modes=modes, uuid=uuid))
    driver = captured(r"ROCk module version (\d[\d.]*) is loaded", text)
    return Findings(devices=tuple(devices), driver=driver)


def overridden(found: Findings, variable: str, value: str) -> Findings:
    """Apply HSA_OVERRIDE_GFX_VERSION, which makes every GPU load another chip's code."""
    numbers = re.fullmatch(r"(\d{1,2})\.(\d)\.(\d{1,2})", value, re.A)
    if not numbers:
        return found.with_problems(
            f"{variable} is '{value}', which is invalid. "
            "Unset it, or give a version such as 11.0.0."
        )
    target = from_numbers(int(numbers[1]), int(numbers[2]), int(numbers[3]))
    disguised = {device.target or "unknown" for device in found.devices} - {target}
    if not disguised:
        return found
    names = ", ".join(sorted(disguised))
    problem = (
        f"{variable}={value} makes {names} pass for {target}. Unset it to use the real target."
    )
    devices = tuple(
        device._replace(target=target, modes="", real_target=device.target)
        for device in found.devices
    )
    return found._replace(devices=devices).with_problems(problem)
