"""What the audit of a build finds. A fault makes the artifact certainly wrong; anything less is a warning."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from archmatrix.audit.code import Function
from archmatrix.model.errors import BuildError
from archmatrix.runtime.manifest import FunctionEntry, InexactEntry, ModuleEntry, TorchEntry

_MOST_FAULTS = 20
_MOST_NAMES = 3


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
    host_level: str | None = None
    torch: TorchEntry | None = None
    module: ModuleEntry | None = None
    python_abi: str | None = None

    def fail(self, faults: Iterable[str], remedy: str) -> None:
        """Raise if there are faults and the audit is enforced."""
        if self.enforced:
            fail(faults, remedy)


def fail(faults: Iterable[str], remedy: str) -> None:
    """Raise BuildError if there are faults."""
    if shown := list(dict.fromkeys(faults)):
        more = [f"and {len(shown) - _MOST_FAULTS} more"] if len(shown) > _MOST_FAULTS else []
        raise BuildError(
            "the audit failed:" + "".join(f"\n    {line}" for line in shown[:_MOST_FAULTS] + more),
            remedy,
        )


def some(names: Iterable[str]) -> str:
    """Return the first few names, and how many others there are."""
    unique = list(dict.fromkeys(names))
    others = len(unique) - _MOST_NAMES
    return ", ".join(unique[:_MOST_NAMES]) + (f" and {others} more" if others > 0 else "")


def function_entry(function: Function, kernel: str | None) -> FunctionEntry:
    """Return a device function as the manifest lists it."""
    return {
        "name": function.name,
        "target": function.target,
        "registers": function.registers,
        "spills": function.spills,
        "shared_bytes": function.shared_bytes,
        "kernel": kernel,
    }
