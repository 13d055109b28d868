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
_DOWNLOADS_AT_ONCE = 4


def _channel(part: Part) -> rattler.Channel:
    name = part.channel or os.environ.get("ARCHMATRIX_CONDA_CHANNEL") or "conda-forge"
    return rattler.Channel(name)


def solve(parts: Sequence[Part], scratch: Path) -> list[list[Package]]:
    """Return the conda packages of each part."""
    gateway = _gateway(scratch)
    return [_solve_part(part, gateway) for part in parts]


def _gateway(scratch: Path) -> rattler.Gateway:
    """Return a reader of channels' indexes, with pip's certificates and proxy."""
    pip = pip_settings.read()
    # rattler takes these only from the environment.
    if pip.cert:
        os.environ["SSL_CERT_FILE"] = pip.cert
    if pip.proxy:
        os.environ["HTTP_PROXY"] = pip.proxy
        os.environ["HTTPS_PROXY"] = pip.proxy
    # This time-out is for a whole request, and a channel's index can have 50 MB.
    seconds = math.ceil(4 * download.timeout())
    client = rattler.Client.default_client(max_retries=1, timeout=seconds)
    return rattler.Gateway(cache_dir=scratch / "index", client=client)


def _solve_part(part: Part, gateway: rattler.Gateway) -> list[Package]:
    if not part.conda:
        return []
    packages = []
    for record in asyncio.run(_solve_records(part, gateway)):
        is_named = any(rattler.MatchSpec(spec).matches(record) for spec in part.conda)
        if not record.sha256:
            raise RuntimeError(f"the channel gives no sha256 hash for {record.file_name}")
        if part.beside and not is_named:
            continue  # a library comes without its dependencies, and without the compiler
        licence = ""
        if is_named:
            licence = record.license or "not stated"
        package = Package(
            source="conda",
            file=f"{record.subdir}/{record.file_name}",
            sha256=record.sha256.hex(),
            bytes=record.size or 0,
            license=licence,
        )
        packages.append(package)
    return sorted(packages)


async def _solve_records(part: Part, gateway: rattler.Gateway) -> list[rattler.RepoDataRecord]:
    channels = [_channel(part)]
    specs = [*part.beside, *part.conda]
    here = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    # A lock file travels, so packages that also install on an older machine come first.
    older = [_on_older_machine(package) for package in here]
    try:
        return await rattler.solve(channels, specs, gateway=gateway, virtual_packages=older)
    except SolverError:
        return await rattler.solve(channels, specs, gateway=gateway, virtual_packages=here)


def _on_older_machine(package: rattler.GenericVirtualPackage) -> rattler.GenericVirtualPackage:
    """Return one of this machine's virtual packages, with glibc lowered to the portable version."""
    if package.name.normalized != "__glibc":
        return package
    version = min(package.version, _PORTABLE_GLIBC)
    return rattler.GenericVirtualPackage(package.name, version, package.build_string)


def install(
    part: Part, packages: Sequence[Package], root: Path, scratch: Path, downloader: Downloader
) -> None:
    """Install exactly these packages, without reading the channel's index."""
    if not packages:
        return

    def fetch(package: Package) -> rattler.RepoDataRecord:
        url = f"{_channel(part).base_url}{package.file}"
        path = downloader.get(url, os.path.basename(package.file), package.sha256)
        return _local_record(package, path)

    records = threads.each(fetch, packages, workers=_DOWNLOADS_AT_ONCE)
    cache = scratch / "packages"
    installing = rattler.install(
        records, root, cache_dir=cache, execute_link_scripts=False, show_progress=False
    )
    asyncio.run(installing)


def _local_record(package: Package, path: Path) -> rattler.RepoDataRecord:
    """Return the record by which rattler installs a package that was downloaded to `path`."""
    subdir, _, file_name = package.file.partition("/")
    stem = file_name.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = stem.rsplit("-", 2)
    record = rattler.PackageRecord(
        name=name,
        version=version,
        build=rattler.BuildString(build),
        build_number=0,
        subdir=subdir,
        sha256=bytes.fromhex(package.sha256),
    )
    return rattler.RepoDataRecord(
        record, file_name, url=path.as_uri(), channel=path.parent.as_uri()
    )
