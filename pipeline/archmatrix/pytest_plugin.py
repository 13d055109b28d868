"""Hands a project's tests the artifact under test.

It loads into every pytest run, so it imports little. `test-wheel` copies it into the wheel's
environment, where its imports are redirected to the wheel's loader.
"""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from archmatrix.model.errors import Error
from archmatrix.runtime import IN_A_WHEEL
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.artifact import Artifact
from archmatrix.runtime.precision import check_tf32


class ArtifactUnderTest(Artifact):
    def __init__(self, folder: Path, session: dict[str, Any]) -> None:
        manifest = manifests.read(folder)
        super().__init__(folder, manifest, manifest["targets"][0], device=session.get("chip"))
        self.emulated: bool = session.get("emulated", False)
        self.simulated: bool = session.get("simulated", False)
        self.loadable = manifests.is_native(manifest)
        self.launcher: list[str] = [] if self.loadable else session.get("launcher", [])
        """What must come before one of the artifact's programs.

        Empty where pytest itself runs under the launcher.
        """

    def library(self, name: str) -> ctypes.CDLL:
        if not self.loadable:
            machine = self.manifest["machine"]
            pytest.skip(
                f"this Python cannot load {machine} code; run a program with artifact.run()"
            )
        return super().library(name)

    def run(
        self, program: str, *arguments: str, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Run a program from the artifact's bin folder, with subprocess.run's options.

        It must exit with 0, unless `check=False` is among them.
        """
        if not (self.path / "bin").exists() and "_kernels" in self.path.parts:
            pytest.skip("a wheel carries no programs")
        command: Sequence[str] = [*self.launcher, str(self.path / "bin" / program), *arguments]
        check = options.pop("check", True)
        return subprocess.run(command, check=check, **options)


def _session() -> dict[str, Any]:
    """Return what the running test session says of itself. Empty outside of one."""
    return dict(json.loads(os.environ.get("ARCHMATRIX_TEST_SESSION", "{}")))


class _ModuleFinder(Loader):
    """Has `import` take the matrix's modules from the artifact under test."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        entry = manifests.module_named(self._artifact.manifest, name)
        if not entry or not entry["importable"]:
            return None
        return ModuleSpec(name, self, origin=str(self._artifact.path / entry["path"]))

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._artifact.import_module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing, as the artifact has run it."""


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    folder = os.environ.get("ARCHMATRIX_ARTIFACT")
    if not folder or IN_A_WHEEL:  # a wheel has its own modules, and those are under test
        return
    with suppress(Error):  # which the `artifact` fixture reports
        under_test = ArtifactUnderTest(Path(folder), _session())
        if under_test.manifest["modules"]:
            # First, so that a library left in the checkout by setup.py is not what is tested.
            sys.meta_path.insert(0, _ModuleFinder(under_test))
        by_path = [each for each in under_test.manifest["modules"] if not each["importable"]]
        if by_path and under_test.loadable:
            # Through a link, a library would look for those that it needs beside the link.
            under_test._open_all_but_modules()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "kernel(name): tests this kernel; skipped where the artifact leaves it out"
    )
    report = getattr(config.option, "xmlpath", None)
    # A test may itself run pytest, and so do xdist's workers.
    if report and report == _session().get("report") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Progress(Path(report).with_suffix(".stopped")))


@pytest.fixture(scope="session")
def artifact() -> ArtifactUnderTest:
    """Return the artifact of the running `test-<id>` session, or in ARCHMATRIX_ARTIFACT."""
    folder = os.environ.get("ARCHMATRIX_ARTIFACT")
    if not folder:
        pytest.fail(
            "No artifact is under test. "
            "Run `nox -s test`, or set ARCHMATRIX_ARTIFACT=artifacts/<id>.",
            pytrace=False,
        )
    under_test = ArtifactUnderTest(Path(folder), _session())
    if under_test.loadable:
        under_test._register_operators()
    return under_test


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    session = _session()
    if not session:
        return  # another project may have a marker of the same name
    for marker in item.iter_markers("kernel"):
        name = marker.args[0] if marker.args else marker.kwargs.get("name")
        if not isinstance(name, str):
            continue
        item.user_properties.append(("kernel", name))
        reason = session.get("excluded", {}).get(name)
        if reason:
            pytest.skip(f"{name} is left out: {reason}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if "torch" not in sys.modules:
        return
    precision = _session().get("tf32")
    if precision:
        check_tf32(*precision)


class _Progress:
    """Leaves a file beside the report of a run that stops before its end.

    pytest may not count that as a failure.
    """

    def __init__(self, note: Path) -> None:
        self._note = note
        self._finished = 0

    def pytest_runtest_logfinish(self) -> None:
        self._finished += 1

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        collected = session.testscollected
        if self._finished < collected:
            self._note.write_text(f"stopped after {self._finished} of {collected} tests")
