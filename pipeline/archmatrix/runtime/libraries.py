"""Finding the vendor libraries that an artifact needs, and opening its own."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from pathlib import Path

from archmatrix.model.errors import UnavailableError
from archmatrix.model.spec import Backend
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import cache, files

FETCHED_MARKER = "archmatrix-toolchain.json"

_opened: dict[str, list[str]] = {}


def is_loaded(name: str) -> bool:
    try:
        return bool(ctypes.CDLL(name, os.RTLD_NOLOAD))
    except OSError:
        return False


def system_has(name: str) -> bool:
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
    if is_loaded(name) or any(folder and os.path.exists(f"{folder}/{name}") for folder in folders):
        return True
    return f"/{name}\0" in files.read_text("/etc/ld.so.cache", 16 << 20)


def runtime_folders(backend: Backend, needs: Sequence[str], first: Sequence[str] = ()) -> dict[str, str | None]:
    """Return, for each needed library that the system's loader won't find, the folder that has it, or None."""
    missing = [name for name in needs if not system_has(name)]
    if not missing:
        return {}
    installed = filter(None, map(Machine(os.environ).expand, backend.runtime.library_dirs))
    fetched = sorted(
        (str(marker.parent / "lib") for marker in cache.toolchains().glob(f"*/{FETCHED_MARKER}")), reverse=True
    )
    folders = [*first, *installed, *fetched]
    return {name: next((folder for folder in folders if os.path.exists(f"{folder}/{name}")), None) for name in missing}


def open_library(path: Path, sha256: str, backend: Backend, folders: Sequence[str] = ()) -> ctypes.CDLL:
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
                raise UnavailableError(f"{path} cannot be loaded: {error}", _remedy(path, backend, error)) from None
            preloaded.add(absent[1])
            open_library(Path(folder, absent[1]), "", backend, [folder, *folders])


def _remedy(path: Path, backend: Backend, error: OSError) -> str:
    if not (outdated := re.match(r"(\S+): version `\S+' not found", str(error))):
        return f"Install the {backend.name} runtime, or add its lib folder to LD_LIBRARY_PATH."
    # A fetched runtime brings a newer C++ library, which comes too late once NumPy or torch has loaded the system's.
    if (newer := path.with_name(os.path.basename(outdated[1]))).exists():
        return f"This process had already loaded an older {newer.name}. Start Python with LD_PRELOAD={newer}"
    return f"It was built against a newer {newer.name} than this machine has. Build it here, or on an older system."
