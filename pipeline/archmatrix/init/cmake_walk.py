"""Follows a CMake project as a configure would, but runs nothing, to see which commands it reaches.

It knows variables, options, conditions, functions and subfolders. Where a condition depends on the
machine, it takes every branch, and what it finds there is only possible, not certain.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.init.cmake_syntax import UNKNOWN, Call, holds, parse

_DEEPEST = 40
_MOST_CALLS = 200_000
_MOST_CHOICES = 50
_MOST_ITERATIONS = 20
_LONGEST_VALUE = 10_000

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


@dataclass(frozen=True)
class Reached:
    """A command that the walk came to, with its arguments expanded."""

    command: str
    words: list[str]
    certain: bool


@dataclass(frozen=True)
class _Function:
    parameters: list[str]
    body: list[Call]


def _branches(block: Call) -> list[Call]:
    """Split an `if` block into its `if`, `elseif` and `else`, each with its own body."""
    branches = [Call(name=block.name, arguments=block.arguments)]
    for call in block.body:
        if call.name in ("elseif", "else"):
            branches.append(Call(name=call.name, arguments=call.arguments))
        else:
            branches[-1].body.append(call)
    return branches


class Walk:
    """The walk of one project, with the cache variables `given`."""

    def __init__(self, source: Path, given: Mapping[str, str]) -> None:
        self.reached: list[Reached] = []
        self.folders: set[Path] = set()
        self.settings: dict[str, str] = {}
        """The defaults of options, of cache variables, and of variables tested but never set."""
        self._functions: dict[str, _Function] = {}
        self._choices: dict[str, list[str]] = {}
        """For a variable that depends on the machine, the values that it was seen to get."""
        self._depth = 0
        self._variables = {
            **_PLATFORM,
            **dict.fromkeys(_NOT_THIS_PLATFORM, ""),
            "CMAKE_SOURCE_DIR": str(source),
            "PROJECT_SOURCE_DIR": str(source),
            **given,
        }
        self._run_folder(source, certain=True)

    def _run_folder(self, folder: Path, certain: bool) -> None:
        if folder in self.folders:
            return
        self.folders.add(folder)
        outer = self._variables
        self._variables = outer | {
            "CMAKE_CURRENT_SOURCE_DIR": str(folder),
            "CMAKE_CURRENT_LIST_DIR": str(folder),
        }
        self._run(parse(folder / "CMakeLists.txt"), certain)
        # Of a folder's variables, only its settings outlive it.
        inner = self._variables
        settings = {name: inner[name] for name in self.settings if name in inner}
        self._variables = settings | outer

    def _run(self, calls: list[Call], certain: bool) -> bool:
        """Follow the calls. Returns False after a `return()` that is certain to be reached."""
        self._depth += 1
        try:
            if self._depth >= _DEEPEST or len(self.reached) >= _MOST_CALLS:
                return True
            for call in calls:
                if call.name == "return":
                    return False
                if call.name != "if":
                    self._run_command(call, certain)
                elif not self._run_if(call, certain):
                    return False
            return True
        finally:
            self._depth -= 1

    def _run_if(self, block: Call, certain: bool) -> bool:
        """Follow each branch that may be taken. Returns False as `_run` does."""
        decided = True
        for branch in _branches(block):
            taken = branch.name == "else" or self._holds(branch.arguments)
            if taken is None:
                decided = False
                self._run(branch.body, certain=False)
            elif taken:
                goes_on = self._run(branch.body, certain and decided)
                return goes_on or not decided
        return True

    def _run_command(self, call: Call, certain: bool) -> None:
        words = self._words(call.arguments)
        self.reached.append(Reached(command=call.name, words=words, certain=certain))
        self._note_unknown_variables(call)
        match call.name, words:
            case "option", [name, _, default, *_]:
                self._declare(name, default)
            case "option", [name, *_]:
                self._declare(name, "OFF")
            case "cmake_dependent_option", [name, _, default, *_]:
                self._declare(name, default)
            case "set", [name, *rest] if "CACHE" in rest:
                values = rest[: rest.index("CACHE")]
                self._declare(name, ";".join(values))
            case "set", [name, *rest]:
                values = [word for word in rest if word != "PARENT_SCOPE"]
                self._set(name, ";".join(values), certain)
            case "list", ["APPEND", name, *rest]:
                values = [value for value in (self._value(name), *rest) if value]
                self._set(name, ";".join(values), certain)
            case "string", ["TOUPPER", text, name]:
                self._set(name, text.upper(), certain=True)
            case "string", ["TOLOWER", text, name]:
                self._set(name, text.lower(), certain=True)
            case "add_subdirectory", [name, *_] if UNKNOWN not in name:
                folder = os.path.normpath(self._current_folder() / name)
                self._run_folder(Path(folder), certain)
            case "include", [name, *_] if UNKNOWN not in name:
                self._run_include(name, certain)
            case "function" | "macro", [name, *parameters]:
                self._functions[name.lower()] = _Function(parameters=parameters, body=call.body)
            case "foreach", [name, *items]:
                for item in self._loop_items(items):
                    self._variables[name] = item
                    self._run(call.body, certain)
            case command, _ if command in self._functions:
                self._run_function(self._functions[command], words, certain)
            case command, _ if _SETS_A_VARIABLE.fullmatch(command):
                for word in words:
                    if word.isidentifier() and word not in self.settings:
                        self._variables[word] = UNKNOWN

    def _note_unknown_variables(self, call: Call) -> None:
        """Note the call again, with the names and possible values of its unknown variables.

        A name such as ${CUDA_cublas_LIBRARY} tells of a library whatever its value.
        """
        words = []
        for argument in call.arguments:
            for _, name in _REFERENCE.findall(argument):
                if self._value(name) in (UNKNOWN, None):
                    words += [name, *self._choices.get(name, [])]
        if words:
            self.reached.append(Reached(command=call.name, words=words, certain=False))

    def _run_include(self, name: str, certain: bool) -> None:
        here = self._current_folder()
        modules = [here / folder / f"{name}.cmake" for folder in self._module_path()]
        for path in (here / name, *modules):
            if os.path.isfile(path):
                self._run(parse(path), certain)
                return

    def _run_function(self, function: _Function, words: list[str], certain: bool) -> None:
        self._variables.update(zip(function.parameters, words, strict=False))
        extra = words[len(function.parameters) :]
        self._variables["ARGN"] = ";".join(extra)
        self._run(function.body, certain)

    def _loop_items(self, words: list[str]) -> list[str]:
        """Return the values to run a `foreach` with: its first few, or else one unknown value."""
        if words[:2] == ["IN", "LISTS"]:
            references = ["${" + name + "}" for name in words[2:]]
            words = self._words(references)
        items = [word for word in words if word not in ("IN", "ITEMS")]
        return items[:_MOST_ITERATIONS] or [UNKNOWN]

    def _current_folder(self) -> Path:
        return Path(self._variables["CMAKE_CURRENT_SOURCE_DIR"])

    def _module_path(self) -> list[str]:
        possible = self._choices.get("CMAKE_MODULE_PATH", [])
        known = self._variables.get("CMAKE_MODULE_PATH", "").replace(UNKNOWN, "")
        return ["cmake", *possible, *known.split(";")]

    def _holds(self, condition: list[str]) -> bool | None:
        for name in condition:
            if name.isidentifier() and name not in _KEYWORDS and self._value(name) is None:
                # A user may set it, though the project doesn't declare it.
                self.settings.setdefault(name, "")
        return holds(self._words(condition, keep_quotes=True), self._value)

    def _words(self, arguments: list[str], *, keep_quotes: bool = False) -> list[str]:
        """Expand the arguments, and split those without quotes as lists."""
        words = []
        for argument in arguments:
            text = self._expand(argument)
            if not argument.startswith('"'):
                words += [word for word in text.split(";") if word]
            elif keep_quotes:
                words.append(text)
            else:
                words.append(text[1:-1])
        return words

    def _expand(self, text: str) -> str:
        """Replace each reference to a variable with its value, the innermost first."""
        while reference := _REFERENCE.search(text):
            scope, name = reference.groups()
            is_unknown = scope == "ENV" or UNKNOWN in name
            value = UNKNOWN if is_unknown else (self._value(name) or "")
            value = value.replace("$", "")[:_LONGEST_VALUE]
            text = text[: reference.start()] + value + text[reference.end() :]
        return text

    def _value(self, name: str) -> str | None:
        if name not in self._variables and _SET_BY_CMAKE.fullmatch(name):
            return UNKNOWN
        return self._variables.get(name)

    def _set(self, name: str, value: str, certain: bool) -> None:
        if not certain:
            self._add_choice(name, value)
            if self._variables.get(name) != value:
                value = UNKNOWN
        self._variables[name] = value

    def _add_choice(self, name: str, value: str) -> None:
        """Note that a variable may keep its present value, or get this one."""
        texts = [*self._choices.get(name, []), self._variables.get(name, ""), value]
        words = ";".join(texts).split(";")
        known = [word for word in words if word and UNKNOWN not in word]
        self._choices[name] = known[-_MOST_CHOICES:]

    def _declare(self, name: str, default: str) -> None:
        """Note an option or a cache variable. Its default holds unless it has a value already."""
        if not self.settings.get(name):
            self.settings[name] = default
        self._variables.setdefault(name, default)
