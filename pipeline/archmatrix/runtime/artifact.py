"""A built artifact, as `load`, `jit` and the pytest fixture hand it over."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ..model.errors import UnavailableError, UsageError, explaining_os_errors, nearest
from . import candidates, fitness, integrity, libraries
from .manifest import FileEntry, Manifest

_under_torch: dict[str, tuple[str, list[FileEntry]]] = {}
"""The one build of each project that this process has opened under torch."""


class Artifact:
    """A folder that a build made. Its libraries are opened on first use, so it can be examined where it cannot run."""

    def __init__(
        self, folder: Path, manifest: Manifest, target: str, runtime_folders: Sequence[str] = ()
    ) -> None:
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
            shared = [
                entry
                for entry in self.manifest["files"]
                if entry["role"] in ("library", "dependency")
            ]
            entry = next((entry for entry in shared if name in _spellings(entry["path"])), None)
            if not entry:
                names = [_spellings(entry["path"])[0] for entry in shared]
                raise UsageError(f"{self.path} has no library '{name}'", nearest(name, names))
            self._libraries[name] = self._open(entry)
        return self._libraries[name]

    def _open(self, entry: FileEntry) -> ctypes.CDLL:
        backend = candidates.backends_of(self.path, self.manifest)[self.manifest["backend"]]
        if fault := fitness.host_fault(backend, self.manifest) or fitness.python_fault(
            self.manifest
        ):
            raise UnavailableError(
                f"{self.path} cannot be loaded: {fault}", "Build for this machine."
            )
        integrity.verify_files(self.path, [entry])  # it may have been rebuilt since it was chosen
        if "torch" in self.manifest:
            self._before_opening_under_torch()
        if fault := fitness.runtime_clash(
            backend, self.manifest
        ):  # one may have been loaded since it was chosen
            raise UnavailableError(f"{self.path} cannot be loaded: {fault}")
        libraries.load_from_pip(backend, fitness.vendor_needs(self.manifest))
        return libraries.open_library(
            self.path / entry["path"], entry["sha256"], backend, self._runtime_folders
        )

    def _before_opening_under_torch(self) -> None:
        import torch  # noqa: F401  # it loads the libraries that this one needs

        # Torch aborts the process when a second library defines the same operators.
        project, this = self.manifest["project"], (str(self.path), self.manifest["files"])
        if _under_torch.setdefault(project, this) != this:
            message = (
                f"another build of '{project}' is loaded, and PyTorch cannot replace its operators"
            )
            raise UsageError(
                message, "Restart Python, or give the library and its operators new names."
            )

    def _register_operators(self) -> None:
        """Open each library of a torch extension, which is what registers its operators."""
        for entry in self.manifest["files"] if "torch" in self.manifest else ():
            if entry["role"] == "library":
                self.library(entry["path"])

    @property
    def module(self) -> ModuleType:
        """Return the Python extension module."""
        if not (entry := self.manifest.get("module")):
            remedy = "Name it under torch.module in the matrix. Operators are under torch.ops."
            raise UsageError(f"{self.path} holds no Python module", remedy)
        return _imported(entry["name"], self.library(entry["path"])._name)

    @property
    def cdll(self) -> ctypes.CDLL:
        paths = [entry["path"] for entry in self.manifest["files"] if entry["role"] == "library"]
        if len(paths) != 1:
            remedy = (
                f"Pick one with .library(name): {', '.join(paths)}."
                if paths
                else "Its files are under .path."
            )
            raise UsageError(f"{self.path} holds {len(paths)} shared libraries, not one", remedy)
        return self.library(paths[0])


@functools.cache
def _imported(name: str, path: str) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader, origin=path)
    )
    loader.exec_module(module)
    return module


def _spellings(path: str) -> list[str]:
    name = libraries.UNIQUE_MARK.sub(
        "", os.path.basename(path)
    )  # in a wheel it may have its unique name
    stem = name.partition(".so")[0]
    return [stem.removeprefix("lib"), stem, f"{stem}.so", name, path, os.path.basename(path)]
