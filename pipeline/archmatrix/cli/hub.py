from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from archmatrix.cli import shared
from archmatrix.engine import again
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks.hub import variants
from archmatrix.model.errors import UsageError
from archmatrix.plan.builds import Build
from archmatrix.system import console, files
from archmatrix.testing import current


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="builds to take (default: all)")
    shared.build_arguments(parser)


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    if not matrix.hub:
        raise UsageError(
            "the matrix has no `hub:` key", "`archmatrix init` writes one for a build.toml."
        )
    if args.configure_only:
        raise UsageError(
            "--configure-only leaves nothing to lay out", "Give it to a build session."
        )
    named = shared.named_builds(matrix, args.ids or ["all"])
    builds = [build for build in named if matrix.torch_of(build.backend)]
    workspace = Workspace(matrix, shared.options(args))
    workspace.expect(builds)
    again.until_settled(lambda: _write(workspace, builds))


def _write(workspace: Workspace, builds: list[Build]) -> None:
    """Write these builds' variants. The folder keeps any others, such as another machine's."""
    current.ensure(workspace, builds, shared.build_and_report)
    top = workspace.layout.root / workspace.matrix.dist.name / "hub" / "build"
    with current.held(workspace, builds), tempfile.TemporaryDirectory() as scratch:
        written = []
        for build in builds:
            artifact = workspace.layout.artifacts / build.id
            written += variants.write(workspace.matrix, build, artifact, Path(scratch), shutil.copy)
        for variant in written:
            files.remove(top / variant.name)
            shutil.copytree(variant, top / variant.name)
            console.say(f"Wrote {files.shown(top / variant.name)}")
