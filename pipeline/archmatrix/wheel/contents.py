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
    """Return the files that a wheel carries. Programs are for tests, unless the artifact has no library."""
    has_library = any(entry["role"] == "library" for entry in manifest["files"])
    roles = ("library", "dependency", "kernel", "device", "data", *(() if has_library else ("executable",)))
    return [entry for entry in manifest["files"] if entry["role"] in roles and not entry["path"].startswith(_FOR_TESTS)]


def copy(folder: Path, manifest: Manifest, destination: Path) -> None:
    """Copy the files, with a manifest of just those.

    A wheel can't hold links, so a library that is asked for through one takes the link's name.
    """
    entries = shipped(manifest)
    asked_for = {name for entry in entries for name in elf.needs_of(folder / entry["path"])}
    links: dict[Path, list[str]] = {}
    for link in manifest["files"]:
        if link["role"] == "link" and os.path.basename(link["path"]) in asked_for:
            links.setdefault((folder / link["path"]).resolve(), []).append(link["path"])
    copies: list[FileEntry] = []
    for entry in entries:
        source = folder / entry["path"]
        own = [entry["path"]] if source.name in asked_for else []
        for name in [*own, *links.get(source.resolve(), ())] or [entry["path"]]:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination / name)
            copies.append({**entry, "path": name})
    slim = manifest.copy()
    # These serve builds and reports, and reading them would slow every start.
    slim.update({"functions": [], "sources": [], "absent": [], "globs": {}, "compiler_warnings": []})
    slim["files"] = copies
    if triton := slim.pop("triton", None):  # Triton compiles those on the user's machine
        slim["kernels"] = [name for name in manifest["kernels"] if name not in triton["kernels"]]
    slim["needs"] = [name for name in manifest["needs"] if name not in manifest["program_needs"]]
    slim["program_needs"] = []
    manifests.write(destination, slim)
