"""Answers that are slow to work out, kept in the user cache until archmatrix itself changes."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from archmatrix.system import cache, files


def schema_folder() -> Path:
    """Return the folder of the JSON schemas.

    A wheel carries the schemas inside the package; a checkout has them at its top.
    """
    packaged = files.PACKAGE / "schema"
    if packaged.is_dir():
        return packaged
    return files.PACKAGE.parents[1] / "schema"


@functools.cache
def own_version() -> str:
    """Return a text that changes with any file of archmatrix.

    It is part of each key, so that nothing cached outlives the code that made it.
    """
    dates = []
    for top in (files.PACKAGE, schema_folder()):
        for folder, subfolders, names in os.walk(top):
            if "__pycache__" in subfolders:
                subfolders.remove("__pycache__")
            for name in names:
                modified = os.stat(f"{folder}/{name}").st_mtime_ns
                dates.append((name, modified))
    return files.digest(sorted(dates))


def _memo_file(topic: str, key: object) -> Path:
    return cache.root() / topic / files.digest(own_version(), key)[:32]


def recall(topic: str, key: object) -> dict[str, Any]:
    """Return what `remember` stored under the key, or an empty dict."""
    try:
        return files.load_state(_memo_file(topic, key))
    except OSError:
        return {}


def remember(topic: str, key: object, value: Mapping[str, object]) -> None:
    with suppress(OSError):  # a read-only or full cache only costs time
        files.save_state(_memo_file(topic, key), value)
