"""Finds wheels on the Python package index, with uv, and downloads them."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import BuildTag, parse_wheel_filename

from archmatrix.model.data import Data
from archmatrix.system import files, pip_settings, toml, uv
from archmatrix.toolchain import parts
from archmatrix.toolchain.fetch.download import Downloader
from archmatrix.toolchain.fetch.wheels import options_for
from archmatrix.toolchain.parts import Package, Part

_TOOLKIT_PACKAGE = "nvidia-cuda-runtime"
_COMPILE_OPTIONS = ("--quiet", "--no-cache", "--format=pylock.toml", "--only-binary=:all:")

_Locked = dict[str, Any]
"""A package's table in the pylock.toml that uv writes."""


@dataclass(frozen=True, kw_only=True)
class _Wheel:
    """A wheel as an index lists it. Some indexes give no hash."""

    name: str
    url: str
    sha256: str | None
    size: int


def solve(part: Part, scratch: Path, downloader: Downloader) -> list[Package]:
    """Return the part's wheel, or one for each Python where it must suit the one that runs it."""
    platform = f"--python-platform={part.machine}-manylinux_2_28"
    if part.index:
        torch = _resolve_alone(part.wheel, scratch, platform, *_index_options(part))
        if not torch["version"].endswith(f"+{part.index}"):
            raise RuntimeError(f"PyTorch's index has no {part.name}")
        return [_package(_wheels_for_machine(torch, part.machine, scratch)[0], downloader)]
    if part.take == "torch":
        torch, *dependencies = _resolve(part.wheel, scratch, platform)
        wheel = _wheels_for_machine(torch, part.machine, scratch)[0]
        return [_package(wheel, downloader, toolkit=_toolkit_version(dependencies))]
    newest = _resolve_alone(part.wheel, scratch, platform)
    requirement = f"{newest['name']}=={newest['version']}"
    for_every_python = _resolve_alone(requirement, scratch, "--universal")
    wheels = _wheels_for_machine(for_every_python, part.machine, scratch)
    return [_package(wheel, downloader) for wheel in wheels]


def _index_options(part: Part) -> list[str]:
    return [f"--default-index={parts.torch_index()}/{part.index}"] if part.index else []


def download(part: Part, package: Package, scratch: Path, downloader: Downloader) -> Path:
    """Download a wheel that was solved. A lock holds no address, so the index is asked for one."""
    name, version, _, tags = parse_wheel_filename(package.file)
    options = ["--universal", *_index_options(part)]
    interpreter = next(iter(tags)).interpreter
    if interpreter.startswith("cp3"):
        minor = interpreter.removeprefix("cp3")
        options.append(f"--python-version=3.{minor}")
    locked = _resolve_alone(f"{name}=={version}", scratch, *options)
    for wheel in _wheels(locked, scratch):
        if wheel.name == package.file:
            return _get(wheel, package.sha256, downloader)
    raise RuntimeError(f"the index no longer has {package.file}")


def download_pinned(pinned: Data, scratch: Path, downloader: Downloader) -> Path:
    """Download the wheel that a recipe gives by its requirement and hash."""
    locked = _resolve_alone(pinned["requirement"], scratch, *options_for(pinned))
    wheels = _wheels(locked, scratch)
    sha256 = pinned["sha256"]
    for wheel in wheels:
        if wheel.sha256 == sha256:
            return _get(wheel, sha256, downloader)
    return _get(wheels[0], sha256, downloader)  # the index may give no hashes


def _resolve(requirement: str, scratch: Path, *options: str) -> list[_Locked]:
    """Return the packages that uv would install, the one that was asked for first."""
    files.write(scratch / "wanted.txt", requirement)
    python = f"--python={sys.executable}"
    command = ["pip", "compile", "wanted.txt", *_COMPILE_OPTIONS, python, *options]
    result = uv.run(command, cwd=scratch, main_index_first=True)
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
    packages: list[_Locked] = toml.loads(result.stdout)["packages"]
    name = requirement.partition("=")[0]
    asked_for = [package for package in packages if package["name"] == name]
    others = [package for package in packages if package["name"] != name]
    return asked_for + others


def _resolve_alone(requirement: str, scratch: Path, *options: str) -> _Locked:
    """Return the package that uv would install for a requirement, without its dependencies."""
    return _resolve(requirement, scratch, "--no-deps", *options)[0]


def _toolkit_version(dependencies: list[_Locked]) -> str:
    """Return the version of CUDA that torch depends on, or nothing."""
    for package in dependencies:
        if package["name"].startswith(_TOOLKIT_PACKAGE):
            return str(package["version"])
    return ""


def _wheels(package: _Locked, scratch: Path) -> list[_Wheel]:
    """Return the package's wheels, later builds first."""
    wheels = []
    for entry in package["wheels"]:
        url = entry.get("url")
        if not url:
            url = (scratch / entry["path"]).resolve().as_uri()
        name = unquote(os.path.basename(urlsplit(url).path))
        sha256 = entry.get("hashes", {}).get("sha256")
        wheels.append(_Wheel(name=name, url=url, sha256=sha256, size=entry.get("size", 0)))
    return sorted(wheels, key=_build_tag, reverse=True)


def _build_tag(wheel: _Wheel) -> BuildTag:
    _, _, build, _ = parse_wheel_filename(wheel.name)
    return build


def _wheels_for_machine(package: _Locked, machine: str, scratch: Path) -> list[_Wheel]:
    wheels = _wheels(package, scratch)
    return [
        wheel
        for wheel in wheels
        if "linux" in wheel.name and "musl" not in wheel.name and machine in wheel.name
    ]


def _package(wheel: _Wheel, downloader: Downloader, toolkit: str = "") -> Package:
    """Return a wheel as a lock records it. One with no hash is downloaded, to work that out."""
    sha256 = wheel.sha256
    if not sha256:
        sha256 = files.sha256(_get(wheel, None, downloader))
    return Package(
        source="index", file=wheel.name, sha256=sha256, bytes=wheel.size, toolkit=toolkit
    )


def _get(wheel: _Wheel, sha256: str | None, downloader: Downloader) -> Path:
    return downloader.get(wheel.url, wheel.name, sha256, seconds=pip_settings.read().timeout)
