"""Where a compile or link looks for files. A depfile lists only what was found, and a new file can hide that."""

from __future__ import annotations

import os

from archmatrix.engine.drivers.cmake.launcher.output import absolute

Lookups = tuple[list[str], list[str]]
"""The files that are found, and the paths that were tried first and hold nothing."""

_SYSTEM_HEADERS = "/usr/include"
_INSTALLED = ("/usr/", "/opt/")
_CLOSING = {b'"': b'"', b"<": b">"}


def _values(command: list[str], option: str) -> list[str]:
    """Return what an option is given, whether joined to it, after `=`, or as the next argument."""
    following = [*command[1:], ""]
    found = (
        after if word == option else word[len(option) :]
        for word, after in zip(command, following, strict=True)
        if word.startswith(option)
    )
    return [value.removeprefix("=") for value in found]


def first_missing(path: str) -> str | None:
    """Return the path, or the highest of its folders that does not exist either. None where the path exists."""
    missing = None
    while not os.path.exists(path):
        missing, path = path, os.path.dirname(path)
    return missing


def _names_in(path: str) -> tuple[list[tuple[str, bool]], bool]:
    """Return what a file includes or asks about, each with whether it is quoted, and whether a macro names any.

    Conditions and comments are not heeded, so this finds more than the compiler does.
    """
    with open(path, "rb") as file:
        pieces = file.read().split(b"include")
    names, computed = [], False
    for before, piece in zip(pieces, pieces[1:], strict=False):  # noqa: RUF007
        rest = piece[:500].removeprefix(b"_next").lstrip(b" \t(").partition(b"\n")[0]
        name, closed, _ = rest[1:].partition(_CLOSING.get(rest[:1], b"\n"))
        if closed and name and b"\0" not in name:
            names.append((os.fsdecode(name), rest[:1] == b'"'))
        elif before.rpartition(b"\n")[2].strip() == b"#":
            computed = True
    return names, computed


def _listing(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _files_under(top: str) -> list[str]:
    found = [top] if os.path.isfile(top) else []
    for folder, subfolders, names in os.walk(top):
        is_output = folder != top and not {"CMakeCache.txt", "manifest.json", "pyvenv.cfg"}.isdisjoint(names)
        subfolders[:] = [] if is_output else sorted(name for name in subfolders if name[0] not in "._")
        found += [] if is_output else [f"{folder}/{name}" for name in sorted(names)]
    return found


class _Search:
    """Follows a compile's includes through the project's own files."""

    def __init__(self, command: list[str], source: str, base: str) -> None:
        named = [*_values(command, "-I"), *filter(None, os.environ.get("CPATH", "").split(":"))]
        self._quote_folders = list(map(absolute, _values(command, "-iquote")))
        self._folders = list(map(absolute, [*named, *_values(command, "-isystem")]))
        self._tree = f"{os.getcwd()}/"
        outside = (os.path.dirname(absolute(source)), *self._quote_folders, *map(absolute, named))
        own = (base, os.getcwd(), *(folder for folder in outside if not folder.startswith(_INSTALLED)))
        self._own = tuple(f"{folder.rstrip('/')}/" for folder in own)
        self.found: dict[str, None] = {}
        self.absent: dict[str, None] = {}
        self.has_computed_include = False
        self._tried: set[str] = set()

    @property
    def own_folders(self) -> list[str]:
        return [folder for folder in (*self._quote_folders, *self._folders) if f"{folder}/".startswith(self._own)]

    def follow(self, wanted: list[tuple[str, str | None]]) -> None:
        """Look for each name, beside the given folder if it is quoted, and then for all that those files include."""
        for name, beside in wanted:  # grows as files are read
            # Every folder is tried, not only those before the first that has it: there is #include_next.
            for folder in ([beside, *self._quote_folders] if beside else []) + self._folders:
                if (path := absolute(os.path.join(folder, name))) in self._tried or not path.startswith(self._own):
                    continue
                self._tried.add(path)
                if missing := first_missing(path):
                    self.absent[missing] = None
                elif os.path.isfile(path) and os.access(path, os.R_OK):
                    self.found[path] = None
                    names, computed = _names_in(path)
                    self.has_computed_include |= computed
                    wanted += [(each, os.path.dirname(path) if quoted else None) for each, quoted in names]

    def could_hide_others(self) -> list[str]:
        """Return the project's files that an include which we can't see could find: a system header's, or a macro's."""
        if self.has_computed_include:
            tops = dict.fromkeys([*self.own_folders, *map(os.path.dirname, self.found)])
            return [path for top in tops if not f"{top}/".startswith(self._tree) for path in _files_under(top)]
        others = [folder for folder in self._folders if folder not in self.own_folders]
        others += [_SYSTEM_HEADERS, *(f"{_SYSTEM_HEADERS}/c++/{name}" for name in _listing(f"{_SYSTEM_HEADERS}/c++"))]
        taken = {name for folder in others for name in _listing(folder)}
        shared = (f"{folder}/{name}" for folder in self.own_folders for name in _listing(folder) if name in taken)
        return [path for top in shared for path in _files_under(top)]


def of_compile(command: list[str], source: str, base: str, *, for_cache: bool) -> tuple[Lookups, bytes]:
    """Return a compile's lookups in the checkout `base`, the build tree, and the folders that are not the system's.

    With `for_cache`, also returns text for the compiler cache's key, which changes when a lookup would.
    """
    search = _Search(command, source, base)
    search.follow([(name, os.getcwd()) for name in (*_values(command, "-include"), source)])
    paths = [*search.found, *search.could_hide_others()] if for_cache else []
    movable = (f"{base}/", f"{os.getcwd()}/")
    key = "\n".join(os.path.relpath(path) if path.startswith(movable) else path for path in paths)
    return (list(search.found), list(search.absent)), os.fsencode(key)


def absent_libraries(command: list[str]) -> list[str]:
    """Return the paths at which a new library could take the place of one that a link names with -l."""
    folders = dict.fromkeys(map(absolute, _values(command, "-L")))
    tried = (
        f"{folder}/lib{name}.{kind}" for name in _values(command, "-l") for folder in folders for kind in ("so", "a")
    )
    return list(dict.fromkeys(filter(None, map(first_missing, tried))))
