"""Moves the debug information of a wheel's binaries into files of their own."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.model.errors import BuildError, MachineError, raise_if_disk_full
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files, process
from archmatrix.toolchain import solver, store
from archmatrix.toolchain.parts import Part

_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def move_out(artifact: Path, top: Path, into: Path) -> None:
    """Strip an artifact in the unpacked wheel at `top`. The folder `into` gets the same layout."""
    manifest = manifests.read(artifact)
    for entry in manifest["files"]:
        path = manifests.place_of(artifact, entry)
        with elf.opened(path) as binary:
            if not binary or not binary.is_linked_for_host or not binary.section(".debug_info"):
                continue
            objcopy = _objcopy(binary.machine)
        kept = into / f"{os.path.relpath(path, top)}.debug"
        kept.parent.mkdir(parents=True, exist_ok=True)
        path.chmod(path.stat().st_mode | 0o200)
        _run([objcopy, "--only-keep-debug", path, kept])
        _run([objcopy, "--strip-debug", f"--add-gnu-debuglink={kept}", path])
        entry["sha256"] = files.sha256(path)
    manifests.write(artifact, manifest)


def _objcopy(machine: str) -> str:
    """Return an objcopy for this CPU family, which is fetched if none is installed."""
    name = "objcopy" if machine == os.uname().machine else f"{machine}-linux-gnu-objcopy"
    installed = shutil.which(name)
    if installed:
        return installed
    if solver.mode() == "system":
        raise MachineError(f"moving debug information out of a wheel needs {name}", "Install it.")
    part = Part(f"binutils for {machine}", conda=(f"binutils_impl_{_CONDA_PLATFORMS[machine]}",))
    program = f"bin/{machine}-conda-linux-gnu-objcopy"
    return str(store.fetch(part, must_have=program) / program)


def _run(command: list[str | Path]) -> None:
    result = process.run(command)
    if result.code != 0:
        raise_if_disk_full(result.output)
        said = result.output.strip() or f"objcopy {result.describe()}"
        raise BuildError(f"moving debug information out of the wheel failed: {said}")
