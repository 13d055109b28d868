"""Follows LLVM's debug locations back to the user's own lines."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from archmatrix.simulator import kernel_facts
from archmatrix.simulator.gcn import constants

UNKNOWN = "a line that the compiler does not give"


def position(metadata: Mapping[str, str], location: str) -> str:
    """Return a text such as `a.h:3, called from a.hip:12`."""
    lines = []
    while location:
        node = metadata[location]
        scope = metadata[_field(node, "scope")]
        line = _field(node, "line")
        file = _path(metadata[_field(scope, "file")])
        # Line 0 is for what the compiler has made of several lines.
        lines.append(f"{file}:{line}" if line != "0" else file)
        location = _field(node, "inlinedAt")
    return kernel_facts.position_of(lines) or UNKNOWN


def _field(node: str, name: str) -> str:
    found = re.search(rf'\b{name}: (?:"([^"]*)"|([!\d]+))', node)
    return (found[1] or found[2] or "") if found else ""


def _path(file: str) -> str:
    escaped = os.path.join(_field(file, "directory"), _field(file, "filename"))
    return os.path.normpath(os.fsdecode(constants.letters(escaped)))
