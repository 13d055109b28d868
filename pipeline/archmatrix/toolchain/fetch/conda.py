"""Solves and installs conda packages, with rattler."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from archmatrix.toolchain.parts import Package, Part

_PORTABLE_GLIBC = rattler.Version("2.28")


def _channel(part: Part) -> rattler.Channel:
    return rattler.Channel(part.channel or os.environ.get("ARCHMATRIX_CONDA_CHANNEL") or "conda-forge")


def solve(parts: Sequence[Part], scratch: Path) -> list[list[Package]]:
    """Return the conda packages of each part."""
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    return [asyncio.run(_solve(part, gateway)) if part.conda else [] for part in parts]


async def _solve(part: Part, gateway: rattler.Gateway) -> list[Package]:
    here = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    # A lock file travels, so packages that also install on an older machine come first.
    older = [
        rattler.GenericVirtualPackage(package.name, min(package.version, _PORTABLE_GLIBC), package.build_string)
        if package.name.normalized == "__glibc"
        else package
        for package in here
    ]
    specs = [*part.beside, *part.conda]
    try:
        records = await rattler.solve([_channel(part)], specs, gateway=gateway, virtual_packages=older)
    except SolverError:
        records = await rattler.solve([_channel(part)], specs, gateway=gateway, virtual_packages=here)

    packages = []
    for record in records:
        is_named = any(rattler.MatchSpec(spec).matches(record) for spec in part.conda)
        if not record.sha256:
            raise RuntimeError(f"the channel gives no sha256 hash for {record.file_name}")
        if is_named or not part.beside:
            licence = (record.license or "not stated") if is_named else ""
            file = f"{record.subdir}/{record.file_name}"
            packages.append(Package("conda", file, record.sha256.hex(), record.size or 0, licence))
    return sorted(packages)


class _Progress(rattler.InstallerReporter):
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self.on_progress = on_progress
        self.received: dict[int, int] = {}
        self.reported = 0

    def on_download_start(self, cache_entry: int) -> int:
        self.received[index := len(self.received)] = 0
        return index

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = progress
        if (done := sum(list(self.received.values()))) > self.reported + 1e6:
            self.reported = done
            self.on_progress(done)


def _record(package: Package, channel: rattler.Channel) -> rattler.RepoDataRecord:
    subdir, _, file_name = package.file.partition("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    record = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(package.sha256)
    )
    return rattler.RepoDataRecord(record, file_name, f"{channel.base_url}{package.file}", channel.base_url)


def install(
    part: Part, packages: Sequence[Package], root: Path, scratch: Path, on_progress: Callable[[int], None]
) -> None:
    """Install exactly these packages, without reading the channel's index. rattler checks their hashes."""
    if packages:
        records = [_record(package, _channel(part)) for package in packages]
        progress = _Progress(on_progress)  # type: ignore[abstract]  # rattler's other callbacks do nothing by default
        cache = scratch / "packages"
        asyncio.run(rattler.install(records, root, cache_dir=cache, execute_link_scripts=False, reporter=progress))
