"""Notes what a function's run depends on: the modules, files and variables that it reads or looks for."""

from __future__ import annotations

import glob
import importlib.machinery
import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any

from archmatrix.engine.drivers.triton.child.protocol import Result
from archmatrix.system import cache, files, signatures

# Triton's compilers are C++, whose reading of variables can't be watched.
_OF_TRITON = ("TRITON_*", "MLIR_*", "LLVM_*", "NVPTX_*", "AMDGCN_*", "PTXAS_*", "DISABLE_*")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Inputs:
    """Watches from its making until the process ends."""

    def __init__(self, checkout: str) -> None:
        self._checkout = checkout
        self._others = [
            each
            for each in (sys.prefix, cache.root(), files.PACKAGE)
            if not files.within(checkout, each)
        ]
        self._read: dict[str, str] = {}
        self._written: set[str] = set()
        self._variables: set[str] = set()
        self._is_busy = False
        sys.addaudithook(self._on_event)
        sys.meta_path.insert(0, self)
        for name in ("stat", "lstat", "access"):  # these raise no event
            setattr(os, name, self._noting_path(getattr(os, name)))
        self._watch_variables()
        self._ignore_bytecode()

    def is_projects(self, path: str) -> bool:
        own = files.within(path, self._checkout) and not files.within(path, *self._others)
        return own and "/site-packages/" not in path and "/build/_" not in path

    def _is_asked_by_project(self) -> bool:
        """Return whether the project's own code is what called the standard library, and not to import a module."""
        frame: FrameType | None = sys._getframe(1)
        while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
            name = frame.f_code.co_filename
            is_standard = (
                name.startswith(("<frozen", _STANDARD_LIBRARY)) and "/site-packages/" not in name
            )
            if name != __file__ and not is_standard:
                return self.is_projects(name)
            frame = frame.f_back
        return False

    def _note(self, name: str) -> None:
        if name not in self._read and not self._is_busy:
            self._is_busy = True  # taking a signature looks at files too
            self._read[name] = signatures.signature(name)
            self._is_busy = False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event not in ("open", "os.listdir", "os.scandir", "os.mkdir", "os.rename")
            or self._is_busy
        ):
            return
        named = arguments[1] if event == "os.rename" else arguments[0] or "."
        if not isinstance(named, str | os.PathLike):
            return
        path = os.path.abspath(named)
        if event in ("os.mkdir", "os.rename") or (
            event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            self._written.add(path)
        elif files.within(path, *signatures.NOT_FILES):
            return
        elif event == "open":
            if self.is_projects(path) or self._is_asked_by_project():
                self._note(path)
        elif self._is_asked_by_project():
            self._note(signatures.listing(f"{glob.escape(path)}/*"))

    def _noting_path(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def noting(path: Any, *arguments: Any, **options: Any) -> Any:
            if (
                isinstance(path, str | os.PathLike)
                and not self._is_busy
                and self._is_asked_by_project()
            ):
                self._note(signatures.existence(os.path.abspath(path)))
            return function(path, *arguments, **options)

        for capable in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in capable:
                capable.add(noting)
        return noting

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Note where in the project a module is looked for, and leave the finding to the other finders."""
        for folder in path or ():  # the folders of sys.path are listed whole, at the end
            if self.is_projects(folder):
                stem = f"{folder}/{name.rpartition('.')[2]}"
                self._note(f"{stem}.py")
                self._note(f"{stem}/__init__.py")

    def _watch_variables(self) -> None:
        look_up = type(os.environ).__getitem__

        def noting(environ: Any, name: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                frame = frame.f_back
            if isinstance(name, str) and self.is_projects(frame.f_code.co_filename):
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
        self._is_busy = True
        modules = (
            vars(module).get("__file__")
            for module in list(sys.modules.values())
            if hasattr(module, "__dict__")
        )
        imported = signatures.take(
            path for path in modules if isinstance(path, str) and os.path.isabs(path)
        )
        written = {*self._written, *map(signatures.existence, self._written)}
        result["read"] = {
            name: signature
            for name, signature in (imported | self._read).items()
            if name not in written
        }
        # A new module can hide one that was imported from further along the path.
        searched = (glob.escape(folder) for folder in sys.path if self.is_projects(folder))
        result["read"] |= signatures.take(
            signatures.listing(f"{folder}/{each}")
            for folder in searched
            for each in ("*.py", "*/__init__.py")
        )
        result["variables"] = sorted({"PYTHONPATH", *_OF_TRITON, *self._variables})
