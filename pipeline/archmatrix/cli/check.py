from __future__ import annotations

import argparse
from pathlib import Path

from archmatrix import python_requirements
from archmatrix.cli import shared
from archmatrix.cli.requirements import group_arguments
from archmatrix.machine import detected
from archmatrix.machine.survey import survey
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.data import pick
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.model.spec import Backend
from archmatrix.python_requirements import Finding
from archmatrix.runtime.choose import choose
from archmatrix.system import console
from archmatrix.toolchain import build_tools


def arguments(parser: argparse.ArgumentParser) -> None:
    group_arguments(parser)
    parser.add_argument(
        "--artifacts",
        type=Path,
        metavar="DIR",
        help="say which artifact `load` would take, and load none",
    )
    parser.add_argument(
        "--target", help="with --artifacts: for this target, in place of the detected devices"
    )


def run(args: argparse.Namespace) -> None:
    if args.artifacts:
        _explain_choice(args.artifacts, args.target)
        return
    if args.target:
        raise UsageError(
            "--target goes with --artifacts",
            "To check another platform's packages, give --backend.",
        )
    matrix = shared.matrix_of(args)
    backend = detected.one_backend(matrix, args.backend)
    wanted = python_requirements.of(matrix, backend, args.extras)
    findings = list(python_requirements.against_installed(wanted))
    findings += _compare_floors(matrix, backend)
    if not findings:
        console.say(f"The matrix gives {backend.name} no requirements and no floors.")
        return

    rows = []
    for finding in findings:
        verdict = "ok" if finding.is_met else "NOT MET"
        rows.append([finding.needed, finding.found, verdict])
    console.say(console.table([f"{backend.name} needs", "found", ""], rows))
    unmet = [finding.needed for finding in findings if not finding.is_met]
    if unmet:
        raise MachineError(
            "not met: " + ", ".join(unmet),
            f"`archmatrix requirements --backend {backend.name}` prints the packages for pip; "
            "`archmatrix toolchain install` fetches a toolkit.",
        )


def _explain_choice(artifacts: Path, target: str | None) -> None:
    choice = choose(artifacts, target)
    artifact = choice.artifact
    console.say(
        f"{artifact.manifest['id']} would be loaded, for {artifact.target}, from {artifact.path}"
    )
    if choice.no_device:
        console.say(f"  it would only open, not run: {choice.no_device}")
    for name, reason in choice.refused.items():
        console.say(f"  not {name}: {reason}")
    if choice.fallback:
        console.notice(f"warning: {choice.fallback}")


def _compare_floors(matrix: Matrix, backend: Backend) -> list[Finding]:
    entry = survey(matrix, [backend])[backend.name]
    toolchain = entry["toolchain"] or {}
    installed = {
        "toolkit": toolchain.get("version"),
        "driver": entry["driver"],
        "cmake": build_tools.cmake_version(),
    }
    places = {"toolkit": toolchain.get("compiler"), "cmake": build_tools.cmake()}

    findings = []
    for name, floor in pick(backend.floors, tuple(installed)).items():
        version = installed[name]
        is_met = versions.meets(version, floor)
        if name == "driver" and not version:
            is_met = True  # its floor binds only where there is one
        found = version or "none"
        if places.get(name):
            found += f" at {places[name]}"
        findings.append(Finding(needed=name + versions.spell(floor), found=found, is_met=is_met))
    return findings
