"""Copies into a wheel what users need of an artifact."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry, Manifest

_FOR_TESTS = "share/archmatrix/"


def shipped(manifest: Manifest) -> list[FileEntry]:
    """Return the files that a wheel carries.

    Programs and static libraries are for tests, unless the project installs them or has no library.
    """
    has_library = any(entry["role"] == "library" for entry in manifest["files"])
    roles = (
        "library",
        "dependency",
        "kernel",
        "device",
        "data",
        *(() if has_library else ("executable",)),
    )
    wanted = [
        entry for entry in manifest["files"] if entry["role"] in roles or entry.get("installed")
    ]
    return [entry for entry in wanted if not entry["path"].startswith(_FOR_TESTS)]


def _names_in_wheel(
    folder: Path, manifest: Manifest, entry: FileEntry, asked_for: set[str]
) -> list[str]:
    """Return the paths at which a wheel has a file. It can't hold links, so a file is copied to a link's place.

    A library has several names and can be large, so it is only under those that a binary asks for.
    """
    real = (folder / entry["path"]).resolve()
    links = [each["path"] for each in manifest["files"] if each["role"] == "link"]
    names = [entry["path"], *(name for name in links if (folder / name).resolve() == real)]
    if entry["role"] in ("library", "dependency"):
        return [name for name in names if os.path.basename(name) in asked_for] or names[:1]
    return names


def copy(folder: Path, manifest: Manifest, destination: Path) -> None:
    """Copy the files, with a manifest of just those."""
    entries = shipped(manifest)
    asked_for = {name for entry in entries for name in elf.needs_of(folder / entry["path"])}
    folder_links = [
        path for path in sorted(folder.rglob("*")) if path.is_symlink() and path.is_dir()
    ]
    copies: list[FileEntry] = []
    for entry in entries:
        source = (folder / entry["path"]).resolve()
        names = _names_in_wheel(folder, manifest, entry, asked_for)
        for link in folder_links if entry["role"] == "data" else ():
            if source.is_relative_to(link.resolve()):
                names.append(str(link.relative_to(folder) / source.relative_to(link.resolve())))
        for name in names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination / name)
            copies.append({**entry, "path": name})
    slim = manifest.copy()
    # These serve builds and reports, and reading them would slow every start.
    slim.update(
        {"functions": [], "sources": [], "absent": [], "globs": {}, "compiler_warnings": []}
    )
    slim.update({"resolved": {}, "variables": {}})
    slim["files"] = copies
    if triton := slim.pop("triton", None):  # Triton compiles those on the user's machine
        slim["kernels"] = [name for name in manifest["kernels"] if name not in triton["kernels"]]
    slim["needs"] = [name for name in manifest["needs"] if name not in manifest["program_needs"]]
    slim["program_needs"] = []
    manifests.write(destination, slim)
