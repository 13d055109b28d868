"""Leaves the watch lists by which an editable install tells that an artifact is stale."""

from __future__ import annotations

import glob
import os

from archmatrix.engine.inputs import values
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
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
    others = [str(matrix.file), str(matrix.lock_file), *_named_by_generators(workspace, build)]
    inputs |= signatures.take([*others, *_listings_of_sources(matrix, build)])
    hashes = dict(record.hashes)
    hashes |= {path: signatures.content(path) for path in others if os.path.isfile(path)}
    watch_list.write(workspace.layout.artifacts / build.id, inputs, hashes)


def _named_by_generators(workspace: Workspace, build: Build) -> list[str]:
    """Return the project's files that the `generate` steps, or their scripts, name."""
    matrix = workspace.matrix
    steps = matrix.generators(build.backend).values()
    if not steps:
        return []
    from archmatrix.engine.inputs.named import Follower  # which other no-op runs do without

    checkout = project_files.checkout(matrix, build.backend)
    follower = Follower(matrix, checkout, workspace.tree(build))
    known = values.of_build(matrix, build, workspace.layout) | {"output_dir": ""}
    named: set[str] = set()
    for step in steps:
        named |= follower.of_command(placeholders.fill_all(step.run, known), str(matrix.root))
    return sorted(name for name in named if follower.is_own(name))


def _listings_of_sources(matrix: Matrix, build: Build) -> list[str]:
    """Return the inputs that change when one of the units' globs gets another match."""
    source = matrix.source(build.backend)
    listings = []
    for unit in matrix.units(build.backend):
        for pattern in unit.sources:
            if sources.within_generated(pattern):
                continue
            top, is_recursive, rest = pattern.partition("**/")
            if is_recursive:
                listings += project_files.listings(matrix, source / top, [rest])
            elif glob.has_magic(pattern):
                listings.append(signatures.listing(f"{glob.escape(str(source))}/{pattern}"))
    return listings
