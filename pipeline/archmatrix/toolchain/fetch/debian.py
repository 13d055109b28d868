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
_SUITES = ("oldstable", "stable", "testing", "unstable", "sid")


def install(packages: Sequence[Data], root: Path, downloader: Downloader) -> None:
    """Unpack into `root` the packages that a recipe pins."""
    mirrors = _mirrors()
    for package in packages:
        contents = _download(package, mirrors, downloader)
        take = package.get("take", {"usr": "."})
        _unpack(contents, take, root)
    _expose_multiarch(root)


def _mirrors() -> list[str]:
    """Return the mirror that the user named, or else those that apt uses."""
    named = os.environ.get("ARCHMATRIX_DEBIAN_MIRROR")
    if named:
        return [named]
    return _mirrors_of_apt()


def _mirrors_of_apt() -> list[str]:
    """Return the mirrors of Debian's main archive that apt uses. Another distribution has none."""
    columns = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    listing = process.run(["apt-get", "indextargets", "--no-release-info", "--format", columns])
    if listing.code != 0:
        return []
    system = platform.freedesktop_os_release()
    if system.get("ID") != "debian":
        return []
    suites = (system.get("VERSION_CODENAME"), *_SUITES)
    mirrors = []
    for line in listing.stdout.splitlines():
        words = line.split()
        if len(words) != 3:
            continue
        suite, component, address = words
        if suite not in suites or component != "main":
            continue
        # Debian's cloud images name a file that lists the mirrors.
        _, is_list, path = address.partition("mirror+file:")
        if is_list:
            listed = files.read_text(path.rstrip("/")).split()
            mirrors += listed[:1]
        else:
            mirrors.append(address)
    return list(dict.fromkeys(mirrors))


def _urls(package: Data, mirrors: Sequence[str]) -> list[str]:
    """Return the addresses to try for a package.

    Mirrors drop a version once it is replaced, so the snapshot archive follows them.
    """
    urls = [mirror.rstrip("/") + "/" + package["file"] for mirror in mirrors]
    if "sha1" in package:
        snapshot = os.environ.get("ARCHMATRIX_DEBIAN_SNAPSHOT") or _SNAPSHOT
        urls.append(snapshot.rstrip("/") + f"/file/{package['sha1']}")
    return urls


def _download(package: Data, mirrors: Sequence[str], downloader: Downloader) -> bytes:
    """Return the package from the first place that has the right bytes."""
    name = os.path.basename(package["file"])
    reasons = []
    for url in _urls(package, mirrors):
        try:
            return downloader.get(url, name, package["sha256"]).read_bytes()
        except DownloadError as error:
            reasons.append(str(error))
    if not reasons:
        reasons.append(
            "this machine has no Debian mirror, "
            "and the recipe gives no sha1 for the snapshot archive"
        )
    raise RuntimeError("\n".join([f"{name} could not be downloaded:", *reasons]))


def _unpack(package: bytes, take: Mapping[str, str], root: Path) -> None:
    """Extract the folders that `take` names, each to the place in `root` that it gives."""
    with tarfile.open(fileobj=io.BytesIO(_data_tar(package))) as archive:
        for member in archive:
            path = _destination(member.name, take, root)
            if path is None or member.isdir():
                continue
            if not files.within(path.parent.resolve(), root.resolve()):
                raise RuntimeError(f"a Debian package would write {member.name} outside its folder")
            _extract(archive, member, path)


def _data_tar(package: bytes) -> bytes:
    """Return the tar archive within a package that holds its files."""
    for member in archive_members(io.BytesIO(package)):
        if member.name.startswith("data.tar"):
            return package[member.offset : member.offset + member.size]
    raise RuntimeError("a file that the recipe names is no Debian package: it holds no data.tar")


def _destination(name: str, take: Mapping[str, str], root: Path) -> Path | None:
    """Return where a file of a package goes, or None where it is not taken."""
    path = PurePosixPath(name)
    for folder, place in take.items():
        if path.is_relative_to(folder):
            return root / place / path.relative_to(folder)
    return None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
        return
    file = archive.extractfile(member)
    if file:
        path.write_bytes(file.read())
        path.chmod(member.mode & 0o755)


def _expose_multiarch(root: Path) -> None:
    """Make what is in lib/<triplet> reachable from lib/.

    That is where projects look, and CMake on other distributions. Only a library's unversioned name
    is linked. That is enough for the linker, and the loader never asks for it.
    """
    for library in root.glob("lib/*-linux-gnu/*.so"):
        files.link(root / "lib" / library.name, library)
    for script in root.glob("lib/*-linux-gnu/cmake/*/*.cmake"):
        # These files find their prefix by counting folders, so each is included from where it lies.
        if "config" in script.name.lower() or script.name.startswith("Find"):
            folder = root / "lib" / "cmake" / script.parent.name
            original = "${CMAKE_CURRENT_LIST_DIR}/" + os.path.relpath(script, folder)
            files.write(folder / script.name, f'include("{original}")\n')
