"""Finding the vendor libraries that an artifact needs, and opening its own."""

from __future__ import annotations

import ctypes
import glob
import mmap
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..model import versions
from ..model.errors import DamagedError, Error, UnavailableError
from ..model.spec import Backend
from ..system import cache, files
from .probe.findings import Machine

FETCHED_MARKER = "archmatrix-toolchain.json"

_CXX_LIBRARY = "libstdc++.so.6"

UNIQUE_MARK = re.compile(r"-[0-9a-f]{8}(?=\.so)")
"""What a build adds to the name by which one of its libraries asks for another."""
_IN_SITE_PACKAGES = ("torch/lib", "nvidia/*/lib", "_rocm_sdk_*/lib")
_opened: dict[str, list[str]] = {}


def is_loaded(name: str) -> bool:
    try:
        return bool(ctypes.CDLL(name, os.RTLD_NOLOAD))
    except OSError:
        return False


def _on_system(name: str) -> list[str]:
    """Return the files of that name where the system's loader looks."""
    folders = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
        "/lib64",
        "/usr/lib64",
        "/lib",
        "/usr/lib",
    ]
    cached = (
        text
        for text in files.peek("/etc/ld.so.cache", 16 << 20).split("\0")
        if text.endswith(f"/{name}")
    )
    return [
        path
        for path in (*(f"{folder}/{name}" for folder in folders if folder), *cached)
        if os.path.exists(path)
    ]


def system_has(name: str) -> bool:
    return is_loaded(name) or bool(_on_system(name))


def version_fault(backend: Backend, needed: Mapping[str, str]) -> str | None:
    """Return why this machine's C or C++ library is too old for the symbol versions that an artifact needs, if so."""
    if glibc := needed.get("GLIBC"):
        found = None
        with suppress(ValueError, OSError):  # musl
            found = os.confstr("CS_GNU_LIBC_VERSION")
        if not found or versions.key(found.split()[-1]) < versions.key(glibc):
            return f"it needs glibc {glibc}, and this machine has {found or 'another C library'}"
    if wanted := [
        f"{family}_{needed[family]}" for family in ("GLIBCXX", "CXXABI") if family in needed
    ]:
        # One that is loaded decides. It is read as a file: opening it would rule out a runtime's newer one.
        loaded = mapped("libstdc++")
        beside_runtime = (
            f"{folder}/{_CXX_LIBRARY}" for folder in _vendor_folders(backend) if backend.accelerator
        )
        paths = loaded[:1] or [*_on_system(_CXX_LIBRARY), *filter(os.path.exists, beside_runtime)]
        contents = (Path(path).read_bytes() for path in paths)
        if paths and not any(
            all(f"{name}\0".encode() in data for name in wanted) for data in contents
        ):
            return f"it needs a libstdc++ with {' and '.join(wanted)}, and {paths[0]} is older"
    return None


def _vendor_folders(backend: Backend) -> list[str]:
    installed = filter(None, map(Machine(os.environ).expand, backend.runtime.library_dirs))
    return [*installed, *(str(marker.parent / "lib") for marker in cache.fetched(FETCHED_MARKER))]


def pip_folders(sites: Sequence[str]) -> list[str]:
    """Return the folders in which pip has put torch's libraries and the vendors', under these site-packages."""
    patterns = (
        os.path.join(glob.escape(site), inner) for site in sites for inner in _IN_SITE_PACKAGES
    )
    return [folder for pattern in patterns for folder in sorted(glob.glob(pattern))]


def _file_in(folder: str, name: str) -> str | None:
    """Return the folder's file for a soname. Wheels hold no links, and torch's keep a library without its version."""
    if os.path.exists(path := f"{folder}/{name}"):
        return path
    if not folder.endswith("/torch/lib") or not os.path.isfile(
        path := f"{folder}/{name.partition('.so')[0]}.so"
    ):
        return None
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return path if contents.find(f"\0{name}\0".encode()) >= 0 else None


