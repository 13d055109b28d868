"""A built artifact, as `load`, `jit` and the pytest fixture hand it over."""

import ctypes
import functools
import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ..model.errors import UnavailableError, UsageError, explaining_os_errors, nearest
from ..model.load_rules import LoadRules
from . import advice, candidates, fitness, integrity, libraries, openmp
from . import manifest as manifests
from .manifest import FileEntry, Manifest

open_under_torch: dict[tuple[str, ...], tuple[str, list[FileEntry]]] = {}
"""The one build that this process has opened under torch, of each project and of each module."""


class Artifact:
    """A folder that a build made.

    Its libraries are opened on first use, so it can be examined where it cannot run.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        target: str,
        runtime_folders: Sequence[str] = (),
        *,
        device: str | None = None,
    ) -> None:
        self.path = Path(os.path.abspath(folder))
        self.manifest = manifest
        self.target = target
        self._runtime_folders = runtime_folders
        self._device = device
        self._libraries: dict[str, ctypes.CDLL] = {}

    def __repr__(self) -> str:
        return f"<Artifact {self.manifest['project']} for {self.target} at {self.path}>"

    @property
    def kernels(self) -> list[str]:
        """Return the kernels that have code for the chip that it was chosen for.

        Where no chip is known, those are all that it has.
        """
        return fitness.kernels_on(self._backend, self.manifest, self._device)

    @functools.cached_property
    def _backend(self) -> LoadRules:
        return candidates.backends_of(self.path, self.manifest)[self.manifest["backend"]]

    @explaining_os_errors()
    def library(self, name: str) -> ctypes.CDLL:
        """Open one of the artifact's shared libraries.

        `demo`, `libdemo` and `libdemo.so` all name lib/libdemo.so.
        """
        if name not in self._libraries:
            self._libraries[name] = self._open(self._entry_named(name))
        return self._libraries[name]

    @property
    def module(self) -> ModuleType:
        """Return the artifact's only Python extension module."""
        names = [each["name"] for each in self.manifest["modules"] if each["importable"]]
        if len(names) == 1:
            return self.import_module(names[0])
        if names:
            remedy = f"Pick one with .import_module(name): {', '.join(names)}."
            raise UsageError(f"{self.path} holds {len(names)} Python modules, not one", remedy)
        entry = self.manifest.get("module")  # one that the matrix does not name
        if not entry:
            remedy = "Operators are under torch.ops."
            remedy += advice.either(builder=" Name a module under 'modules'.", wheel_user="")
            raise UsageError(f"{self.path} holds no Python module", remedy)
        library = self.library(entry["path"])
        return _import_extension(entry["name"], library._name)

    def import_module(self, name: str) -> ModuleType:
        """Return one of the matrix's `modules`, by its full name."""
        entry = manifests.module_named(self.manifest, name)
        if not entry:
            names = [each["name"] for each in self.manifest["modules"]]
            raise UsageError(f"{self.path} has no module '{name}'", nearest(name, names))
        if not entry["importable"]:
            remedy = f"Open it with .library('{name}')."
            raise UsageError(f"{name} has no PyInit function, so it cannot be imported", remedy)
        # A module with the stable ABI also opens under a torch that the other libraries don't fit.
        if "stable_abi" not in entry or not fitness.python_fault(self.manifest):
            self._register_operators(in_modules=False)
        library = self.library(entry["path"])
        if "moved_to" in self._entry_named(entry["path"]):
            return importlib.import_module(name)
        return _import_extension(name, library._name)

    @property
    def cdll(self) -> ctypes.CDLL:
        """Return the artifact's only shared library."""
        paths = self._own_libraries()
        if len(paths) == 1:
            return self.library(paths[0])
        if paths:
            remedy = f"Pick one with .library(name): {', '.join(paths)}."
        else:
            remedy = "Its files are under .path."
        raise UsageError(f"{self.path} holds {len(paths)} shared libraries, not one", remedy)

    def _own_libraries(self) -> list[str]:
        """Return the paths of its shared libraries, without those of dependencies."""
        return [entry["path"] for entry in self.manifest["files"] if entry["role"] == "library"]

    def _entry_named(self, name: str) -> FileEntry:
        module = manifests.module_named(self.manifest, name)
        if module:
            name = module["path"]
        short_names = []
        for entry in self.manifest["files"]:
            if entry["role"] not in ("library", "dependency"):
                continue
            spellings = _spellings(entry["path"])
            if name in spellings:
                return entry
            short_names.append(spellings[0])
        raise UsageError(f"{self.path} has no library '{name}'", nearest(name, short_names))

    def _open(self, entry: FileEntry) -> ctypes.CDLL:
        manifest = self.manifest
        for module in self.manifest["modules"]:
            if module["path"] == entry["path"]:
                manifest = manifests.for_module(self.manifest, module["name"])
        backend = self._backend
        fault = fitness.host_fault(backend, manifest) or fitness.python_fault(manifest)
        if fault:
            remedy = advice.either(
                builder="Build for this machine.", wheel_user=advice.ASK_FOR_A_BUILD
            )
            raise UnavailableError(f"{self.path} cannot be loaded: {fault}", remedy)
        # Since it was chosen, it may have been rebuilt, and another runtime may have been loaded.
        integrity.verify_files(self.path, [entry])
        if "torch" in manifest:
            self._before_opening_under_torch(entry)
        clash = fitness.runtime_clash(backend, manifest)
        if clash:
            raise UnavailableError(f"{self.path} cannot be loaded: {clash}")
        libraries.load_from_pip(backend, fitness.vendor_needs(manifest))
        for each in manifest["files"]:
            if openmp.is_runtime(os.path.basename(each["path"])):
                openmp.prefer_the_machines(manifests.place_of(self.path, each))
        path = manifests.place_of(self.path, entry)
        return libraries.open_library(path, entry["sha256"], backend, self._runtime_folders)

    def _before_opening_under_torch(self, entry: FileEntry) -> None:
        import torch  # noqa: F401  # it loads the libraries that this one needs

        # Torch aborts the process when a second library defines the same operators.
        project = self.manifest["project"]
        this_build = (str(self.path), self.manifest["files"])
        # Each module may come from the build that suits it best. All else must be of one build.
        modules = [
            each["name"] for each in self.manifest["modules"] if each["path"] == entry["path"]
        ]
        key = (project, *modules)
        if open_under_torch.setdefault(key, this_build) != this_build:
            raise UsageError(
                f"another build of '{project}' is loaded, and PyTorch cannot replace its operators",
                advice.either(
                    builder="Restart Python, or give the library and its operators new names.",
                    wheel_user="Restart Python.",
                ),
            )

    def _open_all_but_modules(self) -> None:
        """Open the libraries that its modules may be linked to."""
        modules = [entry["path"] for entry in self.manifest["modules"]]
        for entry in self.manifest["files"]:
            if entry["role"] in ("library", "dependency") and entry["path"] not in modules:
                self.library(entry["path"])

    def _register_operators(self, *, in_modules: bool = True) -> None:
        """Open each library of a torch extension, which is what registers its operators."""
        if "torch" not in self.manifest:
            return
        modules = [entry["path"] for entry in self.manifest["modules"]]
        for entry in self.manifest["files"]:
            # A module that lies in its own place in a wheel is for the package to open.
            if entry["role"] != "library" or "moved_to" in entry:
                continue
            if in_modules or entry["path"] not in modules:
                self.library(entry["path"])


@functools.cache
def _import_extension(name: str, path: str) -> ModuleType:
    # Imported here, to keep `load` quick.
    from importlib.machinery import ExtensionFileLoader, ModuleSpec
    from importlib.util import module_from_spec

    loader = ExtensionFileLoader(name, path)
    module = module_from_spec(ModuleSpec(name, loader, origin=path))
    loader.exec_module(module)
    return module


def _spellings(path: str) -> list[str]:
    """Return the names by which a library can be asked for, the shortest first."""
    file_name = os.path.basename(path)
    name = libraries.UNIQUE_MARK.sub("", file_name)  # in a wheel it may have its unique name
    stem = name.partition(".so")[0]
    return [stem.removeprefix("lib"), stem, f"{stem}.so", name, path, file_name]
