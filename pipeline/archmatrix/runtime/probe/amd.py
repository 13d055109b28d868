"""AMD GPUs, from the kernel's KFD topology, which needs no ROCm, or from rocminfo."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...model.spec import DetectStep
from ...model.targets.amdgpu import from_numbers
from ...system import files
from .findings import Device, Findings, Machine

_SRAM_ECC = 1 << 26
_HAS_MODES = re.compile(r"gfx9(0[68a]|[45]\w)")


def parse_node(text: str, xnack: bool = False) -> Device | None:
    """Return the device that one node's `properties` describe, or None for a CPU."""
    values = {
        name: int(value) for name, value in re.findall(r"^(\w+) (\d{1,20})$", text, re.M | re.A)
    }
    if not (version := values.get("gfx_target_version", 0)):
        return None
    target = from_numbers(version // 10000, version // 100 % 100, version % 100)
    modes = f":sramecc{'+' if values.get('capability', 0) & _SRAM_ECC else '-'}:xnack{'+' if xnack else '-'}"
    name = f"AMD GPU {values.get('device_id', 0):#06x}"
    return Device(
        name,
        target,
        modes if _HAS_MODES.fullmatch(target) else "",
        f"GPU-{values.get('unique_id', 0):016x}",
    )


def read_kfd(step: DetectStep, machine: Machine, text: str) -> Findings:
    listed = Path(step.path).glob("[0-9]*") if os.path.isdir(step.path) else ()
    nodes = sorted(listed, key=lambda node: (len(node.name), node.name))
    # A scheduler makes the nodes of other jobs' GPUs unreadable; the runtime passes over those too.
    texts = [files.peek(node / "properties") for node in nodes]
    gpus = [
        (gpu, text)
        for text in texts
        if (gpu := parse_node(text, machine.env.get("HSA_XNACK") == "1"))
    ]
    # Anyone may read the topology. The runtime passes over a GPU whose device files it can't open.
    folder = step.device_files or ("/dev" if step.path.startswith("/sys/") else "")
    closed = [folder and _closed_file(folder, text) for _, text in gpus]
    devices = tuple(gpu for (gpu, _), file in zip(gpus, closed, strict=True) if not file)
    driver = files.peek("/sys/module/amdgpu/version").strip() or None
    if gpus and not devices:
        problem = f"{closed[0]} cannot be opened. Join the 'render' group; in a container, pass in /dev/kfd and /dev/dri."
        return Findings((), (problem,), driver, broken=True, is_final=True)
    hidden = f"{texts.count('')} KFD node(s) in {step.path} are unreadable. Ask for a GPU, or join the 'render' group."
    return Findings(
        devices, (hidden,) if "" in texts and not devices else (), driver, is_final=bool(nodes)
    )


def _closed_file(folder: str, properties: str) -> str | None:
    """Return the first of a GPU's device files that this process may not use."""
    # Opening /dev/kfd would register the process with the driver.
    if not os.access(kfd := f"{folder}/kfd", os.R_OK | os.W_OK, effective_ids=True):
        return kfd
    for minor in re.findall(r"^drm_render_minor ([1-9]\d*)$", properties, re.M):
        try:
            os.close(os.open(path := f"{folder}/dri/renderD{minor}", os.O_RDWR))
        except OSError:
            return path
    return None


def parse_rocminfo(text: str) -> Findings:
    """Read rocminfo's output.

    An agent's name is its target. Its ISAs give its modes, and also list generic targets, which are no devices.
    """
    devices = []
    agents = re.split(r"^[ \t]*Name:[ \t]+(gfx[0-9a-f]+)[ \t]*$", text, flags=re.M)
    for target, block in zip(agents[1::2], agents[2::2], strict=True):
        name = re.search(r"Marketing Name:[ \t]*(\S.*)", block)
        modes = re.search(rf"amdhsa--{target}((?::\w+[+-])+)", block)
        uuid = re.search(r"Uuid:\s+(GPU-\w+)", block)
        devices.append(
            Device(
                name[1].strip() if name else target,
                target,
                modes[1] if modes else "",
                uuid[1] if uuid else "",
            )
        )
    driver = re.search(r"ROCk module version (\d[\d.]*) is loaded", text)
    return Findings(tuple(devices), driver=driver[1] if driver else None)


def overridden(found: Findings, variable: str, value: str) -> Findings:
    """Apply HSA_OVERRIDE_GFX_VERSION, which makes the runtime load another chip's code on every GPU."""
    numbers = re.fullmatch(r"(\d{1,2})\.(\d)\.(\d{1,2})", value, re.A)
    if not numbers:
        problem = f"{variable} is '{value}', which is invalid. Unset it, or give a version such as 11.0.0."
        return found._replace(problems=(*found.problems, problem))
    target = from_numbers(*map(int, numbers.groups()))
    real = sorted({device.target or "unknown" for device in found.devices} - {target})
    if not real:
        return found
    problem = f"{variable}={value} makes {', '.join(real)} pass for {target}. Unset it to use the real target."
    devices = tuple(
        device._replace(target=target, modes="", real_target=device.target)
        for device in found.devices
    )
    return found._replace(devices=devices, problems=(*found.problems, problem))
