"""Whether anything may be fetched, and where the exact packages of a part come from."""

from __future__ import annotations

import os
from dataclasses import dataclass

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.toolchain import lockfile, store
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Package, Part

MODES = ("auto", "system", "managed")


def mode() -> str:
    """Return which toolchains the user allows: installed ones, fetched ones, or both."""
    chosen = os.environ.get("ARCHMATRIX_TOOLCHAIN") or "auto"
    if chosen not in MODES:
        raise UsageError(f"ARCHMATRIX_TOOLCHAIN is '{chosen}'", f"Choose from: {', '.join(MODES)}.")
    return chosen


@dataclass(frozen=True)
class Solver:
    """Gives a part's exact packages: from the lock where there is one, and else from the index."""

    lock: Lock | None
    may_fetch: bool = True

    @classmethod
    def for_matrix(cls, matrix: Matrix) -> Solver:
        if mode() == "system":
            return cls(lock=None, may_fetch=False)
        return cls(lock=lockfile.read(matrix))

    def packages(self, part: Part) -> list[Package]:
        if not self.may_fetch:
            raise MachineError(
                f"{part.name} is not installed as this build needs it, "
                "and ARCHMATRIX_TOOLCHAIN is 'system'",
                "Install it, or unset that variable.",
            )
        if self.lock:
            return self.lock.required(part)
        return store.solved(part)
