"""Compares what a binary contains with what was asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from archmatrix.audit.code import Binary, Function, Piece
from archmatrix.audit.read import spell
from archmatrix.model.spec import Backend
from archmatrix.model.targets import Scheme


def _satisfies(scheme: Scheme, piece: Piece, targets: Sequence[str], mode: str) -> bool:
    wanted = {form for target in targets for form in scheme.forms(target)}
    found = {scheme.known(form) or "" for form in piece.forms}
    if mode == "exact":
        return found == wanted
    return all(
        any(
            scheme.serves(form, target) and scheme.is_portable(form) >= scheme.is_portable(target)
            for form in found
            if form
        )
        for target in wanted
    )


def wrong_targets(binary: Binary, backend: Backend, asked: Sequence[Sequence[str]], mode: str) -> Iterator[str]:
    """Yield each way in which a binary's device code differs from the targets asked for.

    `asked` holds the build's targets, then any subsets of them that single kernels are for.
    """
    expected = backend.host_machine(asked[0])
    if backend.target_scheme != "plain" and binary.machine not in (None, expected):
        yield f"{binary.name}: asked for {expected} host code, found {binary.machine}"
    for piece in binary.pieces:
        if piece.scheme == backend.target_scheme and not any(
            _satisfies(backend.scheme, piece, targets, mode) for targets in asked
        ):
            yield f"{binary.name}: asked for {', '.join(asked[0])}, found {', '.join(spell(piece.forms)) or 'no code'}"


def wrong_march(name: str, arguments: Sequence[str], backend: Backend, target: str, mode: str) -> Iterator[str]:
    """Yield what is wrong with a compile's `-march`. An ELF file names its machine, but not its level."""
    given = [argument.partition("=")[2] for argument in arguments if argument.startswith("-march=")]
    if backend.accelerator or not given or given[-1] == backend.scheme.placeholders([target])["march"]:
        return
    level = backend.scheme.known(given[-1])
    if mode == "exact" or not level or not backend.scheme.serves(level, target):
        yield f"{name}: asked for {target}, found -march={given[-1]}"


def over_budget(kernel: str, function: Function, budget: Mapping[str, int]) -> Iterator[str]:
    for figure, limit in budget.items():
        if (used := getattr(function, figure)) is not None and used > limit:
            where = f"kernel {kernel}: {function.name} on {function.target}"
            yield f"{where} has {figure} = {used}, over its budget of {limit}"
