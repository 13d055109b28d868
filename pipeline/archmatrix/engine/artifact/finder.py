"""Finds the libraries that a build's binaries need: in the artifact, where the linker did, or on the system."""

from __future__ import annotations

import os
from collections.abc import Mapping

from archmatrix.audit import elf
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job

_SYSTEM_FOLDERS = (
    "/lib/{machine}-linux-gnu",
    "/usr/{machine}-linux-gnu/lib",
    "/usr/lib64",
    "/usr/lib",
)


class LibraryFinder:
    def __init__(self, job: Job, compiled: Compiled, held: Mapping[str, str]) -> None:
        """`held` has the artifact's own files, by name."""
        self.tried: list[str] = []
        """The paths at which a library was looked for in vain."""
        self._known = dict(held)
        self._read = list(
            dict.fromkeys(
                path
                for link in compiled.links
                for path in link.inputs
                if ".so" in os.path.basename(path)
            )
        )
        system = (
            folder.format(machine=job.backend.host_machine(job.build.targets))
            for folder in _SYSTEM_FOLDERS
        )
        self._folders = list(
            dict.fromkeys([*map(os.path.dirname, self._read), f"{job.toolchain.root}/lib", *system])
        )

    def find(self, name: str, *, needed_by: str = "") -> str | None:
        """Return a library's file. The search path of the file that it is `needed_by` is tried too."""
        while name not in self._known and self._read:
            # A library is needed by its soname, which for a link stub is not the name of any file.
            with elf.opened(path := self._read.pop()) as library:
                if library:
                    self._known.setdefault(library.soname() or os.path.basename(path), path)
        if name in self._known:
            return self._known[name]
        entries = elf.search_path_of(needed_by) if needed_by else []
        own = [entry.replace("$ORIGIN", os.path.dirname(needed_by)) for entry in entries]
        for folder in (*filter(os.path.isabs, own), *self._folders):
            path = os.path.normpath(os.path.join(folder, name))
            if os.path.isfile(path):
                return path
            self.tried.append(path)
        return None
