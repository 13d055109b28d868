"""Translates the build.toml of a kernel for Hugging Face's hub into a matrix."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from archmatrix.init import as_yaml, sections, sources, torch_extension
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import FIRST_STABLE_ABI
from archmatrix.model import versions
from archmatrix.model.errors import UsageError
from archmatrix.model.spec import Backend
from archmatrix.system import files, toml
from archmatrix.system.suffixes import SOURCE_SUFFIXES

FILE = "build.toml"

_BACKENDS = ("cuda", "rocm", "cpu")
_ARCH_KEYS = {"cuda": "cuda-capabilities", "rocm": "rocm-archs"}
_FLAG_KEYS = {"cuda": "cuda-flags", "rocm": "hip-flags", "cpu": "cxx-flags"}
_ALWAYS_INCLUDED = "csrc"  # by the hub's own builder
_CUTLASS_3 = "cutlass==3.8.0"
_TOO_OLD_FOR_TORCH = re.compile(r"--?std=c\+\+1\d")
_REMARKS = {
    "backends": "a build variant is one fat binary: add the chips that you need",
    "support": "the operators' bindings",
    "kernels": "they go into one library",
}

Table = dict[str, Any]


@dataclass(frozen=True)
class Translation:
    lines: list[str]
    notes: list[str]


def translate(machine: Matrix, texts: Mapping[str, str]) -> Translation | None:
    """Return the matrix for the folder's build.toml, if it has one with compiled kernels."""
    try:
        data = toml.loads(files.read_text(machine.root / FILE))
        if "general" not in data or not data.get("kernel"):
            return None
        return _translate(machine, data, texts)
    except toml.TOMLDecodeError as error:
        raise UsageError(f"{FILE}: {error}", "Correct it.") from None
    except KeyError as key:
        raise UsageError(f"{FILE} lacks the key {key}", "Add it.") from None


def _translate(machine: Matrix, data: Table, texts: Mapping[str, str]) -> Translation:
    kernels = {name: each for name, each in data["kernel"].items() if each["backend"] in _BACKENDS}
    others = sorted({each["backend"] for each in data["kernel"].values()} - set(_BACKENDS))
    if not kernels:
        message = f"{FILE} has kernels only for {' and '.join(others)}"
        raise UsageError(message, f"archmatrix reads those for {', '.join(_BACKENDS)}.")
    notes = [f"The kernels for {name} are left out." for name in others]

    general = data["general"]
    backends = {}
    for name in _BACKENDS:
        own = [kernel for kernel in kernels.values() if kernel["backend"] == name]
        if own:
            backends[name] = _backend(machine, name, own, general.get(name, {}), texts, notes)
    binding = data["torch"]
    if (machine.root / _ALWAYS_INCLUDED).is_dir():
        for table in (binding, *kernels.values()):
            table["include"] = list(dict.fromkeys([*table.get("include", ()), _ALWAYS_INCLUDED]))
    matrix = {
        "hub": _hub(general, list(backends), notes),
        "torch": _torch(binding, backends),
        "backends": backends,
        "support": _unit(binding) | {"host_flags": binding.get("cxx-flags")},
        "kernels": {name: _kernel(machine, each) for name, each in kernels.items()},
    }
    notes.append("`nox -s hub` writes dist/hub, for kernels.get_local_kernel.")
    return Translation(lines=as_yaml.lines(as_yaml.without_empty(matrix), _REMARKS), notes=notes)


def _hub(general: Table, backends: list[str], notes: list[str]) -> Table:
    depends = list(general.get("python-depends", ()))
    for name in backends:
        own = general.get(name, {}).get("python-depends", [])
        if len(backends) == 1:
            depends += own
        elif own:
            notes.append(f"hub.python_depends lacks {', '.join(own)}, which only {name} needs.")
    return {
        "name": general["name"],
        "version": general.get("version"),
        "license": general.get("license"),
        "repo_id": general.get("hub", {}).get("repo-id"),
        "python_depends": depends,
    }


def _torch(binding: Table, backends: Table) -> Table:
    given = binding.get("stable-abi", {})
    oldest = [given if isinstance(given, str) else given.get(name) for name in backends]
    if all(oldest):
        return {"stable_abi": max(FIRST_STABLE_ABI, *oldest, key=versions.key)}
    return {"versions": [torch_extension.present_version()]}


