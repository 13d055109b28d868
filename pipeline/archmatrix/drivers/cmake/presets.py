"""A configure preset's variables and environment, as CMake resolves them.

We don't configure with `--preset`, since the matrix appends to some of its values and overrides
others.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from archmatrix.model.errors import UsageError, nearest
from archmatrix.system import files, process
from archmatrix.toolchain import build_tools

_PROJECT_FILE = "CMakePresets.json"
_USER_FILE = "CMakeUserPresets.json"
_DERIVED_PRESET = "archmatrix-heir"

# CMake prints `  NAME:TYPE="value"`. A value may have several lines, and ends before the next name.
_ENTRY_START = r'  [^\s:="]+(?::\w+)?="'
_ENTRY = re.compile(rf'^  ([^\s:="]+)(?::\w+)?="(.*?)"$(?=\n{_ENTRY_START}|\s*\Z)', re.M | re.S)


@dataclass(frozen=True)
class Preset:
    variables: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    """The files that presets are read from. A change to one configures again."""


def read(source: Path, name: str) -> Preset:
    """Return the preset of this name, or an empty one for no name."""
    if not name:
        return Preset()
    result = _print_preset(source, name)
    if result.code != 0 and re.search(r"use (hidden|disabled)", result.output):
        result = _print_hidden_preset(source, name)
    if result.code != 0:
        raise _error(source, name, result.output)

    variables_text, _, env_text = result.stdout.partition("Preset environment variables:")
    variables = dict(_ENTRY.findall(variables_text))
    variables.pop("CMAKE_INSTALL_PREFIX", None)  # the artifact is the prefix
    if variables.get("CMAKE_TOOLCHAIN_FILE"):
        variables["CMAKE_TOOLCHAIN_FILE"] = str(source / variables["CMAKE_TOOLCHAIN_FILE"])
    env = dict(_ENTRY.findall(env_text))
    return Preset(variables=variables, env=env, files=_preset_files(source))


def _error(source: Path, name: str, output: str) -> UsageError:
    if re.search(r"No such (configure )?preset", output):
        listed = re.findall(r'^  "(.+?)"', output, re.M)
        return UsageError(f"{source} has no configure preset '{name}'", nearest(name, listed))
    reason = " ".join(output.split()).removeprefix("CMake Error: ")
    return UsageError(
        f"the presets in {source} cannot be read: {reason}",
        "Check them with `cmake --list-presets`.",
    )


def _print_preset(source: Path, name: str) -> process.Result:
    """Have CMake print the preset, and configure nothing."""
    return process.run(
        [build_tools.cmake(), "-S", source, f"--preset={name}", "-N", "--log-level=VERBOSE"],
        cwd=source,
    )


def _print_hidden_preset(source: Path, name: str) -> process.Result:
    """Have CMake print a preset that is hidden or has a false condition.

    CMake resolves such a preset only as another's parent, so a stand-in project derives one.
    """
    existing = [str(path) for path in _top_files(source) if path.is_file()]
    derived = {"name": _DERIVED_PRESET, "inherits": name, "condition": True}
    document = {"version": 4, "include": existing, "configurePresets": [derived]}
    with tempfile.TemporaryDirectory() as scratch:
        stand_in = Path(os.path.realpath(scratch), source.name)
        files.write(stand_in / _PROJECT_FILE, json.dumps(document))
        result = _print_preset(stand_in, _DERIVED_PRESET)
    stdout = result.stdout.replace(str(stand_in.parent), str(source.parent))
    stdout = stdout.replace(_DERIVED_PRESET, name)
    return result._replace(stdout=stdout)


def _top_files(source: Path) -> list[Path]:
    return [source / _PROJECT_FILE, source / _USER_FILE]


def _preset_files(source: Path) -> tuple[str, ...]:
    """Return the two files that CMake looks for, and all that they include."""
    found = _top_files(source)
    for file in found:  # grows as includes are found
        if not file.is_file():
            continue
        for path in _included_by(file, source):
            if path not in found:
                found.append(path)
    return tuple(str(path) for path in found)


def _included_by(file: Path, source: Path) -> list[Path]:
    macros = {
        **os.environ,
        "sourceDir": source,
        "sourceParentDir": source.parent,
        "fileDir": file.parent,
    }
    paths = []
    for text in json.loads(file.read_bytes()).get("include", ()):
        template = Template(text.replace("$penv{", "${"))
        path = file.parent / template.safe_substitute(macros)
        paths.append(path.resolve())
    return paths
