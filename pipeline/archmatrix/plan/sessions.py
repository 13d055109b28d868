"""The sessions of a matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.plan.builds import Build, all_builds


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    kind: str
    """The command that it runs."""
    description: str
    backend: str | None = None
    build: Build | None = None
    tags: tuple[str, ...] = ()
    """Sessions that stand for others have none, so that no tag runs a build twice."""
    default: bool = False

    def as_json(self) -> dict[str, Any]:
        described: dict[str, Any] = {
            "name": self.name,
            "kind": self.kind,
            "backend": self.backend,
            "target": None,
            "id": None,
            "targets": [],
            "toolkit": None,
            "torch": None,
            "python": None,
            "profile": None,
            "tags": self.tags,
            "description": self.description,
        }
        if self.build:
            described.update(
                target=self.build.name,
                id=self.build.id,
                targets=self.build.targets,
                toolkit=self.build.toolkit,
                torch=self.build.torch,
                python=self.build.python,
                profile=self.build.profile,
            )
        return described


def all_sessions(matrix: Matrix) -> list[Session]:
    sessions = [
        _of_command("probe", "Show devices and toolchains.", default=True),
        _of_command("build", "Build for each detected target.", default=True),
        _of_command("test", "Test each detected target.", default=True),
        Session(
            name="build-all",
            kind="build",
            description="Build every target, going on past failures.",
        ),
    ]
    for name in matrix.backends:
        sessions.append(_of_backend("probe", name, f"Show {name} devices and toolchains."))
        if matrix.targets[name]:
            description = f"Build every {name} target with the oldest toolkit allowed."
            sessions.append(_of_backend("floor", name, description))
    for build in all_builds(matrix):
        what = _in_words(build)
        sessions += _of_build("build", build, f"Build and audit {what}.")
        sessions += _of_build("test", build, f"Test {what}.")
    if matrix.python_packages:
        sessions.append(_of_command("develop", "Install the Python packages, editable."))
    if matrix.wheel:
        sessions += [
            _of_command("wheel", "Pack the package, its builds and their loader into dist/."),
            _of_command("test-wheel", "Install the wheel in a new environment, and test it."),
        ]
    if matrix.hub:
        sessions.append(_of_command("hub", "Write dist/hub, for the kernels package."))
    sessions += [
        _of_command("check", "Compare installed packages and toolchains with the matrix."),
        _of_command("report", "Merge the results into a report."),
    ]
    return sessions


def _of_command(kind: str, description: str, *, default: bool = False) -> Session:
    return Session(name=kind, kind=kind, description=description, default=default)


def _of_backend(kind: str, backend: str, description: str) -> Session:
    return Session(
        name=f"{kind}-{backend}",
        kind=kind,
        description=description,
        backend=backend,
        tags=_tags(kind, backend),
    )


def _of_build(kind: str, build: Build, description: str) -> list[Session]:
    """Return the build's session of this kind, then one for each of its aliases."""
    name = f"{kind}-{build.id}"
    backend = build.backend.name
    tags = _tags(kind, backend)
    if build.profile:
        tags += (build.profile,)
    if build.torch:
        tags += (f"torch{build.torch}",)
    if build.python:
        tags += (versions.python_abi(build.python),)

    own = Session(
        name=name, kind=kind, description=description, backend=backend, build=build, tags=tags
    )
    sessions = [own]
    for alias in build.aliases:
        stand_in = Session(
            name=f"{kind}-{alias}",
            kind=kind,
            description=f"The same as {name}.",
            backend=backend,
            build=build,
        )
        sessions.append(stand_in)
    return sessions


def _tags(kind: str, backend: str) -> tuple[str, ...]:
    return (kind, backend, f"{kind}-{backend}")


def _in_words(build: Build) -> str:
    """Return a text such as "sm_80, sm_90 (cuda, torch 2.9, debug)"."""
    details = build.backend.name
    if build.toolkit:
        details += f", {build.toolkit}"
    if build.torch:
        details += f", torch {build.torch}"
    if build.python:
        details += f", Python {build.python}"
    if build.profile:
        details += f", {build.profile}"
    targets = ", ".join(build.targets)
    return f"{targets} ({details})"
