"""Holds every binary of a build to `floors.glibc`."""

from __future__ import annotations

from archmatrix.audit import symbols
from archmatrix.audit.faults import fail, some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.job import Job
from archmatrix.model import manylinux, symbol_versions
from archmatrix.toolchain import glibc


def check(job: Job, contents: Contents) -> None:
    """Fail for a binary that needs a newer C or C++ library than machines with the floor's glibc have."""
    if not (floor := glibc.floor(job.backend)):
        return
    faults = []
    for name, binary in contents.linked():
        needed = (
            version
            for library, version in symbols.versions_needed(binary)
            if library in manylinux.LIBRARIES
        )
        newer = sorted(
            version
            for version in needed
            if not symbol_versions.is_allowed(version, binary.machine, floor)
        )
        if newer:
            faults.append(f"{name} needs {some(newer)}, which floors.glibc {floor} does not allow")
    remedy = "Something in it was built on a newer system. Build that under 'dependencies', or raise the floor."
    if not job.toolchain.glibc_flags.link:
        remedy = "This compiler is the system's, or one that you named. Let archmatrix fetch one, or raise the floor."
    fail(faults, remedy)
