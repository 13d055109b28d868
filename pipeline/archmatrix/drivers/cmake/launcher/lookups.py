"""Where a compile or link looks for files. A depfile lists only what was found, and a new file can hide that."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Sequence

from archmatrix.drivers.cmake.launcher.output import absolute
from archmatrix.system import includes
from archmatrix.system.includes import Reference
from archmatrix.system.suffixes import HEADER_SUFFIXES

_INSTALLED = ("/usr/", "/opt/")
_INCLUDED_UNASKED = {"cu": "cuda_runtime.h", "hip": "__clang_hip_runtime_wrapper.h"}
_NOT_NAMING_INPUTS = ("-o", "-MF", "-MT", "-c", "-D")


def _values(command: list[str], option: str) -> list[str]:
    """Return what an option is given, whether joined to it, after `=`, or as the next argument."""
    following = [*command[1:], ""]
    found = (
        after if word == option else word[len(option) :]
        for word, after in zip(command, following, strict=True)
        if word.startswith(option)
    )
    return [value.removeprefix("=") for value in found]


def _search_path(*variables: str) -> list[str]:
    return [
        folder for name in variables for folder in os.environ.get(name, "").split(":") if folder
    ]


def _unwrapped(command: list[str]) -> list[str]:
    """Return the options that a command passes on to the tools that it runs, as with -Wa, or has in an @file."""
    words: list[str] = []
    for word in command:
        if word.startswith("@") and os.path.isfile(word[1:]):
            words += [each.strip("\"'") for each in includes.read(word[1:]).split()]
        elif wrapped := re.fullmatch(r"(?:-W[apl],|-Xcompiler=)(.*)", word):
            words += wrapped[1].split(",")
    return words


def first_missing(path: str) -> str | None:
    """Return the path, or the highest of its folders that does not exist either. None where the path exists."""
    missing = None
    while not os.path.exists(path):
        missing, path = path, os.path.dirname(path)
    return missing


def files_named(command: list[str]) -> list[str]:
    """Return the files that a command's options name, such as a profile, a plug-in or a version script."""
    found = []
    for previous, word in itertools.pairwise(command):
        if previous in _NOT_NAMING_INPUTS or word.startswith(
            "-D"
        ):  # a macro's path is for the program to open
            continue
        pieces = re.split(r"[=,@]", word)
        found += [
            absolute(piece)
            for piece in pieces
            if os.path.isfile(piece) and os.access(piece, os.R_OK)
        ]
    return list(dict.fromkeys(found))


