"""The project's Python package, as its own build backend packs it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from archmatrix.engine import module_links
from archmatrix.engine.again import GoAgain
from archmatrix.engine.layout import Layout
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import files, signatures
from archmatrix.wheel import archive, metadata
from archmatrix.wheel.backend import section_of, source_of

_SETTINGS_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in")


@dataclass(frozen=True, kw_only=True)
class Package:
    folder: Path
    """Its wheel, unpacked."""
    tags: frozenset[Tag]
    matrix: Matrix
    source: Path
    signatures_before: dict[str, str]
    """Of the files in its source folder, from before it was packed."""

    def go_again_if_saved(self) -> None:
        """Raise GoAgain if a file that the package holds, or could hold, changed after packing."""
        now = _signatures(self.matrix, self.source)
        packed: dict[str, list[Path]] = {}
        for member in self.folder.rglob("*"):
            packed.setdefault(member.name, []).append(member)
        suffixes = {Path(name).suffix for name in packed} - {""}
        for path in sorted(now.keys() | self.signatures_before.keys()):
            if now.get(path) == self.signatures_before.get(path):
                continue
            name = os.path.basename(path)
            could_be_packed = path not in self.signatures_before and Path(name).suffix in suffixes
            if name not in packed and name not in _SETTINGS_FILES and not could_be_packed:
                continue  # such as a log that is still being written
            # The backend itself may have written it, as with a _version.py.
            packed_contents = [signatures.content(member) for member in packed.get(name, ())]
            if signatures.content(path) not in packed_contents:
                raise GoAgain(f"{files.shown(path)} changed")


def build(workspace: Workspace, scratch: Path, pack: Callable[[], Path]) -> Package:
    """Have the package's own backend `pack` it, and remove what no wheel of ours may hold."""
    matrix = workspace.matrix
    source = source_of(matrix)
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise UsageError(
            f"{files.shown(source)} has no pyproject.toml",
            "Name the package's folder under wheel.source.",
        )
    before = _signatures(matrix, source)
    wheel = pack()
    folder = unpack(wheel, scratch)
    _remove_working_files(workspace, folder)
    _make_packages_if_it_has_none(matrix, folder)
    _, _, _, tags = parse_wheel_filename(wheel.name)
    return Package(folder=folder, tags=tags, matrix=matrix, source=source, signatures_before=before)


def unpack(wheel: Path, scratch: Path) -> Path:
    """Unpack the package's own wheel, with the metadata that it must have to carry the loader."""
    folder = archive.unpack(wheel, scratch / "package")
    metadata.raise_requires_python(folder)
    return folder


def folder_in(unpacked: Path, name: str) -> Path:
    """Return the folder of the package with this import name."""
    package = unpacked.joinpath(*name.split("."))
    if package.is_dir():
        return package
    tops = [path.name for path in unpacked.iterdir() if not path.name.endswith(".dist-info")]
    present = ", ".join(sorted(tops)) or "nothing"
    folder = name.replace(".", "/")
    raise UsageError(
        f"the package's own wheel has no folder {folder}",
        f"wheel.package is the name that users import. The wheel has: {present}.",
    )


def _make_packages_if_it_has_none(matrix: Matrix, unpacked: Path) -> None:
    """Give a project that consists of its modules the folders for them, and for the loader."""
    if not matrix.modules or any(unpacked.glob("*/**/*.py")):
        return
    packages = [section_of(matrix).package, *(module.package for module in matrix.modules.values())]
    for name in packages:
        unpacked.joinpath(*name.split(".")).mkdir(parents=True, exist_ok=True)


def _signatures(matrix: Matrix, source: Path) -> dict[str, str]:
    return signatures.take(project_files.walk(matrix, source))


def _remove_working_files(workspace: Workspace, unpacked: Path) -> None:
    """Delete the copies of our folders, wheels and links.

    A backend packs the first two where the matrix lies in the package.
    """
    matrix = workspace.matrix
    packages = {folder: name for name, folder in module_links.package_folders(matrix).items()}
    for link in module_links.present(matrix, Layout(workspace.layout.root)):
        unpacked.joinpath(*packages[link.parent].split("."), link.name).unlink(missing_ok=True)
    for wheel in list(unpacked.rglob(f"{matrix.dist.name}/*.whl")):
        if (matrix.dist / wheel.name).exists():
            wheel.unlink()
    for output in (*matrix.outputs, *matrix.beside_wheels):
        _remove_copies(output, unpacked)
    if workspace.options.build_dir:
        _remove_copies(workspace.options.build_dir, unpacked)


def _remove_copies(ours: Path, unpacked: Path) -> None:
    """Delete each folder that has the name of one of ours, and some file of it."""
    same_name = [path for path in unpacked.rglob("*") if path.name == ours.name and path.is_dir()]
    for folder in same_name:
        members = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        if not any((ours / member).is_file() for member in members):
            continue
        if (folder / "__init__.py").exists():
            raise UsageError(
                f"{files.shown(ours)} is a part of the Python package, and builds write there too",
                "Move the matrix to another folder, or rename that package.",
            )
        files.remove(folder)
