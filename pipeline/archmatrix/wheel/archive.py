"""Packs and unpacks wheels, so that the same files give the same bytes."""

from __future__ import annotations

import os
import re
import stat
import sys
from pathlib import Path

from packaging.tags import Tag

from archmatrix.engine import diagnostics
from archmatrix.model.errors import BuildError
from archmatrix.system import files, process

_EARLIEST_ZIP_DATE = "315532800"


def environment() -> dict[str, str]:
    return {"SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH") or _EARLIEST_ZIP_DATE}


def unpack(wheel: Path, into: Path) -> Path:
    """Unpack a wheel into a new folder, and return the top of its files.

    Each file is checked against the wheel's RECORD.
    """
    _run("unpack", wheel, "--dest", into)
    (folder,) = into.iterdir()
    return folder


def pack(folder: Path, tag: Tag, into: Path) -> Path:
    """Pack an unpacked wheel under this tag, into a new folder. Returns the wheel."""
    (metadata,) = folder.glob("*.dist-info/WHEEL")
    kept = re.sub(r"(?m)^(Tag|Root-Is-Purelib):.*\n", "", files.read_text(metadata)).rstrip()
    files.write(metadata, f"{kept}\nRoot-Is-Purelib: false\nTag: {tag}\n")
    for path in folder.rglob("*"):  # so that the umask leaves no trace
        is_executable = path.stat().st_mode & stat.S_IXUSR
        path.chmod(0o755 if is_executable else 0o644)
    into.mkdir()
    _run("pack", folder, "--dest-dir", into)
    (wheel,) = into.iterdir()
    return wheel


def _run(action: str, *arguments: str | Path) -> None:
    env = {**os.environ, **environment()}
    # Not in the project's folder, which may have a `wheel` of its own.
    result = process.run(
        [sys.executable, "-m", "wheel", action, *arguments], env=env, cwd=Path("/")
    )
    if result.code != 0:
        raise BuildError(f"`wheel {action}` failed:\n{diagnostics.excerpt(result.output)}")
