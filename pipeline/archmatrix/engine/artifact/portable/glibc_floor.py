"""Holds every binary of a build to `floors.glibc`."""

from __future__ import annotations

from archmatrix.audit import elf, symbols
from archmatrix.audit.faults import fail, some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.job import Job
from archmatrix.model import manylinux, symbol_versions
from archmatrix.toolchain import glibc

_BUILT_ELSEWHERE = (
    "Something in it was built on a newer system. "
    "Build that under 'dependencies', or raise the floor."
)
_NOT_OUR_COMPILER = (
    "This compiler is the system's, or one that you named. "
    "Let archmatrix fetch one, or raise the floor."
)


def check(job: Job, contents: Contents) -> None:
    """Fail for a binary that needs a newer C or C++ library than a machine at the floor has."""
    floor = glibc.floor(job.backend)
    if not floor:
        return
    faults = []
    for name, binary in contents.linked():
        newer = _versions_above(binary, floor)
        if newer:
            faults.append(f"{name} needs {some(newer)}, which floors.glibc {floor} does not allow")
    remedy = _BUILT_ELSEWHERE if job.toolchain.glibc_flags.link else _NOT_OUR_COMPILER
    fail(faults, remedy)


def _versions_above(binary: elf.Elf, floor: str) -> list[str]:
    """Return the symbol versions that a binary needs of the system, and that the floor lacks."""
    newer = []
    for library, version in symbols.versions_needed(binary):
        if library not in manylinux.LIBRARIES:
            continue
        if not symbol_versions.is_allowed(version, binary.machine, floor):
            newer.append(version)
    return sorted(newer)
