"""Readies an installed wheel for the simulator, on a machine where none of its builds runs."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path

from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import MachineError
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime import torch_builds
from archmatrix.simulator.simulation import PYTHON
from archmatrix.testing import environments, simulating
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place, Unavailable
from archmatrix.testing.locations.simulator import Simulator
from archmatrix.testing.subject import Subject, subject_for
from archmatrix.wheel import pack
from archmatrix.wheel.pack import Wheel


def set_up(
    workspace: Workspace, wheel: Wheel, wanted: Build | None, scratch: Path, no_device: str
) -> Place:
    """Replace the wheel in `scratch`'s environment by one that has a build's twin in its place.

    Returns the place in the simulator, or raises Unavailable.
    """
    environment = scratch / "environment"
    site = environments.site_packages(environment)
    if locations.requires_device():
        raise Unavailable(no_device)
    subject = _first_to_simulate(workspace, wheel, wanted, site)
    if not subject:
        raise Unavailable(no_device)
    try:
        place = Simulator().place_for(subject)
        env = simulating.start(subject, place, [str(site)], scratch, subject.env)
    except (Unavailable, MachineError) as reason:
        raise Unavailable(f"{no_device}; {reason}") from None
    if place.twin:
        (scratch / "twin").mkdir()
        copy = pack.with_twin(workspace, wheel, place.twin.folder, scratch / "twin")
        environments.install(environment, ["--reinstall", "--no-deps", str(copy)], copy.name)
    # The tests' Python is isolated, and so does not read PYTHONPATH.
    shutil.copytree(scratch / PYTHON, site, dirs_exist_ok=True)
    return dataclasses.replace(place, env=env)


def _first_to_simulate(
    workspace: Workspace, wheel: Wheel, wanted: Build | None, site: Path
) -> Subject | None:
    """Return the wheel's first build that has tests to simulate, and suits the installed torch.

    With `wanted`, it is of the same targets and toolkit as that one.
    """
    torch = torch_builds.read(str(site / "torch"))
    for member in wheel.share.members:
        manifest = member.manifest
        if wanted and (member.build.name, member.build.toolkit) != (wanted.name, wanted.toolkit):
            continue
        if "torch" in manifest and torch_builds.fault(manifest["torch"], torch):
            continue
        build = workspace.adjusted(member.build)
        if build.settings.test.pytest and builds.is_simulated(workspace.matrix, build):
            # The wheel's copy of the manifest lacks the functions, which the simulator needs.
            return subject_for(
                workspace, build, manifests.read(workspace.layout.artifacts / build.id)
            )
    return None
