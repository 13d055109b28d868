"""Puts wheels into dist/, in place of our earlier ones that an installer could prefer."""

from __future__ import annotations

import itertools
import json
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePath

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files
from archmatrix.wheel import index, loader


def debug_folder(wheel: Path) -> Path:
    """Return where a wheel's debug information is, if it had any."""
    return wheel.parent / "debug" / wheel.stem


def publish(wheels: Sequence[Path], dist: Path) -> None:
    """Copy the wheels into the folder, each with its debug information."""
    dist.mkdir(exist_ok=True)
    for wheel in wheels:
        partial = dist / f".{wheel.name}.new"
        shutil.copyfile(wheel, partial)
        published = partial.replace(dist / wheel.name)
        files.remove(debug_folder(published))
        if debug_folder(wheel).exists():
            shutil.copytree(debug_folder(wheel), debug_folder(published))

    names = [wheel.name for wheel in wheels]
    for other in sorted(dist.glob("*.whl")):
        if other.name in names or not any(_competes(other.name, name) for name in names):
            continue
        if manifests_in(other):
            other.unlink()
            files.remove(debug_folder(other))
            console.say(f"Removed {files.shown(other)}, an earlier wheel of this version")
        else:
            console.notice(
                f"warning: pip may prefer {files.shown(other)}, which archmatrix did not make"
            )


def write_index(dist: Path, labels: Sequence[str], without_label: str) -> None:
    """List the folder's wheels, of all versions, under these labels.

    Those whose version has none of them go under `without_label`.
    """
    index.remove(dist)
    if not labels:
        return
    by_label: dict[str, list[Path]] = {label: [] for label in labels}
    for wheel in sorted(dist.glob("*.whl")):
        if not manifests_in(wheel):
            continue
        _, version, _, _ = parse_wheel_filename(wheel.name)
        own = [label for label in labels if f"{version.local}.".startswith(f"{label}.")]
        label = max(own, key=len, default="" if version.local else without_label)
        if label:
            by_label[label].append(wheel)
    index.write(dist, by_label)


def _competes(one: str, other: str) -> bool:
    """Return whether two wheels are of one release, and some Python could install either."""
    try:
        name, version, _, tags = parse_wheel_filename(one)
        other_name, other_version, _, other_tags = parse_wheel_filename(other)
    except InvalidWheelFilename:
        return False
    if name != other_name or version.public != other_version.public:
        return False
    return any(_overlap(a, b) for a, b in itertools.product(tags, other_tags))


def _overlap(one: Tag, other: Tag) -> bool:
    machines = {tag.platform.rpartition("_")[2] for tag in (one, other)}
    exact_abis = {one.abi, other.abi} - {"none", "abi3"}
    return len(machines) == 1 and len(exact_abis) < 2


def manifests_in(wheel: Path) -> list[Manifest]:
    """Return the manifests of a wheel's builds. One that we did not make has none."""
    pattern = f"*/{loader.NAME}/artifacts/*/{manifests.NAME}"
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if PurePath(name).match(pattern)]
            return [json.loads(archive.read(name)) for name in names]
    except zipfile.BadZipFile:
        return []
