"""The environment variables with which a build's tests run."""

from __future__ import annotations

import os
import re
from pathlib import Path

from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.runtime import fitness, libraries
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files
from archmatrix.testing import environments, real_libraries
from archmatrix.testing.locations.base import Place
from archmatrix.testing.subject import Subject

_SANITIZER = re.compile(r"lib[at]san\.so")


def for_place(subject: Subject, place: Place, home: Path | None) -> dict[str, str]:
    """Return the environment of tests that run at `place`, in the Python environment `home`."""
    env = dict(subject.env)
    if home:
        env["PATH"] = os.pathsep.join([str(home / "bin"), env.get("PATH", os.defpath)])
    env |= place.env
    folders = _library_folders(subject, place, home)
    if folders:
        given = env.get("LD_LIBRARY_PATH")
        if given:
            folders.insert(0, given)
        env["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    return env


def for_plugin(
    build: Build, manifest: Manifest, place: Place, folder: Path, scratch: Path
) -> dict[str, str]:
    """Return the environment variables that tell our pytest plugin what is under test."""
    policy = build.settings.precision.get("tf32")
    session = {
        "report": str(scratch / "pytest.xml"),
        "emulated": place.venue is Venue.EMULATED,
        "simulated": place.venue is Venue.SIMULATED,
        "launcher": place.launcher,
        "chip": place.chip,
        "excluded": fitness.kernels_lacking(build.backend, manifest, place.chip),
        "tf32": [build.backend.runtime.torch_device, policy] if policy else None,
    }
    return {"ARCHMATRIX_ARTIFACT": str(folder), "ARCHMATRIX_TEST_SESSION": files.to_json(session)}


def preloaded(manifest: Manifest) -> list[str]:
    """Return the libraries for LD_PRELOAD.

    A sanitizer's library must be loaded before any other, and it must find the C++ library to wrap
    exceptions.
    """
    sanitizers = [name for name in manifest["needs"] if _SANITIZER.match(name)]
    if sanitizers and manifests.is_native(manifest):
        return [*sanitizers, "libstdc++.so.6"]
    return []


def _library_folders(subject: Subject, place: Place, home: Path | None) -> list[str]:
    """Return the folders of the artifact's vendor libraries, and warn of any that is absent."""
    build = subject.build
    manifest = subject.manifest
    if manifest.get("machine") != os.uname().machine:
        return []
    on_device = place.venue is Venue.HARDWARE
    fetched = real_libraries.fetch(subject.matrix, build, manifest) if on_device else []
    from_pip = libraries.pip_folders([str(environments.site_packages(home))]) if home else []
    found = libraries.runtime_folders(build.backend, manifest["needs"], [*from_pip, *fetched])
    missing = [name for name, folder in found.items() if not folder]
    if on_device and missing:
        # Only a warning, as the tests may bring them, with PyTorch or through a launcher.
        advice = fitness.how_to_get(build.backend, manifest, missing)
        console.notice(f"warning: {build.id}: this machine lacks {', '.join(missing)}: {advice}.")
    folders = [folder for folder in found.values() if folder]
    return list(dict.fromkeys([*fetched, *folders]))
