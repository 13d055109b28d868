"""The Python that a test session runs in: ours, or another with the build's Python and torch."""

from __future__ import annotations

import json
import site
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.plan.builds import Build
from archmatrix.runtime import torch_builds
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.runtime.manifest import Manifest, TorchEntry
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import cache, console, files, usage, uv
from archmatrix.system.locks import locked
from archmatrix.toolchain import build_tools, pythons, solver
from archmatrix.toolchain.pythons import Python


def site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def create(
    environment: Path,
    python: Python,
    requirements: list[str],
    what: str,
    *,
    main_index_first: bool = False,
) -> None:
    """Make a new environment, and install into it."""
    _run_uv(["venv", "--clear", f"--python={python.program}", str(environment)], what)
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


def for_artifact(matrix: Matrix, build: Build, manifest: Manifest) -> Path | None:
    """Return an environment with the artifact's Python and torch, or None where ours will do.

    Raises MachineError where there can be none.
    """
    python_fault = torch_builds.python_fault(manifest)
    if python_fault and not build.python:
        raise MachineError(python_fault)
    entry = manifest.get("torch")
    fault = python_fault or (entry and _fault(build, entry, torch_builds.installed()))
    if not fault:
        return None
    if solver.mode() == "system":
        raise MachineError(f"{fault}; ARCHMATRIX_TOOLCHAIN is 'system', so no other is fetched")

    python = pythons.get(matrix, build.python if python_fault else None)
    requirements = torch_requirements(build, manifest) if entry else []
    if python_fault:  # ours has these too, but their compiled parts are of no use there
        requirements += ["pytest", *matrix.requirements]
        requirements += matrix.wheel.test_requirements if matrix.wheel else ()
    name = f"torch-{entry['version']}" if entry else python.abi
    programs = dict.fromkeys([build_tools.python(), python.program])
    key = files.digest(*programs, requirements)[:12]
    home = cache.toolchains() / f"{name}-environment-{key}"
    usage.hold(home)
    with locked(home.with_name(f"{home.name}.lock")):
        if not (home / FETCHED_MARKER).exists():
            what = "that torch, which may take several GB," if entry else "the tests' packages"
            console.notice(f"{build.id}: {fault}. Installing {what} into {home}")
            _install(home, python, requirements, fault)
    if entry:
        fetched = torch_builds.read(str(site_packages(home) / "torch"))
        other_fault = _fault(build, entry, fetched)
        if other_fault:
            message = f"{fault}; nor does the package index have one that fits: {other_fault}"
            raise MachineError(message)
    return home


def torch_requirements(build: Build, manifest: Manifest) -> list[str]:
    """Return uv's arguments for installing the artifact's torch."""
    entry = manifest["torch"]
    requirements = [f"torch=={entry['version']}"]
    index = _own_index(build, entry, manifest["toolchain"]["version"] or "0")
    if index:
        requirements.append(f"--torch-backend={index}")
    return requirements


def _own_index(build: Build, entry: TorchEntry, compiler_version: str) -> str | None:
    """Return the one of PyTorch's own indexes that has this torch, unless PyPI has it."""
    spec = build.backend.toolchain
    if entry["flavour"] == "xpu":
        return "xpu"
    if not entry["toolkit"]:
        return None
    toolkit = spec.torch.toolkit_for(entry["version"], f"=={entry['toolkit']}")
    if not toolkit:
        return None if entry["flavour"] == "cuda" else spec.label_of(compiler_version)
    return None if spec.torch.is_on_pypi(entry["version"], toolkit) else spec.label_of(toolkit)


def _install(home: Path, python: Python, requirements: list[str], fault: str) -> None:
    """Make the environment `home`. `fault` says why ours won't do."""
    try:
        create(home, python, requirements, " ".join(requirements), main_index_first=True)
    except MachineError as error:
        files.remove(home)
        raise MachineError(f"{fault}; {error}") from None
    # All else, pytest and the project's own packages among it, is as in the user's environment.
    text = ""
    for folder in site.getsitepackages():
        text += f"import site; site.addsitedir({json.dumps(folder)})\n"
    files.write(site_packages(home) / "outer.pth", text)
    files.write(home / FETCHED_MARKER, files.to_json({"name": home.name, "packages": requirements}))
