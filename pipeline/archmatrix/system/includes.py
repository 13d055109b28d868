"""Finds the files that a C, C++, CUDA, HIP or assembly source names.

Nothing else in archmatrix scans for them. No preprocessor is run and no condition is heeded, so it
finds more than a compiler would read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["include", "asked", "embed", "assembler"]
"""By #include, by __has_include, by #embed, or by the assembler's .incbin or .include."""

_GAP = r"(?:[ \t]|\\\r?\n)*"  # blanks, and line ends that a backslash escapes
_NAME = r"""(?:"(?P<quoted>[^"\n\0]+)"|<(?P<angled>[^>\n\0]+)>)"""
_DIRECTIVE = re.compile(rf"#{_GAP}(?P<word>include|embed)(?:_next)?\b{_GAP}{_NAME}?")
_ASKED = re.compile(rf"(?:has_include|HAS_INCLUDE|has_embed)(?:_next)?\s*\(\s*{_NAME}")
_MACRO = re.compile(rf"#{_GAP}define[ \t]+\w+{_GAP}{_NAME}")
# Within a C string, the quotes are escaped.
_ASSEMBLER = re.compile(
    r"""\.inc(?:bin\b|lude(?=\s+\\?"))\s*(?:\\?"(?P<quoted>[^"\\\n\0]+)\\?")?"""
)
_INCLUDE = re.compile(rf"#{_GAP}include{_GAP}{_NAME}")
_COMMENT = r"//[^\n\\]*\n|/\*(?:[^*]|\*(?!/))*\*/"
_NO_CODE = re.compile(rf"(?:\s|{_COMMENT}|#[ \t]*pragma[ \t]+once\b)*")
_ONCE = re.compile(r"^#[ \t]*pragma[ \t]+once\b", re.M)
_GUARD = re.compile(r"#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1\b")
_STRING = re.compile(r'"([^"\\\n\0]+)"')


# Not a dataclass: the launcher imports this module for every compile, and has to start quickly.
class Reference(NamedTuple):
    """A place where a source names a file."""

    kind: Kind
    name: str
    """Empty where a macro gives it."""
    is_quoted: bool
    position: int


def scan(text: str) -> list[Reference]:
    """Return the files that a source reads or asks about."""
    found = list(_directives(text))
    if "has_" in text or "HAS_INCLUDE" in text:
        found += [_reference("asked", match) for match in _ASKED.finditer(text)]
    found += [_reference("assembler", match) for match in _ASSEMBLER.finditer(text)]
    return found


def in_macros(text: str) -> list[Reference]:
    """Return an include for each macro whose value looks like a header's name."""
    return [_reference("include", match) for match in _MACRO.finditer(text)]


def headers(text: str) -> list[str]:
    """Return the names that a source's #include lines give."""
    return [each.name for each in _directives(text) if each.kind == "include" and each.name]


def leading(text: str) -> list[Reference]:
    """Return the includes that a source begins with, before any code, macro or condition."""
    found = []
    match = _INCLUDE.match(text, _next_code(text, 0))
    while match:
        found.append(_reference("include", match))
        match = _INCLUDE.match(text, _next_code(text, match.end()))
    return found


def is_guarded(text: str) -> bool:
    """Return whether a header has `#pragma once`, or begins with an include guard."""
    return bool(_ONCE.search(text) or _GUARD.match(text, _next_code(text, 0)))


def _next_code(text: str, position: int) -> int:
    skipped = _NO_CODE.match(text, position)
    return skipped.end() if skipped else position


def strings(text: str) -> list[str]:
    """Return a source's string literals, any of which a macro could make the name of a file."""
    return _STRING.findall(text)


def read(path: str) -> str:
    """Return a source's text, decoded so that its names come out as the file system has them."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read()


def _directives(text: str) -> Iterator[Reference]:
    """Yield each #include and #embed that starts its line, or follows a comment's end."""
    for match in _DIRECTIVE.finditer(text):
        line_start = text.rfind("\n", 0, match.start()) + 1
        before = text[line_start : match.start()].strip()
        if before and not before.endswith("*/"):
            continue
        kind: Kind = "include" if match["word"] == "include" else "embed"
        yield _reference(kind, match)


def _reference(kind: Kind, match: re.Match[str]) -> Reference:
    quoted = match["quoted"]
    name = quoted or match.groupdict().get("angled") or ""  # the assembler has no angled form
    return Reference(kind=kind, name=name, is_quoted=bool(quoted), position=match.start())
