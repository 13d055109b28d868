"""Sees that an artifact holds the libraries that its binaries need, and that they find them."""

from __future__ import annotations

import os
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import names, patch, statics, vendors
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.model import manylinux
from archmatrix.model.errors import BuildError
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import bundles_libraries
from archmatrix.runtime import openmp
from archmatrix.system import console, files, signatures
from archmatrix.toolchain import patchelf

_SANITIZER = re.compile(r"lib(a|t|l|ub|hwa)san\.so|libclang_rt\.")


def complete(job: Job, staging: Path, compiled: Compiled) -> None:
    """Give the staged binaries what they need.

    A build to ship also gets the libraries that manylinux lacks, such as libgomp.
    """
    is_to_ship = bundles_libraries(job.matrix, job.build)
    if is_to_ship:
        _remove_vendors_libraries(job, staging, compiled)
    held = {path.name: path for path in sorted(staging.rglob("*")) if path.is_file()}
    finder = LibraryFinder(job, compiled, {name: str(path) for name, path in held.items()})
    users = _shipped_binaries(staging, compiled)
    originals: dict[Path, str] = {}
    for user in users:  # grows as libraries are found to be needed
        were_paths = _need_by_name(user)
        for name in elf.needs_of(user):
            if name not in held:
                if not is_to_ship and name not in were_paths:
                    continue
                needed_by = originals.get(user, str(user))
                source = _source_to_copy(job, finder, needed_by, name)
                if not source:
                    continue
                held[name] = _copy(source, staging / "lib" / name, compiled)
                originals[held[name]] = source
            library = held[name].resolve()
            if library not in users:
                # It is a copy, or one that the project builds and does not install.
                compiled.roles[str(library.relative_to(staging))] = "dependency"
                users.append(library)
            patch.let_find(user, held[name])
    absent = {path: "" for path in finder.tried if not files.within(path, staging)}
    compiled.inputs = absent | compiled.inputs
    statics.make_private(job, staging, compiled)
    names.make_unique(job, staging, originals)


def _need_by_name(binary: Path) -> list[str]:
    """Turn each path that a binary asks the loader for into a name, and return those names.

    For a library without a soname, the linker writes the path that it has on this machine.
    """
    new_names = []
    for needed in elf.needs_of(binary):
        if "/" in needed and not needed.startswith("$"):
            name = os.path.basename(needed)
            patchelf.edit(binary, "--replace-needed", needed, name)
            new_names.append(name)
    return new_names


def _shipped_binaries(staging: Path, compiled: Compiled) -> list[Path]:
    """Return the binaries that a wheel would carry.

    That leaves out tests, and beside a library the programs that the project does not install.
    """
    libraries = patch.libraries_in(staging)
    shipped = []
    for path in patch.binaries_in(staging):
        name = str(path.relative_to(staging))
        is_for_users = path in libraries or name in compiled.installed or not libraries
        if is_for_users and compiled.roles.get(name) != "test":
            shipped.append(path)
    return shipped


def _remove_vendors_libraries(job: Job, staging: Path, compiled: Compiled) -> None:
    """Take out the vendors' libraries that the project installs. What it builds itself stays."""
    built = {(staging / link.name).resolve() for link in compiled.links if link.name}
    for path in sorted(staging.rglob("lib*")):
        if vendors.owns(job.matrix, path.name) and path.resolve() not in built:
            name = path.relative_to(staging)
            console.notice(f"note: {job.build.id}: {name} is a vendor's library, and is left out")
            path.unlink()


def _source_to_copy(job: Job, finder: LibraryFinder, user: str, name: str) -> str | None:
    """Return the file of a needed library, or None where it is the machine's to supply."""
    if name in manylinux.LIBRARIES or _SANITIZER.match(name) or vendors.owns(job.matrix, name):
        return None
    found = finder.find(name, needed_by=user)
    if _is_the_toolkits(job, name, found):
        return None
    if not found:
        binary = os.path.basename(user)
        raise BuildError(
            f"{binary} needs {name}, which a wheel must carry, and it was not found",
            "Link it by its path, or add its folder with -L under link_flags.",
        )
    return found


def _is_the_toolkits(job: Job, name: str, path: str | None) -> bool:
    """Return whether a library comes with the build's toolkit or its framework."""
    if job.sdk.brings_library(name):
        return True
    if any(fnmatchcase(name, pattern) for pattern in _toolkit_patterns(job.backend)):
        return True
    if name == openmp.GNU:
        return False  # a fetched toolkit has GCC's libraries among its own
    root = os.path.realpath(job.toolchain.root)
    if not path or not job.backend.accelerator or root in ("/", "/usr"):
        return False
    return files.within(os.path.realpath(path), root)


def _toolkit_patterns(backend: Backend) -> list[str]:
    """Return patterns for the names of the libraries that a backend's definition lists."""
    patterns = []
    for library in backend.toolchain.libraries.values():
        patterns += [f"lib{word}.so*" for word in library.link]
    patterns += backend.runtime.pip.get("packages", ())
    return patterns


def _copy(source: str, copy: Path, compiled: Compiled) -> Path:
    compiled.inputs.setdefault(source, signatures.signature(source))
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, copy)
    return copy
