"""The Python that a test session runs in: ours, or where its torch is not the build's, one that has the right torch."""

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
from archmatrix.system import cache, console, files, uv
from archmatrix.system.locks import locked
from archmatrix.toolchain import solver


def site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def create(
    environment: Path, requirements: list[str], what: str, *, main_index_first: bool = False
) -> None:
    """Make a new environment of this Python, and install into it."""
    making = ["venv", "--clear", f"--python={sys.executable}", str(environment)]
    for arguments in (
        making,
        ["pip", "install", f"--python={environment}/bin/python", *requirements],
    ):
        if (result := uv.run(arguments, main_index_first=main_index_first)).code != 0:
            said = " ".join(result.output.partition("error:")[2].split()) or result.describe()
            raise MachineError(f"uv could not install {what}: {said[:600]}")


def _fault(build: Build, entry: TorchEntry, torch: Torch | None) -> str | None:
    if torch and build.torch and not versions.meets(torch.version, f"=={build.torch}"):
        return f"it is for torch {build.torch}, and {torch} is installed"
    return torch_builds.fault(entry, torch)


def for_artifact(build: Build, manifest: Manifest) -> Path | None:
    """Return an environment with the artifact's torch, or None where ours will do. Raises MachineError."""
    if fault := torch_builds.python_fault(manifest):
        raise MachineError(fault)
    entry = manifest.get("torch")
    if not entry or not (fault := _fault(build, entry, torch_builds.installed())):
        return None
    if solver.mode() == "system":
        raise MachineError(f"{fault}; ARCHMATRIX_TOOLCHAIN is 'system', so no other is fetched")
    requirements = [f"torch=={entry['version']}"]
    if entry["flavour"] in ("rocm", "xpu"):  # these are only on PyTorch's own index
        release = ".".join((manifest["toolchain"]["version"] or "").split(".")[:2])
        requirements.append(
            f"--torch-backend={'xpu' if entry['flavour'] == 'xpu' else f'rocm{release}'}"
        )
    home = (
        cache.toolchains()
        / f"torch-{entry['version']}-environment-{files.digest(sys.executable, requirements)[:12]}"
    )
    with locked(home.with_name(f"{home.name}.lock")):
        if not (home / FETCHED_MARKER).exists():
            console.notice(
                f"{build.id}: {fault}. Installing that torch, which may take several GB, into {home}"
            )
            try:
                create(home, requirements, torch_builds.wanted(entry), main_index_first=True)
            except MachineError as error:
                files.remove(home)
                raise MachineError(f"{fault}; {error}") from None
            # All else, pytest and the project's own packages among it, is as in the user's environment.
            lines = (
                f"import site; site.addsitedir({json.dumps(folder)})\n"
                for folder in site.getsitepackages()
            )
            files.write(site_packages(home) / "outer.pth", "".join(lines))
            files.write(
                home / FETCHED_MARKER, files.to_json({"name": home.name, "packages": requirements})
            )
    if other := _fault(build, entry, torch_builds.read(str(site_packages(home) / "torch"))):
        raise MachineError(f"{fault}; nor does the package index have one that fits: {other}")
    return home
