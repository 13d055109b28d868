"""What all the builds of one run share: the matrix, the options and the folders."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from archmatrix.engine import attempts, budget, dropped
from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.resolved import ResolvedBuild, resolve
from archmatrix.engine.layout import Layout, TreeState, slug
from archmatrix.engine.options import Options
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.project_files import MARKER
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
    status: Literal["built", "up to date", "configured", "shard compiled", "failed"]
    seconds: float = 0.0
    manifest: Manifest | None = None
    error: Error | None = None


def _has_writable_outputs(matrix: Matrix) -> bool:
    for folder in matrix.outputs:
        existing = folder if folder.exists() else matrix.root
        if not os.access(existing, os.W_OK):
            return False
    return True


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
        """Return where results go: beside the matrix, or into --build-dir if that is read-only."""
        is_writable = _has_writable_outputs(self.matrix)
        if self.options.build_dir and not is_writable:
            return Layout(self.options.build_dir, self.area)
        return Layout(self.matrix.root, self.area)

    @cached_property
    def budget(self) -> budget.Budget:
        return budget.measure(self.options.jobs)

    def expect(self, builds: Sequence[Build]) -> None:
        """Note which builds the run has, so that each gets a tree of its own under --build-dir."""
        if len(builds) > 1:
            self.options = dataclasses.replace(self.options, several_builds=True)

    def tree(self, build: Build) -> Path:
        """Return the folder in which a build compiles."""
        chosen = self.options.build_dir
        if not chosen or self.area:
            return self.layout.tree(build.id)
        subfolder = chosen / slug(build.id)
        is_shared = self.options.several_builds or self.layout.root == chosen
        if is_shared or (subfolder / MARKER).exists():
            return Path(os.path.realpath(subfolder))
        return Path(os.path.realpath(chosen))

    def adjusted(self, build: Build) -> Build:
        """Return the build with the command line's settings.

        Under --no-configure, they lie over those of its last configure.
        """
        if self.options.no_configure:
            state = TreeState.load(self.tree(build))
            build = build.with_layer(state.overrides)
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
        manifest_file = self.layout.artifacts / build.id / manifests.NAME
        record = InputRecord.load(self.record_file(build), manifest_file)
        if record and os.path.exists(record.compiler):
            return record
        return None

    def resolved(self, build: Build) -> ResolvedBuild:
        compiler = self.toolchain.compiler if self.toolchain else ""
        return resolve(self.matrix, build, self.options, compiler=compiler, layout=self.layout)

    def why_stale(
        self, build: Build, record: InputRecord | None, seen: dict[str, str] | None = None
    ) -> str | None:
        """Return why the artifact is not the wanted one, by its record or else by its manifest."""
        if record:
            return verdict.why_stale(self.resolved(build).parts(), record, seen)
        # Imported here, as a run with nothing to build has its records.
        from archmatrix.engine.inputs.provenance import Provenance

        folder = self.layout.artifacts / build.id
        try:
            manifest = manifests.read(folder)
            integrity.verify_files(folder, manifest["files"])
        except DamagedError as error:
            first_line, _, _ = str(error).partition("\n")
            return first_line
        wanted = self.resolved(build).portable_parts()
        return verdict.why_stale(wanted, Provenance(self.matrix, build, manifest))

    def why_build(
        self, build: Build, *, needs_tree: bool, seen: dict[str, str] | None = None
    ) -> str | None:
        """Return why the build has to run, or None.

        Without `needs_tree`, an artifact from another machine will do.
        """
        if self.options.clean:
            return "--clean was given"
        if self.options.configure_only:
            return "--configure-only was given"
        record = self.input_record(build)
        reason = self.why_stale(build, record, seen)
        if reason:
            return reason
        if record:
            return "the project has a step that always runs" if record.always_runs else None
        if needs_tree or attempts.last_build_failed(self.layout, build):
            return "no finished build of it is on record here"
        return None

    def must_build(
        self, build: Build, *, needs_tree: bool, seen: dict[str, str] | None = None
    ) -> bool:
        """Return whether `why_build` has a reason, without hashing files only to choose which."""
        if needs_tree and not os.path.exists(self.record_file(build)):
            return True
        return bool(self.why_build(build, needs_tree=needs_tree, seen=seen))

    def up_to_date(self, build: Build) -> Outcome:
        manifest = manifests.read(self.layout.artifacts / build.id)
        return Outcome(build=build, status="up to date", manifest=manifest)

    def note_dropped_builds(self) -> None:
        """Tell `load` which artifacts are of builds that the matrix listed, and no longer does."""
        if not self.area:
            listed = {build.id for build in all_builds(self.matrix)}
            dropped.note(self.layout.artifacts, self.matrix.file.name, listed)
