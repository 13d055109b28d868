"""Python requirements by platform."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata

from packaging.requirements import Requirement

from archmatrix.machine.detected import one_backend
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.spec import Backend
from archmatrix.system import files, toml


def requirements(
    path: str | os.PathLike[str] = "matrix.yaml",
    backend: str | None = None,
    extras: Sequence[str] = (),
) -> list[str]:
    """Return what the named or the detected backend requires with these extras, for `install_requires`."""
    matrix = loader.load(path)
    return of(matrix, one_backend(matrix, backend), [extras] if isinstance(extras, str) else extras)


def extras(
    path: str | os.PathLike[str] = "matrix.yaml", backend: str | None = None
) -> dict[str, list[str]]:
    """Return every group of extras of the named or the detected backend, as `extras_require` takes them."""
    matrix = loader.load(path)
    return extras_of(matrix, one_backend(matrix, backend))


def extras_of(matrix: Matrix, backend: Backend) -> dict[str, list[str]]:
    return {name: _pinned(matrix, group) for name, group in _groups(matrix, backend).items()}


def of(matrix: Matrix, backend: Backend, names: Sequence[str]) -> list[str]:
    groups = _groups(matrix, backend)
    for name in names:
        if name not in groups:
            raise UsageError(f"there is no group of extras named '{name}'", nearest(name, groups))
    added = (text for name in names for text in groups[name])
    return _pinned(matrix, [*matrix.requirements, *backend.requirements, *added])


def _groups(matrix: Matrix, backend: Backend) -> dict[str, list[str]]:
    """Return the backend's groups of extras.

    A group that only another backend fills is empty here, so that `.[group]` installs everywhere.
    """
    shared = matrix.extras
    names = dict.fromkeys(
        [*shared, *(name for other in matrix.backends.values() for name in other.extras)]
    )
    return {name: [*shared.get(name, ()), *backend.extras.get(name, ())] for name in names}


def _pinned(matrix: Matrix, texts: Iterable[str]) -> list[str]:
    pinned = (
        text.replace("{version}", _own_version(matrix)) if "{version}" in text else text
        for text in texts
    )
    return list(dict.fromkeys(pinned))


def _own_version(matrix: Matrix) -> str:
    path = matrix.root / "pyproject.toml"
    try:
        return str(toml.loads(files.read_text(path))["project"]["version"])
    except (KeyError, TypeError, toml.TOMLDecodeError):
        raise UsageError(
            f"{{version}} is used, but {files.shown(path)} gives no project.version",
            "Set one there; a dynamic version can't be read.",
        ) from None


def against_installed(texts: Iterable[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each requirement that applies here, what is installed, and whether that meets it. Imports none of them."""
    for text in texts:
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate():
            continue
        try:
            found = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            yield text, "not installed", False
            continue
        # PEP 440 puts a source build such as 2.1.0a0+git before 2.1.0, yet it meets that floor.
        met = all(
            (
                clause.operator == ">="
                and versions.is_version(clause.version)
                and versions.meets(found, clause.version)
            )
            or clause.contains(found, prereleases=True)
            for clause in requirement.specifier
        )
        yield text, found, met
