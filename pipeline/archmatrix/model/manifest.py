"""manifest.json, which says what an artifact folder holds. schema/manifest.schema.json describes each field."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from archmatrix.model import files
from archmatrix.model.errors import DamagedError

FORMAT = 1
NAME = "manifest.json"
Manifest = dict[str, Any]

_LARGEST = 64 << 20
_REMEDY = "Build or download the artifact again."
_MAYBE_TEXT, _MAYBE_COUNT = (str, type(None)), (int, type(None))

# Loading may not import jsonschema, so the fields that code relies on are checked against these shapes.
_REQUIRED: dict[str, Any] = {
    "project": str,
    "id": str,
    "backend": str,
    "targets": [str],
    "profile": _MAYBE_TEXT,
    "toolchain": {"name": str, "version": _MAYBE_TEXT, "origin?": str, "description?": str},
    "source_digest": str,
    "audit": str,
    "kernels": [str],
    "excluded": [{"kernel": str, "reason": str, "targets?": [str]}],
    "files": [{"path": str, "sha256": str, "role": str}],
}
_OPTIONAL: dict[str, Any] = {
    "sources": [str],
    "needs": [str],
    "libraries": [str],
    "unverified": [str],
    "unchecked_budgets": [str],
    "precision_flags": [str],
    "functions": [
        {
            "name": str,
            "target": str,
            "kernel": _MAYBE_TEXT,
            "registers": _MAYBE_COUNT,
            "spills": _MAYBE_COUNT,
            "shared_bytes": _MAYBE_COUNT,
        }
    ],
    "loaders": {str: dict},
}


def fits(value: object, shape: Any) -> bool:
    """A shape is a type or types, a list of one shape, or a dict of shapes.

    In a dict, a key that ends in `?` may be absent, and the key `str` stands for every key.
    """
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    if not isinstance(value, dict):
        return False
    if str in shape:
        return all(fits(item, shape[str]) for item in value.values())
    return all(
        fits(value[key.rstrip("?")], inner) if key.rstrip("?") in value else key.endswith("?")
        for key, inner in shape.items()
    )


def read_json(path: Path) -> Any:
    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST >> 20} MB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} cannot be read: {error}", _REMEDY) from None


def read(folder: Path) -> Manifest:
    return checked(read_json(folder / NAME), folder / NAME)


def write(folder: Path, manifest: Manifest) -> None:
    files.write(folder / NAME, files.to_json(manifest, indent=2) + "\n")


def is_native(manifest: Manifest) -> bool:
    """Whether its host code, if it has any, is for this machine."""
    return bool(manifest.get("machine", os.uname().machine) == os.uname().machine)


def checked(data: Any, path: Path) -> Manifest:
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise DamagedError(f"{path} is damaged: it has no format number", _REMEDY)
    if data["format"] > FORMAT:
        message = f"{path} has manifest format {data['format']}, and this archmatrix reads up to format {FORMAT}"
        raise DamagedError(message, "Upgrade archmatrix.")
    manifest = {name: type(shape)() for name, shape in _OPTIONAL.items()} | data
    for name, shape in (_REQUIRED | _OPTIONAL).items():
        if name not in manifest or not fits(manifest[name], shape):
            raise DamagedError(f"{path} is damaged: '{name}' is missing or has the wrong form", _REMEDY)
    if not manifest["targets"] or not manifest["files"]:
        raise DamagedError(f"{path} is damaged: it lists no targets or no files", _REMEDY)
    if not _is_plain(manifest):
        raise DamagedError(f"{path} is damaged: it holds text that no path or command can", _REMEDY)
    return manifest


def _is_plain(manifest: Manifest) -> bool:
    """JSON can spell a NUL or half a surrogate pair, and the system's calls raise ValueError for both."""
    try:
        return rb"\u0000" not in json.dumps(manifest, ensure_ascii=False).encode(errors="surrogateescape")
    except (UnicodeError, RecursionError):
        return False


def verify_files(folder: Path, manifest: Manifest) -> None:
    """Every listed file is inside the folder and has its hash."""
    top = os.path.realpath(folder)
    for entry in manifest["files"]:
        name = entry["path"]
        if os.path.isabs(name) or not files.within(os.path.realpath(folder / name), top):
            raise DamagedError(f"{folder / NAME} lists {name!r}, which is outside the artifact's folder", _REMEDY)
        if not os.path.isfile(folder / name):
            raise DamagedError(f"{folder / name} is missing", _REMEDY)
        if files.sha256(folder / name) != entry["sha256"]:
            raise DamagedError(f"{folder / name} does not have the sha256 hash that its manifest gives", _REMEDY)
