"""Which binaries a build links its units into, where the project has no CMake files to say so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.units import Unit
from archmatrix.model.spec import Backend


@dataclass(frozen=True, kw_only=True)
class Binary:
    """A file that units are linked into."""

    name: str
    kind: Literal["library", "module", "program"]
    """A library's file is `lib<name>.so`, and a module's, which Python imports, `<name>.so`."""
    units: tuple[Unit, ...]
    uses: tuple[Binary, ...] = ()
    """The libraries and modules of the same build that it is linked against."""


def of(matrix: Matrix, backend: Backend, units: Sequence[Unit]) -> list[Binary]:
    """Return the binaries for these units. Each comes after those that it uses."""
    kernels = [unit for unit in units if unit.kind == "kernel"]
    support = [unit for unit in units if unit.kind == "support"]
    torch = matrix.torch_of(backend)
    if torch and torch.module:
        library = Binary(name=torch.module, kind="module", units=(*kernels, *support))
    else:
        library = Binary(name=matrix.name, kind="library", units=(*kernels, *support))

    binaries = [library]
    for unit in units:
        if unit.kind == "program":
            binaries.append(Binary(name=unit.name, kind="program", units=(unit,), uses=(library,)))
    return binaries
