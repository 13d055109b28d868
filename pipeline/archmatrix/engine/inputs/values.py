"""What the placeholders stand for that a build has before it has a toolchain or a tree."""

from __future__ import annotations

from archmatrix import backends
from archmatrix.engine.layout import Layout
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.system import cache, files, usage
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


def lasting_builtin_dir() -> str:
    """Return a copy of the built-in backends' headers, whose path does not depend on ours.

    pip installs archmatrix anew for each build. With its path in their flags, no compile would
    ever be found in the compiler cache.
    """
    headers = backends.FOLDER.rglob("*.h")
    texts = {str(path.relative_to(backends.FOLDER)): files.read_text(path) for path in headers}
    try:
        copy = cache.toolkits() / f"builtin-{files.digest(texts)[:12]}"
        usage.hold(copy)
        for name, text in texts.items():
            files.write(copy / name, text)
    except OSError:  # a build with installed compilers needs no cache
        return str(backends.FOLDER)
    return str(copy)
