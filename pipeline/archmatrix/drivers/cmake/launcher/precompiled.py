"""Precompiles the headers with which a source begins, so that its next edits compile sooner.

That halves the time of a file that includes torch/extension.h. Neither the build's rules nor a
compiler cache know of it: they see the usual command, and get the usual object and depfile.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from archmatrix.dialects.base import value_after
from archmatrix.drivers.cmake.launcher import child, output, preamble
from archmatrix.drivers.cmake.launcher.include_search import Search
from archmatrix.drivers.cmake.launcher.lookups import option_values
from archmatrix.system import files, signatures, threads
from archmatrix.system.locks import locked

if TYPE_CHECKING:
    from archmatrix.drivers.cmake.launcher.settings import LauncherSettings

_KEPT = 3
"""How many a project keeps. One of torch's takes 800 MB."""
_UNSUITABLE = ("-include", "-imacros", "@", "-g")
"""Options that come before the source's first line, or may. Debug information would differ."""
_OF_ONE_SOURCE = ("-c", "-o", "-MF", "-MT")
_REFUSED = re.compile(rb"precompiled (header|file)|PCH file|AST file")


class Plan(NamedTuple):
    """How one source is to be compiled. It passes through `marshal` to the cache's guard."""

    source: str
    header: str
    """The file that includes the source's preamble."""
    to_make: list[str]
    """The compiler and flags that precompile it. Empty where that is done."""


class _Header:
    """A preamble, its precompiled form, and the record of what that was made from."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.compiled = Path(f"{path}.gch")  # where GCC and Clang look
        self.record = self.path.with_suffix(".inputs")

    def inputs(self) -> dict[str, str]:
        """Return the signature of each file that went into it, named as in a depfile."""
        return files.load_state(self.record)

    def is_current(self) -> bool:
        inputs = self.inputs()
        return bool(inputs) and not signatures.first_changed(inputs)

    def discard(self) -> None:
        """Free its space. A compile that is about to use it then reads the text."""
        self.record.unlink(missing_ok=True)
        self.compiled.unlink(missing_ok=True)


def plan(
    command: list[str], search: Search, settings: LauncherSettings, *, may_make: bool
) -> Plan | None:
    """Return how a C++ compile uses or makes a precompiled header, if it does either."""
    source = value_after(command, "-c")
    if any(word.startswith(_UNSUITABLE) for word in command) or "-MD" not in command:
        return None
    if set(option_values(command, "-x")) - {"c++"}:
        return None
    text = "".join(f"#include <{name}>\n" for name in preamble.of(source, search))
    flags = _for_any_source(command)
    # The flags' relative paths mean the same in trees that lie side by side.
    key = files.digest(text, flags, settings["compilers"], os.path.abspath(".."))
    folder = Path(settings["precompiled"], key[:16])
    files.write(folder / "preamble.h", text)

    # A header that appears and hides another leads to another name.
    lookups = Search(flags, f"{folder}/preamble.h", settings["base"], search.implicit_folders)
    if not lookups.is_large:
        return None
    header = _Header(folder / f"{files.digest(lookups.key(), lookups.found)[:16]}.h")
    if header.is_current():
        header.record.touch()
        return Plan(source=source, header=str(header.path), to_make=[])
    if not may_make:
        return None
    files.write(header.path, text)
    return Plan(source=source, header=str(header.path), to_make=flags)


def _for_any_source(command: list[str]) -> list[str]:
    """Return a compile without the options that name its source and outputs."""
    words = list(command)
    for option in _OF_ONE_SOURCE:
        if option in words:
            position = words.index(option)
            del words[position : position + 2]
    return words


def run(command: list[str], env: dict[str, str], plan: Plan) -> tuple[int, bytes]:
    """Run a compile as planned, and return its exit code and what it printed."""
    header = _Header(plan.header)
    if plan.source not in command:  # a compiler cache has preprocessed it
        return child.run(command, env)
    if plan.to_make:
        # Making it takes longer than the whole compile, which therefore does not wait for it.
        making = threads.Task(lambda: _make(header, plan.to_make, env))
        result = child.run(command, env)
        making.result()
        return result

    inputs = header.inputs()
    if not inputs:  # another build has just discarded it
        return child.run(command, env)
    code, printed = child.run([*command, "-include", plan.header], env)
    if code and _REFUSED.search(printed):
        header.discard()
        return child.run(command, env)
    if code == 0:
        _complete_depfile(value_after(command, "-MF"), header, list(inputs))
    return code, printed


def _make(header: _Header, flags: list[str], env: dict[str, str]) -> None:
    """Precompile a header. A failure, such as a full disk, only leaves it undone."""
    store = header.path.parents[1]
    partial = store / "partial.gch"
    depfile = store / "partial.d"
    with suppress(OSError), locked(store / "lock"):
        if header.is_current():  # another build made it while we waited
            return
        header.discard()
        began = signatures.Clock.now(depfile)
        outputs = ["-o", str(partial), "-MF", str(depfile)]
        code, _ = child.run([*flags, "-x", "c++-header", "-c", str(header.path), *outputs], env)
        names = output.depfile_names(str(depfile))
        inputs = signatures.take(names)
        clock = signatures.Clock()
        has_changed = any(clock.last_change(output.absolute(name)) > began for name in names)
        if code or has_changed or not all(inputs.values()):
            partial.unlink(missing_ok=True)
            return
        partial.replace(header.compiled)
        files.save_state(header.record, inputs | signatures.take([header.compiled]))
        _discard_least_used(store)


def _discard_least_used(store: Path) -> None:
    records = sorted(store.glob("*/*.inputs"), key=os.path.getmtime, reverse=True)
    for record in records[_KEPT:]:
        _Header(record.with_suffix(".h")).discard()


def _complete_depfile(depfile: str, header: _Header, inputs: list[str]) -> None:
    """Have a depfile name the headers that were precompiled, in place of our own files."""
    names = dict.fromkeys([*output.depfile_names(depfile), *inputs])
    ours = (header.path.name, header.compiled.name)
    output.replace_depfile_names(depfile, [name for name in names if not name.endswith(ours)])
