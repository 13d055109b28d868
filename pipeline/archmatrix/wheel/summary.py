"""The table that says what each wheel holds, and what each build weighs."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path

from archmatrix.engine.layout import slug
from archmatrix.model import manylinux
from archmatrix.notes import audit_in_words
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files
from archmatrix.wheel import dist, loader
from archmatrix.wheel.pack import Wheel

_PYPI_LIMIT = 100 << 20


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.2f} MB"


def show(wheel: Wheel) -> None:
    with zipfile.ZipFile(wheel.path) as archive:
        rows = [_row(manifest, _files_of(archive, manifest)) for manifest in wheel.share.manifests]
    size = wheel.path.stat().st_size
    table = console.table(["build", "audit", "packed", "installed", "needs from the machine"], rows)
    console.say(f"\nWrote {files.shown(wheel.path)}: {_megabytes(size)}\n{table}")
    if dist.debug_folder(wheel.path).exists():
        console.say(f"Its debug information is in {files.shown(dist.debug_folder(wheel.path))}")
    if "+" in wheel.path.name:  # PyPI takes no local version
        return
    if size > _PYPI_LIMIT:
        console.notice(
            f"warning: {wheel.path.name} is over PyPI's default limit of 100 MB a file. "
            "Set wheel.split, join targets into a fat binary, or ask PyPI for more."
        )
    if "manylinux" not in wheel.path.name:
        console.notice(
            "warning: its binaries are too new for any manylinux tag, so PyPI will refuse it. "
            "Set floors.glibc."
        )


def _files_of(archive: zipfile.ZipFile, built: Manifest) -> list[zipfile.ZipInfo]:
    """Return a build's files in the wheel, with the modules that lie outside its folder."""
    ending = f"/{loader.NAME}/artifacts/{slug(built['id'])}/{manifests.NAME}"
    (name,) = [name for name in archive.namelist() if name.endswith(ending)]
    folder = Path(name).parent
    entries = json.loads(archive.read(name))["files"]
    places = [str(manifests.place_of(folder, entry)) for entry in entries]
    return [archive.getinfo(place) for place in (name, *places)]


def _row(manifest: Manifest, own: list[zipfile.ZipInfo]) -> list[str]:
    packed = sum(member.compress_size for member in own)
    installed = sum(member.file_size for member in own)
    not_shown = {*manylinux.LIBRARIES, *manifest["program_needs"]}
    needs = [name for name in manifest["needs"] if name not in not_shown]
    return [
        manifest["id"],
        audit_in_words(manifest),
        _megabytes(packed),
        _megabytes(installed),
        ", ".join(needs),
    ]
