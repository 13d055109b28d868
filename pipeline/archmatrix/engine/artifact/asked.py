"""Which targets each piece of a build's device code was asked for, and whether it has them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archmatrix.audit import judge
from archmatrix.audit.code import Binary, Piece
from archmatrix.engine.artifact.attribution import Share
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit


class Asked:
    """A kernel with `archs` is held to those, and all other code to the build's targets."""

    def __init__(self, job: Job, kernels: Sequence[Unit], shares: Sequence[Share]) -> None:
        self._job = job
        self._scheme = job.backend.scheme
        self._shares = [share for share in shares if share.unit.archs]
        self._ordinary = [job.build.targets]
        """The build's targets, and the parts of them to which `targets` limits a kernel."""
        self._names: dict[frozenset[str], set[str]] = defaultdict(set)
        """The functions of the kernels, by their archs."""
        self._without_sources: list[frozenset[str]] = []
        """The archs of the kernels that the project's own CMake compiles from unnamed files."""
        self._unreadable: list[frozenset[str]] = []
        """The archs of the kernels whose functions could not all be listed."""

        for unit in kernels:
            if not unit.archs:
                self._ordinary.append(unit.compiled_for)
            elif not unit.sources:
                self._without_sources.append(frozenset(unit.archs))
        for share in self._shares:
            archs = frozenset(share.unit.compiled_for)
            self._names[archs].update(function.name for function in share.functions)
            if not share.complete:
                self._unreadable.append(archs)

    @property
    def has_own_archs(self) -> bool:
        """Return whether any kernel is held to `archs`."""
        return bool(self._shares)

    def faults_of_object(self, path: Path, binary: Binary) -> Iterator[str]:
        """Yield each way in which an object is not for the targets of its source."""
        job = self._job
        yield from judge.wrong_host(binary, job.backend, job.build.targets)
        owners = [share.unit for share in self._shares if path in share.objects]
        for piece in self._pieces(binary):
            for unit in owners:
                if not self._has(piece, unit.compiled_for):
                    name = f"{binary.name} (kernel {unit.name})"
                    yield judge.mismatch(name, piece, unit.compiled_for)
            if owners or self._is_ordinary(piece):
                continue
            if not any(self._has(piece, archs) for archs in self._without_sources):
                yield judge.mismatch(binary.name, piece, job.build.targets)

    def faults_of_shipped(self, binary: Binary) -> Iterator[str]:
        """Yield each way in which a linked binary is not for the targets asked for."""
        job = self._job
        yield from judge.wrong_host(binary, job.backend, job.build.targets)
        for piece in self._pieces(binary):
            if not self._is_ordinary(piece) and not self.is_of_own_archs(piece):
                yield judge.mismatch(binary.name, piece, job.build.targets)

    def is_of_own_archs(self, piece: Piece) -> bool:
        """Return whether a linked piece belongs to kernels with `archs`, and has those."""
        names = {function.name for function in piece.functions}
        possible = [archs for archs, known in self._names.items() if names <= known]
        possible += self._without_sources + self._unreadable
        return any(self._has(piece, archs) for archs in possible)

    def _pieces(self, binary: Binary) -> list[Piece]:
        """Return the pieces of a host binary that can be judged."""
        if not binary.machine:
            return []
        scheme = self._job.backend.target_scheme
        return [each for each in binary.pieces if each.scheme == scheme and not each.unidentified]

    def _is_ordinary(self, piece: Piece) -> bool:
        mode = self._job.audit_mode
        return any(judge.satisfies(self._scheme, piece, each, mode) for each in self._ordinary)

    def _has(self, piece: Piece, archs: Iterable[str]) -> bool:
        return judge.has_archs(self._scheme, piece, list(archs), self._job.audit_mode)
