"""Reads what the simulator has recorded of one test. native/core/findings.cpp writes it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

VARIABLE = "ARCHMATRIX_FINDINGS"
"""Names the file for the running test's findings."""
NOT_SIMULATED = "not simulated: "
"""Starts the message of a test that is skipped for this reason."""
NOT_SIMULATED_STATUS = 77
"""With which the simulator ends a program."""


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_simulated: str | None = None
    has_launched: bool = False


def read(path: Path) -> Findings:
    found = Findings()
    if not path.exists():
        return found
    for line in dict.fromkeys(path.read_text(errors="replace").split("\n")):
        kind, _, message = line.partition("\t")
        if kind == "not simulated":
            found.not_simulated = message
            break  # what follows may be only its consequence
        if kind == "fault":
            found.faults.append(message)
        elif kind == "warning":
            found.warnings.append(message)
        elif kind == "launch":
            found.has_launched = True
    return found