def runtime_folders(
    backend: Backend, needs: Sequence[str], first: Sequence[str] = ()
) -> dict[str, str | None]:
    """Return, for each needed library that the system's loader won't find, the folder that has it, or None."""
    missing = [name for name in needs if not system_has(name)]
    if not missing:
        return {}
    folders = [
        *first,
        *pip_folders(_sites(backend)),
        f"{sys.prefix}/lib",
        *_vendor_folders(backend),
    ]
    return {
        name: next((folder for folder in folders if _file_in(folder, name)), None)
        for name in missing
    }


def _sites(backend: Backend) -> list[str]:
    """Return this Python's site-packages, then those of an environment on PATH that has the vendor's wheels."""
    program = backend.runtime.pip.get("program")
    folders = os.environ.get("PATH", "").split(os.pathsep) if program else []
    prefixes = (Path(folder).parent for folder in folders if os.path.isfile(f"{folder}/{program}"))
    return [
        *sys.path,
        *(str(site) for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")),
    ]


def from_pip(backend: Backend, name: str) -> str | None:
    """Return the file that pip has installed for a soname, if any."""
    return next(
        filter(None, (_file_in(folder, name) for folder in pip_folders(_sites(backend)))), None
    )


def load_from_pip(backend: Backend, needs: Sequence[str]) -> None:
    """Open pip's copy of each of these libraries that is not loaded yet, before the loader can take the system's.

    That copy is the one that torch and other packages will ask for.
    """
    for path in filter(None, (from_pip(backend, name) for name in needs if not is_loaded(name))):
        with suppress(OSError):  # what it lacks in turn is looked for when the artifact is opened
            ctypes.CDLL(path)


def mapped(stem: str) -> list[str]:
    """Return the files of this process's libraries with a name such as libfoo, whatever their versions."""
    maps = files.peek("/proc/self/maps", 16 << 20)
    return [line[line.index("/") :] for line in maps.splitlines() if f"/{stem}.so" in line]


def open_library(
    path: Path, sha256: str, backend: Backend, folders: Sequence[str] = ()
) -> ctypes.CDLL:
    # The loader answers a path that it has seen with the old code. A rebuilt file needs a new spelling.
    builds = _opened.setdefault(str(path), [])
    if sha256 not in builds:
        builds.append(sha256)
    spelling = f"{path.parent}/{'./' * builds.index(sha256)}{path.name}"
    preloaded: set[str] = set()
    while True:
        try:
            return ctypes.CDLL(spelling)
        except OSError as error:
            absent = re.match(r"([^/:]+): cannot open shared object file", str(error))
            folder = absent and runtime_folders(backend, [absent[1]], folders).get(absent[1])
            if not absent or not folder or absent[1] in preloaded:
                raise _explained(path, backend, error) from None
            preloaded.add(absent[1])
            open_library(Path(_file_in(folder, absent[1]) or ""), "", backend, [folder, *folders])


def _explained(path: Path, backend: Backend, error: OSError) -> Error:
    """Return the error for a library that won't open. It is an ImportError unless the library itself is at fault."""
    message, about_itself = (
        f"{path} cannot be loaded: {error}",
        str(error).startswith(f"{path.parent}/"),
    )
    if outdated := re.match(r"(\S+): version `\S+' not found", str(error)):
        # A fetched runtime brings a newer C++ library, too late once NumPy or torch has loaded the system's.
        if (newer := path.with_name(os.path.basename(outdated[1]))).exists():
            remedy = f"This process had already loaded an older {newer.name}. Start Python with LD_PRELOAD={newer}"
        else:
            remedy = f"It needs a newer {newer.name} than this machine has. Build it here, or on an older system."
    elif about_itself and re.search(r"undefined symbol: \S+$", str(error)):
        return DamagedError(
            message,
            "It was linked without that symbol's code, or against a newer library than the one here. Build it again.",
        )
    elif about_itself and "executable stack" in str(error):
        return DamagedError(message, "Build it again without nested functions or `-z execstack`.")
    elif about_itself and re.search("invalid ELF|file too short|wrong ELF class", str(error)):
        return DamagedError(message, "Build it again.")
    else:
        remedy = f"Install the {backend.name} runtime, or add its lib folder to LD_LIBRARY_PATH."
    return UnavailableError(message, remedy)
