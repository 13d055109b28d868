"""Compares what a binary contains with what was asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from archmatrix.audit.code import Binary, Function, Piece
from archmatrix.audit.read import spell_targets
from archmatrix.model.spec import Backend
from archmatrix.model.targets import Scheme


def _known_forms(scheme: Scheme, piece: Piece) -> list[str]:
    forms = [scheme.known(form) for form in piece.forms]
    return [form for form in forms if form]


def _stands_in_for(scheme: Scheme, form: str, wanted: str) -> bool:
    """Return whether code of one form will do where another was asked for."""
    if not scheme.serves(form, wanted):
        return False
    return scheme.is_portable(form) or not scheme.is_portable(wanted)


def _forms_of(scheme: Scheme, targets: Sequence[str]) -> set[str]:
    forms: set[str] = set()
    for target in targets:
        forms.update(scheme.forms(target))
    return forms


def has_archs(scheme: Scheme, piece: Piece, archs: Sequence[str], mode: str) -> bool:
    """Return whether a piece has just what a kernel's `archs` name, or outside `exact` also more.

    Nothing stands in for them: sm_90 runs wherever sm_90a does, and lacks its instructions.
    """
    if mode == "exact":
        return satisfies(scheme, piece, archs, mode)
    return _forms_of(scheme, archs).issubset(_known_forms(scheme, piece))


def satisfies(scheme: Scheme, piece: Piece, targets: Sequence[str], mode: str) -> bool:
    """Return whether a piece has code for these targets, and in the mode `exact` for no others."""
    wanted = _forms_of(scheme, targets)
    if mode == "exact":
        return {scheme.known(form) for form in piece.forms} == wanted
    found = _known_forms(scheme, piece)
    for wanted_form in wanted:
        if not any(_stands_in_for(scheme, form, wanted_form) for form in found):
            return False
    return True


def wrong_host(binary: Binary, backend: Backend, targets: Sequence[str]) -> Iterator[str]:
    """Yield a fault if a binary's host code is for another CPU family than the targets'."""
    expected = backend.host_machine(targets)
    if backend.target_scheme != "plain" and binary.machine not in (None, expected):
        yield f"{binary.name}: asked for {expected} host code, found {binary.machine}"


def mismatch(name: str, piece: Piece, targets: Sequence[str]) -> str:
    """Return the fault of a piece that is not for these targets."""
    found = ", ".join(spell_targets(piece.forms)) or "no code"
    return f"{name}: asked for {', '.join(targets)}, found {found}"


def shortfall(scheme: Scheme, piece: Piece, target: str) -> str | None:
    """Return what a piece runs on the target with, where that is not machine code made for it.

    The answer is "PTX only" or "older code".
    """
    forms = [form for form in _known_forms(scheme, piece) if scheme.serves(form, target)]
    if not forms or scheme.is_portable(target):
        return None
    machine_code = [form for form in forms if not scheme.is_portable(form)]
    if not machine_code:
        return f"{scheme.portable_name} only"
    if all(scheme.is_older(form, target) for form in machine_code):
        return "older code"
    return None


def figure_of(function: Function, key: str) -> int | None:
    """Return the figure that a key of a `budget` is compared with."""
    figure: int | None = getattr(function, "max_threads" if key == "threads" else key)
    return figure


def over_budget(kernel: str, function: Function, budget: Mapping[str, int]) -> Iterator[str]:
    """Yield a fault for each of a function's figures that is on the wrong side of its limit."""
    where = f"kernel {kernel}: {function.name} on {function.target}"
    for key, limit in budget.items():
        figure = figure_of(function, key)
        if figure is None:
            continue
        if key != "threads":
            if figure > limit:
                yield f"{where} has {key} = {figure}, over its budget of {limit}"
        elif figure < limit:
            cause = f" by its {function.limited_by}" if function.limited_by else ""
            yield f"{where} is limited to {figure} threads a block{cause}, and must take {limit}"
