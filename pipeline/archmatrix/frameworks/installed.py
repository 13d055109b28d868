"""What a build takes from the running Python, because the matrix does not name it.

A run that has nothing to build asks this too, so it imports none of the frameworks' other code.
"""

from __future__ import annotations

from dataclasses import dataclass

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.plan.builds import Build
from archmatrix.runtime import torch_builds


@dataclass(frozen=True)
class InstalledRelease:
    framework: str
    series: str
    """The releases that a build for this one also works with."""


def python_abi(build: Build) -> str:
    """Return the ABI of the build's Python, which by default is this one."""
    return versions.python_abi(build.python) if build.python else torch_builds.python_abi()


def release_for(matrix: Matrix, build: Build) -> InstalledRelease | None:
    """Return the installed framework that the build would be compiled against, if any."""
    section = matrix.torch_of(build.backend)
    if not section or section.stable_abi or build.torch:
        return None
    torch = torch_builds.installed()
    if not torch:
        return None
    return InstalledRelease("torch", torch_builds.series(torch.version, torch.commit))
