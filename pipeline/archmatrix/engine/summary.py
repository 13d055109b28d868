"""The table that closes a run, after failures too."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from archmatrix.engine.diagnostics import WARNINGS_IN_FULL
from archmatrix.engine.layout import Layout
from archmatrix.engine.workspace import Outcome
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime import torch_builds
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files

_MOST_UNREACHED = 5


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
                audit_in_words(manifest),
            )
            row[7] = files.shown(layout.artifacts / build.id)
            if runtime := build.backend.runtime.requirement(manifests.toolkit(manifest)):
                notes.append(f"{build.id}: needs {runtime}")
            if "torch" in manifest:
                python = (
                    f" and the Python ABI {manifest['python_abi']}"
                    if "python_abi" in manifest
                    else ""
                )
                notes.append(f"{build.id}: needs {torch_builds.wanted(manifest['torch'])}{python}")
            notes += [
                f"{build.id}: {entry['kernel']} is left out: {entry['reason']}"
                for entry in manifest["excluded"]
            ]
            notes += [f"{build.id}: {text}" for text in _about_triton(manifest)]
            notes += [f"{build.id}: unverified: {reason}" for reason in manifest["unverified"]]
            notes += [
                f"{build.id}: budget not checked: {why}" for why in manifest["unchecked_budgets"]
            ]
            notes += [f"{build.id}: warning: {text}" for text in manifest["warnings"]]
            if "host_level" in manifest:
                notes.append(f"{build.id}: its host code needs {manifest['host_level']}")
        rows.append(row)
    header = ["build", "backend", "result", "toolchain", "kernels", "audit", "time", "artifact"]
    console.say("\n".join(["", console.table(header, rows), *notes, *_compiler_warnings(outcomes)]))


def _about_triton(manifest: Manifest) -> list[str]:
    if not (triton := manifest.get("triton")):
        return []
    count = sum("specialisation" in function for function in manifest["functions"])
    notes = [f"{count} Triton specialisation{'s' * (count > 1)} compiled and checked, not run"]
    notes += [
        f"does not fit {each['target']}: {each['specialisation']}: {each['reason']}"
        for each in triton["misfits"]
    ]
    if unreached := triton["unreached"]:
        more = (
            f", and {len(unreached) - _MOST_UNREACHED} more in the manifest"
            if unreached[_MOST_UNREACHED:]
            else ""
        )
        notes.append(f"imported and never reached: {', '.join(unreached[:_MOST_UNREACHED])}{more}")
    return notes


def _compiler_warnings(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the lines that show the warnings of all builds. One that several builds share stands once."""
    texts: dict[str, str] = {}
    builds: dict[str, list[str]] = {}
    for outcome in outcomes:
        for text in outcome.manifest["compiler_warnings"] if outcome.manifest else ():
            first = text.partition("\n")[0]
            texts.setdefault(first, text)
            builds.setdefault(first, []).append(outcome.build.id)
    if not texts:
        return []
    lines = ["", f"{len(texts)} warning{'s' * (len(texts) > 1)} from the compilers and the linker:"]
    for first in list(texts)[:WARNINGS_IN_FULL]:
        lines += [f"{', '.join(builds[first])}:", textwrap.indent(texts[first], "    ")]
    if len(texts) > WARNINGS_IN_FULL:
        lines.append(
            f"The other {len(texts) - WARNINGS_IN_FULL} are under compiler_warnings in the manifests."
        )
    return lines


def audit_in_words(manifest: Manifest) -> str:
    """Return the audit's verdict, with what takes away from it, such as `verified, PTX only`."""
    kinds = dict.fromkeys(entry["kind"] for entry in manifest["inexact_code"])
    others = len(manifest["warnings"]) - len(manifest["inexact_code"])
    return ", ".join(
        [
            manifest["audit"],
            *kinds,
            *([f"{others} warning{'s' * (others > 1)}"] if others > 0 else []),
        ]
    )


def raise_failures(outcomes: Sequence[Outcome]) -> None:
    """Raise if any build failed, with exit code 3 only where this machine was the sole obstacle."""
    if errors := {outcome.build.id: outcome.error for outcome in outcomes if outcome.error}:
        worst = min(errors.values(), key=lambda error: error.exit_code)
        failure = (MachineError if worst.exit_code == 3 else BuildError)(
            f"failed to build {', '.join(errors)}"
        )
        failure.exit_code = worst.exit_code
        raise failure
