"""The environment variables that a project's CMake files read."""

from __future__ import annotations

import itertools
import json
import re
from pathlib import Path

from archmatrix.engine.drivers.cmake import graph
from archmatrix.system import files

_VARIABLE = re.compile(r"ENV\{((?:\w|\$\{[^}]*\})+)\}")


def read_by_project(trace: Path, model: graph.Model) -> set[str]:
    """Return the environment variables that the project's CMake files read, and the Find modules that it uses."""
    own = {name for path in model.scripts for name in _VARIABLE.findall(files.read_text(path))}
    of_modules = {
        name for path in model.find_modules for name in _VARIABLE.findall(files.read_text(path))
    }
    names = {name for name in own | (of_modules - {"PATH"}) if "$" not in name}
    # The trace shows only the value of $ENV{${name}}. The name is some word that the project gave a variable.
    if computed := own - names:
        words = _words_given(trace, model)
        for name in computed:
            pattern = re.sub(r"\$\{[^}]*\}", "*", name)
            if pattern.count("*") == 1:
                names.update(pattern.replace("*", word) for word in words)
            names.update([pattern] if pattern.strip("*_") else words)
    return names


def _words_given(trace: Path, model: graph.Model) -> set[str]:
    """Return the words that the project's own files put into variables, or pass to functions and macros."""
    words: set[str] = set()
    commands = {"set", "list", "foreach", "string", "option", "project"}
    with open(trace, errors="replace") as lines:
        next(lines)  # the trace's version
        for call in map(json.loads, lines):
            command, arguments = call["cmd"].lower(), call["args"]
            if call["file"] not in model.scripts or not arguments:
                continue
            if command in ("macro", "function"):
                commands.add(arguments[0].lower())
            elif command in commands:
                given = ";".join(
                    itertools.takewhile(lambda word: word != "CACHE", arguments)
                ).split(";")
                if command in ("set", "foreach") and "CACHE" not in arguments:
                    given = given[1:]  # the name of a plain variable, which is no value
                words.update(word.upper() if arguments[0] == "TOUPPER" else word for word in given)
    return {word for word in words if word.isidentifier()}
