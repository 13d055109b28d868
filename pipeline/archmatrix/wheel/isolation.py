"""Keeps the checkout out of reach of a wheel under test.

pytest puts the tests' folders on the path, and often the checkout's top with them. From there,
only the tests' own code can be imported, and only by tests.

`test-wheel` copies this file into the wheel's environment. A .pth file calls `install`, so this
holds in the processes that tests start.
"""

from __future__ import annotations

import importlib.machinery as machinery
import os
import sys
import sysconfig
from collections.abc import Sequence
from types import FrameType, ModuleType

_INSTALLED = sysconfig.get_path("platlib")


def install(checkout: str, tests: Sequence[str], packages: Sequence[str]) -> None:
    """Hide `checkout`, apart from the folders of its `tests`.

    `packages` are the paths of the wheel's own code.
    """

    def finder_for(entry: str) -> _Finder:
        folder = os.path.realpath(entry)
        is_in_checkout = os.path.isdir(folder) and _within(folder, [checkout])
        if not is_in_checkout or _within(folder, [sys.prefix, sys.base_prefix]):
            raise ImportError("the usual finder takes this folder")
        return _Finder(entry, tests, packages)

    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.clear()


class _Finder(machinery.FileFinder):
    def __init__(self, folder: str, tests: Sequence[str], packages: Sequence[str]) -> None:
        super().__init__(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        )
        self._tests = tests
        self._packages = packages

    def find_spec(
        self, fullname: str, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        if not spec or self._is_asked_by_the_wheel():
            return None
        if "." not in fullname and machinery.PathFinder.find_spec(fullname, [_INSTALLED]):
            return None
        return spec if self._is_for_tests(spec) else None

    def _is_for_tests(self, spec: machinery.ModuleSpec) -> bool:
        if spec.submodule_search_locations:
            place = os.path.realpath(spec.submodule_search_locations[0])
        else:
            place = os.path.realpath(spec.origin or "")
        holds_tests = any(_within(folder, [place]) for folder in self._tests)
        return _within(place, self._tests) or holds_tests or place.endswith("/conftest.py")

    def _is_asked_by_the_wheel(self) -> bool:
        frame: FrameType | None = sys._getframe(2)
        while frame and _only_passes_imports_on(frame.f_code.co_filename):
            frame = frame.f_back
        return bool(frame and _within(frame.f_code.co_filename, self._packages))


def _only_passes_imports_on(file: str) -> bool:
    return "importlib" in file or file.endswith("/_pytest/assertion/rewrite.py")


def _within(path: str, folders: Sequence[str]) -> bool:
    prefixes = tuple(folder.rstrip("/") + "/" for folder in folders)
    return f"{path}/".startswith(prefixes)
