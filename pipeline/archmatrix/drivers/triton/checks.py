"""Reads back the binaries that Triton made, and compares them with their chips and budgets."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import judge, read
from archmatrix.audit.code import Function
from archmatrix.audit.faults import fail
from archmatrix.engine.artifact.result import OVER_BUDGET, AuditResult, function_entry
from archmatrix.matrix.units import Unit
from archmatrix.model.spec import Backend


@dataclass(frozen=True, kw_only=True)
class Specialisation:
    """One binary that Triton made, for one set of types, constants and options."""

    kernel: str
    chip: str
    path: str
    """In the artifact."""
    about: str
    shared_bytes: int
    """Triton asks for this at the launch, so the binary does not hold it."""
    spills: int | None
    """None where the binary says."""

    def complete(self, function: Function) -> Function:
        """Return a function of its binary, with the figures that the binary does not hold."""
        spills = function.spills if self.spills is None else self.spills
        return dataclasses.replace(
            function, shared_bytes=self.shared_bytes, dynamic_shared=False, spills=spills
        )


def check(
    backend: Backend,
    kernels: list[Unit],
    specialisations: list[Specialisation],
    artifact: Path,
    result: AuditResult,
) -> None:
    budgets = {unit.name: unit.budget for unit in kernels}
    wrong_chips = []
    excesses: list[str] = []
    for each in specialisations:
        binaries = read.read(artifact / each.path, each.path)
        unread = [reason for binary in binaries for reason in binary.unread]
        result.unverified += unread
        functions = [each.complete(function) for function in read.functions(binaries)]
        forms = [function.target for function in functions]
        if not unread and not backend.scheme.best_rank(forms, each.chip):
            found = ", ".join(forms) or "no code"
            wrong_chips.append(f"{each.path}: asked for {each.chip}, found {found}")
        for function in functions:
            described = dataclasses.replace(function, name=each.about)
            excesses += judge.over_budget(each.kernel, described, budgets[each.kernel])
            entry = function_entry(function, each.kernel)
            entry["specialisation"] = each.about
            result.functions.append(entry)

    remedy = "This Triton does not know that chip. Name a later one under triton.version."
    result.fail(wrong_chips, remedy)
    fail(excesses, OVER_BUDGET)
    for chip in dict.fromkeys(each.chip for each in specialisations):
        if "shared_bytes" not in backend.chip_facts(chip):
            reason = f"the shared memory of {chip} is not known; give it under triton.chips"
            result.unverified.append(reason)
