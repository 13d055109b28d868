"""Turns schema-valid data into a Matrix, resolving what backends and profiles inherit."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from archmatrix.matrix.objects import Matrix, Profile, Target
from archmatrix.matrix.problems import KeyPath, Problem, first
from archmatrix.matrix.sections import (
    Dependency,
    Generator,
    HubSection,
    Module,
    ProjectSection,
    PythonPackage,
    PythonSection,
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
_TIED_TO_A_COMPILER = ("search", "within", "recipes", "name", "compression")


@dataclass(frozen=True)
class _Resolved:
    """A backend's definition, with all that it inherits."""

    definition: Data
    lineage: tuple[str, ...]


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
        modules=_modules(data),
        generate={name: Generator(**entry) for name, entry in data.get("generate", EMPTY).items()},
        torch=TorchSection(**data["torch"]) if "torch" in data else None,
        python=PythonSection(**data.get("python", EMPTY)),
        triton=TritonSection(**data.get("triton", EMPTY)),
        wheel=WheelSection(**data["wheel"]) if "wheel" in data else None,
        hub=HubSection(**data["hub"]) if "hub" in data else None,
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
    for name, entry in data.get("modules", EMPTY).items():
        yield Declaration(place=("modules", name), kind="module", data=entry)
    if "support" in data:
        yield Declaration(place=("support",), kind="support", data=data["support"])


def _modules(data: Data) -> dict[str, Module]:
    modules = {}
    for name, entry in data.get("modules", EMPTY).items():
        own = pick(entry, ("kernels", "limited_api", "stable_abi", "backends"))
        modules[name] = Module(name=name, **own)
    name = data.get("torch", EMPTY).get("module")
    if name and not modules:
        # That key is short for one module with all the kernels, in the wheel's package.
        package = data.get("wheel", EMPTY).get("package")
        name = f"{package}.{name}" if package else name
        modules[name] = Module(name=name, kernels=("*",))
    return modules


def _backends(data: Data, builtin: Data, problems: list[Problem]) -> dict[str, Backend]:
    declared = data.get("backends", EMPTY)
    backends = {}
    for name in declared:
        resolved = _resolve(name, declared, builtin, (), problems)
        if not resolved:
            continue
        definition = resolved.definition
        if "floors" in data:
            definition = merge({"floors": data["floors"]}, definition)
        backends[name] = Backend.parse(name, definition, resolved.lineage)
    return backends


def _resolve(
    name: str, declared: Data, builtin: Data, children: tuple[str, ...], problems: list[Problem]
) -> _Resolved | None:
    """Resolve a backend, or else note why not. `children` are those whose `extends` led here."""
    own = declared.get(name, EMPTY)
    if own.get("extends"):
        return _resolve_child(name, declared, builtin, children, problems)
    if name in builtin:
        return _Resolved(definition=_inherit(builtin[name], own), lineage=(name,))
    if not {"language", "command", "detect"} & own.keys():
        guess = nearest(name, builtin)
        remedy = f"{guess} To define a new one, give it 'language', 'command' or 'extends'."
        message = f"unknown backend '{name}'"
        problems.append(Problem(("backends", name), message, remedy, at_key=True))
        return None
    if own.get("language") in ("CUDA", "HIP") and "target_scheme" not in own:
        base = _language_defaults(own["language"], builtin)
        return _Resolved(definition=_inherit(base, own), lineage=(name,))
    return _Resolved(definition=own, lineage=(name,))


def _resolve_child(
    name: str, declared: Data, builtin: Data, children: tuple[str, ...], problems: list[Problem]
) -> _Resolved | None:
    """Resolve a backend that extends another."""
    own = declared[name]
    parent = own["extends"]
    path = ("backends", name, "extends")
    chain = (*children, name)
    if parent in chain:
        cycle = " -> ".join((*chain, parent))
        problems.append(Problem(path, f"backends extend in a cycle: {cycle}", "Break the cycle."))
        return None
    if parent not in declared and parent not in builtin:
        remedy = nearest(parent, {**builtin, **declared})
        problems.append(Problem(path, f"unknown backend '{parent}'", remedy))
        return None

    resolved = _resolve(parent, declared, builtin, chain, problems)
    if not resolved:
        return None
    base = without(resolved.definition, _NOT_INHERITED)
    return _Resolved(definition=_inherit(base, own), lineage=(name, *resolved.lineage))


