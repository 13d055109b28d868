"""Gives each library that another in the artifact needs a name that no other artifact has.

The loader answers a request for `libfoo.so` with any library of that name that the process has, whoever brought it. So
the request is changed to `libfoo-1a2b3c4d.so`, which is a link to the artifact's own file.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.portable import patch
from archmatrix.engine.job import Job
from archmatrix.system import files


def make_unique(job: Job, staging: Path, bundled: Collection[Path]) -> None:
    """Rename the requests. A library that was `bundled` also stops answering to its usual name."""
    libraries = patch.libraries_in(staging)
    wanted = {name for library in libraries for name in elf.needs_of(library)}
    wanted.update(path.name for path in bundled)  # which a program alone may need
    held = [
        path
        for path in sorted(staging.rglob("*"))
        if path.name in wanted and path.resolve() in libraries
    ]
    if not held:
        return
    # A library's behaviour depends on all that it needs, so one hash covers them all.
    package = job.matrix.wheel.package if job.matrix.wheel else None
    owner = (job.matrix.name, package, job.build.id)
    mark = files.digest(owner, [patch.fingerprint(path) for path in libraries])[:8]
    renamed = {path.name: f"-{mark}.so".join(path.name.partition(".so")[::2]) for path in held}
    for path in held:
        path.with_name(renamed[path.name]).symlink_to(path.name)
    for path in patch.binaries_in(staging):
        names = elf.needs_of(path)
        changes = [
            word
            for name in names
            if name in renamed
            for word in ("--replace-needed", name, renamed[name])
        ]
        changes += ["--set-soname", renamed[path.name]] if path in bundled else []
        if changes:
            patch.edit(job, path, *changes)
