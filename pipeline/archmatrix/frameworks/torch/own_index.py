"""PyTorch's own indexes, which have a torch for each toolkit where PyPI has only one."""

from __future__ import annotations

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import MachineError
from archmatrix.plan.builds import Build, torch_toolkit_range
from archmatrix.system import console
from archmatrix.toolchain import parts, store
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.solver import Solver


def name_for(matrix: Matrix, build: Build, torch: str) -> str | None:
    """Return the index with this torch for the build's entry of `toolkits`, unless PyPI has it."""
    spec = build.backend.toolchain
    wanted = torch_toolkit_range(matrix, build)
    toolkit = spec.torch.toolkit_for(torch, wanted) if wanted else None
    if not toolkit or spec.torch.is_on_pypi(torch, toolkit):
        return None
    return spec.label_of(toolkit)


def has(part: Part, solver: Solver) -> bool:
    """Return whether the wheel can be had. A lock settles that, and a failure holds for a day."""
    if solver.lock:
        return not solver.lock.lacking([part])
    download = (part.key, parts.torch_index())
    if not solver.may_fetch or store.failed_today(download):
        return False
    try:
        solver.packages(part)
    except MachineError:
        store.note_failure(download)
        console.notice(
            f"note: {part.name} can't be had from PyTorch's index, so PyPI's torch stands in. "
            "ARCHMATRIX_TORCH_INDEX names a mirror."
        )
        return False
    return True
