"""Finds a vendor's libraries in a toolkit's folder, installed or fetched."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from archmatrix.model.toolchain_spec import Library

# The last of each is for NVIDIA's HPC SDK, which keeps the maths libraries beside the toolkit.
_INCLUDE_DIRS = ("include", "targets/*/include", "../../math_libs/*/include")
_LIBRARY_DIRS = ("lib64", "lib", "lib/*-linux-gnu", "targets/*/lib", "../../math_libs/*/lib64")
_STUB_DIRS = tuple(f"{folder}/stubs" for folder in _LIBRARY_DIRS)


class FoundLibrary(NamedTuple):
    header: str | None
    include_dir: str | None
    link: dict[str, str]
    """The file for each name that it is linked by."""
    programs: list[str]

    @property
    def files(self) -> list[str]:
        return [*filter(None, [self.header]), *self.link.values(), *self.programs]


class Lacking(Exception):
    """A toolkit lacks the library that the message names."""


def find_all(
    libraries: Mapping[str, Library], root: str, tried: list[str]
) -> dict[str, FoundLibrary]:
    """Return where the toolkit has each library, and add the paths that were looked at to `tried`. Raises Lacking."""

    def first(folders: Sequence[str], name: str) -> str | None:
        for pattern in folders:
            for folder in sorted(glob.glob(pattern, root_dir=root)):
                tried.append(path := os.path.normpath(os.path.join(root, folder, name)))
                if os.path.isfile(path):
                    return path
        return None

    found = {}
    for name, library in libraries.items():
        headers = {header: first(_INCLUDE_DIRS, header) for header in library.headers[:1]}
        links = {
            word: first((*_LIBRARY_DIRS, *_STUB_DIRS), f"lib{word}.so") for word in library.link
        }
        programs = {program: first(["."], program) for program in library.programs}
        required = headers | {f"lib{word}.so": links[word] for word in library.link[:1]} | programs
        if missing := [what for what, path in required.items() if not path]:
            raise Lacking(f"it lacks the library {name} (there is no {missing[0]})")
        header = next(iter(headers.values()), None)
        found[name] = FoundLibrary(
            header=header,
            include_dir=header and header.removesuffix(f"/{library.headers[0]}"),
            link={word: path for word, path in links.items() if path},
            programs=list(filter(None, programs.values())),
        )
    return found
