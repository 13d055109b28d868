"""What all the builds of one run share: the matrix, the options, and the folders that they work in."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from archmatrix.engine import attempts, budget, dropped, python_packages
from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.provenance import Provenance
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.resolved import ResolvedBuild, resolve
from archmatrix.engine.layout import MARKER, Layout, TreeState, slug
from archmatrix.engine.options import Options
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import DamagedError, Error
from archmatrix.plan.builds import Build, all_builds
from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, secrets
from archmatrix.system.locks import locked

if TYPE_CHECKING:
    from archmatrix.toolchain.chosen import Toolchain


@dataclass(frozen=True, kw_only=True)
class Outcome:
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
        writable = all(
            os.access(folder if folder.exists() else root, os.W_OK)
            for folder in self.matrix.outputs
        )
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
            self.options = dataclasses.replace(self.options, several_builds=True)

    def tree(self, build: Build) -> Path:
        if not (chosen := self.options.build_dir):
            return self.layout.tree(build.id)
        several = (
            self.options.several_builds
            or self.layout.root == chosen
            or (chosen / slug(build.id) / MARKER).exists()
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
        """Return this machine's record of the build's artifact.

        One whose compiler is gone does not count: that is no reason to distrust what it built.
        """
        record = InputRecord.load(
            self.record_file(build), self.layout.artifacts / build.id / manifests.NAME
        )
        return record if record and os.path.exists(record.compiler) else None

    def resolved(self, build: Build) -> ResolvedBuild:
        return resolve(
            self.matrix,
            build,
            self.options,
            compiler=self.toolchain.compiler if self.toolchain else "",
        )

    def why_stale(
        self, build: Build, record: InputRecord | None, seen: dict[str, str] | None = None
    ) -> str | None:
        """Return why the build's artifact is not the wanted one: by its record, or without one by its manifest."""
        if record:
            return verdict.why_stale(self.resolved(build).parts(), record, seen)
        folder = self.layout.artifacts / build.id
        try:
            manifest = manifests.read(folder)
            integrity.verify_files(folder, manifest["files"])
        except DamagedError as error:
            return str(error).partition("\n")[0]
        return verdict.why_stale(
            self.resolved(build).portable_parts(), Provenance(self.matrix, build, manifest)
        )

    def why_build(
        self, build: Build, *, needs_tree: bool, seen: dict[str, str] | None = None
    ) -> str | None:
        """Return why the build has to run, or None. Without `needs_tree`, an artifact from another machine will do."""
        if self.options.clean:
            return "--clean was given"
        if self.options.configure_only:
            return "--configure-only was given"
        record = self.input_record(build)
        if reason := self.why_stale(build, record, seen):
            return reason
        if record:
            return "the project has a step that always runs" if record.always_runs else None
        if needs_tree or attempts.last_build_failed(self.layout, build):
            return "no finished build of it is on record here"
        return None

    def up_to_date(self, build: Build) -> Outcome:
        return Outcome(
            build=build,
            status="up to date",
            manifest=manifests.read(self.layout.artifacts / build.id),
        )

    def note_dropped_builds(self) -> None:
        """Tell `load` which artifacts are of builds that the matrix listed, and no longer does."""
        if not self.area:
            listed = {build.id for build in all_builds(self.matrix)}
            dropped.note(self.layout.artifacts, self.matrix.file.name, listed)
