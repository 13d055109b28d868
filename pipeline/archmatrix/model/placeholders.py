"""`{word}` in the arguments, variables and environment that a matrix gives."""

import re
from collections.abc import Iterable, Mapping

TARGET = frozenset(
    {"target", "targets", "cmake_archs", "torch_arch", "march", "id", "artifact", "generated"}
)
_FOLDERS = frozenset({"toolchain_root", "root", "source_dir", "build_dir", "builtin_dir"})
BUILD = TARGET | _FOLDERS | {"backend", "machine", "compiler", "python"}
LISTS = frozenset({"flags", "includes", "macros"})
"""Stand alone in a backend's `command`, and become any number of arguments."""
COMMAND = BUILD | LISTS | {"source", "output"}
GENERATOR = (BUILD - {"compiler", "toolchain_root", "build_dir", "artifact"}) | {"output_dir"}
"""A `generate` step also runs where there is no toolchain and no build tree."""

# CMake's ${X} and $ENV{X} pass through. `}}` is one brace only where it closes a `{{`.
_TOKEN = r"\$(?:ENV|CACHE|env)?\{|\{\{(?P<escaped>[^{}]*)\}\}|\{\{|\{(?P<name>[A-Za-z_]\w*)\}"


def names(text: str) -> list[str]:
    """Return the names of the placeholders in a text."""
    if "{" not in text:
        return []
    return [token["name"] for token in re.finditer(_TOKEN, text) if token["name"]]


def fill(text: str, values: Mapping[str, str]) -> str:
    """Return the text with its placeholders replaced. One without a value stays as it is."""
    if "{" not in text:
        return text

    def replace(token: re.Match[str]) -> str:
        whole = token[0]
        if token["name"]:
            return values.get(token["name"], whole)
        if token["escaped"] is not None:
            return "{" + token["escaped"] + "}"
        return "{" if whole == "{{" else whole

    return re.sub(_TOKEN, replace, text)


def fill_all(texts: Iterable[str], values: Mapping[str, str]) -> list[str]:
    return [fill(text, values) for text in texts]


def fill_map(texts: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: fill(text, values) for name, text in texts.items()}
