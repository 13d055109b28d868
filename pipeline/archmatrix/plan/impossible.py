"""Finds the builds of a matrix that no machine could make or use.

Only `validate` fails for them, since the matrix's other builds work.
"""

from __future__ import annotations

from collections.abc import Iterator

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.plan.builds import Build, all_builds, torch_toolkit_range
from archmatrix.plan.selection import compiled_targets


def faults(matrix: Matrix) -> list[str]:
    """Return each reason once, with its remedy and the first build that it rules out."""
    first_builds: dict[str, str] = {}
    for build in all_builds(matrix):
        for check in (_of_toolkit, _of_torch, _of_python):
            for reason in check(matrix, build):
                first_builds.setdefault(reason, build.id)
    return [f"{name} can never work: {reason}" for reason, name in first_builds.items()]


def _of_toolkit(matrix: Matrix, build: Build) -> Iterator[str]:
    ranges = build.wanted_versions
    if not ranges:
        return
    allowed = ",".join(ranges.values())
    if not versions.overlap(allowed):
        yield f"no toolkit meets both {' and '.join(ranges)}. Change one of them."
        return
    backend = build.backend.specialised(build.targets)
    for target in compiled_targets(matrix, build, with_floors=False):
        for pattern, needed in backend.toolchain.supports.items():
            if backend.scheme.matches(pattern, target) and not versions.overlap(allowed, needed):
                yield (
                    f"{target} needs toolkit {versions.spell(needed)}, against "
                    f"{' and '.join(ranges)}. Move that target to a backend that `extends` "
                    f"{backend.name}, with toolkits of its own."
                )


def _of_torch(matrix: Matrix, build: Build) -> Iterator[str]:
    spec = build.backend.toolchain.torch
    wanted = torch_toolkit_range(matrix, build)
    released = spec.released_for(build.torch or "")
    if build.torch and wanted and released and not spec.toolkit_for(build.torch, wanted):
        yield (
            f"torch {build.torch} was released for {spec.flavour} {' and '.join(released)}, "
            f"and not for {build.toolkit}. Drop one of them. For a torch from elsewhere, add its "
            f"toolkit to backends.{build.backend.name}.toolchain.torch.released."
        )


def _of_python(matrix: Matrix, build: Build) -> Iterator[str]:
    for version in [build.python] if build.python else matrix.python.versions:
        for module in matrix.modules.values():
            if not module.limited_api or not module.serves(build.backend):
                continue
            if version.endswith("t") or not versions.meets(version, module.limited_api):
                yield (
                    f"Python {version} can't import {module.name}, which has the limited API of "
                    f"{module.limited_api}. Drop that version, or change 'limited_api'."
                )
