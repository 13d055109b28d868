"""The sessions of a matrix."""

from __future__ import annotations

from typing import Any, NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build, all_builds


class Session(NamedTuple):
    name: str
    kind: str
    description: str
    backend: str | None = None
    build: Build | None = None
    tags: tuple[str, ...] = ()
    """Sessions that stand for others have none, so that no tag runs a build twice."""
    default: bool = False

    def as_json(self) -> dict[str, Any]:
        build = self.build
        return {
            "name": self.name,
            "kind": self.kind,
            "backend": self.backend,
            "target": build.name if build else None,
            "id": build.id if build else None,
            "targets": build.targets if build else [],
            "toolkit": build.toolkit if build else None,
            "torch": build.torch if build else None,
            "profile": build.profile if build else None,
            "tags": self.tags,
            "description": self.description,
        }


def _tags(kind: str, backend: str, profile: str | None = None) -> tuple[str, ...]:
    return (kind, backend, f"{kind}-{backend}", *filter(None, [profile]))


def all_sessions(matrix: Matrix) -> list[Session]:
    sessions = [
        Session("probe", "probe", "Show devices and toolchains.", default=True),
        Session("build", "build", "Build for each detected target.", default=True),
        Session("test", "test", "Test each detected target.", default=True),
        Session("build-all", "build", "Build every target, going on past failures."),
    ]
    for name in matrix.backends:
        sessions.append(
            Session(
                f"probe-{name}",
                "probe",
                f"Show {name} devices and toolchains.",
                name,
                None,
                _tags("probe", name),
            )
        )
        if matrix.targets[name]:
            description = f"Build every {name} target with the oldest toolkit allowed."
            sessions.append(
                Session(f"floor-{name}", "floor", description, name, None, _tags("floor", name))
            )
    for build in all_builds(matrix):
        backend = build.backend.name
        how = (backend, build.toolkit, build.torch and f"torch {build.torch}", build.profile)
        what = f"{', '.join(build.targets)} ({', '.join(filter(None, how))})"
        torch_tag = (f"torch{build.torch}",) if build.torch else ()
        for kind, description in (("build", f"Build and audit {what}."), ("test", f"Test {what}.")):
            tags = (*_tags(kind, backend, build.profile), *torch_tag)
            sessions.append(Session(f"{kind}-{build.id}", kind, description, backend, build, tags))
            same = f"The same as {kind}-{build.id}."
            sessions += [
                Session(f"{kind}-{alias}", kind, same, backend, build) for alias in build.aliases
            ]
    if matrix.python_packages:
        sessions.append(Session("develop", "develop", "Install the Python packages, editable."))
    if matrix.wheel:
        sessions.append(
            Session("wheel", "wheel", "Pack the package, its builds and their loader into dist/.")
        )
        sessions.append(
            Session(
                "test-wheel", "test-wheel", "Install the wheel in a new environment, and test it."
            )
        )
    sessions.append(
        Session("check", "check", "Compare installed packages and toolchains with the matrix.")
    )
    sessions.append(Session("report", "report", "Merge the results into a report."))
    return sessions
