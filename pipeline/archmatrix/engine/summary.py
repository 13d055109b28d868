"""The table that closes a run, after failures too."""

from __future__ import annotations

from collections.abc import Sequence

from archmatrix.engine.layout import Layout
from archmatrix.engine.workspace import Outcome
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import console, files


def show(layout: Layout, outcomes: Sequence[Outcome]) -> None:
    rows, notes = [], []
    for build, status, seconds, manifest, error in outcomes:
        if error:
            console.notice(f"\n{build.id}: {error}")
        if not build.listed:
            notes.append(f"{build.id}: not in the matrix")
        row = [build.id, build.backend.name, status, "", "", "", f"{seconds:.1f} s", ""]
        if manifest:
            toolchain, kernels = manifest["toolchain"], manifest["kernels"]
            total = len({*kernels, *(entry["kernel"] for entry in manifest["excluded"])})
            row[3:6] = (
                f"{toolchain['name']} {toolchain['version'] or ''}",
                f"{len(kernels)} of {total}" if total else "",
                manifest["audit"],
            )
            row[7] = files.shown(layout.artifacts / build.id)
            if runtime := build.backend.runtime.requirement(toolchain["version"]):
                notes.append(f"{build.id}: needs {runtime}")
            notes += [f"{build.id}: {entry['kernel']} is left out: {entry['reason']}" for entry in manifest["excluded"]]
            notes += [f"{build.id}: unverified: {reason}" for reason in manifest["unverified"]]
            notes += [f"{build.id}: budget not checked: {why}" for why in manifest.get("unchecked_budgets", ())]
        rows.append(row)
    header = ["build", "backend", "result", "toolchain", "kernels", "audit", "time", "artifact"]
    console.say("\n".join(["", console.table(header, rows), *notes]))


def raise_failures(outcomes: Sequence[Outcome]) -> None:
    """Raise if any build failed, with exit code 3 only where this machine was the sole obstacle."""
    if errors := {outcome.build.id: outcome.error for outcome in outcomes if outcome.error}:
        worst = min(errors.values(), key=lambda error: error.exit_code)
        failure = (MachineError if worst.exit_code == 3 else BuildError)(f"failed to build {', '.join(errors)}")
        failure.exit_code = worst.exit_code
        raise failure
