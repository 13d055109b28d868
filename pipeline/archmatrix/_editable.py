"""Has `import` take a project's modules from its checkout. It needs only the standard library.

An editable install makes this file the `__init__.py` of a copy of the loader, and calls `install`
from a .pth file. That runs as every Python starts, so all else is imported on first use.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from .runtime.artifact import Artifact


def install(artifacts: str, package: str, modules: list[str], linked: list[str]) -> None:
    """Serve a project's modules and its `<package>._kernels` from the folder `artifacts`.

    `linked` names the builds whose modules are linked into the checkout's packages.
    """
    sys.meta_path.insert(0, _Finder(artifacts, package, modules, linked))


class _Finder:
    def __init__(self, artifacts: str, package: str, modules: list[str], linked: list[str]) -> None:
        self._artifacts = artifacts
        self._package = package
        self._loader_name = f"{package}._kernels"
        self._modules = modules
        self._linked = linked
        self._checked: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == self._package:
            self._prepare_libraries_opened_by_path()
        if name == self._loader_name or name in self._modules:
            return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to import
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.name == self._loader_name:
            return None
        return self._import_module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Fill `<package>._kernels` with what a wheel's loader offers."""
        if module.__name__ != self._loader_name:
            return
        from . import _kernels

        offered = {name: getattr(_kernels, name) for name in _kernels.__all__}
        vars(module).update(offered, load=self._load, import_module=self._import_module)

    def _under_test(self) -> str | None:
        """Return the artifact of the running test session, if that is one of this checkout's."""
        folder = os.environ.get("ARCHMATRIX_ARTIFACT")
        if not folder:
            return None
        checkout = os.path.dirname(self._artifacts)
        is_twin = folder == os.environ.get("ARCHMATRIX_TWIN") and folder.startswith(f"{checkout}/")
        if is_twin or os.path.dirname(os.path.abspath(folder)) == self._artifacts:
            return folder
        return None

    def _load(self, target: str | None = None, *, profile: str | None = None) -> Artifact:
        from .runtime import choose

        artifact = self._tested_artifact() or choose.load(self._artifacts, target, profile=profile)
        self._warn_if_stale(artifact)
        artifact._register_operators()
        return artifact

    def _import_module(self, name: str) -> ModuleType:
        from .runtime import choose

        artifact = self._tested_artifact() or choose.with_module(self._artifacts, name)
        self._warn_if_stale(artifact)
        return artifact.import_module(name)

    def _tested_artifact(self) -> Artifact | None:
        folder = self._under_test()
        return _artifact_at(folder) if folder else None

    def _prepare_libraries_opened_by_path(self) -> None:
        """Check the linked builds, since the package will open their libraries without us."""
        folders = [os.path.join(self._artifacts, name) for name in self._linked]
        if self._under_test() or not folders:
            return
        for folder in folders:
            artifact = _artifact_at(folder)
            self._warn_if_stale(artifact)
            # Through a link, a library would look for those that it needs beside the link.
            artifact._open_all_but_modules()

    def _warn_if_stale(self, artifact: Artifact) -> None:
        import warnings

        from .model.errors import StaleWarning
        from .runtime import watch_list

        name = artifact.manifest["id"]
        if name in self._checked or self._under_test():  # a test session has just checked
            return
        self._checked.add(name)
        reason = watch_list.why_stale(artifact.path)
        if reason:
            checkout = os.path.dirname(self._artifacts)
            message = (
                f"the build {name} of {self._package} is out of date: {reason}. "
                f"In {checkout}, run `archmatrix build {name}`, or install it again."
            )
            warnings.warn(message, StaleWarning, stacklevel=2)


def _artifact_at(folder: str) -> Artifact:
    from pathlib import Path

    from .model.errors import UnavailableError
    from .runtime import manifest as manifests
    from .runtime.artifact import Artifact

    if not os.path.isdir(folder):
        remedy = f"Run `archmatrix build {os.path.basename(folder)}`, or install it again."
        raise UnavailableError(f"the editable install's {folder} is gone", remedy)
    manifest = manifests.read(Path(folder))
    return Artifact(Path(folder), manifest, manifest["targets"][0])
