"""The environment variables that a project's CMake files read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path

from archmatrix.drivers.cmake import file_api
from archmatrix.system import files

_VARIABLE = re.compile(r"ENV\{((?:\w|\$\{[^}]*\})+)\}")


def read_by_project(trace: Path, model: file_api.Model) -> set[str]:
    """Return the environment variables that the project's CMake files and Find modules read."""
    of_project = _names_in(model.scripts)
    of_modules = _names_in(model.find_modules) - {"PATH"}
    names = {name for name in of_project | of_modules if "$" not in name}

    # The trace shows only the value of $ENV{${name}}. The name is some word that the project gave
    # a variable.
    computed = of_project - names
    if computed:
        words = _assigned_words(trace, model)
        for name in computed:
            names |= _possible_names(name, words)
    return names


def _names_in(paths: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for path in paths:
        names.update(_VARIABLE.findall(files.read_text(path)))
    return names


def _possible_names(computed: str, words: set[str]) -> set[str]:
    """Return the names and globs that a name such as `${package}_ROOT` may stand for."""
    pattern = re.sub(r"\$\{[^}]*\}", "*", computed)
    names: set[str] = set()
    if pattern.count("*") == 1:
        names.update(pattern.replace("*", word) for word in words)
    has_fixed_part = bool(pattern.strip("*_"))
    if has_fixed_part:
        names.add(pattern)
    else:
        names.update(words)
    return names


def _assigned_words(trace: Path, model: file_api.Model) -> set[str]:
    """Return the words that the project puts into variables, or passes to functions and macros."""
    words: set[str] = set()
    assigning = {"set", "list", "foreach", "string", "option", "project"}
    with open(trace, errors="replace") as lines:
        next(lines)  # the trace's version
        for line in lines:
            call = json.loads(line)
            command = call["cmd"].lower()
            arguments = call["args"]
            if call["file"] not in model.scripts or not arguments:
                continue
            if command in ("macro", "function"):
                assigning.add(arguments[0].lower())
            elif command in assigning:
                words.update(_values(command, arguments))
    return {word for word in words if word.isidentifier()}


def _values(command: str, arguments: list[str]) -> list[str]:
    """Return the words that one call gives as values."""
    is_cached = "CACHE" in arguments
    given = arguments[: arguments.index("CACHE")] if is_cached else arguments
    words = ";".join(given).split(";")
    if command in ("set", "foreach") and not is_cached:
        words = words[1:]  # the name of a plain variable, which is no value
    if arguments[0] == "TOUPPER":
        return [word.upper() for word in words]
    return words
