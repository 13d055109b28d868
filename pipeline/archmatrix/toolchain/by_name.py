"""Makes the chosen toolchain the one that a project's scripts find by name.

Its whole `bin` can't come first on PATH, as that may hold a linker, or a Python, of its own.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from archmatrix.model.spec import Backend
from archmatrix.system import files
from archmatrix.system.locks import locked
from archmatrix.toolchain import facts
from archmatrix.toolchain.chosen import Toolchain

_HOST_COMPILER = re.compile(r"(?:^|-)(g\+\+|gcc|clang\+\+|clang)(?:-[\d.]+)?$")


def search_path(path: str, backend: Backend, toolchain: Toolchain, parent: Path) -> str:
    """Return a PATH on which the toolchain's programs are found. It may write under `parent`."""
    if backend.device_code:
        path = f"{path}{os.pathsep}{toolchain.root}/bin"
    programs = _listed_programs(backend, toolchain) | _host_compilers(backend, toolchain)
    if not any(_is_hidden(name, program, toolchain, path) for name, program in programs.items()):
        return path
    folder = parent / files.digest(toolchain.root, programs)[:16]
    with locked(folder / ".lock"):
        _write_front(folder, Path(toolchain.root), programs)
    return f"{folder}/bin{os.pathsep}{path}"


def _listed_programs(backend: Backend, toolchain: Toolchain) -> dict[str, str]:
    """Return the toolkit's programs that the backend lists, by name."""
    programs = {}
    for pattern in backend.toolchain.programs:
        for path in Path(toolchain.root, "bin").glob(pattern):
            if path.is_file() and os.access(path, os.X_OK):
                programs[path.name] = str(path)
    return programs


def _host_compilers(backend: Backend, toolchain: Toolchain) -> dict[str, str]:
    """Return a native CPU build's compilers by their usual names, such as g++ for g++-13."""
    if "c++" not in backend.toolchain.compiler:
        return {}
    programs = {}
    for generic_name, compiler in (("c++", toolchain.host.cxx), ("cc", toolchain.host.c)):
        if not compiler or _is_wrapper(compiler):
            continue
        programs[generic_name] = compiler
        family = _HOST_COMPILER.search(os.path.basename(compiler))
        if family:
            programs[family[1]] = compiler
    return programs


def _is_wrapper(compiler: str) -> bool:
    """Return whether a program may itself look for a compiler by name, and so must not get it."""
    real_name = os.path.basename(os.path.realpath(compiler))
    return facts.is_script(compiler) or not _HOST_COMPILER.search(real_name)


def _is_hidden(name: str, program: str, toolchain: Toolchain, path: str) -> bool:
    """Return whether PATH has another program of that name first."""
    first = shutil.which(name, path=path)
    if not first:
        return False
    return not any(os.path.samefile(first, ours) for ours in (program, toolchain.compiler))


def _write_front(folder: Path, root: Path, programs: dict[str, str]) -> None:
    """Write a folder that passes for the toolkit, even in the parent of `which nvcc`."""
    for name, program in programs.items():
        # Not a link: a compiler looks for its own files beside the path that it was called by.
        script = folder / "bin" / name
        files.write(script, f'#!/bin/sh\nexec {shlex.quote(program)} "$@"\n')
        script.chmod(0o755)
    for entry in root.iterdir():
        if not os.path.lexists(folder / entry.name):
            (folder / entry.name).symlink_to(entry)
