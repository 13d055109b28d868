"""Tests that run on the CPU, in the simulator of the build's first chip."""

from __future__ import annotations

import dataclasses
import os

from archmatrix.drivers.cmake import ctest_listing
from archmatrix.model.errors import BuildError
from archmatrix.model.venues import Venue
from archmatrix.plan import builds
from archmatrix.testing import twin
from archmatrix.testing.locations.base import Location, Place, Unavailable
from archmatrix.testing.subject import Subject

_NEEDED_FACTS = ("shared_bytes", "processors", "processor_threads", "processor_blocks", "memory_gb")


class Simulator(Location):
    is_a_substitute = True

    def applies_to(self, subject: Subject) -> bool:
        return builds.asks_for_simulator(subject.matrix, subject.build)

    def place_for(self, subject: Subject) -> Place:
        backend = subject.backend
        chip = backend.scheme.chip(subject.build.targets[0])
        test = subject.build.settings.test
        if not (test.pytest or test.run or (subject.folder / ctest_listing.LISTING).exists()):
            raise Unavailable("it has no tests to simulate")
        if os.uname().machine != "x86_64":
            raise Unavailable("the simulator needs an x86-64 machine")
        if not set(_NEEDED_FACTS) <= set(backend.chip_facts(chip)):
            raise Unavailable(f"the simulator does not know {chip}")
        has_only_triton = "machine" not in subject.manifest
        needs_torch = has_only_triton or "torch" in subject.manifest
        if needs_torch and not (backend.simulator and backend.simulator.runs_torch):
            raise Unavailable(f"it needs torch for {backend.name}, which the simulator can't run")
        place = Place(venue=Venue.SIMULATED, about=f"as {chip}", chip=chip)
        if has_only_triton:  # whose kernels the tests compile
            return place
        try:
            return dataclasses.replace(place, twin=twin.of(subject))
        except BuildError as error:
            raise Unavailable(str(error)) from None
