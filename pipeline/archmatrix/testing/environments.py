"""The Python that a test session runs in: ours, or another that has the build's torch."""

from __future__ import annotations

import json
import site
import sys
from pathlib import Path

from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.plan.builds import Build
from archmatrix.runtime import torch_builds
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.runtime.manifest import Manifest, TorchEntry
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import cache, console, files, usage, uv
from archmatrix.system.locks import locked
from archmatrix.toolchain import solver


def site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def create(
    environment: Path, requirements: list[str], what: str, *, main_index_first: bool = False
) -> None:
    """Make a new environment of this Python, and install into it."""
    _run_uv(["venv", "--clear", f"--python={sys.executable}", str(environment)], what)
    install(environment, requirements, what, main_index_first=main_index_first)


def install(
    environment: Path, requirements: list[str], what: str, *, main_index_first: bool = False
) -> None:
    arguments = ["pip", "install", f"--python={environment}/bin/python", *requirements]
    _run_uv(arguments, what, main_index_first=main_index_first)


def _run_uv(arguments: list[str], what: str, *, main_index_first: bool = False) -> None:
    result = uv.run(arguments, main_index_first=main_index_first)
    if result.code != 0:
        said = " ".join(result.output.partition("error:")[2].split()) or result.describe()
        raise MachineError(f"uv could not install {what}: {said[:600]}")


def _fault(build: Build, entry: TorchEntry, torch: Torch | None) -> str | None:
    if torch and build.torch and not versions.meets(torch.version, f"=={build.torch}"):
        return f"it is for torch {build.torch}, and {torch} is installed"
    return torch_builds.fault(entry, torch)


def for_artifact(build: Build, manifest: Manifest) -> Path | None:
    """Return an environment with the artifact's torch, or None where ours will do.

    Raises MachineError where there can be none.
    """
    python_fault = torch_builds.python_fault(manifest)
    if python_fault:
        raise MachineError(python_fault)
    entry = manifest.get("torch")
    if not entry:
        return None
    fault = _fault(build, entry, torch_builds.installed())
    if not fault:
        return None
    if solver.mode() == "system":
        raise MachineError(f"{fault}; ARCHMATRIX_TOOLCHAIN is 'system', so no other is fetched")

    requirements = _requirements(entry, manifest)
    key = files.digest(sys.executable, requirements)[:12]
    home = cache.toolchains() / f"torch-{entry['version']}-environment-{key}"
    usage.hold(home)
    with locked(home.with_name(f"{home.name}.lock")):
        if not (home / FETCHED_MARKER).exists():
            console.notice(
                f"{build.id}: {fault}. "
                f"Installing that torch, which may take several GB, into {home}"
            )
            _install(home, requirements, entry, fault)
    fetched = torch_builds.read(str(site_packages(home) / "torch"))
    other_fault = _fault(build, entry, fetched)
    if other_fault:
        raise MachineError(f"{fault}; nor does the package index have one that fits: {other_fault}")
    return home


def _requirements(entry: TorchEntry, manifest: Manifest) -> list[str]:
    """Return uv's arguments for installing the artifact's torch."""
    requirements = [f"torch=={entry['version']}"]
    # These flavours are only on PyTorch's own index.
    if entry["flavour"] == "xpu":
        requirements.append("--torch-backend=xpu")
    elif entry["flavour"] == "rocm":
        toolkit = manifest["toolchain"]["version"] or ""
        release = versions.major_and_minor(toolkit)
        requirements.append(f"--torch-backend=rocm{release}")
    return requirements


def _install(home: Path, requirements: list[str], entry: TorchEntry, fault: str) -> None:
    """Make the environment `home`. `fault` says why ours won't do."""
    try:
        create(home, requirements, torch_builds.wanted(entry), main_index_first=True)
    except MachineError as error:
        files.remove(home)
        raise MachineError(f"{fault}; {error}") from None
    # All else, pytest and the project's own packages among it, is as in the user's environment.
    text = ""
    for folder in site.getsitepackages():
        text += f"import site; site.addsitedir({json.dumps(folder)})\n"
    files.write(site_packages(home) / "outer.pth", text)
    files.write(home / FETCHED_MARKER, files.to_json({"name": home.name, "packages": requirements}))
