"""Which Python an artifact is tied to, read from its libraries' names, symbols and links."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from archmatrix.audit import elf, stable_abi, symbols
from archmatrix.audit.faults import fail, some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Command, Compiled, Link
from archmatrix.engine.job import Job
from archmatrix.frameworks import installed, known

_PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_]")
_MENTION = re.compile(rb"\0_?Py[A-Z_]")
_LIMITED_API = re.compile(r"-D ?Py_LIMITED_API(?:=(0[xX][0-9a-fA-F]+)|\b)")
_OLDEST_STABLE = 2
# Each gives the minor version, with any letters of the ABI.
_IN_FILE_NAME = re.compile(r"\.cpython-3(\d+[a-z]*)-")
_IN_LINK = re.compile(r"^libpython3\.(\d+[a-z]*)\.so")
_IN_HEADERS = re.compile(r"/python3\.(\d+[a-z]*)/patchlevel\.h$")
_STATIC_PYTHON = re.compile(r"/libpython3[^/]*\.a$")


@dataclass(frozen=True, kw_only=True)
class _Library:
    name: str
    calls: list[str]
    """The symbols of Python's that it needs."""
    needs: list[str]
    link: Link | None


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Set the ABI that the libraries need, such as cp312 or cp39-abi3, if they call Python."""
    _check_for_interpreters(compiled, contents, result)
    expected = installed.python_abi(job.build)
    exact = set()
    floors = []
    for library in _libraries_for_python(compiled, contents):
        floor = _stable_floor(library, compiled, result)
        if floor and not _IN_FILE_NAME.search(library.name):
            floors.append(floor)
        else:
            exact.add(_exact_abi(library, compiled) or expected)
    if job.build.python and exact and expected not in exact:
        remedy = "Have the project use the Python_EXECUTABLE that it is given."
        fail([f"its libraries are for {max(exact)}, and not for {expected}"], remedy)
    if exact:
        result.python_abi = expected if expected in exact else max(exact)
    elif floors:
        result.python_abi = f"cp3{max(floors)}-abi3"
    if len(exact) > 1:
        result.warnings.append(
            f"its libraries are for several Pythons, {' and '.join(sorted(exact))}, "
            f"and it counts as for {result.python_abi}"
        )


def _check_for_interpreters(compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Fail for an extension module that has a static libpython in it."""
    faults = []
    for link in compiled.links:
        archives = [path for path in link.inputs if _STATIC_PYTHON.search(path)]
        if not archives or link.name not in contents.libraries:
            continue
        if symbols.modules_in(contents.folder / link.name):
            archive = os.path.basename(archives[0])
            faults.append(f"{link.name} holds a second interpreter, from {archive}")
    result.fail(faults, "A module needs no libpython. In CMake, link Python::Module.")


def _libraries_for_python(compiled: Compiled, contents: Contents) -> list[_Library]:
    links = {link.name: link for link in compiled.links}
    libraries = []
    for name, binary in contents.linked():
        if contents.role(name) not in ("library", "dependency"):
            continue
        calls = [each for each in symbols.unresolved(binary) if _PYTHON_SYMBOL.match(each)]
        calls = _not_the_artifacts(calls, contents)
        library = _Library(name=name, calls=calls, needs=binary.needs(), link=links.get(name))
        if calls or _bindings_of(library) or _IN_FILE_NAME.search(name):
            libraries.append(library)
    return libraries


def _not_the_artifacts(names: list[str], contents: Contents) -> list[str]:
    """Return the symbols less those that only look like Python's."""
    if not names:
        return []
    own: set[str] = set()
    for _, binary in contents.linked():
        if not binary.is_program():
            own |= symbols.defined(binary, names)
    return [name for name in names if name not in own]


def _bindings_of(library: _Library) -> list[str]:
    """Return the frameworks' libraries that tie this one to a single Python."""
    bindings = {name for kind in known.FRAMEWORKS for name in kind.python_bindings}
    return [name for name in library.needs if name in bindings]


def _exact_abi(library: _Library, compiled: Compiled) -> str | None:
    """Return the one ABI that a library shows signs of. Raises BuildError where they disagree."""
    signs = {}
    headers = _python_headers(compiled) if library.link else {}
    if len(headers) == 1:
        ((abi, folder),) = headers.items()
        signs[abi] = f"it was compiled with the headers in {folder}"
    for name in library.needs:
        if found := _IN_LINK.search(name):
            signs[f"cp3{found[1]}"] = f"it is linked to {name}"
    if found := _IN_FILE_NAME.search(library.name):
        signs[f"cp3{found[1]}"] = "its name says so"
    if len(signs) > 1:
        claims = ", and for ".join(f"{abi}, as {sign}" for abi, sign in signs.items())
        remedy = "Have the project find one Python, as with `Python_EXECUTABLE: '{python}'`."
        fail([f"{library.name} is for {claims}"], remedy)
    return next(iter(signs), None)


def _python_headers(compiled: Compiled) -> dict[str, str]:
    """Return the folder of each Python's headers that the build read, by ABI."""
    folders = {}
    for path, signature in compiled.inputs.items():
        found = _IN_HEADERS.search(path)
        if found and signature:
            folders[f"cp3{found[1]}"] = os.path.dirname(path)
    return folders


def _stable_floor(library: _Library, compiled: Compiled, result: AuditResult) -> int | None:
    """Return the minor version from which a library serves every Python, if it does."""
    compiles = _compiles_for_python(library.link, compiled) if library.link else []
    limits = [_limit_of(command) for command in compiles]
    is_limited = bool(limits) and all(limits)
    if _bindings_of(library) or not (is_limited or library.name.endswith(".abi3.so")):
        return None

    added = {symbol: stable_abi.added_in(symbol) for symbol in library.calls}
    outside = [symbol for symbol, minor in added.items() if not minor]
    if outside:
        result.fail(
            [f"{library.name} is meant for Python's stable ABI, which lacks {some(outside)}"],
            "Use only the limited API, or build without Py_LIMITED_API and the abi3 suffix.",
        )
        return None
    if not all(limits):
        # Python's macros read its objects' fields directly, and leave no symbol to show it.
        sources = [os.path.basename(each.source) for each in compiles if not _limit_of(each)]
        result.warnings.append(
            f"{library.name} counts as for one Python, as {some(sources)} was compiled without "
            "-DPy_LIMITED_API"
        )
        return None

    asked = max(limits, default=_OLDEST_STABLE)
    newer = {symbol: minor for symbol, minor in added.items() if minor > asked}
    floor = max(newer.values(), default=asked)
    if newer and limits:
        result.warnings.append(
            f"{library.name} needs Python 3.{floor}, not 3.{asked}, for {some(newer)}"
        )
    return floor


def _limit_of(command: Command) -> int:
    """Return the minor version whose limited API a source was compiled for, or 0."""
    found = _LIMITED_API.search(" ".join(command.arguments))
    if not found:
        return 0
    version = int(found[1] or "0", 16)
    return max(version >> 16 & 0xFF, _OLDEST_STABLE)


def _compiles_for_python(link: Link, compiled: Compiled) -> list[Command]:
    """Return a library's own compiles, and those of its static libraries that call Python."""
    commands = {str(command.output): command for command in compiled.commands}
    compiles = []
    for path in compiled.parts_of(link):
        if path in commands and (path in link.inputs or _may_call_python(path)):
            compiles.append(commands[path])
    return compiles


def _may_call_python(path: str) -> bool:
    with elf.opened(path) as part:
        if not part or part.is_lto():
            return True
        return any(_MENTION.search(names.get()) for names in part.contents_of(".strtab"))
