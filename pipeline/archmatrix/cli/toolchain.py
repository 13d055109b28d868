from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from archmatrix.cli import shared
from archmatrix.frameworks import known as frameworks
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, console, files
from archmatrix.toolchain import dependencies, parts, pythons, recipes, store, toolkit
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs


@dataclass(frozen=True)
class _Fetchable:
    part: Part
    is_compiler: bool


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=["list", "install", "remove"])
    parser.add_argument(
        "name",
        nargs="?",
        help="a backend; to install, also a build's id; to remove, also a folder as listed",
    )
    parser.add_argument("version", nargs="?", help="a version or a range, such as 12.8")


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_or_default(args)
    backends = {**loader.default().backends, **matrix.backends}
    if args.action != "list" and not args.name:
        raise UsageError(
            f"say which toolchain to {args.action}",
            f"For example: archmatrix toolchain {args.action} cuda 12.8",
        )
    wanted = _version_range(args.version or "")
    if args.action == "install":
        _install(matrix, backends, args.name, wanted)
    elif args.action == "remove":
        _remove(backends, args.name, wanted)
    else:
        _list({name: backend for name, backend in backends.items() if args.name in (None, name)})


def _version_range(text: str) -> str:
    wanted = versions.series(text)
    try:
        versions.meets("0", wanted)
    except ValueError as error:
        raise UsageError(str(error), "Give a version such as 12.8.") from None
    return wanted


def _fetchable(backend: Backend, wanted: str = "") -> Iterator[_Fetchable]:
    """Yield each part that can be fetched for the backend's recipes in the range `wanted`."""
    specs = [backend.toolchain]
    specs += [backend.specialised(variant.targets).toolchain for variant in backend.variants]
    for spec in specs:
        for recipe in recipes.for_this_host(spec):
            if not versions.meets(recipe.version, wanted):
                continue
            yield _Fetchable(part=parts.of_compiler(spec, recipe), is_compiler=True)
            for part in parts.of_libraries(spec, recipe, spec.libraries):
                yield _Fetchable(part=part, is_compiler=False)
            for part in parts.of_real_libraries(spec, recipe, spec.libraries):
                yield _Fetchable(part=part, is_compiler=False)


def _cached_folders() -> list[Path]:
    return [path for path in cache.toolchains().glob("*") if path.is_dir()]


def _list(backends: dict[str, Backend]) -> None:
    rows = []
    unclaimed = set(_cached_folders())
    for name, backend in backends.items():
        by_name = {each.part.name: each for each in _fetchable(backend)}
        for part_name, fetchable in by_name.items():
            folders = store.all_folders(fetchable.part)
            rows += [[name, part_name, *_state(folder)] for folder in folders]
            if fetchable.is_compiler and not folders:
                rows.append([name, part_name, "available", "", ""])
            unclaimed -= set(folders)
    # Torch, Triton and others that belong to no backend.
    for folder in sorted(unclaimed):
        without_hash = folder.name.rpartition("-")[0]
        rows.append(["", without_hash, *_state(folder)])
    console.say(console.table(["backend", "toolchain", "state", "size", "folder"], rows))
    console.say(f"Folders are in {cache.toolchains()}")


def _state(folder: Path) -> list[str]:
    state = "fetched" if (folder / FETCHED_MARKER).exists() else "incomplete"
    return [state, f"{files.size_on_disk(folder) / 1e6:.0f} MB", folder.name]


def _install(matrix: Matrix, backends: dict[str, Backend], name: str, wanted: str) -> None:
    """Fetch the toolchain of the backend or the build of this name, and what it builds against."""
    if name in backends:
        _install_for_backend(matrix, backends[name], wanted)
    else:
        _install_for_build(matrix, builds.find(matrix, name), wanted)


def _install_for_backend(matrix: Matrix, backend: Backend, wanted: str) -> None:
    if wanted:
        _fetch(matrix, Needs(backend, (), {"the command line": wanted}))
    else:
        _fetch(matrix, Needs.of_floor(backend))


def _install_for_build(matrix: Matrix, build: Build, wanted: str) -> None:
    framework = frameworks.for_build(matrix, build)
    needs = framework.constrain(Needs.of_build(matrix, build))
    needs = dataclasses.replace(needs, versions={**needs.versions, "the command line": wanted})
    toolchain = _fetch(matrix, needs)
    sdk = framework.prepare(toolchain)
    if sdk.description:
        console.say(f"It builds against {sdk.description}")
    if build.python:
        python = pythons.get(matrix, build.python)
        console.say(f"Python {build.python} is at {python.program}")


def _fetch(matrix: Matrix, needs: Needs) -> Toolchain:
    """Fetch the best toolchain that meets these needs, and its backend's dependencies."""
    chooser = Chooser(matrix, needs)
    usable = chooser.recipes()
    if not usable:
        if not chooser.spec.recipes:
            chooser.refusals.append("this backend has no recipes")
        raise chooser.failure()
    best = needs.best_recipe(chooser.lock)
    toolchain = chooser.fetch(best if best in usable else usable[0])
    console.say(f"{toolchain} is in {toolchain.root}")
    for dependency, folder in dependencies.folders(matrix, needs.backend).items():
        console.say(f"The dependency {dependency} is at {folder}")
    return toolchain


def _remove(backends: dict[str, Backend], name: str, wanted: str) -> None:
    """Remove a backend's folders in the range `wanted`, or the folder of this name."""
    present = {path.name: path for path in _cached_folders()}
    candidates = []
    if name in backends:
        for fetchable in _fetchable(backends[name], wanted):
            candidates += [folder.name for folder in store.all_folders(fetchable.part)]
    candidates.append(name)

    folders = [present[each] for each in dict.fromkeys(candidates) if each in present]
    if not folders:
        raise UsageError(f"no fetched toolchain matches '{name}'", nearest(name, present))
    for folder in folders:
        toolkit.remove_those_with(folder)
        store.remove(folder)
        console.say(f"Removed {folder}")
