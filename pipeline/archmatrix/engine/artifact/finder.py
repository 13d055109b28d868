"""Finds the libraries that binaries need: in the artifact, where the linker did, or elsewhere."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job

_SYSTEM_FOLDERS = (
    "/lib/{machine}-linux-gnu",
    "/usr/{machine}-linux-gnu/lib",
    "/usr/lib64",
    "/usr/lib",
)


@dataclass(frozen=True, kw_only=True)
class Closure:
    paths: list[str]
    """The real paths of a binary, and of all the libraries that the loader would open with it."""
    not_found: list[str]


class LibraryFinder:
    def __init__(self, job: Job, compiled: Compiled, held: Mapping[str, str]) -> None:
        """`held` has the artifact's own files, by name."""
        self.tried: list[str] = []
        """The paths at which a library was looked for in vain."""
        self._known = dict(held)
        self._closures: dict[Path, Closure] = {}
        self._unopened = _linked_libraries(compiled)
        machine = job.backend.host_machine(job.build.targets)
        folders = [os.path.dirname(path) for path in self._unopened]
        folders.append(f"{job.toolchain.root}/lib")
        folders += [folder.format(machine=machine) for folder in _SYSTEM_FOLDERS]
        self._folders = list(dict.fromkeys(folders))

    def find(self, name: str, *, needed_by: str = "") -> str | None:
        """Return a library's file. The search path of the file `needed_by` is tried too."""
        while name not in self._known and self._unopened:
            self._learn_soname(self._unopened.pop())
        if name in self._known:
            return self._known[name]
        own_folders = _search_folders(needed_by) if needed_by else []
        for folder in (*own_folders, *self._folders):
            path = os.path.normpath(os.path.join(folder, name))
            if os.path.isfile(path):
                return path
            self.tried.append(path)
        return None

    def closure(self, binary: Path) -> Closure:
        """Return what the loader would open with a binary."""
        if binary not in self._closures:
            self._closures[binary] = self._follow_needs(binary)
        return self._closures[binary]

    def _follow_needs(self, binary: Path) -> Closure:
        paths = [os.path.realpath(binary)]
        not_found = []
        for path in paths:  # grows as libraries are found
            for needed in elf.needs_of(path):
                found = self.find(needed)
                if not found:
                    not_found.append(needed)
                    continue
                real_path = os.path.realpath(found)
                if real_path not in paths:
                    paths.append(real_path)
        return Closure(paths=paths, not_found=not_found)

    def _learn_soname(self, path: str) -> None:
        # A library is needed by its soname, which for a link stub is not the name of any file.
        with elf.opened(path) as library:
            if library:
                name = library.soname() or os.path.basename(path)
                self._known.setdefault(name, path)


def _linked_libraries(compiled: Compiled) -> list[str]:
    """Return each shared library that the linker read."""
    paths = []
    for link in compiled.links:
        paths += [path for path in link.inputs if ".so" in os.path.basename(path)]
    return list(dict.fromkeys(paths))


def _search_folders(binary: str) -> list[str]:
    """Return the folders of a binary's search path that don't depend on the working directory."""
    origin = os.path.dirname(binary)
    folders = [entry.replace("$ORIGIN", origin) for entry in elf.search_path_of(binary)]
    return [folder for folder in folders if os.path.isabs(folder)]
