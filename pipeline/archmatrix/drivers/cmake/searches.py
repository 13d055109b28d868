"""Where CMake's find_ commands looked, from its configure log.

A new file at such a place changes their answer.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from archmatrix.drivers.cmake.launcher.lookups import first_missing
from archmatrix.system import files, signatures

LOG = "CMakeFiles/CMakeConfigureLog.yaml"

_EVENT = re.compile(r'^    kind: "find(?:_package)?-v1"\n(?:    .*\n)*', re.M)
_LONG_AND_OF_NO_USE = re.compile(r"^    (?:search_context|settings):\n(?:     .*\n)*", re.M)
_ABOUT_THE_COMPILER = re.compile(
    r"/Modules/(?:CMakeDetermine|CMakeFindBinUtils|CMakeNinjaFindMake|Platform/)"
)
_BELOW_A_PREFIX = (
    "",
    "cmake",
    "lib",
    "lib/cmake",
    "lib64/cmake",
    "lib/{machine}-linux-gnu/cmake",
    "share",
    "share/cmake",
)


def inputs(tree: Path) -> set[str]:
    """Return an input for each place that was tried, and for each file that was found."""
    found: set[str] = set()
    for text in _EVENT.findall(files.read_text(tree / LOG)):
        if _ABOUT_THE_COMPILER.search(text):
            continue
        event = yaml.load(_LONG_AND_OF_NO_USE.sub("", text), yaml.CSafeLoader)
        if event["kind"] == "find_package-v1":
            found.update(_package_search_inputs(event))
        else:
            found.update(_file_search_inputs(event))
    return found


def presence(path: str) -> str:
    """Return the input that changes when a path comes or goes."""
    path = os.path.normpath(path)
    return first_missing(path) or signatures.existence(path)


def _file_search_inputs(event: dict[str, Any]) -> Iterator[str]:
    """Yield the inputs of a find_file, find_path, find_library or find_program."""
    mode = event["mode"]
    names = event.get("names") or []
    for place in event.get("searched_directories") or []:
        if mode == "library":
            for file_name in _library_file_names(names):
                yield presence(os.path.join(place, file_name))
        else:
            yield presence(place)  # the log then has the whole path

    found = event.get("found")
    if found and mode == "path":
        for name in names:
            yield presence(os.path.join(found, name))
    elif found:
        yield presence(found)

    if mode == "program":
        yield from (signatures.program(name) for name in names if "/" not in name)


def _library_file_names(names: list[str]) -> Iterator[str]:
    for name in names:
        if re.search(r"\.(a|so)\b", name):
            yield name
        else:
            yield f"lib{name}.so"
            yield f"lib{name}.a"


def _package_search_inputs(event: dict[str, Any]) -> Iterator[str]:
    package = event["name"]
    prefixes = set()
    for candidate in event.get("candidates") or []:
        if candidate["mode"] not in ("config", "module"):
            continue
        path = candidate["path"]
        yield presence(path)
        if not path.endswith(f"/Find{package}.cmake"):
            prefixes.add(os.path.dirname(path))

    # A folder such as lib/cmake/Name-1.2 is tried only once it exists.
    pattern = _any_case_glob(package) + "*"
    machine = os.uname().machine
    for prefix in prefixes:
        for below in _BELOW_A_PREFIX:
            folder = os.path.normpath(os.path.join(prefix, below.format(machine=machine)))
            yield first_missing(folder) or signatures.listing(f"{glob.escape(folder)}/{pattern}")


def _any_case_glob(name: str) -> str:
    pattern = ""
    for character in name:
        if character.isalpha():
            pattern += f"[{character.lower()}{character.upper()}]"
        else:
            pattern += character
    return pattern
