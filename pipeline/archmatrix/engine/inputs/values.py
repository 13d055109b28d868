"""What the placeholders stand for that a build has before it has a toolchain or a tree."""

from __future__ import annotations

from archmatrix import backends
from archmatrix.engine.layout import Layout
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.toolchain import build_tools


def of_build(matrix: Matrix, build: Build, layout: Layout) -> dict[str, str]:
    return build.backend.scheme.placeholders(build.targets) | {
        "id": build.id,
        "backend": build.backend.name,
        "machine": build.backend.host_machine(build.targets),
        "python": build_tools.python(),
        "root": str(matrix.root),
        "source_dir": str(matrix.source(build.backend)),
        "builtin_dir": str(backends.FOLDER),
        "generated": str(layout.generated(build.id)),
    }
