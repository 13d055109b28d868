"""Compilers' and CMake's errors and warnings, picked out of a log."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from archmatrix.system import console, files

_MOST_LINES = 40
# The place is written as file:line:column, or as file(line).
_ERROR = re.compile(
    r"^(.+?)(?::(\d+)(?::(\d+))?|\((\d+)\)): (?:fatal |catastrophic )?error[^:\n]*: (.+)", re.M
)
_WARNING = re.compile(r"^(\S.*?(?i:\bwarning)(?: #[\w-]+)?\s*:.*)\n?((?:[ \t].*\n?)*)", re.M)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_REPORTED_ELSEWHERE = re.compile(r"executable stack|compiling without the cache")
WARNINGS_IN_FULL = 3


def excerpt(output: str) -> str:
    """Return the part of a failed step's output that says why, indented."""
    # Ninja follows each FAILED line with the command, which is long and rarely the point.
    text = "".join(
        re.findall(r"^FAILED: .*\n.*\n((?:(?!\[\d+/\d+\] |ninja: |FAILED: ).*\n)*)", output, re.M)
    )
    if not text and "CMake Error" in output:
        text = output[output.index("CMake Error") :]
    if not text:
        return _indented(output.splitlines()[-_MOST_LINES:])
    lines = text.splitlines()
    first = next(
        (index for index, line in enumerate(lines) if re.search(r"(?i)\berror\b", line)), 0
    )
    shown = lines[max(first - 8, 0) :][:_MOST_LINES]
    # Where CMake's trial of a compiler fails, pages of the compiler's commands come before its error.
    unwrapped = re.sub(r"(?<=\S)\n  (?=\S)", " ", text)
    if (
        "CMake Error" in text
        and (cause := _ERROR.search(unwrapped))
        and cause[5] not in "\n".join(shown)
    ):
        shown = [*shown[:8], "...", *unwrapped[cause.start() :].splitlines()[:12]]
    return _indented(shown)


def warnings_in(outputs: Iterable[str]) -> list[str]:
    """Return each distinct warning of compilers and linkers: the first few with the lines that they quote."""
    found: dict[str, str] = {}
    for output in outputs:
        for first, quoted in _WARNING.findall(_COLOUR.sub("", output)):
            if not _REPORTED_ELSEWHERE.search(first):
                # A compiler for GPUs warns once in each pass, and a header's warning comes once for each source.
                found.setdefault(first, f"{first}\n{quoted}".rstrip()[:2000])
    return [
        text if index < WARNINGS_IN_FULL else first[:500]
        for index, (first, text) in enumerate(found.items())
    ]


def cmake_warnings(output: str) -> str:
    """Return CMake's warnings and what it says it did not find, indented."""
    warnings = re.findall(
        r"^CMake Warning(?! \(dev\)).*\n(?:(?:  .*)?\n)*|^.*(?i:not found|not be found|not find).*\n",
        output,
        re.M,
    )
    return _indented("".join(warnings).splitlines()[: 2 * _MOST_LINES])


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line[:500]}" for line in lines if line.strip())


def show_on_github(title: str, log: Path, root: Path) -> None:
    """Print the log as a folded group, and each error as an annotation."""
    if not console.on_github() or not (text := files.read_text(log)):
        return
    with console.folded(f"Log of {title}"):
        console.say(text.replace("\n::", "\n: :").rstrip())
    workspace = os.environ.get("GITHUB_WORKSPACE", root)
    for file, line, column, bracketed_line, message in dict.fromkeys(_ERROR.findall(text)):
        place = {
            "file": os.path.relpath(root / file, workspace),
            "line": line or bracketed_line,
            "col": column,
        }
        console.annotate(message, **place, title=title)