def _backend(
    machine: Matrix,
    name: str,
    kernels: list[Table],
    general: Table,
    texts: Mapping[str, str],
    notes: list[str],
) -> Table:
    backend = machine.backends[name]
    listed = [path for kernel in kernels for path in kernel["src"] if path in texts]
    code = [texts[path] for path in sources.with_headers(listed, texts)]
    libraries = sources.plan_for(backend, code, hipify=name == "rocm").libraries
    entry: Table = {"targets": _targets(machine, backend, kernels), "libraries": libraries}
    if name == "rocm":
        entry["hipify"] = True
    if name == "cpu":
        with_wider_code = [each for each in kernels if "-m" in "".join(each.get("cxx-flags", ()))]
        entry["dispatch"] = [path for each in with_wider_code for path in _unit(each)["sources"]]
    if "minver" in general:
        entry["floors"] = {"toolkit": general["minver"]}
    if "maxver" in general:
        notes.append(
            f"{FILE} allows {name} only up to {general['maxver']}. The matrix does not say so."
        )

    depends = {each for kernel in kernels for each in kernel["depends"]}
    for wanted in sorted(each for each in depends if each.startswith("cutlass_")):
        # CUTLASS asks the driver for its version wherever a kernel uses TMA.
        entry["libraries"] = list(dict.fromkeys([*libraries, "cutlass", "driver"]))
        release = wanted.removeprefix("cutlass_").replace("_", ".")
        (source,) = backend.toolchain.libraries["cutlass"].fetch
        package = source.conda[0]
        if versions.major(release) < 4:
            package = _CUTLASS_3
            fetch = {"conda": [package], "of_another_release": True}  # its package shuns CUDA 13
            entry["toolchain"] = {"libraries": {"cutlass": {"fetch": fetch}}}
        if not package.startswith(f"cutlass=={release}."):
            notes.append(
                f"{FILE} names CUTLASS {release}, and {package} is the nearest to be had. "
                "For that very release, pin it under 'dependencies'."
            )
    return entry


def _targets(machine: Matrix, backend: Backend, kernels: list[Table]) -> list[Any]:
    """Return one fat target, with the usual chips and one for each kernel that has none of them."""
    if not backend.has_fat_binaries:
        return list(sections.USUAL_TARGETS[backend.name])
    usual = sections.default_targets(machine, backend.name)
    chosen: list[str] = []
    for kernel in kernels:
        archs = _archs(backend, kernel)
        served = [each for each in usual if not archs or backend.scheme.best_for(archs, each)]
        chosen += served or archs[:1]
    return [{"name": backend.name, "archs": list(dict.fromkeys(chosen))}]


def _archs(backend: Backend, kernel: Table) -> list[str]:
    """Return the kernel's own targets, without any chip that does not exist."""
    given = kernel.get(_ARCH_KEYS.get(backend.name, ""), ())
    spelt = [backend.scheme.known(each) for each in given]
    return [each for each in spelt if each]


def _unit(table: Table) -> Table:
    compiled = [glob.escape(path) for path in table["src"] if path.endswith(SOURCE_SUFFIXES)]
    return {"sources": compiled, "include_dirs": table.get("include")}


def _kernel(machine: Matrix, kernel: Table) -> Table:
    name = kernel["backend"]
    entry = _unit(kernel)
    entry["sources"] = {name: entry["sources"]}
    entry["flags"] = _flags(kernel.get(_FLAG_KEYS[name], ()))
    if name != "cpu":
        entry["host_flags"] = _flags(kernel.get("cxx-flags", ()))
    if "-fopenmp" in kernel.get("cxx-flags", ()):
        entry["link"] = ["-fopenmp"]
    archs = _archs(machine.backends[name], kernel)
    if archs:
        entry["archs"] = {name: archs}
    if "cuda-minver" in kernel:
        entry["floors"] = {name: {"toolkit": kernel["cuda-minver"]}}
    return entry


def _flags(given: list[str]) -> list[str]:
    return [flag for flag in given if not _TOO_OLD_FOR_TORCH.fullmatch(flag)]
