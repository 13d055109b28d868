"""Edits what an unpacked wheel says of itself."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from archmatrix.system import files
from archmatrix.wheel import loader


def raise_requires_python(unpacked: Path) -> None:
    """See that pip installs the wheel under no Python that is too old for the loader."""
    own = SpecifierSet(_read(unpacked, "Requires-Python"))
    if not _allows_too_old_python(own):
        return
    major, minor = loader.OLDEST_PYTHON
    kept = sorted(str(clause) for clause in own if clause.operator not in (">=", ">"))
    _set(unpacked, "Requires-Python", ",".join([f">={major}.{minor}", *kept]))


def _allows_too_old_python(specifiers: SpecifierSet) -> bool:
    _, oldest_minor = loader.OLDEST_PYTHON
    for minor in range(oldest_minor):
        if specifiers.contains(f"3.{minor}.0") or specifiers.contains(f"3.{minor}.99"):
            return True
    return False


def add_local_version(unpacked: Path, label: str) -> None:
    """Put a label after the `+` of the version, and before any that it has."""
    old = Version(_read(unpacked, "Version"))
    new = f"{old.public}+{label}.{old.local}" if old.local else f"{old}+{label}"
    _set(unpacked, "Version", new)
    stem = _folder(unpacked).stem
    name = stem.rpartition("-")[0]
    for suffix in (".data", ".dist-info"):
        if (unpacked / f"{stem}{suffix}").exists():
            (unpacked / f"{stem}{suffix}").rename(unpacked / f"{name}-{new}{suffix}")


def add_requirement(unpacked: Path, requirement: str) -> None:
    _edit_head(unpacked, lambda head: _with_line(head, f"Requires-Dist: {requirement}"))


def _folder(unpacked: Path) -> Path:
    (folder,) = unpacked.glob("*.dist-info")
    return folder


def _read(unpacked: Path, field: str) -> str:
    values = PathDistribution(_folder(unpacked)).metadata.get_all(field)
    return values[0] if values else ""


def _set(unpacked: Path, field: str, value: str) -> None:
    def replace(head: str) -> str:
        line = f"{field}: {value}"
        edited, count = re.subn(rf"(?mi)^{field}:.*", lambda _: line, head)
        return edited if count else _with_line(head, line)

    _edit_head(unpacked, replace)


def _with_line(head: str, line: str) -> str:
    first, _, rest = head.partition("\n")
    return f"{first}\n{line}\n{rest}"


def _edit_head(unpacked: Path, edit: Callable[[str], str]) -> None:
    """Change the fields of METADATA, and leave the description that follows them as it is."""
    path = _folder(unpacked) / "METADATA"
    head, blank_line, description = path.read_bytes().decode().partition("\n\n")
    files.write(path, edit(head) + blank_line + description)
