"""Tests that run through the matrix's `launcher`, such as a cluster's scheduler."""

from __future__ import annotations

import os
import shutil
import sys

from archmatrix.model import placeholders
from archmatrix.model.venues import Venue
from archmatrix.runtime import fitness
from archmatrix.runtime.probe.findings import json_in
from archmatrix.system import process
from archmatrix.testing.locations.base import Location, Place, Unavailable
from archmatrix.testing.subject import Subject


class Launcher(Location):
    excludes_others = True

    def applies_to(self, subject: Subject) -> bool:
        return bool(subject.build.settings.launcher)

    def place_for(self, subject: Subject) -> Place:
        settings = subject.build.settings
        launcher = tuple(placeholders.fill_all(settings.launcher, subject.values))
        program = launcher[0]
        path = subject.matrix.root / program if "/" in program else program
        if not shutil.which(path, path=subject.env.get("PATH")):
            raise Unavailable(f"its launcher, {program}, is not installed")
        is_emulated = settings.emulated
        chip = None
        if is_emulated is None or subject.manifest["kernel_archs"]:
            chip = _chip_reached(subject, launcher)
        if is_emulated is None:
            is_emulated = not chip
        venue = Venue.EMULATED if is_emulated else Venue.HARDWARE
        return Place(venue=venue, about=f"through {program}", launcher=launcher, chip=chip)


def _chip_reached(subject: Subject, launcher: tuple[str, ...]) -> str | None:
    """Return the first chip that a probe through the launcher finds, and that runs the build."""
    matrix, build = subject.matrix, subject.build
    backend = build.backend
    # QEMU would pass for a device, so it is known by name.
    if os.path.basename(launcher[0]).startswith("qemu") or not backend.detect:
        return None
    probe = ["probe", backend.name, "--json", "--matrix", str(matrix.file)]
    command = [*launcher, sys.executable, "-m", "archmatrix", *probe]
    result = process.run(command, env=subject.env, cwd=matrix.root)
    answer = json_in(result.stdout)
    if not isinstance(answer, dict) or "backends" not in answer:
        return None
    for device in answer["backends"][backend.name]["devices"]:
        if fitness.rank_on(backend, subject.manifest, device["target"]):
            return str(device["target"])
    return None
