"""Copies into a wheel what users need of an artifact."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry, Manifest
from archmatrix.system import files
from archmatrix.toolchain import patchelf

LIBPYTHON = "libpython3"
_FOR_TESTS = "share/archmatrix/"


def shipped(manifest: Manifest) -> list[FileEntry]:
    """Return the files that a wheel carries.

    Programs and static libraries are for tests, unless the project installs them or has no library.
    """
    roles = {"library", "dependency", "kernel", "device", "data"}
    if not any(entry["role"] == "library" for entry in manifest["files"]):
        roles.add("executable")
    entries = []
    for entry in manifest["files"]:
        is_wanted = entry["role"] in roles or entry.get("installed")
        if is_wanted and not entry["path"].startswith(_FOR_TESTS):
            entries.append(entry)
    return entries


def copy(folder: Path, manifest: Manifest, destination: Path) -> None:
    """Copy the shipped files, with a manifest of just those.

    A wheel can't hold links, so a file is copied to a link's place.
    """
    entries = shipped(manifest)
    asked_for: set[str] = set()
    for entry in entries:
        asked_for.update(elf.needs_of(folder / entry["path"]))
    everything = sorted(folder.rglob("*"))
    folder_links = [path for path in everything if path.is_symlink() and path.is_dir()]

    copies: list[FileEntry] = []
    new_paths = {}
    for entry in entries:
        source = (folder / entry["path"]).resolve()
        names = [entry["path"], *_links_to(source, folder, manifest)]
        if entry["role"] in ("library", "dependency"):
            # A library has several names and can be large: keep those that a binary asks for.
            needed = [name for name in names if os.path.basename(name) in asked_for]
            names = needed or [entry["path"]]
        elif entry["role"] == "data":
            names += _paths_through(folder_links, source, folder)
        new_paths[entry["path"]] = names[0]
        for name in names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination / name)
            copies.append(_fit_for_any_python(destination, {**entry, "path": name}))
    slim = _slimmed(manifest, copies)
    slim["modules"] = [{**each, "path": new_paths[each["path"]]} for each in manifest["modules"]]
    manifests.write(destination, slim)


def _fit_for_any_python(folder: Path, entry: FileEntry) -> FileEntry:
    """Stop a library from asking for libpython, and return its new entry.

    Many Pythons have none, and the interpreter that opens the library supplies those symbols.
    """
    path = folder / entry["path"]
    if entry["role"] not in ("library", "dependency"):
        return entry
    unwanted = [name for name in elf.needs_of(path) if name.startswith(LIBPYTHON)]
    if not unwanted:
        return entry
    for name in unwanted:
        patchelf.edit(path, "--remove-needed", name)
    return {**entry, "sha256": files.sha256(path)}


def _links_to(file: Path, folder: Path, manifest: Manifest) -> list[str]:
    """Return the paths of the artifact's links that lead to the file."""
    links = [entry["path"] for entry in manifest["files"] if entry["role"] == "link"]
    return [link for link in links if (folder / link).resolve() == file]


def _paths_through(folder_links: list[Path], file: Path, folder: Path) -> list[str]:
    """Return the paths in `folder` that reach the file through a link to a folder."""
    paths = []
    for link in folder_links:
        real_folder = link.resolve()
        if file.is_relative_to(real_folder):
            paths.append(str(link.relative_to(folder) / file.relative_to(real_folder)))
    return paths


def _slimmed(manifest: Manifest, copies: list[FileEntry]) -> Manifest:
    """Return the manifest of a build as a wheel holds it."""
    slim = manifest.copy()
    # These serve builds and reports, and reading them would slow every start.
    slim["functions"] = []
    slim["sources"] = []
    slim["absent"] = []
    slim["globs"] = {}
    slim["compiler_warnings"] = []
    slim["resolved"] = {}
    slim["variables"] = {}

    slim["files"] = copies
    triton = slim.pop("triton", None)
    if triton:  # Triton compiles its kernels on the user's machine
        slim["kernels"] = [name for name in manifest["kernels"] if name not in triton["kernels"]]
    needs = [name for name in manifest["needs"] if name not in manifest["program_needs"]]
    slim["needs"] = [name for name in needs if not name.startswith(LIBPYTHON)]
    slim["program_needs"] = []
    return slim
