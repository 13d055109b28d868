"""A configure preset's variables and environment.

We read presets ourselves because the matrix appends to some of their values, which `cmake --preset` would not show.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.model.data import EMPTY
from archmatrix.model.errors import UsageError, nearest

_MACRO = re.compile(r"\$(|env|penv)\{([^}]+)\}")
_DEEPEST = 32


class Preset(NamedTuple):
    variables: Mapping[str, str] = EMPTY
    env: Mapping[str, str] = EMPTY
    files: tuple[str, ...] = ()


def read(source: Path, name: str, tree: Path) -> Preset:
    if not name:
        return Preset()
    presets: dict[str, dict[str, Any]] = {}
    files: list[Path] = [source / "CMakePresets.json", source / "CMakeUserPresets.json"]
    try:
        for file in filter(Path.is_file, files):  # grows as includes are found
            document = json.loads(file.read_bytes())
            presets |= {
                preset["name"]: preset | {"fileDir": str(file.parent)}
                for preset in document.get("configurePresets", [])
            }
            included = (
                _expand(text, _macros(source, name, str(file.parent), tree), {}) for text in document.get("include", [])
            )
            files += [path for text in included if (path := (file.parent / text).resolve()) not in files]
        if name not in presets:
            raise UsageError(f"{source} has no configure preset '{name}'", nearest(name, presets))
        variables, env = _inherited(presets, name, 0)
        macros = _macros(source, name, presets[name]["fileDir"], tree)
        variables, expanded = (
            {key: _expand(text, macros, env) for key, text in part.items()} for part in (variables, env)
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(
            f"the presets in {source} cannot be read: {error!r}", "Check them with `cmake --list-presets`."
        ) from None
    if "CMAKE_TOOLCHAIN_FILE" in variables:
        variables["CMAKE_TOOLCHAIN_FILE"] = str(source / variables["CMAKE_TOOLCHAIN_FILE"])
    return Preset(variables, expanded, tuple(map(str, files)))


def _inherited(presets: dict[str, dict[str, Any]], name: str, depth: int) -> tuple[dict[str, str], dict[str, str]]:
    if depth > _DEEPEST:
        raise ValueError(f"'{name}' inherits from itself")
    preset = presets[name]
    parents = preset.get("inherits", [])
    variables: dict[str, Any] = {}
    env: dict[str, Any] = {}
    for parent in reversed([parents] if isinstance(parents, str) else parents):  # the first parent wins
        more_variables, more_env = _inherited(presets, parent, depth + 1)
        variables, env = variables | more_variables, env | more_env
    for key, entry in preset.get("cacheVariables", {}).items():
        value = entry["value"] if isinstance(entry, dict) else entry
        variables[key] = str(value).upper() if isinstance(value, bool) else value
    if "toolchainFile" in preset:
        variables["CMAKE_TOOLCHAIN_FILE"] = preset["toolchainFile"]
    env |= preset.get("environment", {})
    if depth:
        return variables, env  # a null must still be able to cancel what a later parent sets
    return {k: v for k, v in variables.items() if v is not None}, {k: v for k, v in env.items() if v is not None}


def _macros(source: Path, name: str, file_dir: str, tree: Path) -> dict[str, str]:
    return {
        "sourceDir": str(source),
        "sourceParentDir": str(source.parent),
        "sourceDirName": source.name,
        "presetName": name,
        "generator": "Ninja",
        "hostSystemName": "Linux",
        "fileDir": file_dir,
        "binaryDir": str(tree),
        "dollar": "$",
        "pathListSep": ":",
    }


def _expand(text: str, macros: Mapping[str, str], env: Mapping[str, str]) -> str:
    def replace(found: re.Match[str]) -> str:
        kind, name = found.groups()
        if kind == "env" and name in env:
            return _expand(env[name], macros, {key: value for key, value in env.items() if key != name})
        return os.environ.get(name, "") if kind else macros[name]

    return _MACRO.sub(replace, text)
