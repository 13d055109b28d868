"""Python requirements by platform."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import Specifier

from archmatrix.machine.detected import one_backend
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.spec import Backend
from archmatrix.system import files, toml


@dataclass(frozen=True)
class Finding:
    """Something that is needed, compared with what this machine has."""

    needed: str
    found: str
    is_met: bool


def requirements(
    path: str | os.PathLike[str] = "matrix.yaml",
    backend: str | None = None,
    extras: Sequence[str] = (),
) -> list[str]:
    """Return the requirements of the named or detected backend, for `install_requires`."""
    matrix = loader.load(path)
    if isinstance(extras, str):
        extras = [extras]
    return of(matrix, one_backend(matrix, backend), extras)


def extras(
    path: str | os.PathLike[str] = "matrix.yaml", backend: str | None = None
) -> dict[str, list[str]]:
    """Return each group of extras of the named or detected backend, for `extras_require`."""
    matrix = loader.load(path)
    return extras_of(matrix, one_backend(matrix, backend))


def extras_of(matrix: Matrix, backend: Backend) -> dict[str, list[str]]:
    return {name: _pinned(matrix, group) for name, group in _groups(matrix, backend).items()}


def of(matrix: Matrix, backend: Backend, names: Sequence[str]) -> list[str]:
    """Return the backend's requirements, with those of the named groups of extras."""
    groups = _groups(matrix, backend)
    texts = [*matrix.requirements, *backend.requirements]
    for name in names:
        if name not in groups:
            raise UsageError(f"there is no group of extras named '{name}'", nearest(name, groups))
        texts += groups[name]
    return _pinned(matrix, texts)


def _groups(matrix: Matrix, backend: Backend) -> dict[str, list[str]]:
    """Return the backend's groups of extras.

    A group that only another backend fills is empty here, so that `.[group]` installs everywhere.
    """
    shared = matrix.extras
    names = list(shared)
    for other in matrix.backends.values():
        names += other.extras
    return {name: [*shared.get(name, ()), *backend.extras.get(name, ())] for name in names}


def _pinned(matrix: Matrix, texts: Iterable[str]) -> list[str]:
    """Return each requirement once, with the project's own version in place of {version}."""
    pinned = []
    for text in texts:
        if "{version}" in text:
            pinned.append(text.replace("{version}", _own_version(matrix)))
        else:
            pinned.append(text)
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


def against_installed(texts: Iterable[str]) -> Iterator[Finding]:
    """Compare each requirement that applies here with what is installed, importing none."""
    for text in texts:
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate():
            continue
        try:
            found = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            yield Finding(needed=text, found="not installed", is_met=False)
            continue
        is_met = all(_meets(found, clause) for clause in requirement.specifier)
        yield Finding(needed=text, found=found, is_met=is_met)


def _meets(version: str, clause: Specifier) -> bool:
    # PEP 440 puts a source build such as 2.1.0a0+git before 2.1.0, yet it meets that floor.
    is_floor = clause.operator == ">=" and versions.is_version(clause.version)
    if is_floor and versions.meets(version, clause.version):
        return True
    return clause.contains(version, prereleases=True)
