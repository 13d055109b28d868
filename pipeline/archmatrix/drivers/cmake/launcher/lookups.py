"""Reads from a command line where a compile or link looks for files.

A depfile lists only what was found, and a new file can hide that.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence

from archmatrix.drivers.cmake.launcher.output import absolute
from archmatrix.system import includes

_NOT_NAMING_INPUTS = ("-o", "-MF", "-MT", "-c", "-D")


def option_values(command: list[str], option: str) -> list[str]:
    """Return what an option is given, whether joined to it, after `=`, or as the next argument."""
    values = []
    for word, following in itertools.pairwise([*command, ""]):
        if word.startswith(option):
            value = word.removeprefix(option) or following
            values.append(value.removeprefix("="))
    return values


def search_path(variable: str) -> list[str]:
    """Return the folders that an environment variable lists."""
    return [folder for folder in os.environ.get(variable, "").split(":") if folder]


def with_inner_options(command: list[str]) -> list[str]:
    """Return a command, followed by the options in its @files and those it passes on, as by -Wa."""
    words = list(command)
    for word in command:
        if word.startswith("@") and os.path.isfile(word[1:]):
            words += [each.strip("\"'") for each in includes.read(word[1:]).split()]
        elif wrapped := re.fullmatch(r"(?:-W[apl],|-Xcompiler=)(.*)", word):
            words += wrapped[1].split(",")
    return words


def first_missing(path: str) -> str | None:
    """Return the highest part of a path that does not exist, or None where the path exists."""
    missing = None
    while not os.path.exists(path):
        missing = path
        path = os.path.dirname(path)
    return missing


def files_named(command: list[str]) -> list[str]:
    """Return the files that a command's options name, such as a plug-in or a version script."""
    found = []
    for previous, word in itertools.pairwise(command):
        # A path in a macro is for the program to open.
        if previous in _NOT_NAMING_INPUTS or word.startswith("-D"):
            continue
        for piece in re.split(r"[=,@]", word):
            if os.path.isfile(piece) and os.access(piece, os.R_OK):
                found.append(absolute(piece))
    return list(dict.fromkeys(found))


def library_places(command: list[str], implicit_folders: Sequence[str]) -> list[str]:
    """Return every path at which a link may look for the libraries that it names with -l."""
    options = with_inner_options(command)
    folders = [*option_values(options, "-L"), *search_path("LIBRARY_PATH"), *implicit_folders]
    file_names = []
    for name in option_values(options, "-l"):
        if name.startswith(":"):
            file_names.append(name.removeprefix(":"))
        else:
            file_names += [f"lib{name}.so", f"lib{name}.a"]
    places = []
    for name in file_names:
        places += [f"{absolute(folder)}/{name}" for folder in folders]
    return places
