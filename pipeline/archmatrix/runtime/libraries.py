"""Finding the vendor libraries that an artifact needs, and opening its own."""

import ctypes
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..model import versions
from ..model.errors import DamagedError, Error, UnavailableError
from ..model.load_rules import LoadRules
from ..system import cache, files, usage
from . import advice
from .probe.findings import Machine, captured

FETCHED_MARKER = "archmatrix-toolchain.json"
UNIQUE_MARK = re.compile(r"-[0-9a-f]{8}(?=\.so)")
"""What a build adds to the name by which one of its libraries asks for another."""

_CXX_LIBRARY = "libstdc++.so.6"
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_IN_SITE_PACKAGES = ("torch/lib", "nvidia/*/lib", "_rocm_sdk_*/lib")

_opened: dict[str, list[str]] = {}
"""For each path, the hashes of the files that this process has opened there."""


def is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def mapped(stem: str) -> list[str]:
    """Return the files of this process's libraries with a name such as libfoo, of any version."""
    maps = files.peek("/proc/self/maps", 16 << 20)
    return [line[line.index("/") :] for line in maps.splitlines() if f"/{stem}.so" in line]


def on_system(name: str) -> list[str]:
    """Return the files of that name where the system's loader looks."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_SYSTEM_FOLDERS]
    paths = [f"{folder}/{name}" for folder in folders if folder]
    cached = files.peek("/etc/ld.so.cache", 16 << 20).split("\0")
    paths += [text for text in cached if text.endswith(f"/{name}")]
    return [path for path in paths if os.path.exists(path)]


def system_has(name: str) -> bool:
    return is_loaded(name) or bool(on_system(name))


def version_fault(backend: LoadRules, needed: Mapping[str, str]) -> str | None:
    """Return why this machine's C or C++ library is too old for these symbol versions, or None."""
    return _glibc_fault(needed.get("GLIBC")) or _cxx_library_fault(backend, needed)


def _glibc_fault(needed: str | None) -> str | None:
    if not needed:
        return None
    try:
        found = os.confstr("CS_GNU_LIBC_VERSION")
    except (ValueError, OSError):  # musl
        found = None
    if not found:
        return f"it needs glibc {needed}, and this machine has another C library"
    if versions.key(found.split()[-1]) < versions.key(needed):
        return f"it needs glibc {needed}, and this machine has {found}"
    return None


def _cxx_library_fault(backend: LoadRules, needed: Mapping[str, str]) -> str | None:
    wanted = [f"{family}_{needed[family]}" for family in ("GLIBCXX", "CXXABI") if family in needed]
    if not wanted:
        return None
    paths = _cxx_libraries(backend)
    if not paths:
        return None
    for path in paths:
        # It is read as a file: opening it would rule out a runtime's newer one.
        contents = Path(path).read_bytes()
        if all(f"{name}\0".encode() in contents for name in wanted):
            return None
    return f"it needs a libstdc++ with {' and '.join(wanted)}, and {paths[0]} is older"


def _cxx_libraries(backend: LoadRules) -> list[str]:
    """Return the C++ libraries that an artifact could get. One that is loaded is the only one."""
    loaded = mapped("libstdc++")
    if loaded:
        return loaded[:1]
    paths = on_system(_CXX_LIBRARY)
    if backend.accelerator:
        beside_runtime = [f"{folder}/{_CXX_LIBRARY}" for folder in _vendor_folders(backend)]
        paths += [path for path in beside_runtime if os.path.exists(path)]
    return paths


def _vendor_folders(backend: LoadRules) -> list[str]:
    """Return the library folders of the vendor's installed runtime, then of fetched toolchains."""
    installed = Machine(env=os.environ).expand_all(backend.runtime.library_dirs)
    fetched = [str(marker.parent / "lib") for marker in cache.fetched(FETCHED_MARKER)]
    return installed + fetched


def pip_folders(sites: Sequence[str]) -> list[str]:
    """Return the folders under these site-packages with torch's libraries and the vendors'."""
    import glob  # here, to keep `load` quick

    folders = []
    for site in sites:
        for pattern in _IN_SITE_PACKAGES:
            folders += sorted(glob.glob(os.path.join(glob.escape(site), pattern)))
    return folders


def _file_in(folder: str, name: str) -> str | None:
    """Return the folder's file for a soname, or None."""
    path = f"{folder}/{name}"
    if os.path.exists(path):
        return path
    if not folder.endswith("/torch/lib"):
        return None
    # Wheels hold no links, and torch's keep a library without its version.
    stem = name.partition(".so")[0]
    path = f"{folder}/{stem}.so"
    if os.path.isfile(path) and _holds_text(path, name):
        return path
    return None


def _holds_text(library: str, text: str) -> bool:
    import mmap  # here, to keep `load` quick

    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(f"\0{text}\0".encode()) >= 0


def _first_folder_with(name: str, folders: Sequence[str]) -> str | None:
    for folder in folders:
        if _file_in(folder, name):
            return folder
    return None


