"""What a test session tests."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archmatrix.engine.job import placeholder_values
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.recipes import Needs

_TOOLCHAIN_PLACEHOLDER = re.compile(r"\{(toolchain_root|compiler)\}")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """An artifact whose tests are to run."""

    workspace: Workspace
    build: Build
    manifest: Manifest
    values: Mapping[str, str]
    """For placeholders."""
    env: Mapping[str, str]
    """The environment that the tests start from."""

    @property
    def matrix(self) -> Matrix:
        return self.workspace.matrix

    @property
    def folder(self) -> Path:
        return self.workspace.layout.artifacts / self.build.id

    @cached_property
    def backend(self) -> Backend:
        return self.build.backend.specialised(self.build.targets)


def subject_for(workspace: Workspace, build: Build, manifest: Manifest) -> Subject:
    """Return what is to be tested, with the placeholders and variables that the matrix gives it."""
    matrix = workspace.matrix
    toolchain = _toolchain_if_named(matrix, build, manifest)
    values = placeholder_values(matrix, build, workspace.layout, workspace.tree(build), toolchain)
    env = {**os.environ, **placeholders.fill_map(build.settings.env, values)}
    return Subject(workspace=workspace, build=build, manifest=manifest, values=values, env=env)


def _toolchain_if_named(matrix: Matrix, build: Build, manifest: Manifest) -> Toolchain | None:
    """Return the toolchain if a placeholder asks where it is. Tests need none otherwise."""
    settings = build.settings
    emulator = build.backend.specialised(build.targets).emulator
    texts = files.to_json([settings.env, settings.test, settings.launcher, emulator])
    if not _TOOLCHAIN_PLACEHOLDER.search(texts):
        return None
    version = manifest["toolchain"]["version"]
    wanted = {"the artifact": f"=={version}"} if version else {}
    needs = dataclasses.replace(Needs.of_build(matrix, build), versions=wanted)
    try:
        return Chooser(matrix, needs).choose(may_fetch=False)
    except (MachineError, UsageError):
        return None
