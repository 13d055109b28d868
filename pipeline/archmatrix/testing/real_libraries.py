"""Supplies the real vendor libraries to a test on a device, since the build had only their stubs."""

from __future__ import annotations

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.plan.builds import Build
from archmatrix.runtime import libraries
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import cache, files
from archmatrix.toolchain import parts, solver
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.recipes import Needs


def fetch(matrix: Matrix, build: Build, manifest: Manifest) -> list[str]:
    """Fetch the libraries that the artifact needs and that are not installed, where possible. Returns their folders."""
    version = manifest["toolchain"]["version"]
    if solver.mode() == "system" or not version or not versions.is_version(version):
        return []
    # One that is in the cache may be for another release, so only an installed one counts.
    found = libraries.runtime_folders(build.backend, manifest["needs"])
    absent = {
        name.partition(".so")[0]
        for name, folder in found.items()
        if files.within(folder or cache.root(), cache.root())
    }
    wanted = {
        name: library
        for name, library in build.backend.needed_libraries.items()
        if any(f"lib{word}" in absent for word in library.link)
    }
    release = ".".join(version.split(".")[:2])
    needs = Needs(build.backend, (), {"the artifact": f"=={release}"})
    recipe = next(iter(needs.fitting_recipes()), None)
    if not wanted or not recipe:
        return []
    folders = Chooser(matrix, needs).fetch_parts(
        parts.of_real_libraries(build.backend.toolchain, recipe, wanted)
    )
    return [str(folder / "lib") for folder in folders]
