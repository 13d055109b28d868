"""Which binaries a build links its units into, where the project has no CMake files to say so."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Module
from archmatrix.matrix.units import Unit
from archmatrix.plan.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Binary:
    """A file that units are linked into."""

    name: str
    kind: Literal["library", "module", "program"]
    file_stem: str
    """A library's file is `lib<stem>.so`, a module's `<stem>.so`, and a program's `<stem>`."""
    units: tuple[Unit, ...]
    macros: tuple[str, ...] = ()
    """What each of its units is compiled with, beside its own."""
    uses: tuple[Binary, ...] = ()
    """The binaries of the same build that it is linked against."""


def of(matrix: Matrix, selection: Selection) -> list[Binary]:
    """Return the binaries of a build. Each comes after those that it uses."""
    support = [unit for unit in selection.units if unit.kind == "support"]
    binaries = [_module(matrix, module, selection, support) for module in selection.modules]

    loose = []
    for kernel in selection.kernels:
        if not any(module.has_kernel(kernel.name) for module in matrix.modules.values()):
            loose.append(kernel)
    if loose or not binaries:
        units = (*loose, *support)
        name = matrix.name
        binaries.append(
            Binary(name=name, kind="library", file_stem=name, units=units, macros=_built(units))
        )

    # Programs are linked to the library, or where every kernel is in a module, to those.
    shared = tuple(each for each in binaries if each.kind == "library") or tuple(binaries)
    for unit in selection.units:
        if unit.kind == "program":
            name = unit.name
            binaries.append(
                Binary(name=name, kind="program", file_stem=name, units=(unit,), uses=shared)
            )
    return binaries


def file_stem(matrix: Matrix, module: Module) -> str:
    """Return a module's name without its package, unless another module has that name too."""
    for other in matrix.modules.values():
        if other.short_name == module.short_name and other.name != module.name:
            return module.name
    return module.short_name


def _module(matrix: Matrix, module: Module, selection: Selection, support: list[Unit]) -> Binary:
    own = [unit for unit in selection.units if unit.kind == "module" and unit.name == module.name]
    kernels = [unit for unit in selection.kernels if module.has_kernel(unit.name)]
    units = (*own, *kernels, *support)
    macros = _built(units)
    if module.limited_api:
        major, minor = module.limited_api.split(".")
        macros += (f"Py_LIMITED_API=0x{int(major):02X}{int(minor):02X}0000",)
    stem = file_stem(matrix, module)
    return Binary(name=module.name, kind="module", file_stem=stem, units=units, macros=macros)


def _built(units: tuple[Unit, ...]) -> tuple[str, ...]:
    """Return the macros that say which of the kernels a binary has."""
    return tuple(macro for unit in units for macro in unit.when_built)
