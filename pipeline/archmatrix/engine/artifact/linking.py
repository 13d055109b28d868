"""Checks that each library of an artifact can be opened. Nothing is loaded, so it works for cross builds too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from archmatrix.audit import elf, symbols
from archmatrix.audit.faults import some
from archmatrix.engine import advice
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job

_FROM_THE_PROCESS = re.compile(r"_?Py|__(?:[atml]san|hwasan|ubsan|sanitizer|sancov)_")


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Fail for a symbol that nothing supplies, and warn of an executable stack."""
    libraries = _Libraries(job, compiled, contents)
    modules = {link.name for link in compiled.links if link.kind == "module"}
    faults, lacking = [], []
    for name, binary in contents.linked():
        if binary.is_program():
            continue  # the linker has checked a program
        if symbols.has_executable_stack(binary):
            result.warnings.append(
                f"{name} asks for an executable stack, so glibc 2.41 and later refuse to open it. "
                "Look for nested functions, or for assembly without a .note.GNU-stack section"
            )
        wanted = [
            symbol for symbol in symbols.unresolved(binary) if not _FROM_THE_PROCESS.match(symbol)
        ]
        missing = libraries.not_supplied(name, wanted)
        spelt = dict(zip(missing, symbols.demangled(missing), strict=True))
        patterns = job.settings.allow_undefined
        missing = [
            each
            for each in missing
            if not any(
                fnmatchcase(text, pattern) for text in (each, spelt[each]) for pattern in patterns
            )
            if not job.sdk.may_define(spelt[each])
        ]
        if not missing:
            continue

        if job.sdk.opens_libraries and contents.role(name) == "library":
            doubt = libraries.user_that_supplies(name, missing)
        else:
            doubt = (
                "it is a plug-in" if name in modules else libraries.why_it_may_load(name, missing)
            )
        if doubt:
            result.warnings.append(
                f"{name} leaves {some(spelt[each] for each in missing)} undefined; {doubt}. "
                "If the loading program supplies them, list them under 'allow_undefined'"
            )
        else:
            faults += [f"{name}: undefined symbol {spelt[each]}" for each in missing]
            lacking += [spelt[each] for each in missing]
    others = [symbol for symbol in lacking if not job.sdk.owns_symbol(symbol)]
    fixes = advice.for_undefined(job.backend, others)
    if others != lacking:
        fixes.insert(0, job.sdk.advice_for_undefined())
    result.fail(faults, "\n  ".join(fixes))


class _Closure(NamedTuple):
    paths: list[str]
    """A binary, and all the libraries that the loader would open with it."""
    not_found: list[str]


class _Libraries:
    """The libraries that the loader would open with each shipped binary."""

    def __init__(self, job: Job, compiled: Compiled, contents: Contents) -> None:
        self._contents = contents
        held = {
            os.path.basename(entry["path"]): str(contents.folder / entry["path"])
            for entry in contents.files
        }
        self._finder = LibraryFinder(job, compiled, held)
        self._closures: dict[str, _Closure] = {}

    def _closure(self, name: str) -> _Closure:
        if name not in self._closures:
            closure = self._closures[name] = _Closure([str(self._contents.folder / name)], [])
            for path in closure.paths:  # grows as libraries are found
                for needed in elf.needs_of(path):
                    found = self._finder.find(needed)
                    if not found:
                        closure.not_found.append(needed)
                    elif (found := os.path.realpath(found)) not in closure.paths:
                        closure.paths.append(found)
        return self._closures[name]

    def not_supplied(self, name: str, wanted: list[str]) -> list[str]:
        """Return the symbols that neither a shipped binary nor any library that it needs defines."""
        return _not_defined(self._closure(name).paths, wanted) if wanted else []

    def why_it_may_load(self, name: str, missing: list[str]) -> str | None:
        """Return why a library may be sound though it lacks these symbols, or None where it cannot be."""
        if not_found := self._closure(name).not_found:
            return f"{some(not_found)} may have them, and was not found"
        if (role := self._contents.role(name)) == "test":
            return "only tests use it"
        if role == "dependency" and not any(self._users_of(name)):
            return "nothing in the artifact needs it"
        if reason := self.user_that_supplies(name, missing):
            return reason
        programs = (
            entry["path"] for entry in self._contents.files if entry["role"] == "executable"
        )
        host = next(
            (
                each
                for each in programs
                if not _not_defined([str(self._contents.folder / each)], missing)
            ),
            None,
        )
        return host and f"it can only be opened by {host}"

    def user_that_supplies(self, name: str, missing: list[str]) -> str | None:
        """Say which library of the artifact needs this one and brings the symbols, if any does."""
        user = next(
            (user for user in self._users_of(name) if not self.not_supplied(user, missing)), None
        )
        return user and f"it can only be opened through {user}"

    def _users_of(self, name: str) -> Iterator[str]:
        path = os.path.realpath(self._contents.folder / name)
        others = (
            entry["path"]
            for entry in self._contents.files
            if entry["role"] == "library" and entry["path"] != name
        )
        return (other for other in others if path in self._closure(other).paths)


def _not_defined(paths: Iterable[str], wanted: list[str]) -> list[str]:
    for path in paths:
        with elf.opened(path) as binary:
            found = symbols.defined(binary, wanted) if binary else set()
        if not (wanted := [symbol for symbol in wanted if symbol not in found]):
            break
    return wanted
