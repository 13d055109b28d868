"""Schema-valid data to a Matrix: inheritance is resolved here, and what stands in its way is noted."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType

from archmatrix.matrix.objects import SETTINGS, Matrix, Profile, Target
from archmatrix.matrix.problems import KeyPath, Problem, first
from archmatrix.model.data import EMPTY, Data, merge, pick, without
from archmatrix.model.errors import nearest
from archmatrix.model.spec import Backend
from archmatrix.model.targets import SCHEMES

_NOT_INHERITED = ("targets", "toolkits")
_PART_OF_A_LANGUAGE = (
    "suffixes",
    "target_scheme",
    "device_code",
    "toolchain",
    "variants",
    "runtime",
    "memory_per_job",
    "triton",
)
_TIED_TO_A_COMPILER = ("search", "within", "recipes", "name")


def assemble(file: Path, data: Data, builtin: Data, problems: list[Problem]) -> Matrix:
    declared = data.get("backends", EMPTY)
    backends, targets = {}, {}
    for name in declared:
        if resolved := _definition(name, declared, builtin["backends"], (), problems):
            definition, lineage = resolved
            definition = (
                merge(pick(data, ("floors",)), definition) if "floors" in data else definition
            )
            backends[name] = backend = Backend.parse(name, definition, lineage)
            targets[name] = tuple(_targets(backend, problems))
    named = data.get("profiles", EMPTY)
    profiles = {
        name: _profile(name, named, builtin["profiles"])
        for name in {**named, **builtin["profiles"]}
    }
    problems += first(_check_profiles(named, builtin["profiles"]))
    return Matrix(
        file,
        data,
        MappingProxyType(backends),
        MappingProxyType(targets),
        MappingProxyType(profiles),
    )


def _definition(
    name: str, declared: Data, builtin: Data, children: tuple[str, ...], problems: list[Problem]
) -> tuple[Data, tuple[str, ...]] | None:
    """Return a backend's whole definition and its lineage."""
    own, path = declared.get(name, EMPTY), ("backends", name)
    if parent := own.get("extends"):
        if parent in (*children, name):
            chain = " -> ".join((*children, name, parent))
            problems.append(
                Problem(
                    (*path, "extends"), f"backends extend in a cycle: {chain}", "Break the cycle."
                )
            )
            return None
        if parent not in declared and parent not in builtin:
            remedy = nearest(parent, {**builtin, **declared})
            problems.append(Problem((*path, "extends"), f"unknown backend '{parent}'", remedy))
            return None
        if not (resolved := _definition(parent, declared, builtin, (*children, name), problems)):
            return None
        base, lineage = resolved
        return _inherit(without(base, _NOT_INHERITED), own), (name, *lineage)
    if name in builtin:
        return _inherit(builtin[name], own), (name,)
    if not {"language", "command", "detect"} & own.keys():
        remedy = f"{nearest(name, builtin)} To define a new one, give it 'language', 'command' or 'extends'."
        problems.append(Problem(path, f"unknown backend '{name}'", remedy, at_key=True))
        return None
    if own.get("language") in ("CUDA", "HIP") and "target_scheme" not in own:
        kin = next(
            definition
            for definition in builtin.values()
            if definition.get("language") == own["language"]
        )
        return _inherit(pick(kin, _PART_OF_A_LANGUAGE), own), (name,)
    return own, (name,)


def _inherit(base: Data, own: Data) -> Data:
    inherited = dict(base)
    if "compiler" in own.get("toolchain", EMPTY):
        inherited["toolchain"] = without(base.get("toolchain", EMPTY), _TIED_TO_A_COMPILER)
    if "language" in own:
        inherited.pop("command", None)
    return merge(inherited, own)


def _targets(backend: Backend, problems: list[Problem]) -> Iterator[Target]:
    spell = functools.cache(backend.scheme.canonical)

    def canonical(text: str, path: KeyPath) -> str:
        try:
            return spell(text)
        except ValueError as error:
            problems.append(
                Problem(
                    path,
                    str(error),
                    f"A {backend.name} target looks like {backend.scheme.example}.",
                )
            )
            return ""

    for index, entry in enumerate(backend.definition.get("targets", ())):
        path = ("backends", backend.name, "targets", index)
        fields = {"name": entry} if isinstance(entry, str) else entry
        name, at_name = fields["name"], path if isinstance(entry, str) else (*path, "name")
        if "archs" not in fields:
            name = canonical(name, at_name)
            yield Target(name, (name,) if name else (), pick(fields, SETTINGS))
            continue
        archs = tuple(
            dict.fromkeys(
                canonical(arch, (*path, "archs", i)) for i, arch in enumerate(fields["archs"])
            )
        )
        if not SCHEMES["plain"].known(name):
            problems.append(
                Problem(
                    at_name, f"'{name}' cannot name a build", "Use letters, digits and . _ + : -"
                )
            )
        if not archs:
            problems.append(
                Problem(
                    (*path, "archs"), "'archs' is empty", "List the targets of this fat binary."
                )
            )
        if len(archs) > 1 and not backend.has_fat_binaries:
            problems.append(
                Problem(
                    (*path, "archs"),
                    f"{backend.name} has no fat binaries",
                    "List each target by itself.",
                )
            )
        yield Target(name, tuple(filter(None, archs)), pick(fields, SETTINGS))


def _ancestry(name: str, named: Data, seen: set[str]) -> Iterator[str]:
    """Yield a profile after those it extends, each once, so that no flag is added twice."""
    if name not in seen:
        seen.add(name)
        for parent in named.get(name, EMPTY).get("extends", ()):
            yield from _ancestry(parent, named, seen)
        yield name


def _profile(name: str, named: Data, builtin: Data) -> Profile:
    ancestry = _ancestry(name, named, set())
    layers = (
        pick(source.get(each, EMPTY), SETTINGS) for each in ancestry for source in (builtin, named)
    )
    return Profile(merge(*layers), named.get(name, EMPTY).get("backends", ()))


def _check_profiles(named: Data, builtin: Data) -> Iterator[Problem]:
    for name, own in named.items():
        if name not in builtin and not own.keys() - {"backends"}:
            remedy = (
                f"{nearest(name, builtin)} A profile of your own needs settings, such as 'cmake'."
            )
            yield Problem(("profiles", name), f"unknown profile '{name}'", remedy, at_key=True)
        seen: set[str] = set()
        for index, parent in enumerate(own.get("extends", ())):
            path = ("profiles", name, "extends", index)
            if parent not in named and parent not in builtin:
                yield Problem(
                    path, f"unknown profile '{parent}'", nearest(parent, {**builtin, **named})
                )
            elif name in _ancestry(parent, named, seen):
                yield Problem(path, f"the profile '{name}' extends itself", "Break the cycle.")
