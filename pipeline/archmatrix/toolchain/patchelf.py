"""Edits a linked binary."""

from __future__ import annotations

from pathlib import Path

from archmatrix.model.errors import BuildError, raise_if_disk_full
from archmatrix.system import process
from archmatrix.toolchain import build_tools


def edit(binary: Path, *options: str) -> None:
    """Run patchelf with these options on a file, in place."""
    binary.chmod(binary.stat().st_mode | 0o200)
    result = process.run([build_tools.program("patchelf"), *options, binary])
    if result.code != 0:
        raise_if_disk_full(result.output)
        said = result.output.strip() or f"patchelf {result.describe()}"
        raise BuildError(f"editing {binary.name} failed: {said}")
