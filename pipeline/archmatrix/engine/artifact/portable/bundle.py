"""Copies into an artifact the libraries that a wheel may not expect of the machine, such as libgomp."""

from __future__ import annotations

import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import patch
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.model import manylinux
from archmatrix.model.errors import BuildError
from archmatrix.system import files

_OPENMP = "libgomp.so.1"


def is_wanted(job: Job) -> bool:
    """Return whether the build is one to ship. A sanitizer's library, as a profile may need, has to be the system's."""
    return not job.build.profile and ("wheel" in job.matrix.data or "glibc" in job.backend.floors)


def _comes_from_elsewhere(job: Job, name: str, path: str | None) -> bool:
    """Return whether a library is a vendor's, torch's or Python's. A process must have only one of each."""
    if job.torch and (name == _OPENMP or name.startswith(("libtorch", "libc10"))):
        return True
    linked_as = (word for library in job.backend.toolchain.libraries.values() for word in library.link)
    patterns = (*(f"lib{word}.so*" for word in linked_as), *job.backend.runtime.pip.get("packages", ()), "libpython3*")
    root = os.path.realpath(job.toolchain.root)
    in_toolkit = job.backend.accelerator and root not in ("/", "/usr") and files.within(path or "", root)
    # A fetched toolkit has GCC's libraries among its own.
    return any(fnmatchcase(name, pattern) for pattern in patterns) or (in_toolkit and name != _OPENMP)


def add(job: Job, staging: Path, compiled: Compiled) -> list[Path]:
    """Copy what the artifact's libraries need into lib/, and return the copies."""
    held = {path.name: str(path) for path in staging.rglob("*")}
    finder, copies = LibraryFinder(job, compiled, held), dict[str, Path]()
    users = [
        path for path in patch.libraries_in(staging) if compiled.roles.get(str(path.relative_to(staging))) != "test"
    ]
    for user in users:  # grows as libraries are copied
        for name in elf.needs_of(user):
            if name in held or name in manylinux.LIBRARIES:
                continue
            found = finder.find(name)
            if _comes_from_elsewhere(job, name, found and os.path.realpath(found)):
                continue
            if not found:
                message = f"{user.name} needs {name}, which a wheel must carry, and it was not found"
                raise BuildError(message, "Link it by its path, or add its folder with -L under link_flags.")
            if name not in copies:
                copies[name] = copy = staging / "lib" / name
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(found, copy)
                compiled.roles[f"lib/{name}"] = "dependency"
                users.append(copy)
            patch.let_find(job, user, staging / "lib")
    return list(copies.values())