def library_places(command: list[str], implicit_folders: Sequence[str]) -> list[str]:
    """Return every path at which a link may look for the libraries that it names with -l."""
    command = [*command, *_unwrapped(command)]
    folders = [*_values(command, "-L"), *_search_path("LIBRARY_PATH"), *implicit_folders]
    names = []
    for name in _values(command, "-l"):
        names += [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
    return [f"{absolute(folder)}/{name}" for name in names for folder in folders]


@functools.cache
def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _files_under(top: str) -> list[str]:
    found = [top] if os.path.isfile(top) else []
    for folder, subfolders, names in os.walk(top):
        is_output = folder != top and not {
            "CMakeCache.txt",
            "manifest.json",
            "pyvenv.cfg",
        }.isdisjoint(names)
        subfolders[:] = (
            [] if is_output else sorted(name for name in subfolders if name[0] not in "._")
        )
        found += [] if is_output else [f"{folder}/{name}" for name in sorted(names)]
    return found


class Search:
    """Follows all that one compile's source names, through the project's headers and the system's.

    `base` is the checkout, and `implicit_folders` are those that the compiler searches unasked.
    """

    def __init__(
        self, command: list[str], source: str, base: str, implicit_folders: Sequence[str]
    ) -> None:
        options = [*command, *_unwrapped(command)]
        named = [*_values(options, "-I"), *_search_path("CPATH")]
        system = [
            *_values(options, "-isystem"),
            *_search_path("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
        ]
        system += [
            *implicit_folders,
            *_values(options, "-idirafter"),
            *_values(options, "--embed-dir"),
        ]
        self._quote_folders = list(map(absolute, _values(options, "-iquote")))
        self._folders = list(dict.fromkeys(map(absolute, [*named, *system])))
        self._base, self._tree = base, os.getcwd()
        outside = (os.path.dirname(absolute(source)), *self._quote_folders, *map(absolute, named))
        own = (
            base,
            self._tree,
            *(folder for folder in outside if not folder.startswith(_INSTALLED)),
        )
        self._own = tuple(f"{folder.rstrip('/')}/" for folder in own)

        self.absent: dict[str, None] = {}
        self.read = dict.fromkeys(files_named(command))
        """The files whose contents count, and that no depfile lists."""
        self._found: dict[str, None] = {}
        self._asked: set[str] = set()
        self._scanned: set[str] = set()
        self._tried: set[tuple[str, str, str | None]] = set()
        self._computed: set[str] = set()
        """The kinds of reference for which one of the project's files leaves the name to a macro."""

        self._macros = "".join(
            f"#define {each.replace('=', ' ', 1)}\n" for each in _values(options, "-D")
        )
        unasked = [
            _INCLUDED_UNASKED[each] for each in _values(command, "-x") if each in _INCLUDED_UNASKED
        ]
        first = [*unasked, *_values(options, "-include"), absolute(source)]
        self._follow((Reference("include", name, True, 0), self._tree) for name in first)
        self._guess_computed_names()

    @property
    def found(self) -> list[str]:
        """Return the files whose going would change the compile, though it may not have read them."""
        return [path for path in self._found if path.startswith(self._own) or path in self._asked]

    def key(self) -> str:
        """Return a hash for the compiler cache, which changes when a lookup would, or a file that it can't see."""
        state = hashlib.sha256()
        for path in (*self._found, *self._shadowing_files()):
            movable = path.startswith((f"{self._base}/", f"{self._tree}/"))
            state.update(os.fsencode(os.path.relpath(path) if movable else path) + b"\n")
        for path in self.read:
            with open(path, "rb") as file:
                state.update(file.read())
        return state.hexdigest()

    def _follow(self, references: Iterable[tuple[Reference, str]]) -> None:
        """Look for each reference from the given folder, and then for all that the files which are found name."""
        pending = list(references)
        for reference, folder in pending:  # grows as files are read
            for path in self._look_for(reference, folder):
                self._found[path] = None
                if reference.kind == "asked":
                    self._asked.add(path)
                    continue
                if reference.kind in ("embed", "assembler"):
                    self.read[path] = None
                is_text = reference.kind == "include" or path.endswith((".s", ".S", ".inc", ".asm"))
                if is_text and path not in self._scanned:
                    pending += [(each, os.path.dirname(path)) for each in self._references_in(path)]

    def _references_in(self, path: str) -> list[Reference]:
        self._scanned.add(path)
        references = includes.scan(includes.read(path))
        if path.startswith(self._own):
            self._computed.update(each.kind for each in references if not each.name)
        return [each for each in references if each.name]

    def _look_for(self, reference: Reference, beside: str) -> list[str]:
        """Return every file that a reference could mean, and note where there is none. There is #include_next."""
        start = self._tree if reference.kind == "assembler" else beside
        groups: dict[str | None, list[str]] = {None: self._folders}
        if reference.is_quoted:
            groups = {start: [start], "": self._quote_folders, **groups}
        found: list[str] = []
        for group, folders in groups.items():
            if (reference.kind, reference.name, group) not in self._tried:
                self._tried.add((reference.kind, reference.name, group))
                found += filter(None, (self._try(folder, reference.name) for folder in folders))
        return found

    def _try(self, folder: str, name: str) -> str | None:
        top = name.partition("/")[0]
        if (
            top not in ("", ".", "..") and _listing(folder) and top not in _listing(folder)
        ):  # the usual case
            self.absent[f"{folder}/{top}"] = None
            return None
        path = absolute(os.path.join(folder, name))
        if os.path.isfile(path):
            return path if os.access(path, os.R_OK) else None
        if missing := first_missing(path):
            self.absent[missing] = None
        return None

    def _guess_computed_names(self) -> None:
        """Follow what a macro could name: for a header any macro's value, and for data any string that is a file."""
        if not self._computed:
            return
        texts = {
            path: includes.read(path)
            for path in sorted(self._scanned)
            if path.startswith(self._own)
        }
        guesses: list[tuple[Reference, str]] = []
        for path, text in texts.items():
            text += f"\n{self._macros}"
            folder = os.path.dirname(path)
            guesses += [
                (each, folder)
                for each in includes.in_macros(text)
                if each.name.endswith(HEADER_SUFFIXES)
            ]
            for name in includes.strings(text) if self._computed - {"include"} else ():
                places = (
                    os.path.join(each, name) for each in (folder, self._tree, *self._own_folders())
                )
                self.read.update(
                    dict.fromkeys(absolute(place) for place in places if os.path.isfile(place))
                )
        self._follow(guesses)

    def _own_folders(self) -> list[str]:
        return [
            folder
            for folder in (*self._quote_folders, *self._folders)
            if f"{folder}/".startswith(self._own)
        ]

    def _shadowing_files(self) -> list[str]:
        """Return the project's files that an include whose name is left to a macro could find."""
        own = self._own_folders()
        if "include" in self._computed:
            beside = [os.path.dirname(path) for path in self._found if path.startswith(self._own)]
            tops = [
                top
                for top in dict.fromkeys([*own, *beside])
                if not f"{top}/".startswith(f"{self._tree}/")
            ]
        else:  # the system's headers have such includes too, but only for names that the system has
            taken = {
                name for folder in self._folders if folder not in own for name in _listing(folder)
            }
            tops = [
                f"{folder}/{name}" for folder in own for name in sorted(_listing(folder) & taken)
            ]
        return [path for top in tops for path in _files_under(top)]
