"""A build's twin: the same sources, compiler and flags, built again for the simulator.

Its binaries also hold portable code with line numbers, and take the vendor's runtime from a shared
library, which can be replaced. It lies in a folder of its own, so nothing that is shipped changes.
"""

from __future__ import annotations

import dataclasses

from archmatrix.builder.parallel import build_all
from archmatrix.engine.layout import TWIN_AREA
from archmatrix.model.errors import BuildError
from archmatrix.system import console
from archmatrix.testing.subject import Subject, subject_for

_NOT_AUDITED = {"audit": "none"}


def of(subject: Subject) -> Subject:
    """Return the twin, building it where it is missing or stale."""
    options = dataclasses.replace(subject.workspace.options, no_configure=False, quiet=True)
    workspace = dataclasses.replace(subject.workspace, options=options, area=TWIN_AREA)
    build = subject.build.with_layer(_NOT_AUDITED)
    version = subject.manifest["toolchain"]["version"]
    if version:  # the artifact may come from a machine that chose another compiler than this would
        backend = build.backend.changed({"floors": {"toolkit": f"=={version}"}})
        build = dataclasses.replace(build, backend=backend)
    if workspace.must_build(workspace.adjusted(build), needs_tree=True):
        console.say(f"{build.id}: building its twin for the simulator")
    (outcome,) = build_all(workspace, [build])
    if not outcome.manifest:
        raise BuildError(f"its twin for the simulator could not be built: {outcome.error}")
    return subject_for(workspace, build, outcome.manifest)
