"""Runs CTest, pytest and `test.run` commands, and reads their results as one list of cases."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from archmatrix.drivers.cmake import ctest_listing
from archmatrix.engine.attempts import CaseEntry
from archmatrix.system import console, files, process, secrets
from archmatrix.toolchain import build_tools

_NO_TESTS_COLLECTED = 5


Outcome = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    name: str
    suite: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    kernel: str | None = None

    def as_entry(self) -> CaseEntry:
        name, suite, outcome, seconds, message, kernel = self
        return CaseEntry(
            name=name, suite=suite, outcome=outcome, seconds=seconds, message=message, kernel=kernel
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
    """False for another machine's code. Its launcher can't start this machine's Python, CMake or shell."""
    start_pytest: Sequence[str] = ("-m", "pytest")
    """The arguments with which `python` runs it."""
    stopped_early: bool = False
    """Set once a suite has ended before all its tests had run."""

    def _launched(self, command: Sequence[str]) -> list[str]:
        applies = self.native or files.within(
            os.path.normpath(self.root / command[0]), self.artifact
        )
        return [*(self.launcher if applies else ()), *command]

    def _run(
        self, suite: str, command: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> process.Result:
        with console.folded(suite):
            console.say(f"$ {shlex.join(command)}")
            if sys.stdout.isatty() and not secrets.variables():
                return process.run(command, env=env, cwd=cwd, attached=True)
            if sys.stdout.isatty():
                env = {"PY_COLORS": "1", "COLUMNS": str(shutil.get_terminal_size().columns), **env}
            return process.run(
                command, env=env, cwd=cwd, echo=lambda text: console.say(text, end="")
            )

    def _reported(
        self, suite: str, command: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> list[Case]:
        """Run a suite and return the cases in its JUnit report.

        A run that crashes, as under a sanitizer, or that stops before its end, fails whatever its report says.
        """
        result = self._run(suite, command, env, cwd)
        report = self.scratch / f"{suite}.xml"
        cases = _read_junit(report, suite)
        stopped = (
            files.read_text(report.with_suffix(".stopped"))
            if report.exists()
            else "ended without a report"
        )
        self.stopped_early |= bool(stopped)
        if (result.code != 0 or stopped) and not any(case.outcome == "failed" for case in cases):
            nothing = suite == "pytest" and result.code == _NO_TESTS_COLLECTED
            ending = (
                "selected no test"
                if nothing
                else result.describe()
                if result.code != 0
                else stopped
            )
            cases.append(Case(suite, suite, "failed", message=f"{suite} {ending}"))
        return cases

    def ctest(self, tree: Path, devices: int) -> list[Case]:
        if not ctest_listing.prepare(
            self.artifact, self.root, self.python, tree, self.scratch, self._launched
        ):
            return []
        command = [
            build_tools.cmake("ctest"),
            "--output-on-failure",
            "--output-junit",
            str(self.scratch / "ctest.xml"),
        ]
        command += ctest_listing.resource_options(self.artifact, self.scratch, devices)
        env = dict(self.env)
        if (
            self.artifact / ctest_listing.FROM_TREE
        ).exists():  # to a library opened by a link there, $ORIGIN is not lib/
            env["LD_LIBRARY_PATH"] = os.pathsep.join(
                filter(None, [f"{self.artifact}/lib", env.get("LD_LIBRARY_PATH")])
            )
        return self._reported("ctest", command, env, self.scratch)

    def pytest(self, arguments: Sequence[str], preload: Sequence[str]) -> list[Case]:
        env = dict(self.env)
        options = [f"--junitxml={self.scratch / 'pytest.xml'}"]
        if preload:
            env["LD_PRELOAD"] = " ".join([*preload, env.get("LD_PRELOAD", "")]).strip()
            options.append(
                "--capture=sys"
            )  # a sanitizer ends the process, and a captured report would go with it
        command = self._launched([self.python, *self.start_pytest, *options, *arguments])
        return self._reported("pytest", command, env, self.root)

    def command(self, words: Sequence[str]) -> Case:
        started, name = time.monotonic(), shlex.join([os.path.basename(words[0]), *words[1:]])
        result = self._run(name, self._launched(words), self.env, self.root)
        hint = (
            ". Give each argument as an item of a list"
            if result.code is None and " " in words[0]
            else ""
        )
        case = Case(secrets.redacted(name), "run", "passed", time.monotonic() - started)
        return (
            case
            if result.code == 0
            else case._replace(outcome="failed", message=f"it {result.describe()}{hint}")
        )


def _read_junit(path: Path, suite: str) -> list[Case]:
    try:
        elements = list(ElementTree.parse(path).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return []
    cases = []
    for element in elements:
        ending = next(
            (child for child in element if child.tag in ("failure", "error", "skipped")), None
        )
        outcome: Outcome = "passed" if ending is None else "failed"
        if element.get("status") == "disabled" or (ending is not None and ending.tag == "skipped"):
            outcome = "skipped"
        message = "" if ending is None else secrets.redacted(ending.get("message", ""))[:1000]
        kernels = [
            entry.get("value")
            for entry in element.iter("property")
            if entry.get("name") == "kernel"
        ]
        name = secrets.redacted(
            "::".join(dict.fromkeys(filter(None, (element.get("classname"), element.get("name")))))
        )
        cases += [
            Case(name, suite, outcome, float(element.get("time") or 0), message, kernel)
            for kernel in kernels or [None]
        ]
    return cases
