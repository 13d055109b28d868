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


def wrong_targets(
    binary: Binary, backend: Backend, asked: Sequence[Sequence[str]], mode: str
) -> Iterator[str]:
    """Yield each way in which a binary's device code differs from the targets asked for.

    `asked` holds the build's targets, then any subsets of them that single kernels are for.
    """
    expected = backend.host_machine(asked[0])
    if backend.target_scheme != "plain" and binary.machine not in (None, expected):
        yield f"{binary.name}: asked for {expected} host code, found {binary.machine}"
    for piece in binary.pieces:
        if (
            piece.scheme == backend.target_scheme
            and not piece.unidentified
            and not any(_satisfies(backend.scheme, piece, targets, mode) for targets in asked)
        ):
            yield f"{binary.name}: asked for {', '.join(asked[0])}, found {', '.join(spell(piece.forms)) or 'no code'}"


def shortfall(scheme: Scheme, piece: Piece, target: str) -> str | None:
    """Return "PTX only" or "older code" where a piece runs on the target without having machine code made for it."""
    forms = [
        form for form in filter(None, map(scheme.known, piece.forms)) if scheme.serves(form, target)
    ]
    machine_code = [form for form in forms if not scheme.is_portable(form)]
    if not forms or scheme.is_portable(target):
        return None
    if not machine_code:
        return f"{scheme.portable_name} only"
    return "older code" if all(scheme.is_older(form, target) for form in machine_code) else None


def over_budget(kernel: str, function: Function, budget: Mapping[str, int]) -> Iterator[str]:
    for figure, limit in budget.items():
        if (used := getattr(function, figure)) is not None and used > limit:
            where = f"kernel {kernel}: {function.name} on {function.target}"
            yield f"{where} has {figure} = {used}, over its budget of {limit}"
