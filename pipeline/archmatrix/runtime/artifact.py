"""A built artifact, as `load`, `jit` and the pytest fixture hand it over."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

from archmatrix.model.errors import UnavailableError, UsageError, explaining_os_errors, nearest
from archmatrix.runtime import candidates, fitness, libraries
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry, Manifest


class Artifact:
    """A folder that a build made. Its libraries are opened on first use, so it can be examined where it cannot run."""

    def __init__(self, folder: Path, manifest: Manifest, target: str, runtime_folders: Sequence[str] = ()) -> None:
        self.path = Path(os.path.abspath(folder))
        self.manifest = manifest
        self.target = target
        self._runtime_folders = runtime_folders
        self._libraries: dict[str, ctypes.CDLL] = {}

    def __repr__(self) -> str:
        return f"<Artifact {self.manifest['project']} for {self.target} at {self.path}>"

    @explaining_os_errors()
    def library(self, name: str) -> ctypes.CDLL:
        """Open one of the artifact's shared libraries. `demo`, `libdemo` and `libdemo.so` all name lib/libdemo.so."""
        if name not in self._libraries:
            shared = [entry for entry in self.manifest["files"] if entry["role"] in ("library", "dependency")]
            entry = next((entry for entry in shared if name in _spellings(entry["path"])), None)
            if not entry:
                names = [_spellings(entry["path"])[0] for entry in shared]
                raise UsageError(f"{self.path} has no library '{name}'", nearest(name, names))
            self._libraries[name] = self._open(entry)
        return self._libraries[name]

    def _open(self, entry: FileEntry) -> ctypes.CDLL:
        backend = candidates.backends_of(self.path, self.manifest)[self.manifest["backend"]]
        if fault := fitness.host_fault(backend, self.manifest):
            raise UnavailableError(f"{self.path} cannot be loaded: {fault}", "Build for this machine.")
        manifests.verify_files(self.path, [entry])  # it may have been rebuilt since it was chosen
        return libraries.open_library(self.path / entry["path"], entry["sha256"], backend, self._runtime_folders)

    @property
    def cdll(self) -> ctypes.CDLL:
        paths = [entry["path"] for entry in self.manifest["files"] if entry["role"] == "library"]
        if len(paths) != 1:
            remedy = f"Pick one with .library(name): {', '.join(paths)}." if paths else "Its files are under .path."
            raise UsageError(f"{self.path} holds {len(paths)} shared libraries, not one", remedy)
        return self.library(paths[0])


def _spellings(path: str) -> list[str]:
    name = os.path.basename(path)
    stem = name.partition(".so")[0]
    return [stem.removeprefix("lib"), stem, f"{stem}.so", name, path]
