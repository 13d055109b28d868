"""What all the builds of one run share: the matrix, the options, and the folders that they work in."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from archmatrix.engine import budget, python_packages
from archmatrix.engine.inputs import digest, project_files
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.layout import MARKER, Layout, TreeState, slug
from archmatrix.engine.options import Options
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import cache, console, files, secrets
from archmatrix.system.locks import locked

if TYPE_CHECKING:
    from archmatrix.toolchain.choose import Toolchain


class Outcome(NamedTuple):
    build: Build
    status: Literal["built", "up to date", "configured", "failed"]
    seconds: float = 0.0
    manifest: Manifest | None = None
    error: Error | None = None


@dataclass
class Workspace:
    matrix: Matrix
    options: Options
    area: str = ""
    """Set for builds that must not touch the normal trees and artifacts."""
    toolchain: Toolchain | None = None
    """Set where every build is to use this one."""

    @cached_property
    def layout(self) -> Layout:
        """Return where results go: beside the matrix, or into --build-dir where the checkout is read-only."""
        root, chosen = self.matrix.root, self.options.build_dir
        writable = all(os.access(folder if folder.exists() else root, os.W_OK) for folder in self.matrix.outputs)
        return Layout(chosen if chosen and not writable else root, self.area)

    @cached_property
    def budget(self) -> budget.Budget:
        return budget.measure(self.options.jobs)

    @cached_property
    def extra_variables(self) -> dict[str, str]:
        """Return the CMake variables that depend on this Python's packages."""
        return python_packages.variables_for_absent(self.matrix)

    def expect(self, builds: Sequence[Build]) -> None:
        """Note which builds the run has, so that each gets a tree of its own under --build-dir."""
        if len(builds) > 1:
            self.options = self.options._replace(several_builds=True)

    def tree(self, build: Build) -> Path:
        if not (chosen := self.options.build_dir):
            return self.layout.tree(build.id)
        several = (
            self.options.several_builds or self.layout.root == chosen or (chosen / slug(build.id) / MARKER).exists()
        )
        return Path(os.path.realpath(chosen / slug(build.id) if several else chosen))

    def adjusted(self, build: Build) -> Build:
        """Return the build with the command line's settings, or under --no-configure those of its last configure."""
        if self.options.no_configure:
            build = build.with_layer(TreeState.load(self.tree(build)).overrides)
        build = build.with_layer(self.options.layer)
        secrets.learn({**build.settings.env, **build.settings.variables})
        return build

    def lock(self, build: Build) -> AbstractContextManager[None]:
        waiting = f"{build.id}: waiting for another run that is building or testing it"
        return locked(self.layout.private("locks", build.id), lambda: console.notice(waiting))

    def record_file(self, build: Build) -> Path:
        return self.layout.private("inputs", build.id)

    def input_record(self, build: Build) -> InputRecord | None:
        return InputRecord.load(self.record_file(build))

    def settings_hash(self, build: Build) -> str:
        """Return a hash of all that decides the build and is not a file's contents or an environment variable."""
        matrix, options = self.matrix, self.options
        loaders = [backend.for_loading() for backend in matrix.backends.values()]
        folders = project_files.cmake_folders(matrix, build.backend)
        names = [project_files.globbable(matrix, folder) for folder in folders]
        places = (matrix.file, sys.prefix, options.toolchain, options.build_dir)
        extras = (self.extra_variables, self.toolchain and self.toolchain.compiler)
        return files.digest(cache.own_version(), places, digest.of_settings(matrix, build), loaders, names, extras)

    def if_up_to_date(self, build: Build, seen: dict[str, str] | None = None) -> Outcome | None:
        """Return the outcome of a build that has nothing to do, or None. Starts no process."""
        if self.options.clean or self.options.configure_only:
            return None
        record = self.input_record(build)
        if not record or record.why_stale(self.settings_hash(build), seen=seen):
            return None
        return Outcome(build, "up to date", manifest=manifests.read(self.layout.artifacts / build.id))
