"""Finds wheels on the Python package index, with uv, and downloads them."""

from __future__ import annotations

import hashlib
import os
import sys
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from archmatrix.system import files, toml, uv
from archmatrix.toolchain.parts import Package, Part

_TIMEOUT = 60
_TOOLKIT_PACKAGE = "nvidia-cuda-runtime"


def _resolve(requirement: str, scratch: Path, *options: str) -> list[dict[str, Any]]:
    """Return the packages that uv would install, the one that was asked for first."""
    files.write(scratch / "wanted.txt", requirement)
    command = ["pip", "compile", "wanted.txt", "--quiet", "--no-cache", "--format=pylock.toml", "--only-binary=:all:"]
    result = uv.run([*command, f"--python={sys.executable}", *options], cwd=scratch)
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
    packages: list[dict[str, Any]] = toml.loads(result.stdout)["packages"]
    return sorted(packages, key=lambda package: package["name"] != requirement.partition("=")[0])


def _wheels(package: dict[str, Any], machine: str) -> Iterator[tuple[Package, str]]:
    """Yield the package's wheels for this kind of machine, each with its address. Later builds come first."""
    found = []
    for wheel in package["wheels"]:
        url = wheel.get("url") or Path(wheel["path"]).absolute().as_uri()
        name = urllib.parse.unquote(os.path.basename(urllib.parse.urlsplit(url).path))
        if "manylinux" in name and machine in name:
            if "sha256" not in wheel.get("hashes", {}):
                raise RuntimeError(f"the index gives no sha256 hash for {name}")
            found.append((Package("index", name, wheel["hashes"]["sha256"], wheel.get("size", 0)), url))
    yield from sorted(found, key=lambda entry: parse_wheel_filename(entry[0].file)[2], reverse=True)


def solve(part: Part, scratch: Path) -> list[Package]:
    """Return the part's wheel. Where it must suit the Python that runs it, return that of every Python."""
    platform = f"--python-platform={part.machine}-manylinux_2_28"
    if part.take == "torch":
        torch, *needed = _resolve(part.wheel, scratch, platform)
        toolkit = next((each["version"] for each in needed if each["name"].startswith(_TOOLKIT_PACKAGE)), "")
        return [next(_wheels(torch, part.machine))[0]._replace(toolkit=toolkit)]
    newest = _resolve(part.wheel, scratch, "--no-deps", platform)[0]
    everywhere = _resolve(f"{newest['name']}=={newest['version']}", scratch, "--no-deps", "--universal")[0]
    return [package for package, _ in _wheels(everywhere, part.machine)]


def download(part: Part, package: Package, scratch: Path, on_progress: Callable[[int], None]) -> Path:
    """Download the wheel, and check its hash. A lock holds no address, so the index is asked for one."""
    name, version, _, tags = parse_wheel_filename(package.file)
    python = f"--python-version=3.{next(iter(tags)).interpreter.removeprefix('cp3')}"
    listed = _resolve(f"{name}=={version}", scratch, "--no-deps", "--universal", python)[0]
    url = next((url for wheel, url in _wheels(listed, part.machine) if wheel.file == package.file), None)
    if not url:
        raise RuntimeError(f"the index no longer has {package.file}")
    state, path = hashlib.sha256(), scratch / package.file
    with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, open(path, "wb") as file:
        while block := response.read(4 << 20):
            state.update(block)
            file.write(block)
            on_progress(file.tell())
    if state.hexdigest() != package.sha256:
        raise RuntimeError(f"{package.file} does not have the sha256 hash that was recorded for it")
    return path
