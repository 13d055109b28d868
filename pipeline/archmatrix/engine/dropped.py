"""Marks the artifacts of builds that the matrix no longer lists, since `load` reads no matrix.

They are not deleted, as another branch may list them again.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from archmatrix.model.errors import DamagedError
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files


def note(artifacts: Path, matrix_name: str, listed: Collection[str]) -> None:
    """Bring the marks of one matrix's artifacts up to date. Those of another matrix stay."""
    marks_file = artifacts / manifests.DROPPED
    before = files.load_state(marks_file)
    marks = {name: digest for name, digest in before.items() if name not in listed}
    for path in artifacts.glob(f"[!.]*/{manifests.NAME}"):
        folder = path.parent
        if folder.name in listed:
            continue
        with suppress(DamagedError):
            manifest = manifests.read(folder)
            if manifest.get("listed_in") == matrix_name:
                marks[folder.name] = manifest["source_digest"]
    if marks != before:
        files.save_state(marks_file, marks)
