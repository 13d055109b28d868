"""The last check of a wheel, made on its packed files as a user would get them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.artifact.portable import vendors
from archmatrix.engine.layout import slug
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.project_files import MARKER
from archmatrix.model import manylinux
from archmatrix.model.errors import BuildError, DamagedError
from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files, process
from archmatrix.wheel import archive, backend, contents, loader, package

# Run with no site-packages, and without the package, whose requirements may not be installed.
_READ_WITH_ITS_LOADER = f"""\
import pathlib, sys
sys.path.append(sys.argv[1])
from {loader.NAME}.runtime import candidates
_, unreadable = candidates.read(pathlib.Path(sys.argv[1], "{loader.NAME}", "artifacts"))
sys.exit("; ".join(unreadable.values()) or 0)
"""


def check(matrix: Matrix, wheel: Path, included: Sequence[Manifest], scratch: Path) -> None:
    """Raise unless the wheel is whole, needs only what its manifests say, and holds no strays."""
    top = archive.unpack(wheel, scratch)
    home = package.folder_in(top, backend.section_of(matrix).package)
    artifacts = home / loader.NAME / "artifacts"
    faults = list(_strays(matrix, top, artifacts))
    for manifest in included:
        faults += _artifact_faults(artifacts / slug(manifest["id"]), manifest)
    result = process.run([sys.executable, "-I", "-S", "-B", "-c", _READ_WITH_ITS_LOADER, home])
    if result.code != 0:
        last_line = result.output.strip().splitlines()[-1]
        faults.append(f"its loader fails: {last_line}")
    if faults:
        listing = "".join(f"\n    {fault}" for fault in faults)
        listing = listing.replace(f"{top}/", "")
        raise BuildError(
            f"{wheel.name} would be wrong:{listing}",
            "Mend that, or leave such a file out of the Python package. "
            "Nothing was written to dist/.",
        )


def _strays(matrix: Matrix, top: Path, artifacts: Path) -> Iterator[str]:
    for path in sorted(top.rglob("*")):
        if path.name == MARKER:
            yield f"{path.parent} is a build tree"
        elif not files.within(path, artifacts) and vendors.owns(matrix, path.name):
            yield f"{path} is a vendor's library"
        elif path.is_file():
            for name in elf.needs_of(path):
                if name.startswith(contents.LIBPYTHON):
                    yield f"{path} needs {name}, which many Pythons lack"


def _artifact_faults(folder: Path, built: Manifest) -> Iterator[str]:
    try:
        packed = manifests.read(folder)
        integrity.verify_files(folder, packed["files"])
    except DamagedError as error:
        yield error.one_line()
        return
    from_the_machine = {*manylinux.LIBRARIES, *built["needs"]}
    for entry in packed["files"]:
        path = manifests.place_of(folder, entry)
        for name in elf.needs_of(path):
            is_held = any((each / name).is_file() for each in elf.own_search_folders(path))
            if not is_held and name not in from_the_machine and not name.startswith("ld-linux"):
                yield f"{path} needs {os.path.basename(name)}, which it would not find"
