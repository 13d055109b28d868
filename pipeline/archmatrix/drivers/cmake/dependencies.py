"""CMake projects that are built and installed before the matrix's own."""

from __future__ import annotations

import dataclasses
import filecmp
import functools
import os
import shutil
from pathlib import Path

from archmatrix.drivers.cmake import rounds
from archmatrix.drivers.cmake.configuration import Project
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import Job
from archmatrix.matrix.settings import Settings
from archmatrix.system import console, files, signatures
from archmatrix.system.locks import locked

# Each has a prefix of its own, so a library must record where it found those of the dependencies before it.
_DEFAULTS = {"cmake": {"variables": {"CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON"}}}


def install_all(job: Job) -> tuple[list[Path], Compiled]:
    """Build and install each dependency. Returns their prefixes, and what went into them."""
    prefixes: list[Path] = []
    result = Compiled()
    shared: list[Path] = []
    # The project can't be configured without them, so they are compiled even where it won't be.
    job = dataclasses.replace(job, options=dataclasses.replace(job.options, configure_only=False))
    for name, dependency in project_files.dependencies(job.matrix, job.backend).items():
        per_target = dependency.per_target
        scope = (
            job.build.id
            if per_target
            else f"_{job.backend.name}-{files.digest(job.toolchain.programs)[:8]}"
        )
        home = job.layout.private("dependencies", scope) / name
        source, prefix = (job.matrix.root / dependency.source).resolve(), home / "prefix"
        before = list(prefixes if per_target else shared)
        project = Project(
            f" {name}",
            source,
            home / "tree",
            Settings.of(_DEFAULTS, dependency.layer),
            prefix,
            before,
            per_target,
        )
        waiting = f"{job.build.id}: waiting for another build of the dependency {name}"
        with (
            locked(home / "lock", functools.partial(console.notice, waiting)),
            rounds.built(job, project) as (tree, compiled),
        ):
            _mirror(tree.install(), prefix)
            compiled.inputs |= signatures.take(prefix.rglob("*"))
            result.add(compiled)
        prefixes.append(prefix)
        shared += [] if per_target else [prefix]
    return prefixes, result


def _mirror(staged: Path, prefix: Path) -> None:
    """Make the prefix a copy of what was staged.

    A file that is the same keeps its date, and one that differs gets today's, whatever its source's is.
    """
    wanted = {
        path.relative_to(staged)
        for path in staged.rglob("*")
        if path.is_symlink() or path.is_file()
    }
    for path in [path for path in prefix.rglob("*") if path.is_symlink() or path.is_file()]:
        if path.relative_to(prefix) not in wanted:
            path.unlink()
    prefix.mkdir(parents=True, exist_ok=True)
    for name in wanted:
        new, old = staged / name, prefix / name
        if new.is_symlink() or old.is_symlink():
            same = new.is_symlink() and old.is_symlink() and os.readlink(new) == os.readlink(old)
        else:
            same = old.is_file() and filecmp.cmp(new, old, shallow=False)
        if not same:
            old.parent.mkdir(parents=True, exist_ok=True)
            os.utime(new, follow_symlinks=False)
            shutil.move(new, old)
