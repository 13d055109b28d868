"""Sees that the artifacts which a test or a wheel is about to use are of the present sources."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from archmatrix.engine import attempts
from archmatrix.engine.inputs import digest
from archmatrix.engine.inputs.record import SEARCH_VARIABLES
from archmatrix.engine.workspace import Workspace
from archmatrix.model import switches
from archmatrix.model.errors import BuildError, DamagedError
from archmatrix.plan.builds import Build
from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files

Rebuild = Callable[[list[Build]], object]


def ensure(workspace: Workspace, builds: Sequence[Build], rebuild: Rebuild) -> None:
    """Build those that are missing or stale. Under ARCHMATRIX_NO_BUILD, raise for them."""
    faults = {build.id: fault for build in builds if (fault := _artifact_fault(workspace, build))}
    if not switches.is_on("ARCHMATRIX_NO_BUILD"):
        if pending := [build for build in builds if build.id in faults or _needs_building_here(workspace, build)]:
            rebuild(pending)
    elif faults:
        remedy = f"Run {', '.join(f'build-{name}' for name in faults)} on these sources, and bring its artifact here."
        raise BuildError(f"{'; '.join(faults.values())}, and ARCHMATRIX_NO_BUILD is set", remedy)


def _artifact_fault(workspace: Workspace, build: Build) -> str | None:
    """Return why the artifact cannot be trusted, as far as any machine with the sources can tell."""
    folder = workspace.layout.artifacts / build.id
    if not (folder / manifests.NAME).exists():
        return f"{files.shown(folder)} is missing"
    try:
        manifest = manifests.read(folder)
        integrity.verify_files(folder, manifest["files"])
    except DamagedError as error:
        return str(error).partition("\n")[0]
    if not digest.matches(workspace.matrix, workspace.adjusted(build), manifest):
        return f"{files.shown(folder)} is stale: it does not match the present sources and settings"
    return None


def _needs_building_here(workspace: Workspace, build: Build) -> bool:
    """Return whether this machine knows of a reason that the sources don't show, such as other CXXFLAGS."""
    options, record = workspace.options, workspace.input_record(build)
    if options.clean or options.toolchain or options.build_dir or attempts.last_build_failed(workspace.layout, build):
        return True
    if not record:
        return bool(build.settings.test.get("coverage"))  # its counters land in the build tree
    # Losing the compiler is no reason to distrust what it built.
    return os.path.exists(record.compiler) and bool(record.why_stale(ignoring=SEARCH_VARIABLES))
