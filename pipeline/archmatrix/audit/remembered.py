"""What was read from each cubin, PTX text and code object, kept in the user cache by its hash.

Decoding one takes far longer than hashing it. A build meets each in an object and again in a
library, and after an edit nearly all are as before.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

from archmatrix.audit.code import Function, Hollow, Piece
from archmatrix.audit.span import Span
from archmatrix.system import memo

_TOPIC = "device-code"


def piece(code: Span, label: object, read: Callable[[], Piece]) -> Piece:
    """Return what `read` finds in the code, calling it only where that is not remembered.

    `label` is all else that the answer depends on.
    """
    state = hashlib.sha256()
    for _, block in code.blocks():
        state.update(block)
    key = (state.hexdigest(), label)
    saved = memo.recall(_TOPIC, key)
    if saved:
        return _from_json(saved)
    found = read()
    memo.remember(_TOPIC, key, _to_json(found))
    return found


def _to_json(found: Piece) -> dict[str, object]:
    """Return the fields that code itself gives. The others come from the container round it."""
    return {
        "scheme": found.scheme,
        "forms": found.forms,
        "functions": found.functions,
        "hollow": found.hollow,
        "releases": sorted(found.releases),
    }


def _from_json(saved: dict[str, Any]) -> Piece:
    return Piece(
        scheme=saved["scheme"],
        forms=tuple(saved["forms"]),
        functions=tuple(Function(**fields) for fields in saved["functions"]),
        hollow=tuple(Hollow(**fields) for fields in saved["hollow"]),
        releases=frozenset(saved["releases"]),
    )
