"""Where CMake's find_ commands looked, from its configure log. A new file at such a place changes their answer."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from archmatrix.engine.drivers.cmake.launcher.lookups import first_missing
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
        if not _ABOUT_THE_COMPILER.search(text):
            event = yaml.load(_LONG_AND_OF_NO_USE.sub("", text), yaml.CSafeLoader)
            found.update(
                _of_package(event) if event["kind"] == "find_package-v1" else _of_file(event)
            )
    return found


def presence(path: str) -> str:
    """Return the input that changes when a path comes or goes."""
    return first_missing(os.path.normpath(path)) or signatures.existence(os.path.normpath(path))


def _of_file(event: dict[str, Any]) -> Iterator[str]:
    names = event.get("names") or []
    for place in event.get("searched_directories") or []:
        if event["mode"] != "library":  # the log then has the whole path
            yield presence(place)
            continue
        for name in names:
            spellings = (
                [name] if re.search(r"\.(a|so)\b", name) else [f"lib{name}.so", f"lib{name}.a"]
            )
            yield from (presence(os.path.join(place, each)) for each in spellings)
    if found := event.get("found"):
        places = (
            [os.path.join(found, name) for name in names] if event["mode"] == "path" else [found]
        )
        yield from map(presence, places)
    if event["mode"] == "program":
        yield from (signatures.program(name) for name in names if "/" not in name)


def _of_package(event: dict[str, Any]) -> Iterator[str]:
    paths = [
        each["path"]
        for each in event.get("candidates") or []
        if each["mode"] in ("config", "module")
    ]
    yield from map(presence, paths)
    # A folder such as lib/cmake/Name-1.2 is tried only once it exists.
    any_case = "".join(
        f"[{each.lower()}{each.upper()}]" if each.isalpha() else each for each in event["name"]
    )
    for prefix in {
        os.path.dirname(path) for path in paths if not path.endswith(f"/Find{event['name']}.cmake")
    }:
        for below in _BELOW_A_PREFIX:
            folder = os.path.normpath(
                os.path.join(prefix, below.format(machine=os.uname().machine))
            )
            yield first_missing(folder) or signatures.listing(f"{glob.escape(folder)}/{any_case}*")
