"""A configure preset's variables and environment, as CMake resolves them.

We don't configure with `--preset`, since the matrix appends to some of its values and overrides others.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import NamedTuple

from archmatrix.model.data import EMPTY
from archmatrix.model.errors import UsageError, nearest
from archmatrix.system import files, process
from archmatrix.toolchain import build_tools

_NAMES = ("CMakePresets.json", "CMakeUserPresets.json")
_HEIR = "archmatrix-heir"
_START = r'  [^\s:="]+(?::\w+)?="'
_ENTRY = re.compile(rf'^  ([^\s:="]+)(?::\w+)?="(.*?)"$(?=\n{_START}|\s*\Z)', re.M | re.S)


class Preset(NamedTuple):
    variables: Mapping[str, str] = EMPTY
    env: Mapping[str, str] = EMPTY
    files: tuple[str, ...] = ()


def read(source: Path, name: str) -> Preset:
    if not name:
        return Preset()
    result = _show(source, name)
    if result.code != 0 and re.search(r"use (hidden|disabled)", result.output):
        result = _show_through_heir(source, name)
    if result.code != 0:
        if re.search(r"No such (configure )?preset", result.output):
            listed = re.findall(r'^  "(.+?)"', result.output, re.M)
            raise UsageError(f"{source} has no configure preset '{name}'", nearest(name, listed))
        said = " ".join(result.output.split()).removeprefix("CMake Error: ")
        raise UsageError(
            f"the presets in {source} cannot be read: {said}",
            "Check them with `cmake --list-presets`.",
        )
    listing, _, environment = result.stdout.partition("Preset environment variables:")
    variables = dict(_ENTRY.findall(listing))
    variables.pop("CMAKE_INSTALL_PREFIX", None)  # the artifact is the prefix
    if variables.get("CMAKE_TOOLCHAIN_FILE"):
        variables["CMAKE_TOOLCHAIN_FILE"] = str(source / variables["CMAKE_TOOLCHAIN_FILE"])
    return Preset(variables, dict(_ENTRY.findall(environment)), _files(source))


def _show(source: Path, name: str) -> process.Result:
    """Have CMake print the preset, and configure nothing."""
    return process.run(
        [build_tools.cmake(), "-S", source, f"--preset={name}", "-N", "--log-level=VERBOSE"],
        cwd=source,
    )


def _show_through_heir(source: Path, name: str) -> process.Result:
    """Print a preset that is hidden or has a false condition, which CMake resolves only as another's parent."""
    with tempfile.TemporaryDirectory() as scratch:
        stand_in = Path(os.path.realpath(scratch), source.name)
        included = [str(source / each) for each in _NAMES if (source / each).is_file()]
        heir = {"name": _HEIR, "inherits": name, "condition": True}
        files.write(
            stand_in / _NAMES[0],
            json.dumps({"version": 4, "include": included, "configurePresets": [heir]}),
        )
        result = _show(stand_in, _HEIR)
    return result._replace(
        stdout=result.stdout.replace(str(stand_in.parent), str(source.parent)).replace(_HEIR, name)
    )


def _files(source: Path) -> tuple[str, ...]:
    """Return the files that the presets are read from, since a change to one configures again."""
    found = [source / name for name in _NAMES]
    for file in filter(Path.is_file, found):  # grows as includes are found
        values = {
            **os.environ,
            "sourceDir": source,
            "sourceParentDir": source.parent,
            "fileDir": file.parent,
        }
        for text in json.loads(file.read_bytes()).get("include", ()):
            path = (
                file.parent / Template(text.replace("$penv{", "${")).safe_substitute(values)
            ).resolve()
            found += [] if path in found else [path]
    return tuple(map(str, found))
