"""The part of a manifest that says what the artifact was made from.

Any checkout can judge it, with no compiler.
"""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import environment, verdict
from archmatrix.engine.inputs.resolved import ResolvedBuild
from archmatrix.matrix import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files, signatures

VERSION = 2
"""Raised when the hashes in a manifest come to mean something else. The first had no number."""
CANNOT_BE_JUDGED = (
    "another release of archmatrix built it, whose digest of the sources this one cannot judge"
)


@dataclass(frozen=True)
class Provenance:
    """A manifest, as evidence of how its artifact was made."""

    matrix: Matrix
    build: Build
    manifest: Manifest

    @property
    def resolved(self) -> Mapping[str, str | None]:
        return self.manifest["resolved"]

    def first_change(self, seen: dict[str, str] | None = None) -> str | None:
        """Say how this checkout or environment differs from the artifact's, if it does."""
        matrix = self.matrix
        manifest = self.manifest
        if manifest.get("digest_version") != VERSION:
            return CANNOT_BE_JUDGED
        for path in manifest["sources"]:
            # A path from another machine's manifest could name a pipe or a device here.
            if not os.path.isfile(matrix.root / path):
                return f"{path} is gone"
        for path in manifest["absent"]:
            if os.path.exists(matrix.root / path):
                return f"{path} has appeared"
        for pattern, before in manifest["globs"].items():
            if _of_glob(matrix, pattern) != before:
                return f"what matches {pattern} changed"
        checkout = project_files.checkout(matrix, self.build.backend)
        for name, before in manifest["variables"].items():
            if environment.portable_hash(name, checkout) != before:
                return f"the environment variable {name} changed"
        if _digest(matrix, manifest) != manifest["source_digest"]:
            return "its sources changed"
        return None


def note(
    manifest: Manifest,
    matrix: Matrix,
    build: Build,
    resolved: ResolvedBuild,
    compiled: Compiled,
    foreign: list[str],
) -> None:
    """Write into a manifest what its artifact was made from.

    `foreign` are folders that hold none of the sources.
    """
    inputs = [name for name in compiled.inputs if name not in compiled.generated]
    present = [name for name in inputs if compiled.inputs[name] and os.path.isfile(name)]
    absent = [name for name in inputs if not compiled.inputs[name]]
    patterns = _repeatable_globs(inputs, compiled.generated)
    patterns = project_files.portable(matrix, build.backend, patterns, foreign)

    manifest["digest_version"] = VERSION
    manifest["resolved"] = verdict.hashes(resolved.portable_parts())
    if manifests.suits_any_python(manifest):
        manifest["resolved"]["python"] = None
    manifest["sources"] = project_files.portable(matrix, build.backend, present, foreign)
    manifest["absent"] = project_files.portable(matrix, build.backend, absent, foreign)
    manifest["globs"] = {pattern: _of_glob(matrix, pattern) for pattern in patterns}
    manifest["variables"] = _variable_hashes(matrix, build, inputs)
    manifest["source_digest"] = _digest(matrix, manifest)


def _repeatable_globs(inputs: list[str], generated: set[str]) -> list[str]:
    """Return the globs among the inputs that would find the same in a clean checkout.

    One for folders would not, nor would one that a generated file matches.
    """
    patterns = []
    for name in inputs:
        pattern = signatures.pattern_of(name)
        if not pattern or pattern.endswith("/"):
            continue
        if not fnmatch.filter(generated, pattern.replace("**/", "")):
            patterns.append(pattern)
    return patterns


def _variable_hashes(matrix: Matrix, build: Build, inputs: list[str]) -> dict[str, str]:
    """Return a hash of each environment variable among the inputs that belongs in a manifest."""
    overridden = {*build.settings.env, *build.backend.target_variables}
    checkout = project_files.checkout(matrix, build.backend)
    hashes = {}
    for name in sorted(inputs):
        variable = signatures.variable_of(name)
        if variable and variable not in overridden and environment.travels(variable):
            hashes[variable] = environment.portable_hash(variable, checkout)
    return hashes


def _digest(matrix: Matrix, manifest: Manifest) -> str:
    """Return one hash of the resolved build and of what the manifest's sources hold now."""
    contents = {path: signatures.content(matrix.root / path) for path in manifest["sources"]}
    variables = {name: value for name, value in manifest["variables"].items() if value}
    return files.digest(VERSION, manifest["resolved"], variables, manifest["globs"], contents)


def _of_glob(matrix: Matrix, pattern: str) -> str:
    """Return a hash of the names that a pattern matches."""
    names = [os.path.relpath(path, matrix.root) for path in _matches(matrix, pattern)]
    return files.digest(sorted(names))[:16]


def _matches(matrix: Matrix, pattern: str) -> list[str]:
    """Return the project's files that a pattern matches. `**` looks through all subfolders."""
    top, recursive, name_pattern = pattern.partition("**/")
    names = glob.glob(top or ".", root_dir=matrix.root)
    found = [os.path.normpath(matrix.root / name) for name in names]
    if recursive:
        below: list[str] = []
        for folder in found:
            below += project_files.walk(matrix, Path(folder))
        return [path for path in below if fnmatch.fnmatchcase(os.path.basename(path), name_pattern)]
    if pattern.endswith("*"):
        # It would also match folders that only some checkouts have, such as build/.
        return [path for path in found if not _is_foreign_folder(matrix, path)]
    return found


def _is_foreign_folder(matrix: Matrix, path: str) -> bool:
    return os.path.isdir(path) and not project_files.holds_sources(matrix, path)
