"""What an installer asks for: the project in the working folder, and the `-C` settings."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.engine.options import Options
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError, nearest
from archmatrix.system import files
from archmatrix.wheel import backend

ConfigSettings = Mapping[str, str | list[str]] | None

_KEYS = ("targets", "torch", "python", "jobs", "build-dir")


@dataclass(frozen=True, kw_only=True)
class Request:
    matrix: Matrix
    hooks: backend.Hooks
    targets: list[str]
    torch_versions: list[str]
    python: str
    """The interpreter of the environment that is being installed into, where the user names it."""
    options: Options

    @classmethod
    def read(cls, config_settings: ConfigSettings) -> Request:
        given = _values(config_settings or {})
        matrix = _find_matrix()
        torch_versions = _words(given["torch"])
        for version in torch_versions:
            if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
                raise UsageError(f"-C torch={version} is no release", "Write it as in torch=2.14.")
        return cls(
            matrix=matrix,
            hooks=backend.Hooks(matrix=matrix, python=sys.executable, env=dict(os.environ)),
            targets=_words(given["targets"]),
            torch_versions=torch_versions,
            python=_last(given["python"]),
            options=_options(jobs=_last(given["jobs"]), build_dir=_last(given["build-dir"])),
        )


def _values(config_settings: Mapping[str, str | list[str]]) -> dict[str, list[str]]:
    """Return the values of every setting. One that is given twice has two."""
    values: dict[str, list[str]] = {key: [] for key in _KEYS}
    for key, value in config_settings.items():
        if key not in _KEYS:
            raise UsageError(f"-C {key} is no setting of {backend.OURS}", nearest(key, _KEYS))
        values[key] = [value] if isinstance(value, str) else list(value)
    return values


def _words(values: list[str]) -> list[str]:
    return re.findall(r"[^\s,;]+", " ".join(values))


def _last(values: list[str]) -> str:
    return values[-1] if values else ""


def _options(*, jobs: str, build_dir: str) -> Options:
    if jobs and not (jobs.isdecimal() and int(jobs) > 0):
        raise UsageError(f"-C jobs={jobs} is not a number from 1 up")
    return Options(
        jobs=int(jobs) if jobs else None,
        build_dir=Path(build_dir).absolute() if build_dir else None,
        no_refresh=True,
    )


def _find_matrix() -> Matrix:
    matrix = loader.load(loader.NAMES[0])
    source = backend.source_of(matrix)
    if source != Path.cwd():
        folder = os.path.relpath(Path.cwd(), matrix.root)
        raise UsageError(
            f"{files.shown(matrix.file)} is for the Python project in {source}, not this one",
            f"Set wheel.source to {folder}, or give this project a matrix of its own.",
        )
    return matrix
