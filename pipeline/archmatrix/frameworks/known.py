"""The frameworks, and the one that a build is compiled against."""

from __future__ import annotations

from archmatrix.frameworks.base import Framework
from archmatrix.frameworks.hub.framework import HubFramework
from archmatrix.frameworks.torch.framework import TorchFramework
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.toolchain.solver import Solver

FRAMEWORKS: list[type[Framework]] = [Framework, TorchFramework, HubFramework]
"""Of those that serve a backend, the last is taken."""


def for_build(matrix: Matrix, build: Build, solver: Solver | None = None) -> Framework:
    serving = [kind for kind in FRAMEWORKS if kind.serves(matrix, build.backend)]
    return serving[-1](matrix, build, solver)
