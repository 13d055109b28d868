"""The test locations, and the first that can run a build."""

from __future__ import annotations

from archmatrix.model import switches
from archmatrix.model.errors import MachineError
from archmatrix.model.venues import Venue
from archmatrix.system import console
from archmatrix.testing.locations.base import Location, Place, Unavailable
from archmatrix.testing.locations.device import Device
from archmatrix.testing.locations.emulator import Emulator
from archmatrix.testing.locations.launcher import Launcher
from archmatrix.testing.locations.simulator import Simulator
from archmatrix.testing.subject import Subject

LOCATIONS: list[Location] = [Launcher(), Device(), Emulator(), Simulator()]
"""In order of preference."""

_REQUIRE_DEVICE = "ARCHMATRIX_REQUIRE_DEVICE"


def requires_device() -> bool:
    return switches.is_on(_REQUIRE_DEVICE)


def find(subject: Subject) -> Place:
    """Return the first place that can run the tests, or else one that says why none can."""
    reasons = []
    for location in LOCATIONS:
        if not location.applies_to(subject):
            continue
        if location.is_a_substitute and requires_device():
            continue
        try:
            place = location.place_for(subject)
        except Unavailable as reason:
            reasons.append(str(reason))
        else:
            for passed_over in reasons:  # so that a broken driver does not go unnoticed
                console.say(f"{subject.build.id}: {passed_over}")
            return place
        if location.excludes_others:
            break
    return nowhere("; ".join(reasons))


def nowhere(reason: str) -> Place:
    """Return the place of tests that are not run. Raises where the user has required a device."""
    if requires_device():
        raise MachineError(
            f"{_REQUIRE_DEVICE} is set, and {reason}",
            "Run this session on a machine with the device.",
        )
    return Place(venue=Venue.NOT_RUN, about=f"{Venue.NOT_RUN.words}: {reason}")