def runtime_folders(
    backend: LoadRules, needs: Sequence[str], first: Sequence[str] = ()
) -> dict[str, str | None]:
    """Return the folder, or None, for each needed library that the system's loader won't find."""
    missing = [name for name in needs if not system_has(name)]
    if not missing:
        return {}
    folders = [
        *first,
        *pip_folders(_sites(backend)),
        f"{sys.prefix}/lib",
        *_vendor_folders(backend),
    ]
    found = {name: _first_folder_with(name, folders) for name in missing}
    usage.hold(*filter(None, found.values()))
    return found


def _sites(backend: LoadRules) -> list[str]:
    """Return this Python's site-packages, then those on PATH that have the vendor's wheels."""
    sites = list(sys.path)
    program = backend.runtime.pip.get("program")
    if not program:
        return sites
    for folder in os.environ.get("PATH", "").split(os.pathsep):
        if os.path.isfile(f"{folder}/{program}"):
            environment = Path(folder).parent
            sites += [str(site) for site in environment.glob("lib/python*/site-packages")]
    return sites


def from_pip(backend: LoadRules, name: str) -> str | None:
    """Return the file that pip has installed for a soname, if any."""
    for folder in pip_folders(_sites(backend)):
        path = _file_in(folder, name)
        if path:
            return path
    return None


def load_from_pip(backend: LoadRules, needs: Sequence[str]) -> None:
    """Open pip's copy of each of these libraries, before the loader can take the system's.

    That copy is the one that torch and other packages will ask for.
    """
    for name in needs:
        if is_loaded(name):
            continue
        path = from_pip(backend, name)
        if path:
            # What it lacks in turn is looked for when the artifact is opened.
            with suppress(OSError):
                ctypes.CDLL(path)


def open_library(
    path: Path, sha256: str, backend: LoadRules, folders: Sequence[str] = ()
) -> ctypes.CDLL:
    """Open a library, and before it each one that it needs and the system's loader can't find."""
    spelling = _spelling_of_build(path, sha256)
    preloaded: set[str] = set()
    while True:
        try:
            return ctypes.CDLL(spelling)
        except OSError as error:
            absent = captured(r"^([^/:]+): cannot open shared object file", str(error))
            if not absent or absent in preloaded:
                raise _explained(path, backend, error) from None
            folder = runtime_folders(backend, [absent], folders).get(absent)
            if not folder:
                raise _explained(path, backend, error) from None
            preloaded.add(absent)
            dependency = Path(_file_in(folder, absent) or "")
            open_library(dependency, sha256="", backend=backend, folders=[folder, *folders])


def _spelling_of_build(path: Path, sha256: str) -> str:
    """Return the path with one more `./` for each earlier build that was opened there.

    The loader answers a path that it has seen with the old code.
    """
    builds = _opened.setdefault(str(path), [])
    if sha256 not in builds:
        builds.append(sha256)
    padding = "./" * builds.index(sha256)
    return f"{path.parent}/{padding}{path.name}"


def _explained(path: Path, backend: LoadRules, error: OSError) -> Error:
    """Return the error for a library that won't open.

    It is an ImportError unless the library itself is at fault.
    """
    said = str(error)
    message = f"{path} cannot be loaded: {said}"
    outdated = captured(r"^(\S+): version `\S+' not found", said)
    if outdated:
        return UnavailableError(message, _remedy_for_outdated(path, outdated))
    if said.startswith(f"{path.parent}/"):
        remedy = _remedy_for_own_fault(said)
        if remedy:
            return DamagedError(message, remedy)
    remedy = f"Install the {backend.name} runtime, or add its lib folder to LD_LIBRARY_PATH."
    return UnavailableError(message, remedy)


def _remedy_for_outdated(path: Path, outdated: str) -> str:
    # A fetched runtime brings a newer C++ library: too late once NumPy or torch has loaded the
    # system's.
    newer = path.with_name(os.path.basename(outdated))
    if newer.exists():
        return (
            f"This process had already loaded an older {newer.name}. "
            f"Start Python with LD_PRELOAD={newer}"
        )
    remedy = advice.either(
        builder="Build it here, or on an older system.", wheel_user=advice.ASK_FOR_A_BUILD
    )
    return f"It needs a newer {newer.name} than this machine has. {remedy}"


def _remedy_for_own_fault(said: str) -> str | None:
    if re.search(r"undefined symbol: \S+$", said):
        remedy = advice.either(builder="Build it again.", wheel_user=advice.ASK_FOR_A_BUILD)
        return (
            "It was linked without that symbol's code, or against a newer library than the one "
            f"here. {remedy}"
        )
    if "executable stack" in said:
        return advice.either(
            builder="Build it again without nested functions or `-z execstack`.",
            wheel_user=advice.ASK_FOR_A_BUILD,
        )
    if re.search("invalid ELF|file too short|wrong ELF class|ELF load command", said):
        return advice.either(builder="Build it again.", wheel_user=advice.CHANGED)
    return None
