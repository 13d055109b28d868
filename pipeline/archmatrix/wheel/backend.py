"""Runs the build backend that packs the package's Python files, and compiles nothing.

That is the one which pyproject.toml names, or where that is archmatrix, `wheel.build_backend`.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyproject_hooks
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from archmatrix.engine import diagnostics
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import WheelSection
from archmatrix.model.errors import BuildError, UsageError
from archmatrix.system import files, process, toml, uv
from archmatrix.testing import environments
from archmatrix.toolchain import pythons
from archmatrix.wheel import archive

Kind = Literal["wheel", "editable", "sdist"]

OURS = "archmatrix.buildapi"
_PACKAGES_OF_BACKENDS = {
    "setuptools.build_meta": ["setuptools"],
    "hatchling.build": ["hatchling", "editables"],
    "flit_core.buildapi": ["flit_core"],
    "pdm.backend": ["pdm-backend"],
    "poetry.core.masonry.api": ["poetry-core"],
}
"""What these need, so that pyproject.toml does not have to list it. They can't be asked yet."""


def section_of(matrix: Matrix) -> WheelSection:
    """Return the matrix's `wheel` section. Raises UsageError where it has none."""
    if not matrix.wheel:
        raise UsageError(
            "the matrix has no `wheel:` key",
            "Add `wheel: {package: NAME}`, with the name that users import.",
        )
    return matrix.wheel


def source_of(matrix: Matrix) -> Path:
    """Return the folder of the Python project."""
    return section_of(matrix).folder(matrix.root)


def build_requirements(matrix: Matrix) -> dict[str, Requirement]:
    """Return what pyproject.toml lists under [build-system], by the text of each."""
    try:
        return {text: Requirement(text) for text in _build_system(matrix).get("requires", ())}
    except InvalidRequirement as error:
        raise UsageError(f"pyproject.toml: {error}", "Correct [build-system] requires.") from None


def _build_system(matrix: Matrix) -> dict[str, Any]:
    path = source_of(matrix) / "pyproject.toml"
    try:
        return dict(toml.loads(files.read_text(path)).get("build-system", {}))
    except toml.TOMLDecodeError as error:
        raise UsageError(f"{files.shown(path)}: {error}", "Correct that line.") from None


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """The hooks of `wheel.build_backend`, in one environment."""

    matrix: Matrix
    python: str
    env: Mapping[str, str]

    def requirements(self, kind: Kind, scratch: Path) -> list[str]:
        """Return what the backend asks to have installed."""
        return list(self._call(f"get_requires_for_build_{kind}", scratch))

    def pack(self, kind: Kind, scratch: Path) -> Path:
        """Return the wheel or the sdist that the backend makes."""
        out_dir = scratch / "plain"
        out_dir.mkdir(parents=True)
        name: str = self._call(f"build_{kind}", scratch, str(out_dir))
        return out_dir / name

    def _call(self, hook: str, scratch: Path, *arguments: str) -> Any:
        with warnings.catch_warnings():
            # As with the rest of what the backend says, only a failure shows them.
            warnings.simplefilter("ignore", pyproject_hooks.BuildBackendWarning)
            return getattr(self._caller(scratch), hook)(*arguments)

    def _caller(self, scratch: Path) -> pyproject_hooks.BuildBackendHookCaller:
        backend = section_of(self.matrix).build_backend
        if backend.startswith(OURS):
            remedy = "Remove that key, or name a backend for Python files such as hatchling.build."
            raise UsageError(f"wheel.build_backend is {OURS} itself", remedy)
        source = source_of(self.matrix)

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            env = {**self.env, **_variables(scratch), **(extra_environ or {})}
            _check(self.matrix, process.run(cmd, env=env, cwd=source))

        return pyproject_hooks.BuildBackendHookCaller(
            str(source), backend, runner=run, python_executable=self.python
        )


def missing_packages(matrix: Matrix) -> list[str]:
    """Return the packages that would give this Python `wheel.build_backend`, if it lacks that."""
    backend = section_of(matrix).build_backend
    top_module = backend.replace(":", ".").partition(".")[0]
    if importlib.util.find_spec(top_module):
        return []
    if backend not in _PACKAGES_OF_BACKENDS:
        remedy = "Add its package to `requires` under [build-system] in pyproject.toml."
        raise UsageError(f"the build backend {backend} is not installed", remedy)
    return _PACKAGES_OF_BACKENDS[backend]


def is_ours(matrix: Matrix) -> bool:
    """Return whether pyproject.toml names archmatrix as its build backend."""
    return _build_system(matrix).get("build-backend") == OURS


def pack_sources(matrix: Matrix) -> Path:
    """Write the sdist into dist/, as any other front end would."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["--sdist", f"--python={sys.executable}", f"--out-dir={scratch}"]
        _check(matrix, uv.run(["build", *arguments, source_of(matrix)], env=archive.environment()))
        (sdist,) = Path(scratch).glob("*.tar.gz")
        matrix.dist.mkdir(exist_ok=True)
        return Path(shutil.copy(sdist, matrix.dist))


def pack_in_isolation(matrix: Matrix, scratch: Path) -> Path:
    """Return the package's own wheel, made in an environment of its own."""
    if is_ours(matrix):
        return _isolated_hooks(matrix, scratch).pack("wheel", scratch)
    out_dir = scratch / "plain"
    arguments = ["--wheel", f"--python={sys.executable}", f"--out-dir={out_dir}"]
    _check(matrix, uv.run(["build", *arguments, source_of(matrix)], env=_variables(scratch)))
    return next(out_dir.glob("*.whl"))


def _isolated_hooks(matrix: Matrix, scratch: Path) -> Hooks:
    backend = section_of(matrix).build_backend
    wanted = list(_PACKAGES_OF_BACKENDS.get(backend, ()))
    for text, requirement in build_requirements(matrix).items():
        if canonicalize_name(requirement.name) != "archmatrix":
            wanted.append(text)
    if not wanted:
        remedy = "Add its package to `requires` under [build-system] in pyproject.toml."
        raise UsageError(f"nothing provides the build backend {backend}", remedy)

    home = scratch / "backend"
    environments.create(home, pythons.running(), wanted, backend)
    hooks = Hooks(matrix=matrix, python=f"{home}/bin/python", env=os.environ)
    asked_for = hooks.requirements("wheel", scratch)
    if asked_for:
        environments.create(home, pythons.running(), [*wanted, *asked_for], backend)
    return hooks


def _variables(scratch: Path) -> dict[str, str]:
    # setuptools would work in the checkout's build/, and pack whatever an earlier run left there.
    config = scratch / "setup.cfg"
    files.write(config, f"[build]\nbuild_base={scratch}/build\n[egg_info]\negg_base={scratch}\n")
    return archive.environment() | {"DIST_EXTRA_CONFIG": str(config)}


def _check(matrix: Matrix, result: process.Result) -> None:
    if result.code == 0:
        return
    remedy = "It must build without the kernels: archmatrix adds those."
    if "Multiple top-level packages" in result.output:
        line = f'packages.find.include = ["{section_of(matrix).package}*"]'
        remedy = f"setuptools takes artifacts/ for a package. Add `{line}` under [tool.setuptools]."
    elif "ext_modules" in files.read_text(source_of(matrix) / "setup.py"):
        remedy += " Delete setup.py, or its ext_modules."
    message = f"building the Python package failed:\n{diagnostics.excerpt(result.output)}"
    raise BuildError(message, remedy)
