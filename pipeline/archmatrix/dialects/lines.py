"""Reads and edits a compiler's arguments, in any dialect."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from archmatrix.dialects import known

_STRUCTURAL = ("-x", "-o", "-MT", "-MF", "-c")
"""No pattern removes these, as the line would be no compile without them."""
_WITH_VALUE = ("-D", "-U", "-I", *known.OPTIONS_WITH_VALUE, *_STRUCTURAL)
_NOT_FOR_HOST = {"-Xassembler", *known.WRAPPERS} - set(known.HOST_WRAPPERS)


def without(arguments: list[str], patterns: Sequence[str]) -> list[str]:
    """Return the arguments, less the flags that match a pattern, also inside a wrapper."""
    if not patterns:
        return arguments

    def is_unwanted(*spellings: str) -> bool:
        for text, pattern in itertools.product(spellings, patterns):
            if text == pattern or fnmatchcase(text, pattern):
                return True
        return False

    kept: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        option, equals, value = argument.partition("=")
        if option in known.WRAPPERS:
            if not equals:
                value = next(remaining, "")
            inner = [flag for flag in value.split(",") if not is_unwanted(flag)]
            if not inner or is_unwanted(f"{option}={value}", f"{option} {value}"):
                continue
            value = ",".join(inner)
            kept += [f"{option}={value}"] if equals else [option, value]
        elif argument in _WITH_VALUE:
            value = next(remaining, "")
            spellings = (argument + value, f"{argument} {value}", f"{argument}={value}")
            if argument in _STRUCTURAL or not is_unwanted(*spellings):
                kept += [argument, value]
        elif not argument.startswith("-") or not is_unwanted(argument):
            kept.append(argument)
    return kept


def unwrapped(word: str) -> str:
    """Return a word without a wrapper for the host's flags, such as `-Xcompiler=`."""
    option, equals, value = word.partition("=")
    return value if equals and option in known.HOST_WRAPPERS else word


def host_machine_flags(command: list[str]) -> tuple[str, ...]:
    """Return the `-m` flags of a compile that reach its host code, in order."""
    for dialect in known.DIALECTS.values():
        command = dialect.with_ambient_flags(command)
    found = []
    for previous, word in itertools.pairwise(command):
        if previous in _NOT_FOR_HOST or word.startswith("-W"):
            continue
        for flag in re.split("[, ]", unwrapped(word)):
            if flag.startswith("-m") and flag not in _NOT_FOR_HOST:
                found.append(flag)
    return tuple(found)


def imprecise_flags(arguments: Iterable[str]) -> list[str]:
    """Return those of the flags that trade precision for speed, out of any wrapper."""
    found = set()
    for argument in arguments:
        for word in argument.split(","):
            flag = unwrapped(word)
            spellings = (flag, flag[1:])  # some may be written with a second dash
            if any(spelling.startswith(known.IMPRECISE_FLAGS) for spelling in spellings):
                found.add(flag)
    return sorted(found)
