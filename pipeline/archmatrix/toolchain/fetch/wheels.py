"""Takes files out of a wheel, with uv."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from uv import find_uv_bin

from archmatrix.model.data import Data
from archmatrix.system import files, process


def install(wheel: Data, root: Path, scratch: Path) -> None:
    """Copy the files that the recipe's `take` names into `root`. uv checks the wheel's hash."""
    requirements, unpacked = scratch / "requirements.txt", scratch / "wheel"
    files.write(requirements, f"{wheel['requirement']} --hash=sha256:{wheel['sha256']}\n")
    command = [find_uv_bin(), "pip", "install", "--no-deps", "--require-hashes", "--only-binary=:all:", "--quiet"]
    command += ["-r", requirements.name, "--target", unpacked.name, "--cache-dir", "uv", "--python", sys.executable]
    command += ["--python-version", wheel["python"]] if "python" in wheel else []
    mirror = {"UV_DEFAULT_INDEX": index} if (index := os.environ.get("PIP_INDEX_URL")) else {}
    result = process.run(command, env=mirror | os.environ, cwd=scratch)
    if result.code != 0:
        raise RuntimeError(result.output or result.describe())
    for inner, place in wheel["take"].items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        if (unpacked / inner).is_dir():
            shutil.copytree(unpacked / inner, root / place, dirs_exist_ok=True)
        else:
            shutil.copy(unpacked / inner, root / place)
    files.remove(unpacked)
