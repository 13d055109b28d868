from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from archmatrix.cli import shared
from archmatrix.frameworks import known as frameworks
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, console
from archmatrix.toolchain import parts, recipes, store, toolkit
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs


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
    wanted = versions.series(args.version or "")
    try:
        versions.meets("0", wanted)
    except ValueError as error:
        raise UsageError(str(error), "Give a version such as 12.8.") from None
    if args.action == "install":
        _install(matrix, backends, args.name, wanted)
    elif args.action == "remove":
        _remove(backends, args.name, wanted)
    else:
        _list({name: backend for name, backend in backends.items() if args.name in (None, name)})


def _parts(backend: Backend, wanted: str = "") -> Iterator[tuple[Part, bool]]:
    """Yield each part that can be fetched for recipes in the range `wanted`, and whether it is a compiler."""
    specs = [
        backend.toolchain,
        *(backend.specialised(variant.targets).toolchain for variant in backend.variants),
    ]
    for spec in specs:
        for recipe in recipes.for_this_host(spec):
            if versions.meets(recipe.version, wanted):
                yield parts.of_compiler(spec, recipe), True
                for of_kind in (parts.of_libraries, parts.of_real_libraries):
                    yield from ((part, False) for part in of_kind(spec, recipe, spec.libraries))


def _list(backends: dict[str, Backend]) -> None:
    rows, unclaimed = [], {path for path in cache.toolchains().glob("*") if path.is_dir()}
    for name, backend in backends.items():
        for part, is_compiler in {
            part.name: (part, flag) for part, flag in _parts(backend)
        }.values():
            folders = store.all_folders(part)
            rows += [[name, part.name, *_state(folder)] for folder in folders]
            if is_compiler and not folders:
                rows.append([name, part.name, "available", "", ""])
            unclaimed -= set(folders)
    # Torch, Triton and others that belong to no backend. A folder's name ends in a hash.
    rows += [["", folder.name.rpartition("-")[0], *_state(folder)] for folder in sorted(unclaimed)]
    console.say(console.table(["backend", "toolchain", "state", "size", "folder"], rows))
    console.say(f"Folders are in {cache.toolchains()}")


def _state(folder: Path) -> list[str]:
    state = "fetched" if (folder / FETCHED_MARKER).exists() else "incomplete"
    return [state, f"{store.size_on_disk(folder) / 1e6:.0f} MB", folder.name]


def _install(matrix: Matrix, backends: dict[str, Backend], name: str, wanted: str) -> None:
    if backend := backends.get(name):
        needs = (
            Needs(backend, (), {"the command line": wanted}) if wanted else Needs.of_floor(backend)
        )
    else:
        build = builds.find(matrix, name)
        needs = frameworks.for_build(matrix, build).constrain(Needs.of_build(matrix, build))
        needs = needs._replace(versions={**needs.versions, "the command line": wanted})
    chooser = Chooser(matrix, needs)
    usable = chooser.recipes()
    if not usable:
        chooser.refusals += [] if chooser.spec.recipes else ["this backend has no recipes"]
        raise chooser.failure()
    best = needs.best_recipe(chooser.lock)
    toolchain = chooser.fetch(best if best in usable else usable[0])
    console.say(f"{toolchain} is in {toolchain.root}")


def _remove(backends: dict[str, Backend], name: str, wanted: str) -> None:
    present = {path.name: path for path in cache.toolchains().glob("*") if path.is_dir()}
    named = _parts(backends[name], wanted) if name in backends else ()
    folders = [folder.name for part, _ in named for folder in store.all_folders(part)]
    if not (folders := [folder for folder in dict.fromkeys([*folders, name]) if folder in present]):
        raise UsageError(f"no fetched toolchain matches '{name}'", nearest(name, present))
    for folder in folders:
        toolkit.remove_those_with(present[folder])
        store.remove(present[folder])
        console.say(f"Removed {present[folder]}")
