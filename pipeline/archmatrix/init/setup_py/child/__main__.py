"""Runs the setup.py of the working folder, and writes down what it gives to `setup`.

The arguments are the stand-in torch's, as JSON, and the file for the answer.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

import setuptools
from setuptools.discovery import ConfigDiscovery

from archmatrix.init.setup_py.child import stand_in_torch

_METADATA = (
    *("name", "version", "description", "long_description", "long_description_content_type"),
    *("author", "author_email", "maintainer", "maintainer_email", "license", "classifiers"),
    *("keywords", "url", "download_url", "project_urls"),
)
_OPTIONS = (
    *("python_requires", "install_requires", "extras_require", "entry_points", "scripts"),
    *("packages", "py_modules", "package_dir", "package_data", "exclude_package_data"),
    "include_package_data",
)
_NOT_METADATA = ("ext_modules", "ext_package", "cmdclass", "options")
_OBSOLETE = ("zip_safe", "setup_requires", "tests_require", "test_suite", "platforms")


def _paths(values: Any) -> list[str]:
    return [os.fspath(value) for value in values or ()]


def _extension(extension: setuptools.Extension, package: str | None) -> dict[str, Any]:
    given: Any = extension.extra_compile_args
    if isinstance(given, dict):
        host_flags = given.get("cxx", given.get("gcc"))
        device_flags = given.get("nvcc")
    else:
        host_flags = device_flags = given
    undefined = [f"-U{name}" for name in extension.undef_macros]
    macros = []
    for name, value in extension.define_macros:
        macros.append(name if value is None else f"{name}={value}")
    return {
        "name": f"{package}.{extension.name}" if package else extension.name,
        "uses_torch": isinstance(extension, stand_in_torch.TorchExtension),
        "sources": _paths(extension.sources),
        "include_dirs": _paths(extension.include_dirs),
        "macros": macros,
        "host_flags": [*undefined, *_paths(host_flags)],
        "device_flags": [*undefined, *_paths(device_flags)],
        "link": [
            *_paths(extension.extra_objects),
            *(f"-L{os.path.abspath(folder)}" for folder in extension.library_dirs),
            *(f"-l{name}" for name in extension.libraries),
            *_paths(extension.extra_link_args),
        ],
        "is_limited_api": bool(extension.py_limited_api),
    }


def _entry_points(distribution: setuptools.Distribution) -> list[tuple[str, str, str]]:
    """Return the group, name and target of each entry point, in whichever form they were given."""
    given = getattr(distribution, "entry_points", None) or ""
    text = given if isinstance(given, str) else ""
    if isinstance(given, dict):
        for group, entries in given.items():
            lines = entries if isinstance(entries, str) else "\n".join(entries)
            text += f"[{group}]\n{lines}\n"
    Path(".entry-points").mkdir(exist_ok=True)
    Path(".entry-points/entry_points.txt").write_text(text)
    found = PathDistribution(Path(".entry-points")).entry_points
    return [(each.group, each.name, each.value) for each in found]


def _record(arguments: dict[str, Any]) -> dict[str, Any]:
    known = {key: value for key, value in arguments.items() if key in (*_METADATA, *_OPTIONS)}
    extensions = arguments.get("ext_modules") or []
    distribution = setuptools.Distribution({**known, "ext_modules": extensions})
    distribution.parse_config_files(ignore_option_errors=True)
    ConfigDiscovery(distribution)()  # finds the packages, where none are named
    metadata = {key: getattr(distribution.metadata, key, None) for key in _METADATA}
    metadata |= {key: getattr(distribution, key, None) for key in _OPTIONS}

    metadata["entry_points"] = _entry_points(distribution)

    others = arguments.keys() - {*known, *_NOT_METADATA, *_OBSOLETE}
    for name, command in (arguments.get("cmdclass") or {}).items():
        if command.__module__ == "__main__":
            others.add(f"its own {name} command")
    return {
        "extensions": [_extension(each, arguments.get("ext_package")) for each in extensions],
        "metadata": {key: value for key, value in metadata.items() if value},
        "not_carried": sorted(others),
        "unknown_names": sorted(set(stand_in_torch.unknown_names)),
        "removed_flags": stand_in_torch.removed_flags(),
    }


def main() -> None:
    torch, answer = sys.argv[1:]
    stand_in_torch.install(**json.loads(torch))

    def setup(**arguments: Any) -> None:
        Path(answer).write_text(json.dumps(_record(arguments), default=str))
        sys.stdout.flush()
        os._exit(0)  # what follows would expect a finished build

    import distutils.core  # setuptools has supplied it

    setuptools.setup = distutils.core.setup = setup  # type: ignore[assignment]
    sys.argv = ["setup.py", "bdist_wheel"]
    sys.path.insert(0, os.getcwd())
    runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
    sys.exit("it never calls setup()")


main()
