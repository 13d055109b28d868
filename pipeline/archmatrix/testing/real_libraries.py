"""Supplies the real vendor libraries to a test on a device, as the build had only their stubs."""

from __future__ import annotations

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Library
from archmatrix.plan.builds import Build
from archmatrix.runtime import libraries
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import cache, files
from archmatrix.toolchain import fetched, lockfile, parts, solver
from archmatrix.toolchain.recipes import Needs


def fetch(matrix: Matrix, build: Build, manifest: Manifest) -> list[str]:
    """Fetch the needed libraries that are not installed, if it can. Returns their folders."""
    version = manifest["toolchain"]["version"]
    if solver.mode() == "system" or not version or not versions.is_version(version):
        return []
    wanted = _not_installed(build.backend, manifest)
    release = versions.major_and_minor(version)
    needs = Needs(backend=build.backend, targets=(), versions={"the artifact": f"=={release}"})
    recipes = needs.fitting_recipes()
    if not wanted or not recipes:
        return []
    to_fetch = parts.of_real_libraries(build.backend.toolchain, recipes[0], wanted)
    folders = fetched.folders(to_fetch, lockfile.read(matrix))
    return [str(folder / "lib") for folder in folders]


def _not_installed(backend: Backend, manifest: Manifest) -> dict[str, Library]:
    """Return the backend's libraries that the artifact needs and this machine lacks."""
    absent = set()
    for name, folder in libraries.runtime_folders(backend, manifest["needs"]).items():
        # One that is in the cache may be for another release, so only an installed one counts.
        if not folder or files.within(folder, cache.root()):
            absent.add(name.partition(".so")[0])
    wanted = {}
    for name, library in backend.needed_libraries.items():
        if any(f"lib{word}" in absent for word in library.link):
            wanted[name] = library
    return wanted
