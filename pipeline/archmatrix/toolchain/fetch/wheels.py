"""Takes files out of a wheel, with uv."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from archmatrix.model.data import Data
from archmatrix.system import files, uv


def take(path: Path, wheel: Data, root: Path, scratch: Path) -> None:
    """Copy into `root` the files of a downloaded wheel that the recipe's `take` names."""
    unpacked = scratch / "wheel"
    unpack(path, unpacked, *options_for(wheel))
    for inner, place in wheel["take"].items():
        source = unpacked / inner
        destination = root / place
        destination.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, destination, dirs_exist_ok=True)
        else:
            shutil.copy(source, destination)
    files.remove(unpacked)


def options_for(wheel: Data) -> list[str]:
    """Return uv's options for the Python and the machine that a recipe's wheel is for."""
    options = []
    if "python" in wheel:
        options.append(f"--python-version={wheel['python']}")
    if "machine" in wheel:
        options.append(f"--python-platform={wheel['machine']}-manylinux_2_28")
    return options


def unpack(wheel: Path, root: Path, *options: str) -> None:
    """Install a downloaded wheel into `root`, without its dependencies."""
    command = ["pip", "install", "--no-deps", "--no-cache", "--python", sys.executable, *options]
    result = uv.run([*command, "--target", root, wheel])
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
