"""Checks that each library of an artifact can be opened.

Nothing is loaded, so it works for cross builds too.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from archmatrix.audit import elf, symbols
from archmatrix.audit.faults import some
from archmatrix.engine import advice
from archmatrix.engine.artifact import modules
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import Closure, LibraryFinder
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.frameworks.base import Sdk
from archmatrix.plan.selection import select

_FROM_THE_PROCESS = re.compile(r"_?Py|__(?:[atml]san|hwasan|ubsan|sanitizer|sancov)_")


def check(
    job: Job, compiled: Compiled, contents: Contents, finder: LibraryFinder, result: AuditResult
) -> None:
    """Fail for a symbol that nothing supplies, and warn of an executable stack."""
    libraries = _Libraries(job, contents, finder)
    plug_ins = {link.name for link in compiled.links if link.kind == "module"}
    faults = []
    lacking: dict[str, Sdk] = {}
    for name, binary in contents.linked():
        if binary.is_program():
            continue  # the linker has checked a program
        if symbols.has_executable_stack(binary):
            result.warnings.append(
                f"{name} asks for an executable stack, so glibc 2.41 and later refuse to open it. "
                "Look for nested functions, or for assembly without a .note.GNU-stack section"
            )
        undefined = _undefined_symbols(job, libraries, name, binary)
        if not undefined:
            continue
        missing = [symbol.mangled for symbol in undefined]
        spelt = [symbol.spelt for symbol in undefined]

        if job.sdk.opens_libraries and contents.role(name) == "library":
            doubt = libraries.user_that_supplies(name, missing)
        elif name in plug_ins:
            doubt = "it is a plug-in"
        else:
            doubt = libraries.why_it_may_load(name, missing)
        if doubt:
            result.warnings.append(
                f"{name} leaves {some(spelt)} undefined; {doubt}. "
                "If the loading program supplies them, list them under 'allow_undefined'"
            )
        else:
            faults += [f"{name}: undefined symbol {symbol}" for symbol in spelt]
            lacking |= dict.fromkeys(spelt, libraries.sdk_of(name))
    result.fail(faults, _remedy(job, lacking))


@dataclass(frozen=True, kw_only=True)
class _Symbol:
    mangled: str
    spelt: str
    """Its name as the source has it."""


def _undefined_symbols(
    job: Job, libraries: _Libraries, name: str, binary: elf.Elf
) -> list[_Symbol]:
    """Return the symbols that a library needs, and that nothing supplies or excuses."""
    wanted = [each for each in symbols.unresolved(binary) if not _FROM_THE_PROCESS.match(each)]
    missing = libraries.not_supplied(name, wanted)
    undefined = []
    for mangled, spelt in zip(missing, symbols.demangled(missing), strict=True):
        symbol = _Symbol(mangled=mangled, spelt=spelt)
        if not _may_be_undefined(job, libraries.sdk_of(name), symbol):
            undefined.append(symbol)
    return undefined


def _may_be_undefined(job: Job, sdk: Sdk, symbol: _Symbol) -> bool:
    for pattern in job.settings.allow_undefined:
        if fnmatchcase(symbol.mangled, pattern) or fnmatchcase(symbol.spelt, pattern):
            return True
    return sdk.may_define(symbol.spelt)


def _remedy(job: Job, lacking: dict[str, Sdk]) -> str:
    """Return the fixes for undefined symbols, the framework's first.

    Each symbol comes with the framework as its library sees it.
    """
    others = [symbol for symbol in lacking if not job.sdk.owns_symbol(symbol)]
    fixes = job.dialect.advice_for_undefined(others) or advice.for_undefined(job.backend, others)
    own = [sdk.advice_for_undefined() for symbol, sdk in lacking.items() if symbol not in others]
    return "\n  ".join(dict.fromkeys([*own, *fixes]))


class _Libraries:
    """The libraries that the loader would open with each shipped binary."""

    def __init__(self, job: Job, contents: Contents, finder: LibraryFinder) -> None:
        self._contents = contents
        self._finder = finder
        self._sdk = job.sdk
        self._sdks_of_modules = self._find_sdks_of_modules(job)

    def _find_sdks_of_modules(self, job: Job) -> dict[str, Sdk]:
        """Return, by path, the framework of each library that a module with its own one opens."""
        selection = select(
            job.matrix, job.build, job.toolchain.version, own_project=job.own_project
        )
        narrowed = [each for each in selection.modules if job.sdk.for_module(each.name) != job.sdk]
        sdks = {}
        for entry in modules.find(job.matrix, narrowed, self._contents):
            for path in self._closure(entry["path"]).paths:
                sdks[os.path.realpath(path)] = job.sdk.for_module(entry["name"])
        return sdks

    def sdk_of(self, name: str) -> Sdk:
        """Return the framework as a shipped binary may use it."""
        path = os.path.realpath(self._contents.folder / name)
        return self._sdks_of_modules.get(path, self._sdk)

    def _closure(self, name: str) -> Closure:
        return self._finder.closure(self._contents.folder / name)

    def not_supplied(self, name: str, wanted: list[str]) -> list[str]:
        """Return the symbols that neither a shipped binary nor a library that it needs defines."""
        if not wanted:
            return []
        return _not_defined(self._closure(name).paths, wanted, self.sdk_of(name))

    def why_it_may_load(self, name: str, missing: list[str]) -> str | None:
        """Return why a library may be sound though it lacks these symbols, or None if it can't."""
        not_found = self._closure(name).not_found
        if not_found:
            return f"{some(not_found)} may have them, and was not found"
        role = self._contents.role(name)
        if role == "test":
            return "only tests use it"
        if role == "dependency" and not any(self._users_of(name)):
            return "nothing in the artifact needs it"
        return self.user_that_supplies(name, missing) or self._program_that_supplies(missing)

    def user_that_supplies(self, name: str, missing: list[str]) -> str | None:
        """Say which library of the artifact needs this one and brings the symbols, if any does."""
        for user in self._users_of(name):
            if not self.not_supplied(user, missing):
                return f"it can only be opened through {user}"
        return None

    def _program_that_supplies(self, missing: list[str]) -> str | None:
        for program in self._contents.with_role("executable"):
            path = str(self._contents.folder / program)
            if not _not_defined([path], missing, self._sdk):
                return f"it can only be opened by {program}"
        return None

    def _users_of(self, name: str) -> Iterator[str]:
        """Yield the other libraries of the artifact that the loader would open this one with."""
        path = os.path.realpath(self._contents.folder / name)
        for other in self._contents.with_role("library"):
            if other != name and path in self._closure(other).paths:
                yield other


def _not_defined(paths: Iterable[str], wanted: list[str], sdk: Sdk) -> list[str]:
    """Return the wanted symbols that none of these binaries defines and may supply."""
    for path in paths:
        with elf.opened(path) as binary:
            found = symbols.defined(binary, wanted) if binary else set()
        supplied = {symbol for symbol in found if sdk.may_supply(path, symbol)}
        wanted = [symbol for symbol in wanted if symbol not in supplied]
        if not wanted:
            break
    return wanted
