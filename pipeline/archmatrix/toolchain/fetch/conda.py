"""Solves and unpacks conda packages, with rattler."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from archmatrix.system import pip_settings, threads
from archmatrix.toolchain.fetch import download
from archmatrix.toolchain.fetch.download import Downloader
from archmatrix.toolchain.parts import Package, Part

_PORTABLE_GLIBC = rattler.Version("2.28")
_AT_ONCE = 4


def _channel(part: Part) -> rattler.Channel:
    return rattler.Channel(
        part.channel or os.environ.get("ARCHMATRIX_CONDA_CHANNEL") or "conda-forge"
    )


def solve(parts: Sequence[Part], scratch: Path) -> list[list[Package]]:
    """Return the conda packages of each part."""
    pip = pip_settings.read()
    if pip.cert:
        os.environ["SSL_CERT_FILE"] = pip.cert  # rattler takes these only from the environment
    if pip.proxy:
        os.environ["HTTP_PROXY"] = os.environ["HTTPS_PROXY"] = pip.proxy
    # This time-out is for a whole request, and a channel's index can have 50 MB.
    client = rattler.Client.default_client(max_retries=1, timeout=math.ceil(4 * download.timeout()))
    gateway = rattler.Gateway(cache_dir=scratch / "index", client=client)
    return [asyncio.run(_solve(part, gateway)) if part.conda else [] for part in parts]


async def _solve(part: Part, gateway: rattler.Gateway) -> list[Package]:
    here = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    # A lock file travels, so packages that also install on an older machine come first.
    older = [
        rattler.GenericVirtualPackage(
            package.name, min(package.version, _PORTABLE_GLIBC), package.build_string
        )
        if package.name.normalized == "__glibc"
        else package
        for package in here
    ]
    specs = [*part.beside, *part.conda]
    try:
        records = await rattler.solve(
            [_channel(part)], specs, gateway=gateway, virtual_packages=older
        )
    except SolverError:
        records = await rattler.solve(
            [_channel(part)], specs, gateway=gateway, virtual_packages=here
        )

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


def _record(package: Package, path: Path) -> rattler.RepoDataRecord:
    subdir, _, file_name = package.file.partition("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    record = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(package.sha256)
    )
    return rattler.RepoDataRecord(record, file_name, path.as_uri(), path.parent.as_uri())


def install(
    part: Part, packages: Sequence[Package], root: Path, scratch: Path, downloader: Downloader
) -> None:
    """Install exactly these packages, without reading the channel's index."""

    def fetch(package: Package) -> rattler.RepoDataRecord:
        url = f"{_channel(part).base_url}{package.file}"
        return _record(package, downloader.get(url, os.path.basename(package.file), package.sha256))

    if packages:
        records = threads.each(fetch, packages, _AT_ONCE)
        cache = scratch / "packages"
        asyncio.run(
            rattler.install(
                records, root, cache_dir=cache, execute_link_scripts=False, show_progress=False
            )
        )
