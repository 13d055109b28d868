"""Tests that run on the backend's `emulator`, such as QEMU for another CPU family."""

from __future__ import annotations

import os
import shutil

from archmatrix.model import placeholders
from archmatrix.model.venues import Venue
from archmatrix.testing.locations.base import Location, Place, Unavailable
from archmatrix.testing.subject import Subject


class Emulator(Location):
    is_a_substitute = True

    def applies_to(self, subject: Subject) -> bool:
        return subject.backend.emulator is not None

    def place_for(self, subject: Subject) -> Place:
        emulator, values = subject.backend.emulator, subject.values
        assert emulator
        launcher = tuple(placeholders.fill_all(emulator.launcher, values))
        needed = placeholders.fill_all(emulator.needs, values)
        absent = [path for path in needed if not os.path.exists(path)]
        if launcher and not shutil.which(launcher[0]):
            absent.append(launcher[0])
        if absent:
            raise Unavailable(f"its emulator needs {', '.join(absent)}")
        return Place(
            venue=Venue.EMULATED,
            about=f"through {launcher[0]}" if launcher else "on the CPU",
            launcher=launcher,
            env=placeholders.fill_map(emulator.env, values),
        )