def _language_defaults(language: str, builtin: Data) -> Data:
    """Return what a new backend takes from the first built-in one of its language."""
    definition = next(each for each in builtin.values() if each.get("language") == language)
    return pick(definition, _PART_OF_A_LANGUAGE)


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
        """Return the usual spelling of a target, or "" with a problem noted."""
        try:
            return spell(text)
        except ValueError as error:
            remedy = f"A {backend.name} target looks like {backend.scheme.example}."
            problems.append(Problem(path, str(error), remedy))
            return ""

    for index, entry in enumerate(backend.definition.get("targets", ())):
        path = ("backends", backend.name, "targets", index)
        if isinstance(entry, str):
            name = canonical(entry, path)
            archs = [name]
            layer = {}
        elif "archs" not in entry:
            name = canonical(entry["name"], (*path, "name"))
            archs = [name]
            layer = pick(entry, SETTINGS)
        else:
            name = entry["name"]
            spelt = [canonical(arch, (*path, "archs", i)) for i, arch in enumerate(entry["archs"])]
            archs = list(dict.fromkeys(spelt))
            layer = pick(entry, SETTINGS)
            problems += _check_named_target(backend, path, name, archs)
        valid = tuple(arch for arch in archs if arch)
        yield Target(name=name, archs=valid, layer=layer)


def _check_named_target(
    backend: Backend, path: KeyPath, name: str, archs: list[str]
) -> Iterator[Problem]:
    """Check a target that has a name of its own, and `archs`."""
    if not SCHEMES["plain"].known(name):
        remedy = "Use letters, digits and . _ + : -"
        yield Problem((*path, "name"), f"'{name}' cannot name a build", remedy)
    if not archs:
        yield Problem((*path, "archs"), "'archs' is empty", "List the targets of this fat binary.")
    if len(archs) > 1 and not backend.has_fat_binaries:
        message = f"{backend.name} has no fat binaries"
        yield Problem((*path, "archs"), message, "List each target by itself.")


def _profiles(named: Data, builtin: Data, problems: list[Problem]) -> dict[str, Profile]:
    problems += first(_check_profiles(named, builtin))
    return {name: _profile(name, named, builtin) for name in {**named, **builtin}}


def _ancestry(name: str, named: Data, seen: set[str]) -> Iterator[str]:
    """Yield a profile after those it extends, each once, so that no flag is added twice."""
    if name not in seen:
        seen.add(name)
        for parent in named.get(name, EMPTY).get("extends", ()):
            yield from _ancestry(parent, named, seen)
        yield name


def _profile(name: str, named: Data, builtin: Data) -> Profile:
    layers = []
    for ancestor in _ancestry(name, named, set()):
        layers.append(pick(builtin.get(ancestor, EMPTY), SETTINGS))
        layers.append(pick(named.get(ancestor, EMPTY), SETTINGS))
    return Profile(
        layer=merge(*layers),
        backends=named.get(name, EMPTY).get("backends", ()),
        is_listed=name in named,
    )


def _check_profiles(named: Data, builtin: Data) -> Iterator[Problem]:
    for name, own in named.items():
        has_settings = bool(own.keys() - {"backends"})
        if name not in builtin and not has_settings:
            guess = nearest(name, builtin)
            remedy = f"{guess} A profile of your own needs settings, such as 'cmake'."
            yield Problem(("profiles", name), f"unknown profile '{name}'", remedy, at_key=True)
        seen: set[str] = set()
        for index, parent in enumerate(own.get("extends", ())):
            path = ("profiles", name, "extends", index)
            if parent not in named and parent not in builtin:
                remedy = nearest(parent, {**builtin, **named})
                yield Problem(path, f"unknown profile '{parent}'", remedy)
            elif name in _ancestry(parent, named, seen):
                yield Problem(path, f"the profile '{name}' extends itself", "Break the cycle.")
