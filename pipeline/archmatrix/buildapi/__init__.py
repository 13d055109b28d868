"""A PEP 517 and 660 build backend, for pip, uv and build.

`wheel.build_backend` packs the Python files, and the matrix's builds are added to what it made.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archmatrix.buildapi import editable, installing, sdist
from archmatrix.buildapi.request import ConfigSettings, Request
from archmatrix.model.errors import Error, explaining_os_errors
from archmatrix.system import console, secrets, supervision
from archmatrix.wheel import backend, package

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    return _requirements("wheel", config_settings)


def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    return _requirements("editable", config_settings)


def get_requires_for_build_sdist(config_settings: ConfigSettings = None) -> list[str]:
    return _requirements("sdist", config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    """Write the wheel's metadata, without compiling."""
    return _metadata("wheel", metadata_directory, config_settings)


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    """Write the editable wheel's metadata, without compiling."""
    return _metadata("editable", metadata_directory, config_settings)


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build for the environment that is being installed into, and pack the wheel."""
    with _hook(config_settings) as (request, scratch):
        return _deliver(installing.wheel(request, scratch), wheel_directory)


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build in the checkout, and pack a wheel that imports from there."""
    with _hook(config_settings) as (request, scratch):
        return _deliver(editable.wheel(request, scratch), wheel_directory)


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    """Pack the Python package's sdist, with all that the matrix's builds read."""
    with _hook(config_settings) as (request, scratch):
        return _deliver(sdist.pack(request, scratch), sdist_directory)


def _requirements(kind: backend.Kind, config_settings: ConfigSettings) -> list[str]:
    with _hook(config_settings) as (request, scratch):
        missing = backend.missing_packages(request.matrix)
        return missing or request.hooks.requirements(kind, scratch)


def _metadata(kind: backend.Kind, destination: str, config_settings: ConfigSettings) -> str:
    with _hook(config_settings) as (request, scratch):
        folder = package.unpack(request.hooks.pack(kind, scratch), scratch)
        (metadata,) = folder.glob("*.dist-info")
        (metadata / "RECORD").unlink()
        shutil.copytree(metadata, Path(destination, metadata.name), dirs_exist_ok=True)
        return metadata.name


def _deliver(file: Path, folder: str) -> str:
    Path(folder).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, Path(folder, file.name))
    return file.name


@contextmanager
def _hook(config_settings: ConfigSettings) -> Iterator[tuple[Request, Path]]:
    """Give a hook its request and a scratch folder, and end it on an error with no traceback."""
    console.log_all_progress()
    try:
        with (
            supervision.interruptible(),
            explaining_os_errors(),
            tempfile.TemporaryDirectory() as scratch,
        ):
            yield Request.read(config_settings), Path(scratch)
    except Error as error:
        raise SystemExit(secrets.redacted(f"error: {error}")) from None
