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
    rows = [
        *python_requirements.against_installed(
            python_requirements.of(matrix, backend, args.extras)
        ),
        *_floors(matrix, backend),
    ]
    cells = [[need, found, "ok" if met else "NOT MET"] for need, found, met in rows]
    table = console.table([f"{backend.name} needs", "found", ""], cells)
    console.say(
        table if rows else f"The matrix gives {backend.name} no requirements and no floors."
    )
    if unmet := [need for need, _, met in rows if not met]:
        raise MachineError(
            f"not met: {', '.join(unmet)}",
            f"`archmatrix requirements --backend {backend.name}` prints the packages for pip; "
            "`archmatrix toolchain install` fetches a toolkit.",
        )


def _explain_choice(artifacts: Path, target: str | None) -> None:
    choice = choose(artifacts, target)
    artifact = choice.artifact
    console.say(
        f"{artifact.manifest['id']} would be loaded, for {artifact.target}, from {artifact.path}"
    )
    for name, reason in choice.refused.items():
        console.say(f"  not {name}: {reason}")
    if choice.fallback:
        console.notice(f"warning: {choice.fallback}")


def _floors(matrix: Matrix, backend: Backend) -> list[tuple[str, str, bool]]:
    entry = survey(matrix, [backend])[backend.name]
    toolchain = entry["toolchain"] or {"version": None}
    found = {
        "toolkit": (toolchain["version"], toolchain.get("compiler")),
        "driver": (entry["driver"], None),
        "cmake": (build_tools.cmake_version(), build_tools.cmake()),
    }
    rows = []
    for name, floor in pick(backend.floors, tuple(found)).items():
        version, place = found[name]
        met = versions.meets(version, floor) or (
            name == "driver" and not version
        )  # it binds only where there is one
        rows.append(
            (
                f"{name}{versions.spell(floor)}",
                f"{version or 'none'}{f' at {place}' if place else ''}",
                met,
            )
        )
    return rows
