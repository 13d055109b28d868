"""Repeats a compile's search for its headers, to learn where a new file would change it."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Sequence

from archmatrix.drivers.cmake.launcher import lookups
from archmatrix.drivers.cmake.launcher.lookups import option_values, search_path
from archmatrix.drivers.cmake.launcher.output import absolute
from archmatrix.system import includes
from archmatrix.system.includes import Reference
from archmatrix.system.suffixes import HEADER_SUFFIXES

_INSTALLED = ("/usr/", "/opt/")
_INCLUDED_UNASKED = {"cu": "cuda_runtime.h", "hip": "__clang_hip_runtime_wrapper.h"}
_ASSEMBLER_SUFFIXES = (".s", ".S", ".inc", ".asm")
_MANY_HEADERS = 1000
_MARKS_OF_OUTPUT = frozenset({"CMakeCache.txt", "manifest.json", "pyvenv.cfg"})
"""A folder with one of these holds no sources."""


class Search:
    """Follows all that one compile's source names, through the project's headers and the system's.

    `base` is the checkout, and `implicit_folders` are those that the compiler searches unasked.
    """

    def __init__(
        self, command: list[str], source: str, base: str, implicit_folders: Sequence[str]
    ) -> None:
        options = lookups.with_inner_options(command)
        named = _absolute_all([*option_values(options, "-I"), *search_path("CPATH")])
        self.implicit_folders = implicit_folders
        self.system_folders = _absolute_all(_system_folders(options, implicit_folders))
        self._quote_folders = _absolute_all(option_values(options, "-iquote"))
        self._folders = list(dict.fromkeys([*named, *self.system_folders]))
        self._base = base
        self._tree = os.getcwd()
        source = absolute(source)

        own = [base, self._tree]
        for folder in (os.path.dirname(source), *self._quote_folders, *named):
            if not folder.startswith(_INSTALLED):
                own.append(folder)
        self._own_prefixes = tuple(folder.rstrip("/") + "/" for folder in own)

        # These dicts are ordered sets.
        self.absent: dict[str, None] = {}
        self.read = dict.fromkeys(lookups.files_named(command))
        """The files whose contents count, and that no depfile lists."""
        self._found: dict[str, None] = {}
        self._asked: set[str] = set()
        self._scanned: set[str] = set()
        self._tried: set[tuple[str, str, str | None]] = set()
        self._computed_kinds: set[str] = set()
        """The kinds of reference whose name one of the project's files leaves to a macro."""

        first = [*_included_unasked(command), *option_values(options, "-include"), source]
        references = [Reference("include", name, is_quoted=True, position=0) for name in first]
        self._follow([(reference, self._tree) for reference in references])
        if self._computed_kinds:
            self._guess_computed_names(_as_defines(options))

    @property
    def found(self) -> list[str]:
        """Return the files whose removal would change the compile, whether or not it read them."""
        return [path for path in self._found if self._is_own(path) or path in self._asked]

    @property
    def is_large(self) -> bool:
        """Return whether the headers are so many that reading them takes seconds."""
        return len(self._found) >= _MANY_HEADERS

    def matches(self, reference: Reference, beside: str) -> list[str]:
        """Return the files that an include in that folder could mean, the first one first."""
        folders = self._folders
        if reference.is_quoted:
            folders = [beside, *self._quote_folders, *folders]
        paths = [absolute(os.path.join(folder, reference.name)) for folder in folders]
        return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]

    def key(self) -> str:
        """Return a hash of what a compiler cache misses: the lookups and the files in `read`."""
        state = hashlib.sha256()
        movable = (f"{self._base}/", f"{self._tree}/")
        for path in (*self._found, *self._shadowing_files()):
            name = os.path.relpath(path) if path.startswith(movable) else path
            state.update(os.fsencode(name) + b"\n")
        for path in self.read:
            with open(path, "rb") as file:
                state.update(file.read())
        return state.hexdigest()

    def _is_own(self, path: str) -> bool:
        return path.startswith(self._own_prefixes)

    def _own_folders(self) -> list[str]:
        searched = (*self._quote_folders, *self._folders)
        return [folder for folder in searched if self._is_own(f"{folder}/")]

    def _follow(self, references: list[tuple[Reference, str]]) -> None:
        """Look for each reference from its folder, and then for all that the found files name."""
        pending = list(references)
        for reference, folder in pending:  # grows as files are read
            for path in self._look_for(reference, folder):
                self._found[path] = None
                if reference.kind == "asked":
                    self._asked.add(path)
                    continue
                if reference.kind in ("embed", "assembler"):
                    self.read[path] = None
                is_text = reference.kind == "include" or path.endswith(_ASSEMBLER_SUFFIXES)
                if is_text and path not in self._scanned:
                    beside = os.path.dirname(path)
                    pending += [(each, beside) for each in self._scan(path)]

    def _scan(self, path: str) -> list[Reference]:
        """Return a file's references that have names, and note the kinds of those that don't."""
        self._scanned.add(path)
        references = _references_in(path)
        if self._is_own(path):
            self._computed_kinds.update(each.kind for each in references if not each.name)
        return [each for each in references if each.name]

    def _look_for(self, reference: Reference, beside: str) -> list[str]:
        """Return every file that a reference could mean, and note where there is none.

        The search goes on past the first file, because of #include_next.
        """
        # A name is tried only once in each group of folders. The keys tell the groups apart.
        groups: dict[str | None, list[str]] = {}
        if reference.is_quoted:
            start = self._tree if reference.kind == "assembler" else beside
            groups[start] = [start]
            groups[""] = self._quote_folders
        groups[None] = self._folders

        found = []
        for group, folders in groups.items():
            attempt = (reference.kind, reference.name, group)
            if attempt in self._tried:
                continue
            self._tried.add(attempt)
            for folder in folders:
                path = self._look_in(folder, reference.name)
                if path:
                    found.append(path)
        return found

    def _look_in(self, folder: str, name: str) -> str | None:
        """Return the folder's readable file of that name, or note its absence."""
        top, _, _ = name.partition("/")
        if top not in ("", ".", ".."):
            listing = _listing(folder)
            if listing and top not in listing:  # the usual case
                self.absent[f"{folder}/{top}"] = None
                return None
        path = absolute(os.path.join(folder, name))
        if os.path.isfile(path):
            return path if os.access(path, os.R_OK) else None
        missing = lookups.first_missing(path)
        if missing:
            self.absent[missing] = None
        return None

    def _guess_computed_names(self, defines: str) -> None:
        """Follow what a macro could name.

        For a header that is any macro's value, and for data any string that names a file.
        """
        names_data = bool(self._computed_kinds - {"include"})
        own_files = [path for path in sorted(self._scanned) if self._is_own(path)]
        texts = {path: f"{includes.read(path)}\n{defines}" for path in own_files}
        guesses = []
        for path, text in texts.items():
            folder = os.path.dirname(path)
            for reference in includes.in_macros(text):
                if reference.name.endswith(HEADER_SUFFIXES):
                    guesses.append((reference, folder))
            if names_data:
                self._note_files_in_strings(text, folder)
        self._follow(guesses)

    def _note_files_in_strings(self, text: str, beside: str) -> None:
        folders = [beside, self._tree, *self._own_folders()]
        for name in includes.strings(text):
            for folder in folders:
                path = os.path.join(folder, name)
                if os.path.isfile(path):
                    self.read[absolute(path)] = None

    def _shadowing_files(self) -> list[str]:
        """Return the project's files that an include whose name is left to a macro could find."""
        if "include" in self._computed_kinds:
            tops = self._source_folders()
        else:  # the system's headers have such includes too, but only for names that it has
            tops = self._own_paths_with_system_names()
        found = []
        for top in tops:
            found += _files_under(top)
        return found

    def _source_folders(self) -> list[str]:
        """Return the project's folders that this compile searches, less those in the tree."""
        beside = [os.path.dirname(path) for path in self._found if self._is_own(path)]
        folders = dict.fromkeys([*self._own_folders(), *beside])
        return [folder for folder in folders if not f"{folder}/".startswith(f"{self._tree}/")]

    def _own_paths_with_system_names(self) -> list[str]:
        own = self._own_folders()
        system_names: set[str] = set()
        for folder in self._folders:
            if folder not in own:
                system_names |= _listing(folder)
        paths = []
        for folder in own:
            paths += [f"{folder}/{name}" for name in sorted(_listing(folder) & system_names)]
        return paths


