"""Puts a wheel into dist/, in place of our earlier ones that an installer could prefer."""

from __future__ import annotations

import itertools
import shutil
import zipfile
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from archmatrix.system import console, files
from archmatrix.wheel import loader


def publish(wheel: Path, dist: Path) -> Path:
    """Copy a wheel into the folder, and return the copy."""
    dist.mkdir(exist_ok=True)
    partial = dist / f".{wheel.name}.new"
    shutil.copyfile(wheel, partial)
    published = partial.replace(dist / wheel.name)
    for other in sorted(dist.glob("*.whl")):
        if other == published or not _competes(other.name, wheel.name):
            continue
        if _is_ours(other):
            other.unlink()
            console.say(f"Removed {files.shown(other)}, an earlier wheel of this version")
        else:
            console.notice(
                f"warning: pip may prefer {files.shown(other)}, which archmatrix did not make"
            )
    return published


def _competes(one: str, other: str) -> bool:
    """Return whether two wheels are of one release, and some Python could install either."""
    try:
        name, version, _, tags = parse_wheel_filename(one)
        other_name, other_version, _, other_tags = parse_wheel_filename(other)
    except InvalidWheelFilename:
        return False
    if name != other_name or version != other_version:
        return False
    return any(_overlap(a, b) for a, b in itertools.product(tags, other_tags))


def _overlap(one: Tag, other: Tag) -> bool:
    machines = {tag.platform.rpartition("_")[2] for tag in (one, other)}
    exact_abis = {one.abi, other.abi} - {"none", "abi3"}
    return len(machines) == 1 and len(exact_abis) < 2


def _is_ours(wheel: Path) -> bool:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return any(f"/{loader.NAME}/artifacts/" in name for name in archive.namelist())
    except zipfile.BadZipFile:
        return False
