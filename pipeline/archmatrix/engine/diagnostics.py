"""Compilers' and CMake's errors and warnings, picked out of a log."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from archmatrix.system import console, files

WARNINGS_IN_FULL = 3

_MOST_LINES = 40
# The place is written as file:line:column, or as file(line).
_ERROR = re.compile(
    r"^(.+?)(?::(\d+)(?::(\d+))?|\((\d+)\)): "
    r"(?:fatal |catastrophic )?error[^:\n]*: (?P<message>.+)",
    re.M,
)
_WARNING = re.compile(r"^(\S.*?(?i:\bwarning)(?: #[\w-]+)?\s*:.*)\n?((?:[ \t].*\n?)*)", re.M)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_REPORTED_ELSEWHERE = re.compile(r"executable stack|compiling without the cache")
# Ninja follows each FAILED line with the command, which is long and rarely the point.
_OUTPUT_OF_FAILED_STEP = re.compile(
    r"^FAILED: .*\n.*\n((?:(?!\[\d+/\d+\] |ninja: |FAILED: ).*\n)*)", re.M
)
_CMAKE_WARNING = re.compile(
    r"^CMake Warning(?! \(dev\)).*\n(?:(?:  .*)?\n)*"
    r"|^.*(?i:not found|not be found|not find).*\n",
    re.M,
)


def excerpt(output: str) -> str:
    """Return the part of a failed step's output that says why, indented."""
    text = "".join(_OUTPUT_OF_FAILED_STEP.findall(output))
    if not text and "CMake Error" in output:
        text = output[output.index("CMake Error") :]
    if not text:
        return _indented(output.splitlines()[-_MOST_LINES:])
    shown = _around_first_error(text.splitlines())
    if "CMake Error" in text:
        shown = _with_compilers_error(shown, text)
    return _indented(shown)


def _around_first_error(lines: list[str]) -> list[str]:
    start = 0
    for index, line in enumerate(lines):
        if re.search(r"(?i)\berror\b", line):
            start = max(index - 8, 0)
            break
    return lines[start : start + _MOST_LINES]


def _with_compilers_error(shown: list[str], text: str) -> list[str]:
    """Return the lines to show of a CMake error, with the compiler's error that it quotes.

    Where CMake's trial of a compiler fails, pages of the compiler's commands come before that.
    """
    unwrapped = re.sub(r"(?<=\S)\n  (?=\S)", " ", text)
    error = _ERROR.search(unwrapped)
    if not error or error["message"] in "\n".join(shown):
        return shown
    from_error = unwrapped[error.start() :].splitlines()
    return [*shown[:8], "...", *from_error[:12]]


def warnings_in(outputs: Iterable[str]) -> list[str]:
    """Return each distinct warning of compilers and linkers, the first few with what they quote."""
    # A compiler for GPUs warns once in each pass, and a header's warning comes for each source.
    by_headline: dict[str, str] = {}
    for output in outputs:
        plain = _COLOUR.sub("", output)
        for headline, quoted in _WARNING.findall(plain):
            if not _REPORTED_ELSEWHERE.search(headline):
                by_headline.setdefault(headline, f"{headline}\n{quoted}".rstrip())
    warnings: list[str] = []
    for headline, whole in by_headline.items():
        if len(warnings) < WARNINGS_IN_FULL:
            warnings.append(whole[:2000])
        else:
            warnings.append(headline[:500])
    return warnings


def cmake_warnings(output: str) -> str:
    """Return CMake's warnings and what it says it did not find, indented."""
    lines = "".join(_CMAKE_WARNING.findall(output)).splitlines()
    return _indented(lines[: 2 * _MOST_LINES])


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line[:500]}" for line in lines if line.strip())


def show_on_github(title: str, log: Path, root: Path) -> None:
    """Print the log as a folded group, and each error as an annotation."""
    if not console.on_github():
        return
    text = files.read_text(log)
    if not text:
        return
    with console.folded(f"Log of {title}"):
        console.say(text.replace("\n::", "\n: :").rstrip())
    workspace = os.environ.get("GITHUB_WORKSPACE", root)
    errors = dict.fromkeys(_ERROR.findall(text))
    for file, line, column, bracketed_line, message in errors:
        path = os.path.relpath(root / file, workspace)
        console.annotate(message, file=path, line=line or bracketed_line, col=column, title=title)
