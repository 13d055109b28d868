"""Makes the wheels, from top to bottom: the package's own wheel, then for each CPU family the loader and artifacts."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from archmatrix.engine import diagnostics
from archmatrix.engine.layout import slug
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import BuildError, UsageError
from archmatrix.plan import builds as plan
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files, process, uv
from archmatrix.testing import current
from archmatrix.wheel import contents, loader, tags

_EARLIEST_ZIP_DATE = "315532800"


class Wheel(NamedTuple):
    path: Path
    machine: str
    manifests: list[Manifest]


def pack_all(workspace: Workspace, rebuild: current.Rebuild) -> list[Wheel]:
    """Write one wheel for each CPU family into dist/, building what is missing or stale."""
    matrix = workspace.matrix
    if "wheel" not in matrix.data:
        raise UsageError(
            "the matrix has no `wheel:` key", "Add `wheel: {package: NAME}`, with the name that users import."
        )
    workspace.expect(builds := plan.in_wheel(matrix))
    with tempfile.TemporaryDirectory() as scratch:
        plain = _build_package(matrix, Path(scratch))  # first, as it fails in seconds where a build takes minutes
        current.ensure(workspace, builds, rebuild)
        found = [manifests.read(workspace.layout.artifacts / build.id) for build in builds]
        if not (found := [manifest for manifest in found if contents.shipped(manifest)]):
            raise UsageError("no build has a file for a wheel to carry", "List a target with a native kernel.")
        machines = sorted({manifest["machine"] for manifest in found if "machine" in manifest}) or [os.uname().machine]
        return [
            _pack(workspace, plain, machine, [each for each in found if each.get("machine", machine) == machine])
            for machine in machines
        ]


def _environment() -> dict[str, str]:
    return {"SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH") or _EARLIEST_ZIP_DATE}


def _build_package(matrix: Matrix, scratch: Path) -> Path:
    """Have the package's own backend build it, and return that wheel."""
    source = matrix.root / matrix.section("wheel").get("source", ".")
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise UsageError(
            f"{files.shown(source)} has no pyproject.toml", "Name the package's folder under wheel.source."
        )
    # setuptools would work in the checkout's build/, and pack whatever an earlier run left there.
    files.write(
        config := scratch / "setup.cfg", f"[build]\nbuild_base={scratch}/build\n[egg_info]\negg_base={scratch}\n"
    )
    command = ["build", "--wheel", f"--python={sys.executable}", f"--out-dir={scratch}/plain", str(source)]
    result = uv.run(command, env=_environment() | {"DIST_EXTRA_CONFIG": str(config)})
    if result.code != 0:
        remedy = "It must build without the kernels: archmatrix adds those."
        if "Multiple top-level packages" in result.output:
            line = f'packages.find.include = ["{matrix.section("wheel")["package"]}*"]'
            remedy = f"setuptools takes artifacts/ for a package. Add `{line}` under [tool.setuptools]."
        raise BuildError(f"building the Python package failed:\n{diagnostics.excerpt(result.output)}", remedy)
    return next((scratch / "plain").glob("*.whl"))


def _run_wheel(*arguments: str | Path) -> None:
    result = process.run([sys.executable, "-I", "-m", "wheel", *arguments], env={**os.environ, **_environment()})
    if result.code != 0:
        raise BuildError(f"`wheel {arguments[0]}` failed:\n{diagnostics.excerpt(result.output)}")


def _package_in(folder: Path, name: str) -> Path:
    if not (package := folder.joinpath(*name.split("."))).is_dir():
        present = ", ".join(sorted(path.name for path in folder.iterdir() if not path.name.endswith(".dist-info")))
        remedy = f"wheel.package is the name that users import. The wheel has: {present or 'nothing'}."
        raise UsageError(f"the package's own wheel has no folder {name.replace('.', '/')}", remedy)
    return package


def _pack(workspace: Workspace, plain: Path, machine: str, included: Sequence[Manifest]) -> Wheel:
    scratch = plain.parent / machine
    _run_wheel("unpack", plain, "--dest", scratch)
    (folder,) = scratch.iterdir()
    package = _package_in(folder, workspace.matrix.section("wheel")["package"])
    artifacts = loader.add(package)
    for manifest in included:
        contents.copy(workspace.layout.artifacts / manifest["id"], manifest, artifacts / slug(manifest["id"]))
    for name in {manifest["module"]["name"] for manifest in included if "module" in manifest}:
        if own := next(package.glob(f"{name}.*so"), None):
            remedy = "Take it out of setup.py's ext_modules: the wheel gets it from the matrix's builds."
            raise UsageError(f"the package's own backend builds {own.name} too", remedy)
        loader.add_module(package, name)

    own_tags = parse_wheel_filename(plain.name)[3]
    (metadata,) = folder.glob("*.dist-info/WHEEL")
    kept = re.sub(r"(?m)^(Tag|Root-Is-Purelib):.*\n", "", files.read_text(metadata)).rstrip()
    files.write(
        metadata, f"{kept}\nRoot-Is-Purelib: false\nTag: {tags.of_wheel(folder, own_tags, included, machine)}\n"
    )
    for path in folder.rglob("*"):  # so that the umask leaves no trace
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    _run_wheel("pack", folder, "--dest-dir", scratch)

    (packed,), dist = scratch.glob("*.whl"), workspace.layout.root / "dist"
    dist.mkdir(exist_ok=True)
    shutil.copyfile(packed, partial := dist / f".{packed.name}")
    partial.replace(dist / packed.name)
    return Wheel(dist / packed.name, machine, list(included))
