"""Notes the modules, files and variables that a function's run reads or looks for."""

from __future__ import annotations

import glob
import importlib.machinery
import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any

from archmatrix.drivers.triton.child.protocol import Result
from archmatrix.system import cache, files, signatures

# Triton's compilers are C++, whose reading of variables can't be watched.
_OF_TRITON = ("TRITON_*", "MLIR_*", "LLVM_*", "NVPTX_*", "AMDGCN_*", "PTXAS_*", "DISABLE_*")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FILE_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir", "os.rename")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR


def _is_standard_library(filename: str) -> bool:
    if "/site-packages/" in filename:
        return False
    return filename.startswith(("<frozen", _STANDARD_LIBRARY))


def _imported_files() -> list[str]:
    paths = []
    for module in list(sys.modules.values()):
        if not hasattr(module, "__dict__"):
            continue
        path = vars(module).get("__file__")
        if isinstance(path, str) and os.path.isabs(path):
            paths.append(path)
    return paths


class Inputs:
    """Watches from its making until the process ends."""

    def __init__(self, checkout: str) -> None:
        self._checkout = checkout
        foreign = (sys.prefix, cache.root(), files.PACKAGE)
        self._foreign = [folder for folder in foreign if not files.within(checkout, folder)]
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
        if not files.within(path, self._checkout) or files.within(path, *self._foreign):
            return False
        return "/site-packages/" not in path and "/build/_" not in path

    def _is_asked_by_project(self) -> bool:
        """Return whether the project's code called the standard library, other than to import."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            filename = frame.f_code.co_filename
            if "importlib._bootstrap" in filename:
                return False
            if filename != __file__ and not _is_standard_library(filename):
                return self.is_projects(filename)
            frame = frame.f_back
        return False

    def _note(self, name: str) -> None:
        if name not in self._read and not self._is_busy:
            self._is_busy = True  # taking a signature looks at files too
            self._read[name] = signatures.signature(name)
            self._is_busy = False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Handle an audit event of Python's."""
        if event not in _FILE_EVENTS or self._is_busy:
            return
        # Of a rename, it is the destination that counts.
        named = arguments[1] if event == "os.rename" else (arguments[0] or ".")
        if not isinstance(named, str | os.PathLike):
            return
        path = os.path.abspath(named)
        if event in ("os.mkdir", "os.rename"):
            self._written.add(path)
        elif event == "open":
            self._on_open(path, flags=arguments[2])
        elif not files.within(path, *signatures.NOT_FILES) and self._is_asked_by_project():
            self._note(signatures.listing(f"{glob.escape(path)}/*"))

    def _on_open(self, path: str, flags: int) -> None:
        if flags & _WRITING_FLAGS:
            self._written.add(path)
        elif files.within(path, *signatures.NOT_FILES):
            return
        elif self.is_projects(path) or self._is_asked_by_project():
            self._note(path)

    def _noting_path(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a function such as `os.stat`, to note the paths that the project asks it about."""

        def noting(path: Any, *arguments: Any, **options: Any) -> Any:
            is_path = isinstance(path, str | os.PathLike)
            if is_path and not self._is_busy and self._is_asked_by_project():
                self._note(signatures.existence(os.path.abspath(path)))
            return function(path, *arguments, **options)

        for capable in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in capable:
                capable.add(noting)
        return noting

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Note where in the project a module is looked for. The other finders do the finding."""
        last_name = name.rpartition(".")[2]
        for folder in path or ():  # the folders of sys.path are listed whole, at the end
            if self.is_projects(folder):
                self._note(f"{folder}/{last_name}.py")
                self._note(f"{folder}/{last_name}/__init__.py")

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
        """Compile the project's modules from their sources.

        Python's cache misses an edit within the same second.
        """
        loader_class = importlib.machinery.SourceFileLoader
        usual = loader_class.get_code

        def get_code(loader: Any, name: str) -> CodeType | None:
            if self.is_projects(loader.path):
                return compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)
            return usual(loader, name)

        loader_class.get_code = get_code  # type: ignore[method-assign, assignment]

    def add_to(self, result: Result) -> None:
        """Stop watching files, and put all that was read into the result."""
        self._is_busy = True
        read = signatures.take(_imported_files()) | self._read
        for path in self._written:
            read.pop(path, None)
            read.pop(signatures.existence(path), None)
        result["read"] = read | signatures.take(self._module_listings())
        result["variables"] = sorted({"PYTHONPATH", *_OF_TRITON, *self._variables})

    def _module_listings(self) -> list[str]:
        """Return inputs for the modules in the project's folders of sys.path.

        A new module there can hide one that was imported from further along the path.
        """
        listings = []
        for folder in sys.path:
            if self.is_projects(folder):
                escaped = glob.escape(folder)
                listings.append(signatures.listing(f"{escaped}/*.py"))
                listings.append(signatures.listing(f"{escaped}/*/__init__.py"))
        return listings
