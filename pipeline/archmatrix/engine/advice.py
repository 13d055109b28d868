"""Reads what a failed configure, compile or link lacked, and says how the matrix supplies it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from archmatrix.frameworks.known import FRAMEWORKS
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Library, Recipe

_MISSING_HEADER = re.compile(
    r"error: '([^'\n]+)' file not found"
    r"|error: (\S+): No such file or directory"
    r'|cannot open source file "([^"\n]+)"'
)
# CMake wraps its messages, so any space in them may be a line break.
_MISSING_OTHER = re.compile(
    r'provided\s+by\s+"([\w.+-]+)"|Could NOT find (\w+)'  # a package
    r"|(\S+::\S+)\s+but\s+the\s+target\s+was\s+not\s+found"
    r"|^\s*(\w+)(?: \(ADVANCED\))?\n\s+linked by target"  # a variable that is NOTFOUND
    r"|using\s+the\s+following\s+(?:names|files):\s+([\w./+-]+)"
    r"|(?:cannot find|unable to find library) -l([\w+-]+)"
    r"|No such file or directory: '(.+)'"
    r"|([\w./+-]+)\"?(?:: not found|: No such file|\s+is\s+not\s+a\s+full\s+path)",  # a program
    re.M,
)
_MISSING_SYMBOL = re.compile(r"undefined reference to [`'‘](\w+)|undefined symbol: (\w+)")  # noqa: RUF001


@dataclass(frozen=True, kw_only=True)
class Missing:
    """What a failed step's output says that it could not find."""

    output: str
    headers: list[str]
    others: list[str]
    """Packages, CMake targets, libraries and programs."""
    symbols: list[str]

    @classmethod
    def read(cls, output: str) -> Missing:
        def names(pattern: re.Pattern[str]) -> list[str]:
            found = [match[match.lastindex or 0] for match in pattern.finditer(output)]
            return list(dict.fromkeys(found))

        return cls(
            output=output,
            headers=names(_MISSING_HEADER),
            others=names(_MISSING_OTHER),
            symbols=names(_MISSING_SYMBOL),
        )


Adviser = Callable[[Missing], list[str]]


def for_output(
    backend: Backend, recipe: Recipe | None, output: str, advisers: Sequence[Adviser]
) -> list[str]:
    """Return a sentence for each fix that the output points to."""
    missing = Missing.read(output)
    fixes = _libraries_to_add(backend, [*missing.headers, *missing.others, *missing.symbols])
    for adviser in advisers:
        fixes += adviser(missing)
    for framework in FRAMEWORKS:
        fixes += framework.advice(output, missing.headers, missing.others)
    is_unexplained = not fixes and (missing.headers or missing.others)
    if is_unexplained and recipe and recipe.lacks:
        fixes.append(
            f"This fetched toolchain has no {recipe.lacks}. "
            "For those, install the vendor's toolkit."
        )
    return list(dict.fromkeys(fixes))  # a framework has the advice of one that it extends


def for_undefined(backend: Backend, symbols: list[str]) -> list[str]:
    """Return a sentence for each likely fix for these demangled symbols."""
    fixes = _libraries_to_add(backend, symbols)
    for name, library in backend.needed_libraries.items():
        if symbol := _first_provided(library, symbols):
            flag = f"-l{library.link[0]}" if library.link else ""
            fixes.append(f"{symbol} comes with {name}. Have the project link it, as with {flag}.")

    others = symbols
    for library in backend.toolchain.libraries.values():
        others = [symbol for symbol in others if not library.provides(symbol)]
    if any("<" in symbol.partition("(")[0] for symbol in others):
        fixes.append(
            "A template that is defined in a source file "
            "needs an explicit instantiation for each use."
        )
    if others:
        fixes.append(
            "Compile the source that defines it or link its library, "
            'and check that both sides agree on extern "C". '
            "If the loading program supplies it, list it under 'allow_undefined'."
        )
    return fixes


def _first_provided(library: Library, names: list[str]) -> str | None:
    for name in names:
        if library.provides(name):
            return name
    return None


def _libraries_to_add(backend: Backend, missing: list[str]) -> list[str]:
    to_add = []
    reasons = []
    for name, library in backend.toolchain.libraries.items():
        cause = _first_provided(library, missing)
        if cause and name not in backend.needed_libraries:
            shown = os.path.basename(cause) if os.path.isabs(cause) else cause
            to_add.append(name)
            reasons.append(f"{shown} comes with {name}")
    if not to_add:
        return []
    why = "; ".join(reasons)
    names = ", ".join([*backend.libraries, *to_add])
    return [f"{why}. Put `libraries: [{names}]` under backends.{backend.name}."]
