"""CMake projects that are built and installed before the matrix's own."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path

from archmatrix.drivers.cmake import rounds
from archmatrix.drivers.cmake.configuration import Project
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.matrix import project_files
from archmatrix.matrix.settings import Settings
from archmatrix.system import console, files, signatures
from archmatrix.system.locks import locked

# Each has a prefix of its own, so a library must record where it found those of the dependencies
# before it.
_DEFAULTS = {"cmake": {"variables": {"CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON"}}}


def install_all(job: Job) -> tuple[list[Path], Compiled]:
    """Build and install each dependency. Return their prefixes, and what went into them."""
    # The project can't be configured without them, so they are compiled even where it won't be.
    options = dataclasses.replace(job.options, configure_only=False, shard=None)
    job = dataclasses.replace(job, options=options)
    prefixes: list[Path] = []
    shared_prefixes: list[Path] = []
    result = Compiled()
    for name, dependency in project_files.dependencies(job.matrix, job.backend).items():
        if not dependency.is_built:
            continue
        per_target = dependency.per_target
        home = job.layout.private("dependencies", _scope(job, per_target)) / name
        prefix = home / "prefix"
        visible_prefixes = prefixes if per_target else shared_prefixes
        original = job.dependency_folders[name]
        # A project may write into its sources, and the user cache serves other projects too.
        copy = home / f"source-{(dependency.commit or dependency.sha256)[:12]}"
        project = Project(
            label=f" {name}",
            source=copy / dependency.source if dependency.is_fetched else original,
            tree=home / "tree",
            settings=Settings.of(_DEFAULTS, dependency.layer),
            install_prefix=prefix,
            prefixes=list(visible_prefixes),
            knows_target=per_target,
        )
        waiting = f"{job.build.id}: waiting for another build of the dependency {name}"
        with locked(home / "lock", functools.partial(console.notice, waiting)):
            if dependency.is_fetched:
                _copy_once(_top_of(original, dependency.source), copy)
            result.add(_install(job, project))
        prefixes.append(prefix)
        if not per_target:
            shared_prefixes.append(prefix)
    return prefixes, result


def _scope(job: Job, per_target: bool) -> str:
    """Return the name of the folder for one build's dependencies, or for one toolchain's."""
    if per_target:
        return job.build.id
    toolchain = files.digest(job.toolchain.programs)[:8]
    return f"_{job.backend.name}-{toolchain}"


def _top_of(folder: Path, inner: str) -> Path:
    """Return the folder in which `folder` has the relative path `inner`."""
    return folder.joinpath(*(".." for _ in Path(inner).parts))


def _copy_once(original: Path, copy: Path) -> None:
    """Copy fetched sources, in place of those of any earlier pin."""
    if copy.exists():
        return
    for earlier in copy.parent.glob("source-*"):
        files.remove(earlier)
    partial = copy.with_name("source-partial")
    files.mirror(original, partial)
    partial.rename(copy)


def _install(job: Job, project: Project) -> Compiled:
    with rounds.built(job, project) as (tree, compiled):
        staged = tree.install()
        staged.mkdir(parents=True, exist_ok=True)  # it may install nothing
        files.mirror(staged, project.install_prefix)
        compiled.inputs |= signatures.take(project.install_prefix.rglob("*"))
        return compiled
