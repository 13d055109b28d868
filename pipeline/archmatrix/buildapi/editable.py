"""Builds an editable wheel: the Python package's own, with a finder for the checkout's modules."""

from __future__ import annotations

import os
from pathlib import Path

from packaging.tags import Tag

from archmatrix.buildapi import choice, destination, installing
from archmatrix.buildapi.request import Request
from archmatrix.cli import shared
from archmatrix.engine import module_links
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime import torch_builds
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import files
from archmatrix.wheel import archive, backend, loader, package


def wheel(request: Request, scratch: Path) -> Path:
    torch = destination.enter(request)
    builds = choice.for_editable(request, torch)
    workspace = Workspace(request.matrix, request.options)
    installing.announce(builds, torch)

    folder = package.unpack(request.hooks.pack("editable", scratch), scratch)
    if torch:
        destination.check_it_stays(torch, folder)
    shared.build_and_report(workspace, builds)
    artifacts = [workspace.layout.artifacts / build.id for build in builds]
    if torch:
        _check_they_fit(artifacts, torch)
    module_links.point_at(request.matrix, workspace.layout, artifacts)
    _add_finder(workspace, folder, artifacts)
    tag = Tag("py3", "none", f"linux_{os.uname().machine}")
    return archive.pack(folder, tag, scratch / "packed")


def _check_they_fit(artifacts: list[Path], torch: Torch) -> None:
    """Raise where a lock, or the name of a release, has led to another torch than this one."""
    for artifact in artifacts:
        entry = manifests.read(artifact).get("torch")
        fault = entry and torch_builds.fault(entry, torch)
        if fault:
            raise UsageError(
                f"{artifact.name} can't be opened here: {fault}",
                "Install that torch, or set ARCHMATRIX_TOOLCHAIN=system to build for this one.",
            )


def _add_finder(workspace: Workspace, folder: Path, artifacts: list[Path]) -> None:
    matrix = workspace.matrix
    package_name = backend.section_of(matrix).package
    name = "_archmatrix_editable_" + package_name.replace(".", "_")
    loader.copy(files.PACKAGE / "_editable.py", folder / name)

    by_path = set()
    linked = []
    for artifact in artifacts:
        modules = manifests.read(artifact)["modules"]
        names = {module["name"] for module in modules if not module["importable"]}
        if names:
            by_path |= names
            linked.append(artifact.name)
    importable = [module for module in matrix.modules if module not in by_path]
    arguments = (str(workspace.layout.artifacts), package_name, importable, linked)
    files.write(folder / f"{name}.pth", f"import {name}; {name}.install{arguments!a}\n")
