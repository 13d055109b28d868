"""The part of a manifest that says what the artifact was made from. Any checkout can judge it, with no compiler."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import environment, project_files, verdict
from archmatrix.engine.inputs.resolved import ResolvedBuild
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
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
        """Say how this checkout or environment differs from the one that the artifact was made in, if it does."""
        matrix, manifest = self.matrix, self.manifest
        if manifest.get("digest_version") != VERSION:
            return CANNOT_BE_JUDGED
        for path in manifest["sources"]:
            # A manifest may come from another machine, and a path in it could name a pipe or a device here.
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
        return (
            "its sources changed"
            if _digest(matrix, manifest) != manifest["source_digest"]
            else None
        )


def note(
    manifest: Manifest,
    matrix: Matrix,
    build: Build,
    resolved: ResolvedBuild,
    compiled: Compiled,
    foreign: list[str],
) -> None:
    """Write into a manifest what its artifact was made from. `foreign` are folders that hold none of the sources."""
    own = {
        name: signature
        for name, signature in compiled.inputs.items()
        if name not in compiled.generated
    }
    present = [name for name in own if own[name] and os.path.isfile(name)]
    absent = [name for name in own if not own[name]]
    # A glob that a generated file matches would find something else in a clean checkout, as would one for folders.
    patterns = [
        pattern
        for pattern in map(signatures.pattern_of, own)
        if pattern
        and not pattern.endswith("/")
        and not fnmatch.filter(compiled.generated, pattern.replace("**/", ""))
    ]
    patterns = project_files.portable(matrix, build.backend, patterns, foreign)
    overridden = {*build.settings.env, *build.backend.target_variables}
    variables = [
        name for name in map(signatures.variable_of, own) if name and name not in overridden
    ]
    checkout = project_files.checkout(matrix, build.backend)

    manifest["digest_version"] = VERSION
    manifest["resolved"] = verdict.hashes(resolved.portable_parts())
    if manifest.get("python_abi", "abi3").endswith("abi3"):
        manifest["resolved"]["python"] = None
    manifest["sources"] = project_files.portable(matrix, build.backend, present, foreign)
    manifest["absent"] = project_files.portable(matrix, build.backend, absent, foreign)
    manifest["globs"] = {pattern: _of_glob(matrix, pattern) for pattern in patterns}
    manifest["variables"] = {
        name: environment.portable_hash(name, checkout)
        for name in sorted(variables)
        if environment.travels(name)
    }
    manifest["source_digest"] = _digest(matrix, manifest)


def _digest(matrix: Matrix, manifest: Manifest) -> str:
    """Return one hash of the resolved build and of the present contents of the manifest's sources."""
    contents = {path: signatures.content(matrix.root / path) for path in manifest["sources"]}
    variables = {name: value for name, value in manifest["variables"].items() if value}
    return files.digest(VERSION, manifest["resolved"], variables, manifest["globs"], contents)


def _of_glob(matrix: Matrix, pattern: str) -> str:
    """Return a hash of the project's files that a pattern matches. With `**`, it looks through all subfolders."""
    top, recursive, name = pattern.partition("**/")
    found = [
        os.path.normpath(matrix.root / each) for each in glob.glob(top or ".", root_dir=matrix.root)
    ]
    if recursive:
        below = [path for folder in found for path in project_files.walk(matrix, Path(folder))]
        found = [path for path in below if fnmatch.fnmatchcase(os.path.basename(path), name)]
    elif pattern.endswith(
        "*"
    ):  # which would also match folders that only some checkouts have, such as build/
        found = [
            path
            for path in found
            if not os.path.isdir(path) or project_files.holds_sources(matrix, path)
        ]
    return files.digest(sorted(os.path.relpath(path, matrix.root) for path in found))[:16]