def _absolute_all(paths: list[str]) -> list[str]:
    return [absolute(path) for path in paths]


def _system_folders(options: list[str], implicit_folders: Sequence[str]) -> list[str]:
    return [
        *option_values(options, "-isystem"),
        *search_path("C_INCLUDE_PATH"),
        *search_path("CPLUS_INCLUDE_PATH"),
        *implicit_folders,
        *option_values(options, "-idirafter"),
        *option_values(options, "--embed-dir"),
    ]


def _included_unasked(command: list[str]) -> list[str]:
    languages = option_values(command, "-x")
    return [_INCLUDED_UNASKED[each] for each in languages if each in _INCLUDED_UNASKED]


def _as_defines(options: list[str]) -> str:
    """Return the command's -D options as source text."""
    text = ""
    for macro in option_values(options, "-D"):
        definition = macro.replace("=", " ", 1)
        text += f"#define {definition}\n"
    return text


@functools.cache
def _references_in(path: str) -> list[Reference]:
    return includes.scan(includes.read(path))


@functools.cache
def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _files_under(top: str) -> list[str]:
    """Return the files at or under a path, less those in hidden folders and folders of output."""
    if os.path.isfile(top):
        return [top]
    found = []
    for folder, subfolders, names in os.walk(top):
        if folder != top and not _MARKS_OF_OUTPUT.isdisjoint(names):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "_")))
        found += [f"{folder}/{name}" for name in sorted(names)]
    return found
