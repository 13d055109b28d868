"""Reads back the binaries that Triton made, and holds them to their chips and budgets."""

from __future__ import annotations

from archmatrix.audit import judge, read
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult, fail, function_entry
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit
from archmatrix.toolchain.triton import chip_facts


def check(
    job: Job, kernels: list[Unit], compiled: Compiled, contents: Contents, result: AuditResult
) -> None:
    budgets, wrong, excesses = {unit.name: unit.budget for unit in kernels}, [], list[str]()
    for each in compiled.specialisations:
        binaries = read.read(contents.folder / each.path, each.path)
        result.unverified += [reason for binary in binaries for reason in binary.unread]
        functions = read.functions(binaries)
        forms = [function.target for function in functions]
        if not any(binary.unread for binary in binaries) and not job.backend.scheme.best_rank(
            forms, each.chip
        ):
            wrong.append(
                f"{each.path}: asked for {each.chip}, found {', '.join(forms) or 'no code'}"
            )
        for found in functions:
            # Triton asks for its shared memory at the launch, so the binary does not hold that.
            spills = found.spills if each.spills is None else each.spills
            function = found._replace(shared_bytes=each.shared_bytes, spills=spills)
            excesses += judge.over_budget(
                each.kernel, function._replace(name=each.about), budgets[each.kernel]
            )
            result.functions.append(
                {**function_entry(function, each.kernel), "specialisation": each.about}
            )
    result.fail(
        wrong, "This Triton does not know that chip. Name a later one under triton.version."
    )
    fail(excesses, "Lighten the kernel, or raise its budget in the matrix.")
    for chip in dict.fromkeys(each.chip for each in compiled.specialisations):
        if "shared_bytes" not in chip_facts(job.backend, chip):
            result.unverified.append(
                f"the shared memory of {chip} is not known; give it under triton.chips"
            )
