"""Finds where HIP code keeps a mask of 64 lanes in 32 bits, as code written for CUDA does.

Clang can warn of each 64-bit value that is cut to 32 bits, and knows the types and which branches
of an #if count. Most such values are harmless sizes, so we ask for all and keep only the masks.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator

FLAGS = ("-Wshorten-64-to-32", "-Wno-error=shorten-64-to-32")

_OWN_CHOICE = (
    r"-W(error=)?(shorten-64-to-32|implicit-int-conversion|conversion|everything)"
    r"|-Wno-shorten-64-to-32"
)
_COLOUR = rb"\x1b\[[0-9;]*[mK]"
_NARROWING = rb"(?m)^(.+?):(\d+):\d+: warning: .*\[-Wshorten-64-to-32\]$"
_INCLUDED_FROM = b"In file included from "
_PART_OF_MESSAGE = rb" |\S.*?: note: |note: "
_END_OF_PASS = rb"(\d+) warnings?( and )?(.*generated(?: when compiling for (\w+))?.*\n?)"
_MASK_FUNCTION = rb"\b__(?:ballot|activemask|match_any|match_all|lanemask_)\w*\s*\("
_USES_ALL_LANES = rb">>|\b__\w+ll\s*\("
"""A shift takes out one group of lanes, and __popcll and its kin take all 64."""


def is_left_to_us(command: list[str]) -> bool:
    """Return whether a compile neither asks for the warning itself nor turns it off."""
    return not any(re.fullmatch(_OWN_CHOICE, argument) for argument in command)


def places(printed: bytes, command: list[str]) -> list[str]:
    """Return path:line for each mask that a compile cut short, on a chip with 64 lanes."""
    found = []
    of_this_pass = []
    for message in _messages(printed):
        text = _plain(message)
        narrowing = re.search(_NARROWING, text)
        if narrowing and _is_of_mask(text[narrowing.end() :], narrowing[1]):
            path = os.path.abspath(os.fsdecode(narrowing[1]))
            of_this_pass.append(f"{path}:{int(narrowing[2])}")
        end = re.fullmatch(_END_OF_PASS, text)
        if end:
            if _has_64_lanes(end[4] or b"", command):
                found += of_this_pass
            of_this_pass = []
    return list(dict.fromkeys(found))


def without_narrowings(printed: bytes) -> bytes:
    """Return what the compiler would have printed without our flags."""
    kept = []
    dropped = 0
    for message in _messages(printed):
        text = _plain(message)
        end = re.fullmatch(_END_OF_PASS, text)
        if re.search(_NARROWING, text):
            dropped += 1
        elif end and dropped:
            kept.append(_recounted(end, dropped))
            dropped = 0
        else:
            kept.append(message)
    return b"".join(kept)


def _recounted(end: re.Match[bytes], dropped: int) -> bytes:
    """Return the line that ends a pass, with fewer warnings."""
    count = int(end[1]) - dropped
    has_errors = bool(end[2])
    if count <= 0:
        return end[3] if has_errors else b""
    noun = b"warning" if count == 1 else b"warnings"
    return b"%d %b%b%b" % (count, noun, end[2] or b"", end[3])


def _plain(text: bytes) -> bytes:
    return re.sub(_COLOUR, b"", text)


def _messages(printed: bytes) -> Iterator[bytes]:
    """Yield each message whole: the includes that lead to it, its source lines and its notes."""
    message = b""
    includes = b""
    for line in printed.splitlines(keepends=True):
        text = _plain(line)
        if text.startswith(_INCLUDED_FROM):
            includes += line
            continue
        if not re.match(_PART_OF_MESSAGE, text):
            yield message
            message = b""
        message += includes + line
        includes = b""
    yield message + includes


def _has_64_lanes(target: bytes, command: list[str]) -> bool:
    if target.startswith((b"gfx8", b"gfx9")):
        return True
    return target.startswith(b"gfx") and "-mwavefrontsize64" in command


def _is_of_mask(details: bytes, path: bytes) -> bool:
    """Return whether the source that a warning quotes is of a mask, or a variable that got one."""
    # Those on a template's instances quote its callers, which are not at fault.
    quoted, *_ = re.split(rb"(?m)^.*: note: in instantiation", details)
    expression = _underlined(quoted)
    if re.search(_USES_ALL_LANES, expression):
        return False
    if re.search(_MASK_FUNCTION, expression):
        return True
    words = set(re.findall(rb"\w+", expression))
    return bool(words & _mask_variables(path))


def _underlined(quoted: bytes) -> bytes:
    """Return the expression that a message marks with its caret, and what its macros stand for."""
    parts = []
    for source, marks in itertools.pairwise(quoted.splitlines()):
        marked = re.fullmatch(rb"[ |~]*?(~*\^~*)[ ~]*", marks)
        if marked:
            parts.append(source[marked.start(1) : marked.end(1)])
    return b" ".join(parts)


def _mask_variables(path: bytes) -> set[bytes]:
    """Return the names to which a file assigns a mask."""
    try:
        with open(path, "rb") as file:
            text = file.read()
    except OSError:
        return set()
    names = set()
    for call in re.finditer(_MASK_FUNCTION, text):
        start_of_statement = text.rfind(b";", 0, call.start()) + 1
        assigned = re.search(rb"(\w+)\s*=[\s~(]*$", text[start_of_statement : call.start()])
        if assigned:
            names.add(assigned[1])
    return names
