"""What a session's cases come to, given the simulator's findings where it has any."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.errors import BuildError
from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.simulator.guest import findings
from archmatrix.simulator.guest.findings import NOT_SIMULATED
from archmatrix.system import console
from archmatrix.testing.cases import Case
from archmatrix.testing.locations.base import Place

_LISTED = 10


@dataclass(frozen=True)
class Verdict:
    venue: Venue
    counts: str
    """Such as `5 passed and 1 skipped`."""
    about: str


def with_findings(case: Case, file: Path) -> Case:
    """Return a case with the outcome that the simulator's findings give it, if they give one."""
    found = findings.read(file)
    if found.faults:
        return dataclasses.replace(case, outcome="failed", message="\n".join(found.faults))
    if found.not_simulated:
        message = NOT_SIMULATED + found.not_simulated
        return dataclasses.replace(case, outcome="skipped", message=message)
    return case


def with_end_of_pytest(cases: list[Case], folder: Path) -> list[Case]:
    """Return pytest's cases, without a failure of its own that only the simulator has caused.

    It ends with an error if every module was skipped. And a library may end the process when CUDA
    gives it an error, as we do for what is not simulated.
    """
    if not cases or (cases[-1].name, cases[-1].outcome) != ("pytest", "failed"):
        return cases
    *tests, ending = cases
    if tests and all(case.outcome == "skipped" for case in tests):
        return tests if any(case.is_not_simulated for case in tests) else cases
    last = max(folder.glob("pytest-*"), key=lambda file: file.stat().st_mtime_ns, default=None)
    judged = with_findings(ending, last) if last else ending
    if judged.is_not_simulated:
        message = (
            f"{judged.message}. That ended pytest, and the results of its other tests are lost"
        )
        judged = dataclasses.replace(judged, message=message)
    return [*tests, judged]


def stray_faults(cases: Sequence[Case], folder: Path | None) -> list[Case]:
    """Return a failed case for faults that have failed no test, such as those of a conftest.py."""
    if not folder or any(case.outcome == "failed" for case in cases):
        return []
    faults = [fault for found in _all_in(folder) for fault in found.faults]
    if not faults:
        return []
    message = "\n".join(faults)
    return [Case(name="outside any test", suite="simulator", outcome="failed", message=message)]


def judge(build: Build, cases: Sequence[Case], place: Place, folder: Path | None) -> Verdict:
    """Return the verdict. Raises if a test failed, or if on a device none passed.

    `folder` has the simulator's findings.
    """
    found = _all_in(folder) if folder else []
    _show_warnings(build, [text for each in found for text in each.warnings])
    reasons = Counter(case.message for case in cases if case.is_not_simulated)
    for reason, count in reasons.most_common():
        console.say(f"{build.id}: {count} {reason}")
    _raise_failures(build, cases)

    outcomes = Counter(case.outcome for case in cases)
    left_out = reasons.total()
    middle = f", {left_out} not simulated" if left_out else ""
    counts = f"{outcomes['passed']} passed{middle} and {outcomes['skipped'] - left_out} skipped"
    has_shown_something = any(each.has_launched and not each.not_simulated for each in found)
    if folder and not (outcomes["passed"] and has_shown_something):
        return Verdict(Venue.NOT_SIMULATED, counts, "as no test both passed and launched a kernel")
    if not outcomes["passed"]:
        remedy = "Name some under test.pytest or test.run, or add CTest tests."
        if cases:
            remedy = "All were skipped."
        raise BuildError(f"no test ran for {build.id}", remedy)
    return Verdict(place.venue, counts, place.about)


def _all_in(folder: Path) -> list[findings.Findings]:
    return [findings.read(file) for file in sorted(folder.iterdir())]


def _show_warnings(build: Build, warnings: list[str]) -> None:
    """Show the first warning for each line."""
    by_line: dict[str, str] = {}
    for text in warnings:
        by_line.setdefault(text.partition(", in thread ")[0], text)
    for text in by_line.values():
        console.notice(f"warning: {build.id}: {text}")


def _raise_failures(build: Build, cases: Sequence[Case]) -> None:
    failed = [case for case in cases if case.outcome == "failed"]
    if not failed:
        return
    lines = [f"{len(failed)} of {len(cases)} tests failed for {build.id}:"]
    for case in failed[:_LISTED]:
        first_line = case.message.partition("\n")[0]
        lines.append(f"    {case.name}: {first_line}")
    raise BuildError("\n".join(lines))
