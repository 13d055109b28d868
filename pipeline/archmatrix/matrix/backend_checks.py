"""Checks of one backend's definition.

Throughout, `own` is what the matrix itself says of the backend, without what it inherits.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from archmatrix.matrix.grammars import GRAMMARS
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.matrix.rules import sanitizers_clash
from archmatrix.matrix.settings import Settings
from archmatrix.model import manylinux, placeholders, versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import nearest
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend
from archmatrix.model.targets import Scheme

_CHIP_FACTS = {"warp_size", "threads", "processors"}


def check(matrix: Matrix, backend: Backend) -> Iterator[Problem]:
    own = matrix.data["backends"][backend.name]
    path = ("backends", backend.name)
    yield from _check_can_compile(backend, path)
    yield from check_glibc((*path, "floors", "glibc"), own)
    if "machine" in own and not backend.accelerator:
        message = f"the targets of {backend.name} say which CPU family they are for"
        yield Problem((*path, "machine"), message, "Drop 'machine'.", at_key=True)
    yield from _check_command(backend, path, own)
    if "detect" in own:
        yield from _check_detect(backend, (*path, "detect"))
    for index, pattern in enumerate(own.get("exclude_targets", ())):
        yield from check_pattern(backend, (*path, "exclude_targets", index), pattern)
    yield from _check_triton(backend, (*path, "triton"), own.get("triton", EMPTY))
    for pattern in own.get("toolchain", EMPTY).get("supports", ()):
        place = (*path, "toolchain", "supports", pattern)
        yield from check_pattern(backend, place, pattern, at_key=True)
    yield from _check_range_keys(path, own)
    yield from _check_libraries(backend, path, own)
    yield from _check_hipify(backend, (*path, "hipify"))
    yield from _check_sanitizers(matrix, backend, path)


def check_pattern(
    backend: Backend, path: KeyPath, pattern: str, *, at_key: bool = False
) -> Iterator[Problem]:
    """Check a pattern that is to match targets of the backend."""
    message = _why_bad_pattern(backend.scheme, pattern)
    if message:
        remedy = 'Use a target, a glob such as gfx9*, or ">=sm_80".'
        yield Problem(path, message, remedy, at_key=at_key)


def check_glibc(path: KeyPath, data: Data) -> Iterator[Problem]:
    """Check `floors.glibc` in the data of a backend, or of the whole matrix."""
    floor = data.get("floors", EMPTY).get("glibc", "")
    if versions.is_version(floor) and not versions.meets(floor, f">={manylinux.OLDEST},<3"):
        remedy = f'Give {manylinux.OLDEST} or later, such as "2.28".'
        yield Problem(path, f"glibc {floor} cannot be built against", remedy)


@functools.lru_cache(256)
def _why_bad_pattern(scheme: Scheme, pattern: str) -> str | None:
    any_target = re.split("[, ]", scheme.example)[0]
    try:
        scheme.matches(pattern, any_target)
    except ValueError as error:
        return f"bad pattern: {error}"
    return None


def _check_can_compile(backend: Backend, path: KeyPath) -> Iterator[Problem]:
    if not backend.definition.get("targets"):
        return
    if not backend.language and not backend.command:
        message = f"{backend.name} does not say how to compile"
        yield Problem(path, message, "Give it 'language' or 'command'.", at_key=True)
    if not backend.toolchain.compiler:
        message = f"{backend.name} names no compiler"
        yield Problem(path, message, "Add `toolchain: {compiler: NAME}`.", at_key=True)


def _check_command(backend: Backend, path: KeyPath, own: Data) -> Iterator[Problem]:
    if "command" not in own:
        return
    if "language" in own:
        message = "'language' and 'command' exclude each other"
        yield Problem((*path, "command"), message, "Remove one.", at_key=True)
    if backend.command and "output" not in placeholders.names(" ".join(backend.command.run)):
        remedy = "Say where it writes its result."
        yield Problem((*path, "command", "run"), "the command has no {output}", remedy)


def _check_detect(backend: Backend, path: KeyPath) -> Iterator[Problem]:
    for index, step in enumerate(backend.detect):
        if step.strategy != "pattern":
            continue
        if not step.match or not (step.run or step.path):
            remedy = "Give it 'run' and 'match'."
            yield Problem((*path, index), "this step cannot find a device", remedy)
        elif "(?P<target>" not in step.match and not step.target:
            remedy = "Add a group (?P<target>...), or a 'target' key for all its devices."
            yield Problem((*path, index, "match"), "this pattern gives no target", remedy)


def _check_triton(backend: Backend, path: KeyPath, own_section: Data) -> Iterator[Problem]:
    for pattern in own_section.get("chips", ()):
        yield from check_pattern(backend, (*path, "chips", pattern), pattern, at_key=True)
    for index, pattern in enumerate(own_section.get("not_for", ())):
        yield from check_pattern(backend, (*path, "not_for", index), pattern)

    if not backend.triton:
        return
    every_chip = backend.triton.chips.get("*", EMPTY)
    if not backend.triton.backend or not _CHIP_FACTS.issubset(every_chip):
        message = "this does not say all that Triton must know of a chip"
        remedy = "Give 'backend', and under 'chips' a \"*\" with warp_size, threads and processors."
        yield Problem(path, message, remedy, at_key=True)


def _check_range_keys(path: KeyPath, own: Data) -> Iterator[Problem]:
    """Check the tables whose keys are ranges of versions."""
    for section, table in (("toolchain", "host_gcc"), ("runtime", "least_driver")):
        for key in own.get(section, EMPTY).get(table, ()):
            for fault in GRAMMARS["range"](key):
                yield fault.at_key((*path, section, table, key))


def _check_libraries(backend: Backend, path: KeyPath, own: Data) -> Iterator[Problem]:
    known = backend.toolchain.libraries
    torch = backend.toolchain.torch
    lists: dict[KeyPath, Words] = {("libraries",): backend.libraries}
    for name in own.get("toolchain", EMPTY).get("libraries", ()):
        lists["toolchain", "libraries", name, "needs"] = known[name].needs
    lists["toolchain", "torch", "libraries"] = torch.libraries
    lists["toolchain", "torch", "stable_abi_libraries"] = torch.stable_abi_libraries

    for place, names in lists.items():
        for index, name in enumerate(names):
            if name not in known:
                message = f"{backend.name} has no library '{name}'"
                remedy = f"{nearest(name, known)} Or define it under toolchain.libraries."
                yield Problem((*path, *place, index), message, remedy)


def _check_hipify(backend: Backend, path: KeyPath) -> Iterator[Problem]:
    can_hipify = backend.language == "HIP" and "hipify" in backend.toolchain.libraries
    if backend.hipify and not can_hipify:
        message = f"{backend.name} does not compile HIP"
        yield Problem(path, message, "Move this key to 'rocm'.", at_key=True)


def _check_sanitizers(matrix: Matrix, backend: Backend, path: KeyPath) -> Iterator[Problem]:
    # Few targets name a sanitizer, and one look covers all that don't.
    target_layers: dict[KeyPath, Data] = {path: EMPTY}
    for index, target in enumerate(matrix.targets[backend.name]):
        if "-fsanitize=" in str(target.layer):
            target_layers[(*path, "targets", index)] = target.layer

    for place, target_layer in target_layers.items():
        layers = (matrix.data, backend.definition, target_layer)
        clash = sanitizers_clash(Settings.of(*layers))
        if clash:
            yield clash.at_key(place)
            return
        for name, profile in matrix.listed_profiles.items():
            if not profile.covers(backend):
                continue
            clash = sanitizers_clash(Settings.of(*layers, profile.layer))
            if clash:
                yield clash.at_key(("profiles", name))
