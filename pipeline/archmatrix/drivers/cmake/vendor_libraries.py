"""Tells a build where its vendor libraries are, and keeps their link stubs out of the artifact."""

from __future__ import annotations

import filecmp
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.system import console, files
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports


def _link_files(job: Job) -> dict[str, Path]:
    """Return the file to link with for each name that `-l` takes."""
    paths = {}
    for library in job.toolchain.libraries.values():
        for name, path in library.link.items():
            paths[name] = Path(path)
    return paths


def _stubs(job: Job) -> list[Path]:
    """Return the files that are only for linking. A fetched toolchain has no others."""
    paths = list(_link_files(job).values())
    if job.toolchain.recipe:
        return paths
    return [path for path in paths if path.parent.name == "stubs"]


def search_dirs(job: Job) -> list[str]:
    """Return the folders in which find_library has to look for a fetched toolchain's stubs."""
    if not job.toolchain.recipe:
        return []
    return sorted({str(path.parent) for path in _stubs(job) if path.parent.name == "stubs"})


def link_flags(job: Job) -> list[str]:
    """Return the flags for linking with `-lcublas`, or with a library that uses it.

    For the second, the linker looks for a stub by its soname. That name must never be where a
    loader would see it, so it is made in a folder that only these flags name.
    """
    libraries = _link_files(job)
    if not libraries:
        return []
    folder = Layout(job.layout.root).private("linking", files.digest(libraries)[:16])
    with locked(folder / "lock"):
        links = {f"lib{name}.so": path for name, path in libraries.items()}
        for stub in _stubs(job):
            soname = _soname(stub)
            if soname:
                links[soname] = stub
        for name, path in links.items():
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(path)
    return [f"-L{folder}", "-Xlinker", f"-rpath-link={folder}"]


def _soname(path: Path) -> str | None:
    with elf.opened(path) as library:
        return library.soname() if library else None


def kernel_links(job: Job) -> list[str]:
    """Return the link items that give the kernels whichever of the libraries they call."""
    options = ",".join(f"-l{name}" for name in _link_files(job))
    if not options:
        return []
    return [f"-Wl,--push-state,--as-needed,{options},--pop-state"]


def optional(job: Job) -> dict[str, list[str]]:
    """Return the libraries that extensions must import without, each with the macros for that.

    modules/optional_library.cpp takes their place in the link.
    """
    if not job.matrix.modules and not job.sdk.opens_libraries:
        return {}
    macros = {}
    for name, found in job.toolchain.libraries.items():
        code = job.backend.toolchain.libraries[name].error_if_absent
        if not code:
            continue
        path = Path(next(iter(found.link.values())))
        functions = sorted({each.name for each in exports.read(path) if each.kind == "function"})
        listed = ",".join(each for each in functions if not each.startswith("_"))
        macros[name] = [f'SONAME="{_soname(path)}"', f'FUNCTIONS="{listed}"', f"ERROR_CODE={code}"]
    return macros


def remove_stubs(job: Job, staging: Path) -> None:
    """Delete copies of the stubs from an artifact, where they would hide the real libraries."""
    stubs = _stubs(job)
    if not stubs:
        return
    # All are found before any is deleted, as some may be links to others.
    copies = []
    for path in staging.rglob("*.so*"):
        if path.is_file() and any(filecmp.cmp(path, stub, shallow=False) for stub in stubs):
            copies.append(path)
    for path in copies:
        name = path.relative_to(staging)
        console.notice(f"note: {job.build.id}: {name} is a link stub, and is left out")
        path.unlink()
