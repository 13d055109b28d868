"""Finds a vendor's libraries in a toolkit's folder, installed or fetched."""

from __future__ import annotations

import dataclasses
import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.toolchain_spec import Library
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, signatures, usage
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports

# The last of each is for NVIDIA's HPC SDK, which keeps the maths libraries beside the toolkit.
_INCLUDE_DIRS = ("include", "targets/*/include", "../../math_libs/*/include")
_LIBRARY_DIRS = ("lib64", "lib", "lib/*-linux-gnu", "targets/*/lib", "../../math_libs/*/lib64")
_STUB_DIRS = tuple(f"{folder}/stubs" for folder in _LIBRARY_DIRS)


@dataclass(frozen=True, kw_only=True)
class FoundLibrary:
    header: str | None
    include_dir: str | None
    link: dict[str, str]
    """The file for each name that it is linked by."""
    programs: list[str]

    @property
    def files(self) -> list[str]:
        headers = [self.header] if self.header else []
        return [*headers, *self.link.values(), *self.programs]


class Lacking(Exception):
    """A toolkit lacks the library that the message names."""


def find_all(
    libraries: Mapping[str, Library], root: str, tried: list[str]
) -> dict[str, FoundLibrary]:
    """Return where the toolkit has each library, or raise Lacking.

    The paths that were looked at are added to `tried`.
    """
    return {name: _find(name, library, root, tried) for name, library in libraries.items()}


def with_stubs_for(compiler: str, found: Mapping[str, FoundLibrary]) -> dict[str, FoundLibrary]:
    """Return the libraries with link stubs for a cross compiler's machine.

    A vendor's library exports the same names on each, so the stubs are made from those found here.
    """
    changed = {}
    for name, library in found.items():
        stubs = {word: _stub_of(Path(path), compiler) for word, path in library.link.items()}
        changed[name] = dataclasses.replace(library, link=stubs)
    return changed


def _stub_of(original: Path, compiler: str) -> str:
    key = files.digest(signatures.take([original, compiler]))
    folder = cache.toolkits() / f"cross-{original.stem}-{key[:12]}"
    stub = folder / "stubs" / original.name
    usage.hold(folder)
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not (folder / FETCHED_MARKER).exists():
            soname = exports.soname(original)
            exports.write_stub(stub, soname, list(exports.read(original)), compiler)
            files.write(folder / FETCHED_MARKER, files.to_json({"parts": []}))
    return str(stub)


def _find(name: str, library: Library, root: str, tried: list[str]) -> FoundLibrary:
    """Find a library. It must have its first header, its first link, and all its programs."""
    missing = []

    def look_for(file: str, folders: Sequence[str], *, required: bool = True) -> str | None:
        path = _first_file(root, folders, file, tried)
        if required and not path:
            missing.append(file)
        return path

    header = look_for(library.headers[0], _INCLUDE_DIRS) if library.headers else None
    include_dir = header.removesuffix(f"/{library.headers[0]}") if header else None
    links = {}
    for word in library.link:
        is_first = word == library.link[0]
        path = look_for(f"lib{word}.so", (*_LIBRARY_DIRS, *_STUB_DIRS), required=is_first)
        if path:
            links[word] = path
    programs = []
    for program in dict.fromkeys(library.programs):
        path = look_for(program, ["."])
        if path:
            programs.append(path)
    if missing:
        raise Lacking(f"it lacks the library {name} (there is no {missing[0]})")
    return FoundLibrary(header=header, include_dir=include_dir, link=links, programs=programs)


def _first_file(root: str, patterns: Sequence[str], name: str, tried: list[str]) -> str | None:
    """Return the first file of this name in the folders of `root` that match the patterns."""
    for pattern in patterns:
        for folder in sorted(glob.glob(pattern, root_dir=root)):
            path = os.path.normpath(os.path.join(root, folder, name))
            tried.append(path)
            if os.path.isfile(path):
                return path
    return None
