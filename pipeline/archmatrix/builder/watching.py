"""Leaves the watch lists by which an editable install tells that an artifact is stale."""

from __future__ import annotations

import glob

from archmatrix.engine.inputs import project_files
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.runtime import watch_list
from archmatrix.system import files, signatures


def is_wanted(workspace: Workspace) -> bool:
    """Return whether the project can be installed editable, with these artifacts."""
    matrix = workspace.matrix
    if not matrix.wheel or workspace.area:
        return False
    pyproject = matrix.wheel.folder(matrix.root) / "pyproject.toml"
    return "archmatrix.buildapi" in files.read_text(pyproject)


def write(workspace: Workspace, build: Build) -> None:
    """Write the watch list of a build that was just found or made current."""
    record = workspace.input_record(build)
    if not record:
        return
    matrix = workspace.matrix
    checkout = project_files.checkout(matrix, build.backend)
    inputs = {}
    # Not the tools or the variables: the Python that imports it may run with others.
    for name, signature in record.inputs.items():
        path = signatures.pattern_of(name) or name
        is_own = files.within(path, checkout, glob.escape(str(checkout)))
        if is_own and not files.within(path, *matrix.outputs, workspace.tree(build)):
            inputs[name] = signature

    # The record has these only as hashes of what they resolve to.
    settings = [str(matrix.file), str(matrix.lock_file)]
    inputs |= signatures.take([*settings, *_listings_of_sources(matrix, build)])
    hashes = record.hashes | {path: signatures.content(path) for path in settings}
    watch_list.write(workspace.layout.artifacts / build.id, inputs, hashes)


def _listings_of_sources(matrix: Matrix, build: Build) -> list[str]:
    """Return the inputs that change when one of the units' globs gets another match."""
    source = matrix.source(build.backend)
    listings = []
    for unit in matrix.units(build.backend):
        for pattern in unit.sources:
            top, is_recursive, rest = pattern.partition("**/")
            if is_recursive:
                listings += project_files.listings(matrix, source / top, [rest])
            elif glob.has_magic(pattern):
                listings.append(signatures.listing(f"{glob.escape(str(source))}/{pattern}"))
    return listings
