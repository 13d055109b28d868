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

from archmatrix.drivers.cmake import ctest_listing
from archmatrix.simulator.guest import NAME as GUEST
from archmatrix.simulator.guest import findings
from archmatrix.system import console, files, foreground, process, secrets
from archmatrix.testing import verdicts
from archmatrix.testing.cases import Case, read_junit
from archmatrix.toolchain import build_tools

_NO_TESTS_COLLECTED = 5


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
    findings: Path | None = None
    """In the simulator, the folder with a file of its findings for each test."""
    stopped_early: bool = False
    """Set once a suite has ended before all its tests had run."""

    def _launched(self, command: Sequence[str]) -> list[str]:
        """Return the command behind the launcher, where that can start it."""
        if self.native or files.within(os.path.normpath(self.root / command[0]), self.artifact):
            return [*self.launcher, *command]
        return list(command)

    def _recording(self, name: str) -> dict[str, str]:
        """Return the variables under which the simulator records one test's findings."""
        return {findings.VARIABLE: str(self._file_for(name))} if self.findings else {}

    def _file_for(self, name: str) -> Path:
        assert self.findings
        return self.findings / files.digest(secrets.redacted(name))[:16]

    def _judged(self, case: Case) -> Case:
        return verdicts.with_findings(case, self._file_for(case.name)) if self.findings else case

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
        cases = read_junit(report, suite)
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

    def _adapted(self, test: ctest_listing.Test) -> ctest_listing.Test:
        """Return a test of CTest's as it is to run here."""
        properties = dict(test.properties)
        for name, value in self._recording(test.name).items():
            properties["ENVIRONMENT"] = [*properties.get("ENVIRONMENT", ()), f"{name}={value}"]
        if self.findings:
            properties.pop("TIMEOUT", None)  # it was set for a GPU, and the simulator has its own
            properties.setdefault("SKIP_RETURN_CODE", findings.NOT_SIMULATED_STATUS)
        return test._replace(command=self._launched(test.command), properties=properties)

    def ctest(self, tree: Path, devices: int) -> list[Case]:
        has_tests = ctest_listing.prepare(
            self.artifact, self.root, self.python, tree, self.scratch, self._adapted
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
        return [self._judged(case) for case in self._reported("ctest", command, env, self.scratch)]

    def pytest(self, arguments: Sequence[str], preload: Sequence[str]) -> list[Case]:
        env = {**self.env, **self._recording("pytest")}
        report = self.scratch / "pytest.xml"
        options = [f"--junitxml={report}"]
        if self.findings:
            options += ["-p", f"{GUEST}.plugin"]
        if preload:
            env["LD_PRELOAD"] = " ".join([*preload, env.get("LD_PRELOAD", "")]).strip()
            # A sanitizer ends the process, and a captured report would go with it.
            options.append("--capture=sys")
        command = self._launched([self.python, *self.start_pytest, *options, *arguments])
        cases = self._reported("pytest", command, env, self.root)
        return verdicts.with_end_of_pytest(cases, self.findings) if self.findings else cases

    def command(self, words: Sequence[str]) -> Case:
        """Run a command of `test.run` as one case."""
        program, *arguments = words
        name = shlex.join([os.path.basename(program), *arguments])
        started = time.monotonic()
        env = {**self.env, **self._recording(name)}
        if self.findings:
            self._file_for(name).write_text("")  # an earlier command may have had the same name
        result = self._run(name, self._launched(words), env, self.root)
        seconds = time.monotonic() - started
        name = secrets.redacted(name)
        if result.code == 0:
            return self._judged(Case(name=name, suite="run", outcome="passed", seconds=seconds))
        message = f"it {result.describe()}"
        if result.code is None and " " in program:
            message += ". Give each argument as an item of a list"
        failed = Case(name=name, suite="run", outcome="failed", seconds=seconds, message=message)
        return self._judged(failed)


def _exit_fault(suite: str, result: process.Result) -> str | None:
    if result.code == 0:
        return None
    if suite == "pytest" and result.code == _NO_TESTS_COLLECTED:
        return "selected no test"
    return result.describe()
