"""Proves a backend's floors by building with the oldest toolchains that they allow."""

from __future__ import annotations

from archmatrix.builder import summary
from archmatrix.builder.parallel import build_all
from archmatrix.drivers.base import Floor
from archmatrix.drivers.known import FLOORS
from archmatrix.engine.attempts import Attempt, Record, floor_area, floor_name
from archmatrix.engine.layout import Layout
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import Error, MachineError
from archmatrix.model.spec import Backend
from archmatrix.system import console
from archmatrix.toolchain.chosen import Toolchain


def prove(matrix: Matrix, backend: Backend, options: Options) -> list[Record]:
    """Try to prove each of a backend's floors. Each record's status is proved or unproved.

    Raises where a build fails, once all floors have been tried.
    """
    records = []
    errors = []
    for key in matrix.floors_to_prove(backend) or ["toolkit"]:
        attempt = Attempt(Layout(matrix.root), "floor", floor_name(backend.name, key), backend.name)
        try:
            with attempt.recording_failure():
                records.append(_prove_one(FLOORS[key](matrix, backend), options, attempt))
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return records


def _prove_one(floor: Floor, options: Options, attempt: Attempt) -> Record:
    wanted = floor.backend.floors.get(floor.key, "")
    oldest = floor.oldest_toolchain()
    workspace = Workspace(floor.matrix, options, area=floor_area(floor.key), toolchain=oldest)
    covered = []
    uncovered = {}
    for build in floor.builds:
        if reason := floor.obstacle(workspace, build, attempt.log):
            uncovered[build.id] = reason
        else:
            covered.append(build)
    attempt.record["floor"] = wanted
    attempt.record["toolchain"] = {"name": oldest.name, "version": oldest.version}
    attempt.record["covered"] = [build.id for build in covered]
    attempt.record["uncovered"] = [{"id": name, "reason": why} for name, why in uncovered.items()]

    outcomes = build_all(workspace, covered)
    if outcomes:
        summary.show(workspace.layout, outcomes)
    for name, reason in uncovered.items():
        console.say(f"{name}: not covered: {reason}")
    summary.raise_failures(outcomes)
    if not covered:
        message = f"the floor is not proved: {oldest} knows none of the targets"
        raise MachineError(message, "Raise the floor, or list a target that it knows.")

    if why_not := _shortfall(wanted, oldest, options):
        message = f"the floor is NOT proved: {why_not}. The oldest toolkit to be had is {oldest}"
        return attempt.finish("unproved", message)
    share = f"{len(covered)} of {len(floor.builds)} targets"
    return attempt.finish("proved", f"the floor {wanted} is proved with {oldest}, for {share}")


def _shortfall(wanted: str, oldest: Toolchain, options: Options) -> str | None:
    """Return why builds that passed do not prove the floor. Any patch of its own version does."""
    if options.configure_only:
        return "nothing was compiled"
    lowest = versions.lowest(wanted)
    if not lowest:
        return "floors.toolkit gives no oldest version"
    release = versions.major_and_minor(lowest)
    if not versions.meets(oldest.version, f"=={release}"):
        return f"no recipe or installed toolkit reaches {lowest}"
    return None
