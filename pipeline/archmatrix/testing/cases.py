"""One test's result, and how a list of them is read from a JUnit report."""

from __future__ import annotations

import ast
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from archmatrix.engine.attempts import CaseEntry
from archmatrix.simulator.guest.findings import NOT_SIMULATED
from archmatrix.system import secrets

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    suite: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    kernel: str | None = None

    @property
    def is_not_simulated(self) -> bool:
        return self.outcome == "skipped" and self.message.startswith(NOT_SIMULATED)

    def as_entry(self) -> CaseEntry:
        return CaseEntry(
            name=self.name,
            suite=self.suite,
            outcome=self.outcome,
            seconds=self.seconds,
            message=self.message,
            kernel=self.kernel,
        )


def read_junit(path: Path, suite: str) -> list[Case]:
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
            if message == "collection skipped" and NOT_SIMULATED in (child.text or ""):
                message = ast.literal_eval(child.text or "")[2]  # its file, its line and its reason
            if is_disabled or child.tag == "skipped":
                return "skipped", message
            return "failed", message
    if is_disabled:
        return "skipped", ""
    return "passed", ""
