"""Makes the wheels, from top to bottom: the package's own wheel, then for each CPU family the loader and artifacts."""

from __future__ import annotations

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archmatrix.engine import again
from archmatrix.engine.again import GoAgain
from archmatrix.engine.layout import slug
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import loader as matrix_loader
from archmatrix.model.errors import UsageError
from archmatrix.plan import builds as plan
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files
from archmatrix.testing import current
from archmatrix.wheel import archive, contents, dist, loader, package, tags, verify
from archmatrix.wheel.package import Package


class Wheel(NamedTuple):
    path: Path
    machine: str
    manifests: list[Manifest]


def pack_all(workspace: Workspace, rebuild: current.Rebuild) -> tuple[Workspace, list[Wheel]]:
    """Write one wheel for each CPU family into dist/, building what is missing or stale.

    They are of one state of the project. Also returns the workspace with the matrix of that state.
    """

    def pack_present_state() -> tuple[Workspace, list[Wheel]]:
        present = dataclasses.replace(workspace, matrix=matrix_loader.reload(workspace.matrix))
        with tempfile.TemporaryDirectory() as scratch:
            wheels = _pack_once(present, rebuild, Path(scratch))
            folder = present.layout.root / present.matrix.dist.name
            return present, [
                wheel._replace(path=dist.publish(wheel.path, folder)) for wheel in wheels
            ]

    return again.until_settled(pack_present_state)


def _pack_once(workspace: Workspace, rebuild: current.Rebuild, scratch: Path) -> list[Wheel]:
    matrix = workspace.matrix
    section = package.section_of(matrix)
    builds = plan.in_wheel(matrix)
    workspace.expect(builds)
    plain = package.build(
        workspace, scratch
    )  # first, as it fails in seconds where a build takes minutes
    loader.refuse_clash(package.folder_in(plain.folder, section.package))
    current.ensure(workspace, builds, rebuild)

    plain.go_again_if_saved()
    if files.to_json(matrix_loader.reload(matrix).data) != files.to_json(matrix.data):
        raise GoAgain(f"{matrix.file.name} changed")
    with current.held(workspace, builds):
        found = [manifests.read(workspace.layout.artifacts / build.id) for build in builds]
        found = [manifest for manifest in found if contents.shipped(manifest)]
        if not found:
            raise UsageError(
                "no build has a file for a wheel to carry", "List a target with a native kernel."
            )
        machines = {manifest["machine"] for manifest in found if "machine" in manifest} or {
            os.uname().machine
        }
        wheels = []
        for machine in sorted(machines):
            included = [
                manifest for manifest in found if manifest.get("machine", machine) == machine
            ]
            wheels.append(
                Wheel(
                    _pack(workspace, plain, machine, included, scratch / machine), machine, included
                )
            )
    return wheels


def _pack(
    workspace: Workspace, plain: Package, machine: str, included: Sequence[Manifest], scratch: Path
) -> Path:
    """Return the checked wheel of one CPU family."""
    folder = Path(shutil.copytree(plain.folder, scratch / "files"))
    home = package.folder_in(folder, package.section_of(workspace.matrix).package)
    artifacts = loader.add(home)
    for manifest in included:
        contents.copy(
            workspace.layout.artifacts / manifest["id"], manifest, artifacts / slug(manifest["id"])
        )
    for name in {manifest["module"]["name"] for manifest in included if "module" in manifest}:
        loader.add_module(home, name)
    wheel = archive.pack(
        folder, tags.of_wheel(folder, plain.tags, included, machine), scratch / "packed"
    )
    verify.check(workspace.matrix, wheel, included, scratch / "unpacked")
    return wheel
