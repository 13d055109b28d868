"""What a driver does for a build."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from archmatrix.engine.advice import Missing
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.units import Unit
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection
from archmatrix.runtime.manifest import Manifest
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part


class Driver(ABC):
    """A way of compiling kernels, with its own toolchain and checks. An instance serves one build.

    A build calls `prepare` once. Then it calls `compile`, `check` and `describe`, and does so
    again if a source is saved meanwhile.
    """

    name: ClassVar[str]

    def __init__(self, matrix: Matrix, build: Build) -> None:
        self.matrix = matrix
        self.build = build

    @classmethod
    def claims(cls, unit: Unit) -> bool:
        """Return whether this driver compiles the unit, in place of the backend's own driver."""
        return False

    @abstractmethod
    def prepare(self, workspace: Workspace) -> Tools:
        """Choose what to compile with, and fetch it if need be. Raises MachineError."""

    @abstractmethod
    def compile(self, job: Job, selection: Selection, staging: Path) -> Compiled:
        """Compile its share of the units into the folder `staging`.

        Every file that was read must be among the result's inputs: staleness follows from those.
        Under --configure-only, it writes no more than compile_commands.json.
        """

    @abstractmethod
    def check(
        self,
        job: Job,
        kernels: list[Unit],
        compiled: Compiled,
        contents: Contents,
        result: AuditResult,
    ) -> None:
        """Read its kernels back from the artifact, into `result`. Raises BuildError for a fault."""

    def describe(self, manifest: Manifest) -> None:  # noqa: B027
        """Add its part of the manifest, if it has one."""

    def advice(self, missing: Missing) -> list[str]:
        """Return the fixes that it knows for a failed step."""
        return []

    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        """Return what it would fetch. What the lock already has, and still fits, is preferred."""
        return []


class Floor(ABC):
    """The proof of one of a backend's floors, by building with the oldest toolchain allowed."""

    key: ClassVar[str]
    """Its key under `floors`."""

    def __init__(self, matrix: Matrix, backend: Backend) -> None:
        self.matrix = matrix.for_floor(backend, self.key)
        self.backend = backend

    @cached_property
    def builds(self) -> list[Build]:
        """Return one build for each of the backend's targets."""
        targets = self.matrix.targets[self.backend.name]
        return [builds.for_floor(self.matrix, self.backend, target) for target in targets]

    @abstractmethod
    def oldest_toolchain(self) -> Toolchain:
        """Return the oldest toolchain to be had that the floor allows, fetching it if need be."""

    @abstractmethod
    def obstacle(self, workspace: Workspace, build: Build, log: Path) -> str | None:
        """Return why the workspace's toolchain cannot make this build, if it cannot."""

    @abstractmethod
    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        """Return what `oldest_toolchain` would fetch."""
