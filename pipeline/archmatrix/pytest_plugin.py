"""Hands a project's tests the artifact under test. It loads into every pytest run, so it imports little."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.artifact import Artifact
from archmatrix.runtime.precision import check_tf32


class ArtifactUnderTest(Artifact):
    def __init__(self, folder: Path, session: dict[str, Any]) -> None:
        manifest = manifests.read(folder)
        super().__init__(folder, manifest, manifest["targets"][0])
        self.emulated: bool = session.get("emulated", False)
        self.loadable = manifests.is_native(manifest)
        self.launcher: list[str] = [] if self.loadable else session.get("launcher", [])
        """What must come before one of the artifact's programs. Empty where pytest itself runs under the launcher."""

    def library(self, name: str) -> ctypes.CDLL:
        if not self.loadable:
            pytest.skip(f"this Python cannot load {self.manifest['machine']} code; run a program with artifact.run()")
        return super().library(name)

    def run(self, program: str, *arguments: str, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Run a program from the artifact's bin folder, with subprocess.run's options. It must exit with 0."""
        command: Sequence[str] = [*self.launcher, str(self.path / "bin" / program), *arguments]
        return subprocess.run(command, **{"check": True, **options})


def _session() -> dict[str, Any]:
    return dict(json.loads(os.environ.get("ARCHMATRIX_TEST_SESSION", "{}")))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kernel(name): tests this kernel; skipped where the artifact leaves it out")


@pytest.fixture(scope="session")
def artifact() -> ArtifactUnderTest:
    """Return the artifact of the running `test-<id>` session, or the folder that ARCHMATRIX_ARTIFACT names."""
    if not (folder := os.environ.get("ARCHMATRIX_ARTIFACT")):
        pytest.fail(
            "No artifact is under test. Run `nox -s test`, or set ARCHMATRIX_ARTIFACT=artifacts/<id>.", pytrace=False
        )
    return ArtifactUnderTest(Path(folder), _session())


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("kernel"):
        item.user_properties.append(("kernel", marker.args[0]))
        if reason := _session().get("excluded", {}).get(marker.args[0]):
            pytest.skip(f"{marker.args[0]} is left out: {reason}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if "torch" in sys.modules and (precision := _session().get("tf32")):
        check_tf32(*precision)
