"""The tools for one build, checked before anything is configured."""

from __future__ import annotations

from pathlib import Path

from archmatrix.build import programs
from archmatrix.build.options import Options
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders, versions
from archmatrix.model.data import merge
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.toolchain.choose import Chooser, Toolchain
from archmatrix.toolchain.recipes import Needs


def _check_cmake(backend: Backend) -> None:
    floor = backend.floors.get("cmake")
    if floor and not versions.meets(found := programs.cmake_version(), floor):
        needed = versions.spell(floor)
        message = f"backends.{backend.name}.floors.cmake needs {needed}, found {found} at {programs.cmake()}"
        raise MachineError(message, f"Run `pip install 'cmake{needed}'`.")


def choose_toolchain(matrix: Matrix, build: Build, options: Options, tree: Path) -> Toolchain:
    def named(variable: str) -> str:
        """A compiler given as a CMake variable is checked and recorded like any other."""
        return placeholders.fill(build.settings.variables.get(variable, ""), {"root": str(matrix.root)})

    backend = build.backend
    if host := named(f"CMAKE_{backend.language}_HOST_COMPILER"):
        definition = merge(backend.definition, {"toolchain": {"host_compiler": host}})
        backend = Backend.parse(backend.name, definition, backend.lineage)
    chooser = Chooser(matrix, Needs.of_build(matrix, build._replace(backend=backend)))
    if not backend.command:
        _check_cmake(backend)
        chooser.check_paths(str(tree), str(matrix.source(backend)))
    if compiler := options.toolchain or named(f"CMAKE_{backend.language}_COMPILER"):
        toolchain = chooser.exactly(compiler)
    else:
        toolchain = chooser.choose(may_fetch=options.may_fetch)
    if not backend.command:
        chooser.check_paths(toolchain.root)
    return toolchain
