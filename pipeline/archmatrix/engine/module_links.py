"""Links in a checkout's packages to the modules of its artifacts.

Python code may look for a library beside its own files, where setuptools would have built it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from archmatrix.engine.layout import Layout
from archmatrix.matrix import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest, NamedModuleEntry
from archmatrix.system import console, files
from archmatrix.system.locks import locked

Links = dict[Path, Path]
"""The target of each link."""


def file_name(manifest: Manifest, module: NamedModuleEntry) -> str:
    """Return the name of a module's file in its package, which says which Pythons can import it."""
    name = module["name"].rpartition(".")[2]
    abi = manifest.get("python_abi")
    if not abi or not module["importable"]:
        return f"{name}.so"
    if abi.endswith("abi3"):
        return f"{name}.abi3.so"
    return f"{name}.cpython-{abi.removeprefix('cp')}-{manifest['machine']}-linux-gnu.so"


def package_folders(matrix: Matrix) -> dict[str, Path]:
    """Return the checkout's folder for each package that has a module, as far as they are found."""
    packages = {module.package for module in matrix.modules.values()} - {""}
    if not packages:
        return {}
    top = matrix.wheel.folder(matrix.root) if matrix.wheel else matrix.root
    python_files = [path for path in project_files.walk(matrix, top) if path.endswith(".py")]
    shallowest_first = sorted({os.path.dirname(path) for path in python_files}, key=len)
    folders: dict[str, Path] = {}
    for package in packages:
        ending = "/" + package.replace(".", "/")
        named = [Path(folder) for folder in shallowest_first if folder.endswith(ending)]
        # A checkout often has the name of its package.
        regular = [folder for folder in named if (folder / "__init__.py").exists()]
        if named:
            folders[package] = regular[0] if regular else named[-1]
    return folders


def present(matrix: Matrix, layout: Layout) -> Links:
    """Return the links into the artifacts that the checkout's packages have now."""
    links = {}
    for folder in package_folders(matrix).values():
        for path in folder.glob("*.so"):
            if not path.is_symlink():
                continue
            target = os.path.normpath(folder / os.readlink(path))
            if files.within(target, layout.artifacts):
                links[path] = Path(target)
    return links


def point_at(matrix: Matrix, layout: Layout, artifacts: Sequence[Path]) -> None:
    """Make the links lead to these artifacts alone. Of two with one module, the first wins."""
    with _turn(layout):
        _replace(present(matrix, layout), _wanted(matrix, artifacts))


@contextmanager
def pointing_at(matrix: Matrix, layout: Layout, artifact: Path) -> Iterator[None]:
    """Make the links lead to one artifact within the block, if the project needs any.

    It does if it has some already, or a module that can only be opened by its path.
    """
    modules = manifests.read(artifact)["modules"]
    if all(module["importable"] for module in modules) and not present(matrix, layout):
        yield
        return
    with _turn(layout):
        before = present(matrix, layout)
        wanted = _wanted(matrix, [artifact])
        _replace(before, wanted)
        try:
            yield
        finally:
            _replace(wanted, before)


@contextmanager
def _turn(layout: Layout) -> Iterator[None]:
    waiting = "waiting for another run that has its modules linked into the checkout"
    with locked(layout.private("locks", "_links"), lambda: console.notice(waiting)):
        yield


def _wanted(matrix: Matrix, artifacts: Sequence[Path]) -> Links:
    folders = package_folders(matrix)
    links: Links = {}
    for artifact in artifacts:
        manifest = manifests.read(artifact)
        for module in manifest["modules"]:
            folder = folders.get(module["name"].rpartition(".")[0])
            if folder:
                links.setdefault(folder / file_name(manifest, module), artifact / module["path"])
    return links


def _replace(old: Mapping[Path, Path], new: Mapping[Path, Path]) -> None:
    for path in new:
        module_name = path.name.partition(".")[0]
        for other in path.parent.glob(f"{module_name}.*so"):
            if other not in old:
                message = f"{files.shown(other)} would be opened in place of the matrix's build"
                raise UsageError(message, "Delete it, if another tool has left it there.")
    for path in old:
        path.unlink(missing_ok=True)
    for path, target in new.items():
        files.link(path, target)
