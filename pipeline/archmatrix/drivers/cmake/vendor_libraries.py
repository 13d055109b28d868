"""Tells a build where its vendor libraries are, and keeps their link stubs out of the artifact."""

from __future__ import annotations

import filecmp
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.system import console, files
from archmatrix.system.locks import locked


def _link_files(job: Job) -> dict[str, Path]:
    return {
        name: Path(path)
        for found in job.toolchain.libraries.values()
        for name, path in found.link.items()
    }


def _stubs(job: Job) -> list[Path]:
    """Return the files that are only for linking. A fetched toolchain has no others."""
    return [
        path
        for path in _link_files(job).values()
        if job.toolchain.recipe or path.parent.name == "stubs"
    ]


def search_dirs(job: Job) -> list[str]:
    """Return the folders in which CMake's find_library has to look for the stubs of a fetched toolchain."""
    folders = {str(path.parent) for path in _stubs(job) if path.parent.name == "stubs"}
    return sorted(folders) if job.toolchain.recipe else []


def link_flags(job: Job) -> list[str]:
    """Return the flags with which `-lcublas` works, and a program can be linked to a library that uses it.

    For the second, the linker looks for a stub by its soname. That name must never be where a loader would see it,
    so it is made in a folder that only these flags name.
    """
    if not (libraries := _link_files(job)):
        return []
    folder = Layout(job.layout.root).private("linking", files.digest(libraries)[:16])
    with locked(folder / "lock"):
        names = {f"lib{name}.so": path for name, path in libraries.items()}
        for stub in _stubs(job):
            with elf.opened(stub) as library:
                if library and (soname := library.soname()):
                    names[soname] = stub
        for name, path in names.items():
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(path)
    return [f"-L{folder}", "-Xlinker", f"-rpath-link={folder}"]


def kernel_links(job: Job) -> list[str]:
    """Return the link items that give the kernels whichever of the libraries they call."""
    names = [f"-l{name}" for name in _link_files(job)]
    return [",".join(["-Wl,--push-state,--as-needed", *names, "--pop-state"])] if names else []


def remove_stubs(job: Job, staging: Path) -> None:
    """Delete copies of the stubs from an artifact, where they would be loaded in place of the real libraries."""
    stubs = _stubs(job)
    candidates = [path for path in staging.rglob("*.so*") if path.is_file()] if stubs else []
    for path in [
        path for path in candidates if any(filecmp.cmp(path, stub, shallow=False) for stub in stubs)
    ]:
        console.notice(
            f"note: {job.build.id}: {path.relative_to(staging)} is a link stub, and is left out"
        )
        path.unlink()
