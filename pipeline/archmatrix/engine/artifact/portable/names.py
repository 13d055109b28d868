"""Gives each library that another in the artifact needs a name that no other artifact has.

The loader answers a request for `libfoo.so` with any library of that name that the process has,
whoever brought it. So the request is changed to `libfoo-1a2b3c4d.so`, which is a link to the
artifact's own file. OpenMP's runtime keeps its name, as a process must have only one.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.portable import patch
from archmatrix.engine.job import Job
from archmatrix.runtime import openmp
from archmatrix.system import files
from archmatrix.toolchain import patchelf


def make_unique(job: Job, staging: Path, bundled: Collection[Path]) -> None:
    """Rename the requests. A library that was `bundled` also stops answering to its usual name."""
    libraries = patch.libraries_in(staging)
    wanted = {path.name for path in bundled}  # which a program alone may need
    for library in libraries:
        wanted.update(elf.needs_of(library))
    wanted = {name for name in wanted if not openmp.is_runtime(name)}
    held = []
    for path in sorted(staging.rglob("*")):
        if path.name in wanted and path.resolve() in libraries:
            held.append(path)
    if not held:
        return

    mark = mark_of(job, libraries)
    renamed = {path.name: _with_mark(path.name, mark) for path in held}
    for path in held:
        path.with_name(renamed[path.name]).symlink_to(path.name)
    for path in patch.binaries_in(staging):
        options = []
        for name in elf.needs_of(path):
            if name in renamed:
                options += ["--replace-needed", name, renamed[name]]
        if path in bundled and path.name in renamed:
            options += ["--set-soname", renamed[path.name]]
        if options:
            patchelf.edit(path, *options)


def mark_of(job: Job, libraries: list[Path]) -> str:
    """Return one hash for all the libraries, as each one's behaviour depends on those it needs."""
    package = job.matrix.wheel.package if job.matrix.wheel else None
    owner = (job.matrix.name, package, job.build.id)
    fingerprints = [patch.fingerprint(path) for path in libraries]
    return files.digest(owner, fingerprints)[:8]


def _with_mark(name: str, mark: str) -> str:
    stem, _, version = name.partition(".so")
    return f"{stem}-{mark}.so{version}"
