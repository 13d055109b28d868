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
    unpack(path, unpacked, *(["--python-version", wheel["python"]] if "python" in wheel else []))
    for inner, place in wheel["take"].items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        if (unpacked / inner).is_dir():
            shutil.copytree(unpacked / inner, root / place, dirs_exist_ok=True)
        else:
            shutil.copy(unpacked / inner, root / place)
    files.remove(unpacked)


def unpack(wheel: Path, root: Path, *options: str) -> None:
    """Install a downloaded wheel into `root`, without its dependencies."""
    command = ["pip", "install", "--no-deps", "--no-cache", "--python", sys.executable, *options]
    result = uv.run([*command, "--target", root, wheel])
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
