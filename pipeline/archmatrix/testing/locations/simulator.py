"""Tests that run on the CPU, in the simulator of the build's first chip."""

from __future__ import annotations

import os

from archmatrix.drivers.cmake import ctest_listing
from archmatrix.model.venues import Venue
from archmatrix.plan import builds
from archmatrix.testing import twin
from archmatrix.testing.locations.base import Location, Place, Subject, Unavailable

_NEEDED_FACTS = ("shared_bytes", "processors", "processor_threads", "processor_blocks", "memory_gb")


class Simulator(Location):
    is_a_substitute = True

    def applies_to(self, subject: Subject) -> bool:
        return builds.is_simulated(subject.matrix, subject.build)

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
        # Triton compiles its kernels as the tests run.
        has_binaries = "machine" in subject.manifest
        return Place(
            venue=Venue.SIMULATED,
            about=f"as {chip}",
            chip=chip,
            twin=twin.of(subject) if has_binaries else None,
        )
