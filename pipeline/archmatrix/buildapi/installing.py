"""Builds the wheel that an installer asks for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from archmatrix import locking
from archmatrix.buildapi import choice, destination
from archmatrix.buildapi.request import Request
from archmatrix.cli import shared
from archmatrix.engine import again
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.plan.builds import Build
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import console, files
from archmatrix.toolchain.solver import Solver
from archmatrix.wheel import pack, package, summary

_AREA = "_install"
"""An install's builds differ from those of the sessions, and must not take their place."""


def wheel(request: Request, scratch: Path) -> Path:
    torch = destination.enter(request)
    builds = choice.for_wheel(request, torch)
    workspace = Workspace(
        _with_lock_if_it_fits(request.matrix, builds), request.options, area=_AREA
    )
    announce(builds, torch)

    def pack_once() -> list[pack.Wheel]:
        files.remove(scratch)  # of an earlier round
        plain = package.build(workspace, scratch, lambda: request.hooks.pack("wheel", scratch))
        if torch:
            destination.check_it_stays(torch, plain.folder)
        rebuild = shared.build_and_report
        return pack.with_builds(workspace, plain, builds, rebuild, scratch, for_release=False)

    wheels = again.until_settled(pack_once)
    if len(wheels) > 1:
        machines = " and ".join(each.share.machine for each in wheels)
        message = f"these targets are for {machines}, and a wheel is for one kind of machine"
        raise UsageError(message, "Name fewer with -C targets.")
    summary.show(wheels[0])
    return wheels[0].path


def _with_lock_if_it_fits(matrix: Matrix, builds: Sequence[Build]) -> Matrix:
    """Return the matrix to build. Whoever installs a package can't be asked to update its lock."""
    lock = Solver.for_matrix(matrix).lock
    if not lock or locking.covers(matrix, lock, builds):
        return matrix
    console.announce(f"{lock.file} is not used: it lacks what this machine's builds need.")
    return dataclasses.replace(matrix, ignores_lock=True)


def announce(builds: Sequence[Build], torch: Torch | None) -> None:
    """Say what is about to be built."""
    names = ", ".join(build.id for build in builds)
    console.announce(f"Building {names} for {torch}." if torch else f"Building {names}.")
