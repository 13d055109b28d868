"""Fetches a dependency's sources: one commit of a repository, or a file with a known hash."""

from __future__ import annotations

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

from archmatrix.system import files, process
from archmatrix.toolchain import parts
from archmatrix.toolchain.fetch import download
from archmatrix.toolchain.fetch.download import Downloader, DownloadError
from archmatrix.toolchain.parts import Part

# A git hook sets these, and they would turn our commands on the user's own repository.
_OF_ANOTHER_REPOSITORY = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)
_SHA256_LENGTH = 64


def install(part: Part, root: Path, downloader: Downloader) -> None:
    """Put the sources into their folder within `root`."""
    folder = root / parts.SOURCES
    folder.mkdir(parents=True)
    if part.commit:
        _check_out(part.address, part.commit, folder)
    else:
        downloaded = downloader.get(part.address, parts.file_name_in(part.address), part.sha256)
        _unpack(downloaded, folder)


def _check_out(address: str, commit: str, folder: Path) -> None:
    """Fill the folder with a commit's files and those of its submodules, without their history."""
    object_format = ["--object-format=sha256"] if len(commit) == _SHA256_LENGTH else []
    _git(folder, "init", "--quiet", *object_format)
    _git(folder, "remote", "add", "--", "origin", address)
    try:
        _git(folder, "fetch", "--quiet", "--depth=1", "origin", commit)
    except DownloadError:
        # Some servers give only branches and tags, and only with all their history.
        _git(folder, "fetch", "--quiet", "--tags", "origin")
    if _try_git(folder, "cat-file", "-e", f"{commit}^{{commit}}").code != 0:
        raise DownloadError(f"{address} has no commit {commit}")
    _git(folder, "checkout", "--quiet", "--detach", commit)
    _git(folder, "submodule", "--quiet", "update", "--init", "--recursive")
    # These hold the address too, with any password.
    for path in list(folder.rglob(".git")):
        files.remove(path)


def _git(folder: Path, *arguments: str) -> None:
    result = _try_git(folder, *arguments)
    if result.code != 0:
        raise DownloadError(f"git {arguments[0]}: {result.output.strip() or result.describe()}")


def _try_git(folder: Path, *arguments: str) -> process.Result:
    env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    env["GIT_TERMINAL_PROMPT"] = "0"
    settings = {
        # A commit must give the same files, whatever the user's own settings are.
        "core.autocrlf": "false",
        "core.hooksPath": os.devnull,
        # With these, a server that falls silent is given up. It may be packing for a while first.
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(int(4 * download.timeout()) + 1),
    }
    command = ["git"]
    for name, value in settings.items():
        command += ["-c", f"{name}={value}"]
    return process.run([*command, *arguments], env=env, cwd=folder)


def _unpack(downloaded: Path, folder: Path) -> None:
    """Unpack an archive, none of whose members may leave the folder. Copy any other file."""
    if tarfile.is_tarfile(downloaded):
        with tarfile.open(downloaded) as tar:
            tar.extractall(folder, filter="data")
    elif zipfile.is_zipfile(downloaded):
        _unpack_zip(downloaded, folder)
    else:
        shutil.copyfile(downloaded, folder / downloaded.name)


def _unpack_zip(downloaded: Path, folder: Path) -> None:
    with zipfile.ZipFile(downloaded) as archive:
        for member in archive.infolist():
            if not files.within(os.path.normpath(folder / member.filename), folder):
                raise DownloadError(f"{member.filename!r} would be extracted outside its folder")
            path = archive.extract(member, folder)
            unix_mode = member.external_attr >> 16
            if unix_mode & 0o100:  # zipfile does not restore this
                os.chmod(path, 0o755)
