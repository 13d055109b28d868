"""Completes our libraries, so that each exports all that the vendor's does.

A function that our C++ does not define has no effect here, is another one under a second name,
or makes the test "not simulated".
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import elf

_SUFFIXES = re.compile(r"(_v\d)?(_pt[sd][sz]|_spt)?$")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """For the functions of one API. They go by their names without a version or a stream's mark."""

    without_effect: str
    """A pattern."""
    same_as: Mapping[str, str]
    """The first of each pair has the parameters of the second, and maybe more that don't matter."""


@dataclass(frozen=True)
class Completion:
    source: str
    """C++ for the functions that are not served."""
    aliases: dict[str, str]


def complete(wanted: Iterable[str], defined: Collection[str], rules: Rules) -> Completion:
    """Return how to supply the wanted functions, given those that are defined."""
    by_stem = {_stem(name): name for name in sorted(defined, reverse=True)}
    lines = []
    aliases = {}
    unserved = []
    for name in sorted(set(wanted) - set(defined)):
        stem = _stem(name)
        served_as = rules.same_as.get(stem, stem.removesuffix("Async"))
        if served_as in by_stem:
            aliases[name] = by_stem[served_as]
        elif re.fullmatch(rules.without_effect, stem):
            lines.append(f'extern "C" int {name}() {{ return 0; }}')
        else:
            unserved.append(name)
    source = giving_up({name: f"the call {_stem(name)}" for name in unserved})
    return Completion(source + "\n".join(lines), aliases)


def giving_up(reasons: dict[str, str]) -> str:
    """Return C++ for functions that each make the test "not simulated", for the reason given."""
    lines = ['extern "C" int simGiveUp(const char*);']
    for name, reason in reasons.items():
        lines.append(f'extern "C" int {name}() {{ return simGiveUp("{reason}"); }}')
    return "\n".join([*lines, ""])


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", name, count=1)


def symbols(path: Path, table: str, *, is_defined: bool) -> list[str]:
    """Return the global symbols that a binary defines, or those that it needs."""
    names = []
    with elf.opened(path) as binary:
        section = binary.section(table) if binary else None
        for symbol in section.iter_symbols() if section else ():
            is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
            if is_global and (symbol["st_shndx"] != "SHN_UNDEF") == is_defined:
                names.append(symbol.name)
    return names
