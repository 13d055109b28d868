"""Tests that run on a device of this machine, which for a CPU build is its own CPU."""

from __future__ import annotations

from archmatrix.model.errors import MachineError
from archmatrix.model.venues import Venue
from archmatrix.runtime import fitness
from archmatrix.runtime.probe import visibility
from archmatrix.runtime.probe.findings import Findings
from archmatrix.testing import devices
from archmatrix.testing.locations.base import Location, Place, Unavailable
from archmatrix.testing.subject import Subject

_IN_ORDER_OF_THE_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
"""With this, the driver gives the devices the same numbers in every process."""


class Device(Location):
    def applies_to(self, subject: Subject) -> bool:
        return True

    def place_for(self, subject: Subject) -> Place:
        matrix, build, backend = subject.matrix, subject.build, subject.backend
        if backend.is_for_another_machine:
            raise Unavailable(f"its host code is for {backend.machine}")
        user_has_chosen = bool(visibility.set_in(backend.visibility, subject.env))
        env = subject.env if user_has_chosen else {**subject.env, **_IN_ORDER_OF_THE_BUS}
        found = devices.look(backend, matrix.probe_timeout, matrix.root, env)
        fitting = []
        for number, device in enumerate(found.devices):
            if fitness.rank_on(backend, subject.manifest, device.exact):
                fitting.append(number)
        if not fitting or found.broken:
            raise Unavailable(_why_none(subject, found))

        first = found.devices[fitting[0]]
        if fault := fitness.device_fault(backend, subject.manifest, found, first):
            raise MachineError(
                f"{build.id} cannot be tested here: {fault}",
                "Update this machine, or build for an older one.",
            )
        # Tests take the first device, which on a mixed machine may not run this code.
        own_env = {}
        if backend.visibility and len(fitting) < len(found.devices) and not user_has_chosen:
            numbers = ",".join(str(number) for number in fitting)
            own_env = {backend.visibility[0]: numbers, **_IN_ORDER_OF_THE_BUS}
        venue = Venue.EMULATED if build.settings.emulated else Venue.HARDWARE
        return Place(
            venue=venue,
            about=f"on {first.name}",
            env=own_env,
            devices=len(fitting),
            chip=first.exact,
        )


def _why_none(subject: Subject, found: Findings) -> str:
    targets = fitness.code_in_words(subject.manifest)
    reason = f"no working {subject.backend.name} device here runs {targets}"
    others = dict.fromkeys(device.exact or device.name for device in found.devices)
    if names := ", ".join(others):
        reason += f" (found {names})"
    return "; ".join([reason, *found.problems])
