"""Follows a CMake project as a configure would, without running anything, to see which commands it reaches.

It knows variables, options, conditions, functions and subfolders. Where a condition depends on the machine, it takes
every branch, and what it finds there is only possible, not certain.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from archmatrix.init.cmake_syntax import UNKNOWN, Call, holds, parse

_DEEPEST = 40
_MOST_CALLS = 200_000
_PLATFORM = {
    "UNIX": "1",
    "LINUX": "1",
    "CMAKE_SYSTEM_NAME": "Linux",
    "CMAKE_HOST_SYSTEM_NAME": "Linux",
}
_NOT_THIS_PLATFORM = (
    "WIN32",
    "APPLE",
    "MSVC",
    "MINGW",
    "CYGWIN",
    "ANDROID",
    "IOS",
    "EMSCRIPTEN",
    "XCODE",
)
_SET_BY_CMAKE = re.compile(r"CMAKE_.*|PROJECT_.*|.*_(FOUND|VERSION\w*)")
_KEYWORDS = (
    "NOT",
    "AND",
    "OR",
    "DEFINED",
    "STREQUAL",
    "MATCHES",
    "EXISTS",
    "TARGET",
    "EQUAL",
    "IN_LIST",
)
_REFERENCE = re.compile(r"\$(ENV|CACHE)?\{([^${}]*)\}")
# Commands that we don't follow, and that leave a result in a variable which they name.
_SETS_A_VARIABLE = re.compile(
    r"find_(?!package).*|check_.*|get_.*|try_.*|execute_process|file|string|list|math|cmake_.*"
)


class Reached(NamedTuple):
    command: str
    words: list[str]
    certain: bool


class Walk:
    """The walk of one project, with the cache variables `given`."""

    def __init__(self, source: Path, given: Mapping[str, str]) -> None:
        self.reached: list[Reached] = []
        self.folders: set[Path] = set()
        self.settings: dict[str, str] = {}
        """The options and cache variables, with their defaults. Also the variables that are tested and never set."""
        self._functions: dict[str, tuple[list[str], list[Call]]] = {}
        self._choices: dict[str, list[str]] = {}
        """For a variable that depends on the machine, the values that it was seen to get."""
        self._depth = 0
        tops = dict.fromkeys(("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR"), str(source))
        self._variables = {**_PLATFORM, **dict.fromkeys(_NOT_THIS_PLATFORM, ""), **tops, **given}
        self._folder(source, certain=True)

    def _value(self, name: str) -> str | None:
        if name not in self._variables and _SET_BY_CMAKE.fullmatch(name):
            return UNKNOWN
        return self._variables.get(name)

    def _holds(self, condition: list[str]) -> bool | None:
        for name in condition:
            if name.isidentifier() and name not in _KEYWORDS and self._value(name) is None:
                self.settings.setdefault(
                    name, ""
                )  # a user may set it, though the project doesn't declare it
        return holds(self._words(condition, keep_quotes=True), self._value)

    def _expand(self, text: str) -> str:
        while found := _REFERENCE.search(text):  # the innermost first
            value = (
                UNKNOWN if found[1] == "ENV" or UNKNOWN in found[2] else self._value(found[2]) or ""
            )
            text = text[: found.start()] + value.replace("$", "")[:10_000] + text[found.end() :]
        return text

    def _words(self, arguments: list[str], *, keep_quotes: bool = False) -> list[str]:
        words = []
        for argument in arguments:
            text = self._expand(argument)
            if argument.startswith('"'):
                words.append(text if keep_quotes else text[1:-1])
            else:
                words += filter(None, text.split(";"))
        return words

    def _set(self, name: str, value: str, certain: bool) -> None:
        if not certain:
            known = [*self._choices.get(name, []), self._variables.get(name, ""), value]
            self._choices[name] = [
                word for text in known for word in text.split(";") if word and UNKNOWN not in word
            ][-50:]
        self._variables[name] = value if certain or self._variables.get(name) == value else UNKNOWN

    def _folder(self, folder: Path, certain: bool) -> None:
        if folder not in self.folders:
            self.folders.add(folder)
            outer = self._variables
            self._variables = outer | dict.fromkeys(
                ("CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR"), str(folder)
            )
            self._run(parse(folder / "CMakeLists.txt"), certain)
            self._variables = {
                name: self._variables[name] for name in self.settings if name in self._variables
            } | outer

    def _run(self, calls: list[Call], certain: bool) -> bool:
        """Follow the calls. Returns False after a `return()` that is certain to be reached."""
        self._depth += 1
        try:
            for call in calls if self._depth < _DEEPEST and len(self.reached) < _MOST_CALLS else ():
                if call.name == "return" or (
                    call.name == "if" and not self._branches(call, certain)
                ):
                    return False
                if call.name != "if":
                    self._call(call, certain)
            return True
        finally:
            self._depth -= 1

    def _branches(self, block: Call, certain: bool) -> bool:
        branches: list[tuple[Call, list[Call]]] = [(block, [])]
        for call in block.body:
            if call.name in ("elseif", "else"):
                branches.append((call, []))
            else:
                branches[-1][1].append(call)
        decided = True
        for head, body in branches:
            taken = head.name == "else" or self._holds(head.arguments)
            if taken:
                return self._run(body, certain and decided) or not decided
            if taken is None:
                decided = False
                self._run(body, certain=False)
        return True

    def _call(self, call: Call, certain: bool) -> None:
        words = self._words(call.arguments)
        self.reached.append(Reached(call.name, words, certain))
        names = (name for argument in call.arguments for _, name in _REFERENCE.findall(argument))
        if unknown := [name for name in names if self._value(name) in (UNKNOWN, None)]:
            # With the variables' own names, since ${CUDA_cublas_LIBRARY} tells of a library whatever its value.
            self.reached.append(
                Reached(
                    call.name,
                    [word for name in unknown for word in (name, *self._choices.get(name, []))],
                    False,
                )
            )
        here = Path(self._variables["CMAKE_CURRENT_SOURCE_DIR"])
        match call.name, words:
            case "option", [name, *rest]:
                self._declare(name, rest[1] if len(rest) > 1 else "OFF")
            case "cmake_dependent_option", [name, _, default, *_]:
                self._declare(name, default)
            case "set", [name, *rest] if "CACHE" in rest:
                self._declare(name, ";".join(rest[: rest.index("CACHE")]))
            case "set", [name, *rest]:
                self._set(name, ";".join(word for word in rest if word != "PARENT_SCOPE"), certain)
            case "list", ["APPEND", name, *rest]:
                self._set(name, ";".join(filter(None, [self._value(name), *rest])), certain)
            case "string", ["TOUPPER" | "TOLOWER" as case, text, name]:
                self._set(name, text.upper() if case == "TOUPPER" else text.lower(), certain=True)
            case "add_subdirectory", [folder, *_] if UNKNOWN not in folder:
                self._folder(Path(os.path.normpath(here / folder)), certain)
            case "include", [name, *_] if UNKNOWN not in name:
                places = [
                    here / name,
                    *(here / folder / f"{name}.cmake" for folder in self._module_path()),
                ]
                self._run(
                    next((parse(path) for path in places if os.path.isfile(path)), []), certain
                )
            case "function" | "macro", [name, *parameters]:
                self._functions[name.lower()] = (parameters, call.body)
            case "foreach", [name, *items]:
                listed = (
                    self._words([f"${{{item}}}" for item in items[2:]])
                    if items[:2] == ["IN", "LISTS"]
                    else items
                )
                for item in [item for item in listed if item not in ("IN", "ITEMS")][:20] or [
                    UNKNOWN
                ]:
                    self._variables[name] = item
                    self._run(call.body, certain)
            case command, _ if command in self._functions:
                parameters, body = self._functions[command]
                self._variables |= dict(zip(parameters, words, strict=False))
                self._variables["ARGN"] = ";".join(words[len(parameters) :])
                self._run(body, certain)
            case command, _ if _SETS_A_VARIABLE.fullmatch(command):
                self._variables |= {
                    word: UNKNOWN
                    for word in words
                    if word.isidentifier() and word not in self.settings
                }

    def _module_path(self) -> list[str]:
        return [
            "cmake",
            *self._choices.get("CMAKE_MODULE_PATH", []),
            *self._variables.get("CMAKE_MODULE_PATH", "").replace(UNKNOWN, "").split(";"),
        ]

    def _declare(self, name: str, default: str) -> None:
        """Note an option or a cache variable. Its default holds unless it has a value already."""
        if not self.settings.get(name):
            self.settings[name] = default
        self._variables.setdefault(name, default)
