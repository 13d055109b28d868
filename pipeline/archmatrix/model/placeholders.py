"""`{word}` in the arguments, variables and environment that a matrix gives."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

TARGET = frozenset({"target", "targets", "cmake_archs", "torch_arch", "march", "id", "artifact"})
_FOLDERS = frozenset({"toolchain_root", "root", "source_dir", "build_dir", "builtin_dir"})
BUILD = TARGET | _FOLDERS | {"backend", "machine", "compiler", "python"}
LISTS = frozenset({"flags", "includes", "macros"})
"""Stand alone in a backend's `command`, and become any number of arguments."""
COMMAND = BUILD | LISTS | {"source", "output"}

# CMake's ${X} and $ENV{X} pass through. `}}` is one brace only where it closes a `{{`.
_TOKEN = re.compile(r"\$(?:ENV|CACHE|env)?\{|\{\{([^{}]*)\}\}|\{\{|\{([A-Za-z_]\w*)\}")


def names(text: str) -> list[str]:
    return [found[2] for found in _TOKEN.finditer(text) if found[2]] if "{" in text else []


def fill(text: str, values: Mapping[str, str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if found[2]:
            return values.get(found[2], found[0])
        if found[1] is not None:
            return f"{{{found[1]}}}"
        return "{" if found[0] == "{{" else found[0]

    return _TOKEN.sub(replace, text) if "{" in text else text


def fill_all(texts: Iterable[str], values: Mapping[str, str]) -> list[str]:
    return [fill(text, values) for text in texts]


def fill_map(texts: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: fill(text, values) for name, text in texts.items()}
