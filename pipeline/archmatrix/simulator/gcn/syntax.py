"""Takes LLVM's textual IR apart, as far as we need to.

We work on a plain form of it, in which no name is quoted and every type is one word.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

NAME = r"[-\w.$]+"

_QUOTED_OR_NUMBERED = re.compile(r'([%@]?)"([^"]*)"|@(\d+)')
_MARKS = re.compile(r'"[^"]*"|[(){}\[\]<>, ]')
_GLOBAL = re.compile(rf'"[^"]*"|@({NAME})')


def plain(text: str) -> str:
    """Return IR in the plain form, where `ptr addrspace(3)` is `ptr^3`."""
    text = _QUOTED_OR_NUMBERED.sub(_unquoted, text)
    text = re.sub(r"\bptr addrspace\((\d+)\)", r"ptr^\1", text)
    return text.replace(" splat (", " splat(")


def _unquoted(found: re.Match[str]) -> str:
    sign, name, number = found.groups()
    if number:
        return f"@unnamed.{number}"
    if not sign:
        return found[0]
    return sign + re.sub(r"[^\w.$]", lambda letter: f"-{ord(letter[0]):x}", name)


def for_device(text: str) -> str:
    """Return plain IR as LLVM reads it."""
    return re.sub(r"\bptr\^(\d+)", r"ptr addrspace(\1)", text)


def for_host(text: str) -> str:
    """Return plain IR as LLVM reads it for x86-64.

    Pointers to shared and local memory have 32 bits, as do those of the host's address space 271.
    """
    text = re.sub(r"\bptr\^[35]\b", "ptr addrspace(271)", text)
    return re.sub(r"\bptr\^\d+", "ptr", text)


def split(text: str, separator: str = ",") -> list[str]:
    """Split at the commas or the spaces that are outside all brackets and quotes."""
    parts = []
    start = 0
    depth = 0
    for found in _MARKS.finditer(text):
        mark = found[0]
        if mark in "([{<":
            depth += 1
        elif mark in ")]}>":
            depth -= 1
        elif mark == separator and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    parts.append(text[start:].strip())
    return [part for part in parts if part]


def words(text: str) -> list[str]:
    return split(text, " ")


def globals_in(text: str) -> list[str]:
    """Return the names of the functions and variables that a text mentions."""
    return [name for name in _GLOBAL.findall(text) if name]


@dataclass(frozen=True)
class Operand:
    type: str
    value: str
    attributes: str = ""

    @classmethod
    def of(cls, text: str) -> Operand:
        """Read one such as `ptr align 4 %2`. Its value may be no constant expression."""
        first, *attributes, last = words(text)
        return cls(first, last, " ".join(attributes))

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


@dataclass(frozen=True, kw_only=True)
class Signature:
    """What a call, a definition and a declaration have in common."""

    result: str
    name: str
    """With its @, or its % where a pointer is called."""
    arguments: list[str]

    @classmethod
    def of(cls, text: str) -> Signature:
        all_words = words(text)
        place = next(i for i, word in enumerate(all_words) if re.match(rf"[@%]{NAME}\(", word))
        name, _, arguments = all_words[place].partition("(")
        # A call with a varying number of arguments also gives the types of the fixed ones.
        result = next(word for word in reversed(all_words[:place]) if not word.startswith("("))
        return cls(result=result, name=name, arguments=split(arguments[:-1]))
