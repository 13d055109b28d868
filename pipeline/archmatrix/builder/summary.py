"""The table that closes a run, after failures too."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from archmatrix import notes
from archmatrix.engine.diagnostics import WARNINGS_IN_FULL
from archmatrix.engine.layout import Layout
from archmatrix.engine.workspace import Outcome
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import console, files

_COLUMNS = ["build", "backend", "result", "toolchain", "kernels", "audit", "time", "artifact"]


def show(layout: Layout, outcomes: Sequence[Outcome]) -> None:
    lines = []
    for outcome in outcomes:
        build = outcome.build
        if outcome.error:
            console.notice(f"\n{build.id}: {outcome.error}")
        if not build.listed:
            lines.append(f"{build.id}: not in the matrix")
        if outcome.manifest:
            for note in notes.about(outcome.manifest, build.backend):
                lines.append(f"{build.id}: {note}")
    table = console.table(_COLUMNS, [_row(layout, outcome) for outcome in outcomes])
    console.say("\n".join(["", table, *lines, *_compiler_warnings(outcomes)]))


def _row(layout: Layout, outcome: Outcome) -> list[str]:
    build = outcome.build
    cells = {
        "build": build.id,
        "backend": build.backend.name,
        "result": outcome.status,
        "time": f"{outcome.seconds:.1f} s",
    }
    if manifest := outcome.manifest:
        toolchain = manifest["toolchain"]
        cells["toolchain"] = f"{toolchain['name']} {toolchain['version'] or ''}"
        excluded = [entry["kernel"] for entry in manifest["excluded"]]
        if total := len({*manifest["kernels"], *excluded}):
            cells["kernels"] = f"{len(manifest['kernels'])} of {total}"
        cells["audit"] = notes.audit_in_words(manifest)
        cells["artifact"] = files.shown(layout.artifacts / build.id)
    return [cells.get(column, "") for column in _COLUMNS]


def _compiler_warnings(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the lines that show all builds' warnings. One that several share stands once."""
    texts: dict[str, str] = {}
    builds: dict[str, list[str]] = {}
    for outcome in outcomes:
        if not outcome.manifest:
            continue
        for text in outcome.manifest["compiler_warnings"]:
            first_line = text.partition("\n")[0]
            texts.setdefault(first_line, text)
            builds.setdefault(first_line, []).append(outcome.build.id)
    if not texts:
        return []
    lines = ["", f"{notes.counted(len(texts), 'warning')} from the compilers and the linker:"]
    for first_line in list(texts)[:WARNINGS_IN_FULL]:
        lines.append(", ".join(builds[first_line]) + ":")
        lines.append(textwrap.indent(texts[first_line], "    "))
    others = len(texts) - WARNINGS_IN_FULL
    if others > 0:
        lines.append(f"The other {others} are under compiler_warnings in the manifests.")
    return lines


def raise_failures(outcomes: Sequence[Outcome]) -> None:
    """Raise if any build failed, with exit code 3 only where this machine was the sole obstacle."""
    errors = {outcome.build.id: outcome.error for outcome in outcomes if outcome.error}
    if not errors:
        return
    exit_code = min(error.exit_code for error in errors.values())
    kind = MachineError if exit_code == MachineError.exit_code else BuildError
    failure = kind(f"failed to build {', '.join(errors)}")
    failure.exit_code = exit_code
    raise failure
