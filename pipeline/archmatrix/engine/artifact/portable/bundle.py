"""Sees that an artifact holds the libraries that its binaries need, and that they find them."""

from __future__ import annotations

import os
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import names, patch, vendors
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.model import manylinux
from archmatrix.model.errors import BuildError
from archmatrix.plan.builds import bundles_libraries
from archmatrix.system import console, files, signatures

_OPENMP = "libgomp.so.1"
_SANITIZER = re.compile(r"lib(a|t|l|ub|hwa)san\.so|libclang_rt\.")


def complete(job: Job, staging: Path, compiled: Compiled) -> None:
    """Give the staged binaries what they need. A build to ship also gets libraries that manylinux lacks, as libgomp."""
    is_to_ship = bundles_libraries(job.matrix, job.build)
    if is_to_ship:
        _remove_vendors_libraries(job, staging, compiled)
    held = {path.name: path for path in sorted(staging.rglob("*")) if path.is_file()}
    finder = LibraryFinder(job, compiled, {name: str(path) for name, path in held.items()})
    users = _shipped_binaries(staging, compiled)
    originals: dict[Path, str] = {}
    for user in users:  # grows as libraries are found to be needed
        for name in elf.needs_of(user):
            if name not in held:
                source = (
                    _source_to_copy(job, finder, originals.get(user, str(user)), name)
                    if is_to_ship
                    else None
                )
                if not source:
                    continue
                held[name] = _copy(source, staging / "lib" / name, compiled)
                originals[held[name]] = source
            library = held[name].resolve()
            if library not in users:  # a copy, or one that the project builds and does not install
                compiled.roles[str(library.relative_to(staging))] = "dependency"
                users.append(library)
            patch.let_find(job, user, held[name])
    compiled.inputs = {
        path: "" for path in finder.tried if not files.within(path, staging)
    } | compiled.inputs
    names.make_unique(job, staging, originals)


def _shipped_binaries(staging: Path, compiled: Compiled) -> list[Path]:
    """Return the binaries that a wheel would carry: all but tests, and programs that the project does not install."""
    libraries = patch.libraries_in(staging)
    shipped = []
    for path in patch.binaries_in(staging):
        name = str(path.relative_to(staging))
        is_for_users = path in libraries or name in compiled.installed or not libraries
        if is_for_users and compiled.roles.get(name) != "test":
            shipped.append(path)
    return shipped


def _remove_vendors_libraries(job: Job, staging: Path, compiled: Compiled) -> None:
    """Take out the copies of a vendor's libraries that the project installs. What it builds itself stays."""
    built = {(staging / link.name).resolve() for link in compiled.links if link.name}
    for path in sorted(staging.rglob("lib*")):
        if vendors.owns(job.matrix, path.name) and path.resolve() not in built:
            console.notice(
                f"note: {job.build.id}: {path.relative_to(staging)} is a vendor's library, and is left out"
            )
            path.unlink()


def _source_to_copy(job: Job, finder: LibraryFinder, user: str, name: str) -> str | None:
    """Return the file of a needed library, or None where it is the machine's to supply."""
    if name in manylinux.LIBRARIES or _SANITIZER.match(name) or vendors.owns(job.matrix, name):
        return None
    found = finder.find(name, needed_by=user)
    if _is_the_toolkits(job, name, found and os.path.realpath(found)):
        return None
    if not found:
        message = (
            f"{os.path.basename(user)} needs {name}, which a wheel must carry, and it was not found"
        )
        raise BuildError(
            message, "Link it by its path, or add its folder with -L under link_flags."
        )
    return found


def _is_the_toolkits(job: Job, name: str, path: str | None) -> bool:
    """Return whether a library comes with the build's toolkit or its framework."""
    if job.sdk.brings_library(name):
        return True
    linked_as = (
        word for library in job.backend.toolchain.libraries.values() for word in library.link
    )
    patterns = (
        *(f"lib{word}.so*" for word in linked_as),
        *job.backend.runtime.pip.get("packages", ()),
    )
    root = os.path.realpath(job.toolchain.root)
    in_toolkit = (
        job.backend.accelerator and root not in ("/", "/usr") and files.within(path or "", root)
    )
    # A fetched toolkit has GCC's libraries among its own.
    return any(fnmatchcase(name, pattern) for pattern in patterns) or (
        in_toolkit and name != _OPENMP
    )


def _copy(source: str, copy: Path, compiled: Compiled) -> Path:
    compiled.inputs.setdefault(source, signatures.signature(source))
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, copy)
    return copy
