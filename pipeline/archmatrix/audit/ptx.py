"""PTX, the text that NVIDIA's driver compiles for a chip that has no machine code."""

from __future__ import annotations

import math
import re

from archmatrix.audit.code import BY_LAUNCH_BOUNDS, Function, Hollow, Piece

_DEFINITION = re.compile(
    rb"\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)(?![\w$])"  # the kind, the result and the name
    rb'([^{;]*(?:(?<=");[^{;]*)*)\{'  # parameters and directives; only a pragma has a semicolon
)
_HOLLOW_BODY = re.compile(
    rb"\s*(?:(?://|\.reg|\.loc|\$L__)[^\n]*\s+)*"  # comments, declarations and labels
    rb"(ret|trap);"
)
_LAUNCH_BOUNDS = re.compile(rb"\.(?:max|req)ntid\s+(\d+(?:\s*,\s*\d+)*)")
_DYNAMIC_ARRAY = re.compile(rb"\.extern\s+\.shared\s[^;]*?([\w$]+)\[\];")


def read(text: bytes, form: str) -> Piece:
    """Return the entry points of a PTX text."""
    definitions = list(_DEFINITION.finditer(text))
    dynamic = _users_of_dynamic_memory(text, definitions)
    functions = []
    hollow = []
    for definition in definitions:
        kind, name, directives = definition.groups()
        if kind != b"entry":
            continue
        bound = _launch_bound(directives)
        function = Function(
            name=name.decode(),
            target=form,
            dynamic_shared=name in dynamic,
            max_threads=bound,
            limited_by=BY_LAUNCH_BOUNDS if bound else None,
        )
        functions.append(function)
        ending = _HOLLOW_BODY.match(text, definition.end())
        if ending:
            hollow.append(Hollow(name=function.name, form=form, traps=ending[1] == b"trap"))
    return Piece(scheme="nvidia", forms=(form,), functions=tuple(functions), hollow=tuple(hollow))


def _launch_bound(directives: bytes) -> int | None:
    found = _LAUNCH_BOUNDS.search(directives)
    if not found:
        return None
    return math.prod(int(size) for size in found[1].split(b","))


def _users_of_dynamic_memory(text: bytes, definitions: list[re.Match[bytes]]) -> set[bytes]:
    """Return the functions that name a shared array of no size, or call one that does."""
    users: set[bytes] = set()
    wanted = _DYNAMIC_ARRAY.findall(text)
    ends = [definition.start() for definition in definitions[1:]]
    ends.append(len(text))
    while wanted:
        names = b"|".join(re.escape(name) for name in wanted)
        operand = re.compile(rb"(?:%b)[,;+\]]" % names)
        wanted = []
        for definition, end in zip(definitions, ends, strict=False):
            kind, name, _ = definition.groups()
            if name in users or not _has_operand(text[definition.end() : end], operand):
                continue
            users.add(name)
            if kind == b"func":
                wanted.append(name)
    return users


def _has_operand(body: bytes, operand: re.Pattern[bytes]) -> bool:
    # A pattern that starts with the names is far quicker than one that first looks behind them.
    return any(body[found.start() - 1] in b" \t\n[," for found in operand.finditer(body))
