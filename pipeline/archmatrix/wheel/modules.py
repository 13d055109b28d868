"""Puts each of the matrix's modules where the package's own Python imports or opens it.

A module that one build has is moved there, as setuptools would have put it. For one that several
builds have, a small file takes its place and chooses among them.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine import module_links
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry, Manifest, NamedModuleEntry
from archmatrix.system import files
from archmatrix.toolchain import patchelf
from archmatrix.wheel import loader
from archmatrix.wheel.backend import section_of

_CHOOSER = '''\
"""Stands for the extension module of the build that suits this machine."""

import sys

# The package may import this module in its turn, and must not be given this file for it.
del sys.modules[__name__]

from {package}.{loader} import import_module

sys.modules[__name__] = import_module(__name__)
'''


@dataclass(frozen=True)
class _Copy:
    """One build of a module, in the wheel's copy of its artifact."""

    folder: Path
    manifest: Manifest
    module: NamedModuleEntry

    @property
    def file(self) -> FileEntry:
        (entry,) = [each for each in self.manifest["files"] if each["path"] == self.module["path"]]
        return entry


def place_all(matrix: Matrix, top: Path, artifacts: Sequence[Path]) -> None:
    """Place the modules of these artifacts, in the unpacked wheel at `top`."""
    by_name: dict[str, list[_Copy]] = {}
    for folder in artifacts:
        manifest = manifests.read(folder)
        for module in manifest["modules"]:
            by_name.setdefault(module["name"], []).append(_Copy(folder, manifest, module))

    for name, copies in by_name.items():
        place = top.joinpath(*name.split("."))
        if not place.parent.is_dir():
            raise UsageError(
                f"the module {name} belongs in {place.parent.relative_to(top)}, "
                "and the package's own wheel has no such folder",
                "Correct the module's name, or have pyproject.toml include that package.",
            )
        loader.make_room(place.parent, place.name)
        obstacle = _why_it_must_stay(matrix, copies)
        if not obstacle:
            _move(copies[0], place, top)
        elif all(copy.module["importable"] for copy in copies):
            text = _CHOOSER.format(package=section_of(matrix).package, loader=loader.NAME)
            files.write(place.with_suffix(".py"), text)
        else:
            raise UsageError(
                f"{name} has no PyInit function, so it is opened by its path, and {obstacle}",
                "A path can lead to only one file. Join its targets into one fat build, as in "
                "`{name: release, archs: [sm_80, sm_90]}`, or name one under wheel.builds.",
            )


def _why_it_must_stay(matrix: Matrix, copies: list[_Copy]) -> str | None:
    """Return why a module can't be moved out of its artifact, if it can't."""
    if matrix.torch and matrix.torch.module:
        return "under torch.module, importing it also imports torch and registers all operators"
    if len(copies) > 1:
        builds = ", ".join(copy.manifest["id"] for copy in copies)
        return f"the wheel has several builds of it: {builds}"
    (copy,) = copies
    file_name = os.path.basename(copy.module["path"])
    for entry in copy.manifest["files"]:
        if file_name in elf.needs_of(manifests.place_of(copy.folder, entry)):
            return f"{entry['path']} is linked to it"
    return None


def _move(copy: _Copy, place: Path, top: Path) -> None:
    """Move a module to its place, and tell its artifact's manifest where it went."""
    old = copy.folder / copy.module["path"]
    new = place.with_name(module_links.file_name(copy.manifest, copy.module))
    # It goes on finding the artifact's other libraries, and torch's where they are installed.
    folders = [folder for folder in elf.own_search_folders(old) if _serves(folder, old)]
    if "torch" in copy.manifest:
        folders.append(top / "torch" / "lib")
    old.rename(new)
    if folders:
        _set_search_path(new, folders)
    copy.file["moved_to"] = os.path.relpath(new, copy.folder)
    copy.file["sha256"] = files.sha256(new)
    manifests.write(copy.folder, copy.manifest)


def _serves(folder: Path, binary: Path) -> bool:
    return any((folder / name).is_file() for name in elf.needs_of(binary))


def _set_search_path(binary: Path, folders: Sequence[Path]) -> None:
    entries = [f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders]
    search_path = ":".join(dict.fromkeys(entries))
    patchelf.edit(binary, "--set-rpath", search_path)
