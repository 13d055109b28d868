"""Runs uv, which finds and installs Python packages for us."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from . import process


def run(
    arguments: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> process.Result:
    """Run uv with pip's index, where the user has set one for pip alone. `env` is set on top of ours."""
    mirror = {"UV_DEFAULT_INDEX": index} if (index := os.environ.get("PIP_INDEX_URL")) else {}
    return process.run(
        [find_uv_bin(), *arguments], env={**mirror, **os.environ, **(env or {})}, cwd=cwd, on_line=on_line
    )
