"""What the audit of a build finds.

A fault makes the artifact certainly wrong. Anything less is a warning.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from archmatrix.audit.code import Function
from archmatrix.audit.faults import fail
from archmatrix.runtime.manifest import DriverNeedEntry, FunctionEntry, InexactEntry

OVER_BUDGET = "Lighten the kernel, or raise its budget in the matrix."


@dataclass
class AuditResult:
    """What goes into the manifest, under the same names."""

    enforced: bool
    """False under `audit: none`."""
    unverified: list[str] = field(default_factory=list)
    unchecked_budgets: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    functions: list[FunctionEntry] = field(default_factory=list)
    code_forms: list[list[str]] = field(default_factory=list)
    inexact_code: list[InexactEntry] = field(default_factory=list)
    driver_need: DriverNeedEntry | None = None
    host_level: str | None = None
    python_abi: str | None = None

    def fail(self, faults: Iterable[str], remedy: str) -> None:
        """Raise if there are faults and the audit is enforced."""
        if self.enforced:
            fail(faults, remedy)


def function_entry(function: Function, kernel: str | None) -> FunctionEntry:
    """Return a device function as the manifest lists it."""
    return {
        "name": function.name,
        "target": function.target,
        "registers": function.registers,
        "spills": function.spills,
        "shared_bytes": function.shared_bytes,
        "dynamic_shared": function.dynamic_shared,
        "max_threads": function.max_threads,
        "limited_by": function.limited_by,
        "stack_bytes": function.stack_bytes,
        "calls_host": function.calls_host,
        "kernel": kernel,
    }
