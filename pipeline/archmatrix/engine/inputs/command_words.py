"""Splits a shell line into commands, and tells what part a word plays in one."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence

_SEPARATORS = ("&&", "||", ";", "|", "(", ")")
_OUTPUT_REDIRECTIONS = (">", ">>", ">&", "&>")

_OUTPUT_OPTION = re.compile(
    r"-o|-MF|-MT|(?i:(--?|-D(\w+_)?)(out|output|dest)([-_]?(file|dir|path))?(:\w+)?)"
)
_WRITING_THE_LAST = re.compile(r"cp|mv|ln|install|rsync|rename|copy\w*|create_\w*link")
_READING_NOTHING = re.compile(
    r":|echo\w*|printf|touch\w*|mkdir|make_directory|rm|remove\w*|tee|true|cmake_echo_color"
)


def split_shell_line(line: str) -> Iterator[list[str]]:
    """Yield the words of each command in a line, without the files that its output is sent to."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:  # an unbalanced quote, which the shell will report
        return
    words: list[str] = []
    for previous, token in itertools.pairwise(["", *tokens, ";"]):
        if token in _SEPARATORS:
            if words:
                yield words
            words = []
        elif token.strip("<>&") and previous not in _OUTPUT_REDIRECTIONS:
            words.append(token)


def program_and_arguments(words: Sequence[str]) -> tuple[str, list[str]]:
    """Split a command. The program of `cmake -E copy` is `copy`."""
    program, *arguments = words
    if os.path.basename(program) == "cmake" and len(arguments) > 1 and arguments[0] == "-E":
        return arguments[1], arguments[2:]
    return program, arguments


def reads_nothing(program: str) -> bool:
    return bool(_READING_NOTHING.fullmatch(os.path.basename(program)))


def writes_last_argument(program: str) -> bool:
    return bool(_WRITING_THE_LAST.fullmatch(os.path.basename(program)))


def names_output(previous: str, word: str) -> bool:
    """Return whether a word is an option such as `-o` or `--output=FILE`, or the value of one."""
    option = word.partition("=")[0]
    return bool(_OUTPUT_OPTION.fullmatch(previous) or _OUTPUT_OPTION.fullmatch(option))


def include_dirs(previous: str, word: str) -> list[str]:
    """Return the folders that a word adds to the search for headers."""
    if previous in ("-I", "-isystem"):
        word = f"-I{word}"
    return re.findall(r"(?:^|,)-I([^,]+)", word)
