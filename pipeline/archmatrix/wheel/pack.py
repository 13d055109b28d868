"""Makes the wheels.

First comes the package's own wheel. A copy for each CPU family then gets the loader and artifacts.
"""

from __future__ import annotations

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
from archmatrix.wheel import (
    archive,
    backend,
    contents,
    dist,
    loader,
    modules,
    package,
    tags,
    verify,
)
from archmatrix.wheel.package import Package


@dataclass(frozen=True)
class Wheel:
    path: Path
    machine: str
    manifests: list[Manifest]


def pack_all(workspace: Workspace, rebuild: current.Rebuild) -> tuple[Workspace, list[Wheel]]:
    """Write one wheel for each CPU family into dist/, building what is missing or stale.

    They are of one state of the project. Also returns the workspace with the matrix of that state.
    """

    def pack_present_state() -> tuple[Workspace, list[Wheel]]:
        present = dataclasses.replace(workspace, matrix=matrix_loader.reload(workspace.matrix))
        folder = present.layout.root / present.matrix.dist.name
        published = []
        with tempfile.TemporaryDirectory() as scratch:
            for wheel in _pack_once(present, rebuild, Path(scratch)):
                path = dist.publish(wheel.path, folder)
                published.append(dataclasses.replace(wheel, path=path))
        return present, published

    return again.until_settled(pack_present_state)


def _pack_once(workspace: Workspace, rebuild: current.Rebuild, scratch: Path) -> list[Wheel]:
    matrix = workspace.matrix
    # The package comes first, as it fails in seconds where a build takes minutes.
    plain = package.build(workspace, scratch, lambda: backend.pack_in_isolation(matrix, scratch))
    return with_builds(workspace, plain, plan.in_wheel(matrix), rebuild, scratch)


def with_builds(
    workspace: Workspace,
    plain: Package,
    builds: Sequence[plan.Build],
    rebuild: current.Rebuild,
    scratch: Path,
) -> list[Wheel]:
    """Return a wheel of the package and these builds for each CPU family. Can raise GoAgain."""
    matrix = workspace.matrix
    workspace.expect(builds)
    loader.refuse_clash(package.folder_in(plain.folder, backend.section_of(matrix).package))
    current.ensure(workspace, builds, rebuild)

    plain.go_again_if_saved()
    reloaded = matrix_loader.reload(matrix)
    if files.to_json(reloaded.data) != files.to_json(matrix.data):
        raise GoAgain(f"{matrix.file.name} changed")

    wheels = []
    with current.held(workspace, builds):
        shipped = _manifests_to_ship(workspace, builds)
        for machine in _machines(shipped):
            # A build with no code for the host goes into every wheel.
            included = [each for each in shipped if each.get("machine", machine) == machine]
            folders = {each["id"]: workspace.layout.artifacts / each["id"] for each in included}
            path = _pack(workspace, plain, machine, folders, scratch / machine)
            verify.check(matrix, path, included, scratch / machine / "unpacked")
            wheels.append(Wheel(path=path, machine=machine, manifests=included))
    return wheels


def with_twin(workspace: Workspace, wheel: Wheel, twin: Path, scratch: Path) -> Path:
    """Pack a wheel again for the simulator, with one build's twin in the place of that build."""
    matrix = workspace.matrix
    plain = package.build(workspace, scratch, lambda: backend.pack_in_isolation(matrix, scratch))
    folders = {each["id"]: workspace.layout.artifacts / each["id"] for each in wheel.manifests}
    folders[manifests.read(twin)["id"]] = twin
    return _pack(workspace, plain, wheel.machine, folders, scratch / wheel.machine)


def _manifests_to_ship(workspace: Workspace, builds: Sequence[plan.Build]) -> list[Manifest]:
    found = [manifests.read(workspace.layout.artifacts / build.id) for build in builds]
    shipped = [manifest for manifest in found if contents.shipped(manifest)]
    if not shipped:
        remedy = "List a target with a native kernel."
        raise UsageError("no build has a file for a wheel to carry", remedy)
    return shipped


def _machines(shipped: Sequence[Manifest]) -> list[str]:
    """Return the CPU families that the builds are for, or else this machine's."""
    machines = {manifest["machine"] for manifest in shipped if "machine" in manifest}
    return sorted(machines) or [os.uname().machine]


def _pack(
    workspace: Workspace, plain: Package, machine: str, builds: Mapping[str, Path], scratch: Path
) -> Path:
    """Return the wheel of one CPU family, with the artifacts in these folders, by their ids."""
    folder = Path(shutil.copytree(plain.folder, scratch / "files"))
    name = backend.section_of(workspace.matrix).package
    artifacts = loader.add(package.folder_in(folder, name))
    copies = []
    included = [manifests.read(source) for source in builds.values()]
    for manifest in included:
        copy = artifacts / slug(manifest["id"])
        contents.copy(builds[manifest["id"]], manifest, copy)
        copies.append(copy)
    modules.place_all(workspace.matrix, folder, copies)

    tag = tags.of_wheel(folder, plain.tags, included, machine)
    return archive.pack(folder, tag, scratch / "packed")
