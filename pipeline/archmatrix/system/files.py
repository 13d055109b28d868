"""Hashes and all-or-nothing writes."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]


def sha256(path: str | Path) -> str:
    state = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def _plain(value: object) -> object:
    """Return a form that JSON can hold, for a value that it can't."""
    if isinstance(value, Mapping):
        return dict(value)
    if fields := getattr(value, "__dataclass_fields__", None):
        return {name: getattr(value, name) for name in fields}
    return str(value)


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=_plain)


def digest(*values: object) -> str:
    """Return a hash of the values, in which the order of a mapping's keys plays no part."""
    text = json.dumps(values, default=_plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def write(path: Path, text: str) -> None:
    """Replace a file whole.

    One that already holds the text keeps its date, so nothing rebuilds for it.
    """
    data = text.encode(errors="surrogateescape")
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: str | Path) -> str:
    """Return a file's whole text, or nothing where there is no such file.

    One that can't be read raises OSError.
    """
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""


def peek(path: str | Path, limit: int = 1 << 20) -> str:
    """Return the start of a file, such as one in /proc or /sys. Empty where it can't be read."""
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""


def save_state(path: Path, state: Mapping[str, object]) -> None:
    """Write something that we can work out again.

    It carries a checksum, so that damage reads as absence.
    """
    text = to_json(state)
    checksum = hashlib.sha256(text.encode()).hexdigest()
    write(path, f"{checksum}\n{text}")


def load_state(path: Path) -> dict[str, Any]:
    """Return what `save_state` wrote, or an empty dict where the file is absent or damaged."""
    try:
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    if hashlib.sha256(text).hexdigest().encode() != checksum:
        return {}
    return dict(json.loads(text))


def remove(path: Path) -> None:
    """Delete a file or a folder. A link is removed, never followed."""
    if path.is_dir() and not path.is_symlink():
        import shutil  # here, to keep `load` quick

        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_on_disk(path: Path) -> int:
    """Return the bytes of a file, or of all in a folder. Links are not followed."""
    size = 0 if path.is_dir() else path.lstat().st_size
    for top, _, names in os.walk(path):
        for name in names:
            size += os.lstat(f"{top}/{name}").st_size
    return size


def mirror(source: Path, copy: Path) -> None:
    """Make one folder a copy of another.

    A file that is the same stays untouched. One that differs gets today's date, whatever its
    source's is.
    """
    import shutil  # here, to keep `load` quick

    copy.mkdir(parents=True, exist_ok=True)
    for old in copy.iterdir():
        if not _is_same_kind_and_content(source / old.name, old):
            remove(old)
    for new in source.iterdir():
        old = copy / new.name
        if new.is_dir() and not new.is_symlink():
            mirror(new, old)
        elif not os.path.lexists(old):
            shutil.copy(new, old, follow_symlinks=False)


def _is_same_kind_and_content(new: Path, old: Path) -> bool:
    """Return whether two paths are both folders, or equal links, or equal files."""
    if new.is_symlink() or old.is_symlink():
        return new.is_symlink() and old.is_symlink() and os.readlink(new) == os.readlink(old)
    if new.is_file() and old.is_file():
        return new.stat().st_mode == old.stat().st_mode and sha256(new) == sha256(old)
    return new.is_dir() and old.is_dir()


def link(path: Path, target: Path) -> None:
    """Make `path` a relative symbolic link to `target`, in place of whatever file is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def within(path: str | Path, *folders: str | Path) -> bool:
    """Return whether the path lies in any of the folders. All must be absolute and normalised."""
    return f"{path}/".startswith(_as_prefixes(folders))


@functools.lru_cache(maxsize=256)  # thousands of headers are tested against the same folders
def _as_prefixes(folders: tuple[str | Path, ...]) -> tuple[str, ...]:
    return tuple(str(folder).rstrip("/") + "/" for folder in folders)


def shown(path: str | Path) -> str:
    """Return a path as the user would type it here."""
    if within(path, os.getcwd()):
        return os.path.relpath(path)
    return str(path)
