"""Runs CTest, pytest and `test.run` commands, and reads their results as one list of cases."""

from __future__ import annotations

import dataclasses
import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from archmatrix.drivers.cmake import ctest_listing
from archmatrix.engine.attempts import CaseEntry
from archmatrix.system import console, files, foreground, process, secrets
from archmatrix.toolchain import build_tools

_NO_TESTS_COLLECTED = 5

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    suite: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    kernel: str | None = None

    def as_entry(self) -> CaseEntry:
        return CaseEntry(
            name=self.name,
            suite=self.suite,
            outcome=self.outcome,
            seconds=self.seconds,
            message=self.message,
            kernel=self.kernel,
        )


@dataclass
class Suites:
    root: Path
    artifact: Path
    scratch: Path
    env: Mapping[str, str]
    python: str
    launcher: Sequence[str]
    native: bool
    """False for another machine's code, whose launcher can't start our Python, CMake or shell."""
    start_pytest: Sequence[str] = ("-m", "pytest")
    """The arguments with which `python` runs it."""
    stopped_early: bool = False
    """Set once a suite has ended before all its tests had run."""

    def _launched(self, command: Sequence[str]) -> list[str]:
        """Return the command behind the launcher, where that can start it."""
        if self.native or files.within(os.path.normpath(self.root / command[0]), self.artifact):
            return [*self.launcher, *command]
        return list(command)

    def _run(
        self, suite: str, command: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> process.Result:
        with console.folded(suite):
            console.say(f"$ {shlex.join(command)}")
            if sys.stdout.isatty() and not secrets.variables():
                return foreground.run_attached(command, env=env, cwd=cwd)
            if sys.stdout.isatty():
                env = {"PY_COLORS": "1", "COLUMNS": str(shutil.get_terminal_size().columns), **env}
            return foreground.run_echoed(
                command, env=env, cwd=cwd, echo=lambda text: console.say(text, end="")
            )

    def _reported(
        self, suite: str, command: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> list[Case]:
        """Run a suite and return the cases in its JUnit report.

        A run that crashes, as under a sanitizer, or that stops before its end, fails whatever its
        report says.
        """
        result = self._run(suite, command, env, cwd)
        report = self.scratch / f"{suite}.xml"
        cases = _read_junit(report, suite)
        stopped = "ended without a report"
        if report.exists():
            stopped = files.read_text(report.with_suffix(".stopped"))
        if stopped:
            self.stopped_early = True
        fault = _exit_fault(suite, result) or stopped
        if fault and not any(case.outcome == "failed" for case in cases):
            message = f"{suite} {fault}"
            cases.append(Case(name=suite, suite=suite, outcome="failed", message=message))
        return cases

    def ctest(self, tree: Path, devices: int) -> list[Case]:
        has_tests = ctest_listing.prepare(
            self.artifact, self.root, self.python, tree, self.scratch, self._launched
        )
        if not has_tests:
            return []
        report = self.scratch / "ctest.xml"
        command = [build_tools.cmake("ctest"), "--output-on-failure", "--output-junit", str(report)]
        command += ctest_listing.resource_options(self.artifact, self.scratch, devices)
        env = dict(self.env)
        if (self.artifact / ctest_listing.FROM_TREE).exists():
            # To a library that is opened by a link there, $ORIGIN is not lib/.
            folders = [f"{self.artifact}/lib"]
            if env.get("LD_LIBRARY_PATH"):
                folders.append(env["LD_LIBRARY_PATH"])
            env["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
        return self._reported("ctest", command, env, self.scratch)

    def pytest(self, arguments: Sequence[str], preload: Sequence[str]) -> list[Case]:
        env = dict(self.env)
        report = self.scratch / "pytest.xml"
        options = [f"--junitxml={report}"]
        if preload:
            env["LD_PRELOAD"] = " ".join([*preload, env.get("LD_PRELOAD", "")]).strip()
            # A sanitizer ends the process, and a captured report would go with it.
            options.append("--capture=sys")
        command = self._launched([self.python, *self.start_pytest, *options, *arguments])
        return self._reported("pytest", command, env, self.root)

    def command(self, words: Sequence[str]) -> Case:
        """Run a command of `test.run` as one case."""
        program, *arguments = words
        name = shlex.join([os.path.basename(program), *arguments])
        started = time.monotonic()
        result = self._run(name, self._launched(words), self.env, self.root)
        seconds = time.monotonic() - started
        name = secrets.redacted(name)
        if result.code == 0:
            return Case(name=name, suite="run", outcome="passed", seconds=seconds)
        message = f"it {result.describe()}"
        if result.code is None and " " in program:
            message += ". Give each argument as an item of a list"
        return Case(name=name, suite="run", outcome="failed", seconds=seconds, message=message)


def _exit_fault(suite: str, result: process.Result) -> str | None:
    if result.code == 0:
        return None
    if suite == "pytest" and result.code == _NO_TESTS_COLLECTED:
        return "selected no test"
    return result.describe()


def _read_junit(path: Path, suite: str) -> list[Case]:
    try:
        report = ElementTree.parse(path)
    except (OSError, ElementTree.ParseError):
        return []
    cases = []
    for element in report.iter("testcase"):
        cases += _cases_of(element, suite)
    return cases


def _cases_of(element: ElementTree.Element, suite: str) -> list[Case]:
    """Return a case for each kernel that a test covers, or one case if it names none."""
    outcome, message = _outcome_of(element)
    names = dict.fromkeys([element.get("classname"), element.get("name")])
    full_name = "::".join(name for name in names if name)
    case = Case(
        name=secrets.redacted(full_name),
        suite=suite,
        outcome=outcome,
        seconds=float(element.get("time") or 0),
        message=message,
    )
    by_kernel = []
    for entry in element.iter("property"):
        if entry.get("name") == "kernel":
            by_kernel.append(dataclasses.replace(case, kernel=entry.get("value")))
    return by_kernel or [case]


def _outcome_of(element: ElementTree.Element) -> tuple[Outcome, str]:
    """Return how a test ended, and its message."""
    is_disabled = element.get("status") == "disabled"
    for child in element:
        if child.tag in ("failure", "error", "skipped"):
            message = secrets.redacted(child.get("message", ""))[:1000]
            if is_disabled or child.tag == "skipped":
                return "skipped", message
            return "failed", message
    if is_disabled:
        return "skipped", ""
    return "passed", ""
