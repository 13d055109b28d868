"""Notes what a function's run depends on: the modules and files that it reads, and its environment variables."""

from __future__ import annotations

import glob
import importlib.machinery
import os
import sys
from types import CodeType
from typing import Any

from archmatrix.engine.drivers.triton.child.protocol import Result
from archmatrix.system import cache, files, signatures


class Inputs:
    """Watches from its making until the process ends."""

    def __init__(self, checkout: str) -> None:
        self._checkout = checkout
        self._others = [each for each in (sys.prefix, cache.root(), files.PACKAGE) if not files.within(checkout, each)]
        self._read: dict[str, str] = {}
        self._written: set[str] = set()
        self._variables: set[str] = set()
        sys.addaudithook(self._on_event)
        self._watch_variables()
        self._ignore_bytecode()

    def is_projects(self, path: str) -> bool:
        own = files.within(path, self._checkout) and not files.within(path, *self._others)
        return own and "/site-packages/" not in path and "/build/_" not in path

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = os.path.abspath(arguments[0])
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path)
            elif self.is_projects(path) and path not in self._read and not os.path.isdir(path):
                self._read[path] = signatures.signature(path)

    def _watch_variables(self) -> None:
        look_up = type(os.environ).__getitem__

        def noting(environ: Any, name: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                frame = frame.f_back
            if isinstance(name, str) and (name.startswith("TRITON_") or self.is_projects(frame.f_code.co_filename)):
                self._variables.add(name)
            return look_up(environ, name)

        type(os.environ).__getitem__ = noting  # type: ignore[method-assign]

    def _ignore_bytecode(self) -> None:
        """Compile the project's modules from their sources. Python's cache misses an edit within the same second."""
        loader_class = importlib.machinery.SourceFileLoader
        usual = loader_class.get_code

        def get_code(loader: Any, name: str) -> CodeType | None:
            if self.is_projects(loader.path):
                return compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)
            return usual(loader, name)

        loader_class.get_code = get_code  # type: ignore[method-assign, assignment]

    def add_to(self, result: Result) -> None:
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        imported = signatures.take(path for path in modules if isinstance(path, str) and os.path.isabs(path))
        result["read"] = {path: sign for path, sign in (imported | self._read).items() if path not in self._written}
        # A new module can hide one that was imported from further along the path.
        searched = (glob.escape(folder) for folder in sys.path if self.is_projects(folder))
        result["read"] |= signatures.take(signatures.listing(f"{folder}/*.py") for folder in searched)
        result["variables"] = sorted({"PYTHONPATH", *self._variables})
