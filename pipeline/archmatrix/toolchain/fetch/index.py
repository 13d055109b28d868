"""Finds wheels on the Python package index, with uv, and downloads them."""

from __future__ import annotations

import os
import sys
import urllib.parse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from archmatrix.model.data import Data
from archmatrix.system import files, pip_settings, toml, uv
from archmatrix.toolchain.fetch.download import Downloader
from archmatrix.toolchain.parts import Package, Part

_TOOLKIT_PACKAGE = "nvidia-cuda-runtime"


def _resolve(requirement: str, scratch: Path, *options: str) -> list[dict[str, Any]]:
    """Return the packages that uv would install, the one that was asked for first."""
    files.write(scratch / "wanted.txt", requirement)
    command = [
        "pip",
        "compile",
        "wanted.txt",
        "--quiet",
        "--no-cache",
        "--format=pylock.toml",
        "--only-binary=:all:",
    ]
    result = uv.run(
        [*command, f"--python={sys.executable}", *options], cwd=scratch, main_index_first=True
    )
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
    packages: list[dict[str, Any]] = toml.loads(result.stdout)["packages"]
    return sorted(packages, key=lambda package: package["name"] != requirement.partition("=")[0])


@dataclass(frozen=True)
class _Listed:
    """A wheel as an index lists it. Some indexes give no hash."""

    name: str
    url: str
    sha256: str | None
    size: int


def _listed(package: dict[str, Any], scratch: Path) -> list[_Listed]:
    """Return the package's wheels, later builds first."""
    found = []
    for wheel in package["wheels"]:
        url = wheel.get("url") or (scratch / wheel["path"]).resolve().as_uri()
        name = urllib.parse.unquote(os.path.basename(urllib.parse.urlsplit(url).path))
        found.append(
            _Listed(name, url, wheel.get("hashes", {}).get("sha256"), wheel.get("size", 0))
        )
    return sorted(found, key=lambda wheel: parse_wheel_filename(wheel.name)[2], reverse=True)


def _for_machine(package: dict[str, Any], machine: str, scratch: Path) -> list[_Listed]:
    return [
        wheel
        for wheel in _listed(package, scratch)
        if "manylinux" in wheel.name and machine in wheel.name
    ]


def _get(wheel: _Listed, sha256: str | None, downloader: Downloader) -> Path:
    return downloader.get(wheel.url, wheel.name, sha256, seconds=pip_settings.read().timeout)


def solve(part: Part, scratch: Path, downloader: Downloader) -> list[Package]:
    """Return the part's wheel. Where it must suit the Python that runs it, return that of every Python."""

    def exact(wheel: _Listed) -> Package:
        return Package(
            "index",
            wheel.name,
            wheel.sha256 or files.sha256(_get(wheel, None, downloader)),
            wheel.size,
        )

    platform = f"--python-platform={part.machine}-manylinux_2_28"
    if part.take == "torch":
        torch, *needed = _resolve(part.wheel, scratch, platform)
        toolkit = next(
            (each["version"] for each in needed if each["name"].startswith(_TOOLKIT_PACKAGE)), ""
        )
        return [exact(_for_machine(torch, part.machine, scratch)[0])._replace(toolkit=toolkit)]
    newest = _resolve(part.wheel, scratch, "--no-deps", platform)[0]
    everywhere = _resolve(
        f"{newest['name']}=={newest['version']}", scratch, "--no-deps", "--universal"
    )[0]
    return [exact(wheel) for wheel in _for_machine(everywhere, part.machine, scratch)]


def download(package: Package, scratch: Path, downloader: Downloader) -> Path:
    """Download a wheel that was solved. A lock holds no address, so the index is asked for one."""
    name, version, _, tags = parse_wheel_filename(package.file)
    options = ["--no-deps", "--universal"]
    if (interpreter := next(iter(tags)).interpreter).startswith("cp3"):
        options.append(f"--python-version=3.{interpreter.removeprefix('cp3')}")
    for wheel in _listed(_resolve(f"{name}=={version}", scratch, *options)[0], scratch):
        if wheel.name == package.file:
            return _get(wheel, package.sha256, downloader)
    raise RuntimeError(f"the index no longer has {package.file}")


def download_pinned(pinned: Data, scratch: Path, downloader: Downloader) -> Path:
    """Download the wheel that a recipe gives by its requirement and hash."""
    options = [f"--python-version={pinned['python']}"] if "python" in pinned else []
    wheels = _listed(_resolve(pinned["requirement"], scratch, "--no-deps", *options)[0], scratch)
    same_hash = (wheel for wheel in wheels if wheel.sha256 == pinned["sha256"])
    return _get(next(same_hash, wheels[0]), pinned["sha256"], downloader)
