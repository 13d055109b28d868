"""Schema-valid data to a Matrix: inheritance is resolved here, and what stands in its way is noted."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

from archmatrix.matrix.objects import Matrix, Profile, Target
from archmatrix.matrix.problems import KeyPath, Problem, first
from archmatrix.matrix.sections import (
    Dependency,
    ProjectSection,
    PythonPackage,
    TorchSection,
    TritonSection,
    WheelSection,
)
from archmatrix.matrix.settings import SETTINGS
from archmatrix.matrix.units import Declaration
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
    """Return the matrix for this data, and add what is wrong with it to `problems`."""
    backends = _backends(data, builtin["backends"], problems)
    targets = {name: tuple(_targets(backend, problems)) for name, backend in backends.items()}
    profiles = _profiles(data.get("profiles", EMPTY), builtin["profiles"], problems)
    dependencies = data.get("dependencies", EMPTY)
    packages = data.get("python_packages", EMPTY)
    return Matrix(
        file=file,
        data=data,
        project=ProjectSection(**data.get("project", EMPTY)),
        backends=backends,
        targets=targets,
        profiles=profiles,
        declarations=tuple(_declarations(data)),
        torch=TorchSection(**data["torch"]) if "torch" in data else None,
        triton=TritonSection(**data.get("triton", EMPTY)),
        wheel=WheelSection(**data["wheel"]) if "wheel" in data else None,
        dependencies={name: Dependency.parse(entry) for name, entry in dependencies.items()},
        python_packages={name: PythonPackage(**entry) for name, entry in packages.items()},
        requirements=data.get("requirements", ()),
        extras=data.get("extras", EMPTY),
        probe_timeout=data.get("probe_timeout"),
    )


def _declarations(data: Data) -> Iterator[Declaration]:
    for name, entry in data.get("kernels", EMPTY).items():
        yield Declaration(place=("kernels", name), kind="kernel", data=entry)
    for name, entry in data.get("programs", EMPTY).items():
        yield Declaration(place=("programs", name), kind="program", data=entry)
    if "support" in data:
        yield Declaration(place=("support",), kind="support", data=data["support"])


def _backends(data: Data, builtin: Data, problems: list[Problem]) -> dict[str, Backend]:
    declared = data.get("backends", EMPTY)
    backends = {}
    for name in declared:
        resolved = _definition(name, declared, builtin, (), problems)
        if not resolved:
            continue
        definition, lineage = resolved
        if "floors" in data:
            definition = merge({"floors": data["floors"]}, definition)
        backends[name] = Backend.parse(name, definition, lineage)
    return backends


def _profiles(named: Data, builtin: Data, problems: list[Problem]) -> dict[str, Profile]:
    problems += first(_check_profiles(named, builtin))
    return {name: _profile(name, named, builtin) for name in {**named, **builtin}}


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
            yield Target(name=name, archs=(name,) if name else (), layer=pick(fields, SETTINGS))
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
        yield Target(name=name, archs=tuple(filter(None, archs)), layer=pick(fields, SETTINGS))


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
    return Profile(
        layer=merge(*layers),
        backends=named.get(name, EMPTY).get("backends", ()),
        is_listed=name in named,
    )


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
