"""Downloads Debian packages and unpacks them into a folder, with neither dpkg nor root."""

from __future__ import annotations

import io
import os
import platform
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from archmatrix.model.data import Data
from archmatrix.system import files, process
from archmatrix.system.archives import archive_members
from archmatrix.toolchain.fetch.download import Downloader, DownloadError

_SNAPSHOT = "https://snapshot.debian.org"


def install(packages: Sequence[Data], root: Path, downloader: Downloader) -> None:
    mirrors = _mirrors()
    for package in packages:
        _unpack(_download(package, mirrors, downloader), package.get("take", {"usr": "."}), root)
    _expose_multiarch(root)


def _mirrors() -> list[str]:
    """Return the mirror that the user named, or else those of Debian's main archive that apt uses."""
    if named := os.environ.get("ARCHMATRIX_DEBIAN_MIRROR"):
        return [named]
    listing = process.run(
        [
            "apt-get",
            "indextargets",
            "--no-release-info",
            "--format",
            "$(RELEASE) $(COMPONENT) $(REPO_URI)",
        ]
    )
    if listing.code != 0 or (system := platform.freedesktop_os_release()).get("ID") != "debian":
        return []
    suites = (system.get("VERSION_CODENAME"), "oldstable", "stable", "testing", "unstable", "sid")
    mirrors = []
    for words in map(str.split, listing.stdout.splitlines()):
        if len(words) == 3 and words[0] in suites and words[1] == "main":
            # Debian's cloud images name a file that lists the mirrors.
            _, is_list, path = words[2].partition("mirror+file:")
            mirrors += files.read_text(path.rstrip("/")).split()[:1] if is_list else [words[2]]
    return list(dict.fromkeys(mirrors))


def _download(package: Data, mirrors: Sequence[str], downloader: Downloader) -> bytes:
    """Return the package from the first place that has the right bytes. Mirrors drop a version once it is replaced."""
    urls = [f"{mirror.rstrip('/')}/{package['file']}" for mirror in mirrors]
    if "sha1" in package:
        snapshot = os.environ.get("ARCHMATRIX_DEBIAN_SNAPSHOT") or _SNAPSHOT
        urls.append(f"{snapshot.rstrip('/')}/file/{package['sha1']}")
    faults = []
    for url in urls:
        try:
            return downloader.get(
                url, os.path.basename(package["file"]), package["sha256"]
            ).read_bytes()
        except DownloadError as error:
            faults.append(str(error))
    reasons = faults or [
        "this machine has no Debian mirror, and the recipe gives no sha1 for the snapshot archive"
    ]
    raise RuntimeError(
        "\n".join([f"{os.path.basename(package['file'])} could not be downloaded:", *reasons])
    )


def _unpack(package: bytes, take: Mapping[str, str], root: Path) -> None:
    members = archive_members(io.BytesIO(package))
    contents = next(
        package[start : start + size]
        for name, start, size in members
        if name.startswith("data.tar")
    )
    with tarfile.open(fileobj=io.BytesIO(contents)) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            folder = next((folder for folder in take if name.is_relative_to(folder)), None)
            if folder is None or member.isdir():
                continue
            path = root / take[folder] / name.relative_to(folder)
            if not files.within(path.parent.resolve(), root.resolve()):
                raise RuntimeError(f"a Debian package would write {member.name} outside its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if member.issym():
                path.symlink_to(member.linkname)
            elif file := archive.extractfile(member):
                path.write_bytes(file.read())
                path.chmod(member.mode & 0o755)


def _expose_multiarch(root: Path) -> None:
    """Make what is in lib/<triplet> reachable from lib/, where projects, and CMake on other distributions, look.

    Only a library's unversioned name is linked. That is enough for the linker, and the loader never asks for it.
    """
    for library in root.glob("lib/*-linux-gnu/*.so"):
        files.link(root / "lib" / library.name, library)
    for script in root.glob("lib/*-linux-gnu/cmake/*/*.cmake"):
        # These files find their prefix by counting folders, so each is included from where it lies.
        if "config" in script.name.lower() or script.name.startswith("Find"):
            folder = root / "lib" / "cmake" / script.parent.name
            files.write(
                folder / script.name,
                f'include("${{CMAKE_CURRENT_LIST_DIR}}/{os.path.relpath(script, folder)}")\n',
            )
