"""Finds the libraries' headers with which a source begins."""

from __future__ import annotations

import os

from archmatrix.drivers.cmake.launcher.include_search import Search
from archmatrix.system import includes


def of(source: str, search: Search) -> list[str]:
    """Return the names of the headers that the compiler reads before any of the project's code.

    Including them ahead of the source changes nothing, as each guards against a second reading.
    """
    names = []
    opened = [os.path.abspath(source)]
    for path in opened:  # grows where one of the project's own headers comes next
        for reference in includes.leading(includes.read(path)):
            matches = search.matches(reference, os.path.dirname(path))
            if matches and _is_guarded_library_header(matches[0], reference.name, search):
                names.append(reference.name)
                continue
            if len(matches) == 1 and matches[0] not in opened:
                opened.append(matches[0])
            break
    return names


def _is_guarded_library_header(path: str, name: str, search: Search) -> bool:
    if not any(path == f"{folder}/{name}" for folder in search.system_folders):
        return False
    return includes.is_guarded(includes.read(path))
