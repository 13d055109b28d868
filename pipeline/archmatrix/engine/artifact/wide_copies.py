"""Checks which copy the linker kept of an inline function or template.

Each source that uses one compiles it with its own flags. The linker keeps the first copy, so code
for the baseline may come to call one that has wider instructions.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.audit import cpu_features, cpu_readers, elf, symbol_table, symbols
from archmatrix.audit.symbol_table import Symbol
from archmatrix.engine.artifact.host_code import Features, HostCode
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Link

_REMEDY = (
    "Link the sources for the baseline first, or give each source a copy of its own: "
    "make the function static, or put it in a namespace that is named for the instruction set."
)


class _Functions:
    """The functions that an object or a linked binary defines."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.by_name: dict[str, Symbol] = {}
        self.is_stripped = False
        with elf.opened(path) as binary:
            self.is_lto = not binary or binary.is_lto()
            if not binary or binary.machine not in cpu_readers.BY_MACHINE:
                return
            table = symbol_table.read(binary, ".symtab")
            self.is_stripped = not table
            for symbol in table or symbol_table.read(binary, ".dynsym"):
                if symbol.kind == symbol_table.FUNCTION and symbol.section:
                    self.by_name[symbol.name] = symbol

    def bound(self, binding: int) -> set[str]:
        return {name for name, symbol in self.by_name.items() if symbol.binding == binding}

    def features(self, names: set[str]) -> dict[str, Features]:
        """Return the features that the instructions of each of these functions need."""
        if not names:
            return {}
        found = {}
        with elf.opened(self.path) as binary:
            assert binary
            for name in names:
                symbol = self.by_name[name]
                section = binary.file.get_section(symbol.section)
                code = binary.contents(section).part(symbol.value - section["sh_addr"], symbol.size)
                found[name] = cpu_readers.BY_MACHINE[binary.machine].features_in(code)
        return found


@dataclass(kw_only=True)
class _Object:
    path: str
    allowed: Features
    """What its flags, and the build's level, let it use."""
    is_in_archive: bool

    @functools.cached_property
    def functions(self) -> _Functions:
        return _Functions(self.path)

    @functools.cached_property
    def shared(self) -> set[str]:
        return self.functions.bound(symbol_table.WEAK)


def check(code: HostCode, allowed: Features, result: AuditResult) -> None:
    """Fail where a source calls a copy that needs more of the CPU than the source itself does."""
    faults: list[str] = []
    for link in code.links:
        if not link.name or link.kind == "static" or code.is_dispatched(link.name):
            continue
        objects = list(_objects_of(code, link, allowed))
        if len({each.allowed for each in objects}) < 2:
            continue
        if any(each.functions.is_lto for each in objects):
            result.unverified.append(
                f"{link.name}: its sources are for several CPU levels, and under link-time "
                "optimisation it cannot be told whose copy of an inline function they call"
            )
            continue
        faults += _faults_of(code, link, objects)
    result.fail(faults, _REMEDY)


def _objects_of(code: HostCode, link: Link, allowed: Features) -> Iterator[_Object]:
    """Yield a binary's own compiles, in the order in which the linker met them."""
    # A plug-in that is wide all through is only opened after a test, with its archives' code.
    of_each = [code.features(command) for command in code.compiles_of(link)]
    if of_each:
        allowed |= Features.intersection(*of_each)
    for path in code.parts_of(link):
        command = code.commands.get(path)
        if not command:
            continue
        features = allowed | code.features(command)
        if features == allowed and code.is_dispatched(command.source):
            continue  # it runs after a test, and its flags do not say for what
        yield _Object(path=path, allowed=features, is_in_archive=path not in link.inputs)


def _faults_of(code: HostCode, link: Link, objects: list[_Object]) -> Iterator[str]:
    linked = _Functions(link.output)
    objects = [each for each in objects if _was_linked(each, linked)]
    reported: set[str] = set()
    for caller in objects:
        donors = _donors_for(caller, objects)
        kept = _features_of_kept(set(donors), linked, objects)
        suspects = {name for name, features in kept.items() if features - caller.allowed}
        # A target attribute widens every copy alike.
        own = caller.functions.features(suspects - reported)
        for name in sorted(own):
            excess = kept[name] - caller.allowed - own[name]
            if not excess:
                continue
            reported.add(name)
            (function,) = symbols.demangled([name])
            yield (
                f"{link.name}: {code.shown(caller.path)} calls the copy of {function} that "
                f"{code.shown(donors[name].path)} compiled, with {cpu_features.spell(excess)}"
            )


def _was_linked(part: _Object, linked: _Functions) -> bool:
    """Return whether the linker took an object. Of an archive, it takes those that are called."""
    if not part.is_in_archive or linked.is_stripped:
        return True
    return not part.functions.bound(symbol_table.GLOBAL).isdisjoint(linked.by_name)


def _donors_for(caller: _Object, objects: list[_Object]) -> dict[str, _Object]:
    """Return each function that an object shares with wider ones, and the first of those."""
    donors: dict[str, _Object] = {}
    for other in reversed(objects):
        if other.allowed - caller.allowed:
            donors |= dict.fromkeys(caller.shared & other.shared, other)
    return donors


def _features_of_kept(
    names: set[str], linked: _Functions, objects: list[_Object]
) -> dict[str, Features]:
    """Return the features of the copies that were kept. A function that nothing calls is gone."""
    kept = linked.features(names & linked.by_name.keys())
    if linked.is_stripped:
        # The order in which an archive's members were taken is not known.
        for each in objects:
            if not each.is_in_archive:
                kept |= each.functions.features((names & each.shared) - kept.keys())
    return kept
