"""Takes files out of a wheel, with uv."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from archmatrix.model.data import Data
from archmatrix.system import files, uv


def install(wheel: Data, root: Path, scratch: Path) -> None:
    """Copy the files that the recipe's `take` names into `root`. uv checks the wheel's hash."""
    requirements, unpacked = scratch / "requirements.txt", scratch / "wheel"
    files.write(requirements, f"{wheel['requirement']} --hash=sha256:{wheel['sha256']}\n")
    command = ["pip", "install", "--no-deps", "--require-hashes", "--only-binary=:all:", "--quiet"]
    command += ["-r", requirements.name, "--target", unpacked.name, "--cache-dir", "uv", "--python", sys.executable]
    command += ["--python-version", wheel["python"]] if "python" in wheel else []
    result = uv.run(command, cwd=scratch)
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
    for inner, place in wheel["take"].items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        if (unpacked / inner).is_dir():
            shutil.copytree(unpacked / inner, root / place, dirs_exist_ok=True)
        else:
            shutil.copy(unpacked / inner, root / place)
    files.remove(unpacked)


def unpack(wheel: Path, root: Path) -> None:
    """Install a downloaded wheel into `root`, without its dependencies."""
    result = uv.run(["pip", "install", "--no-deps", "--no-cache", "--target", root, "--python", sys.executable, wheel])
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
