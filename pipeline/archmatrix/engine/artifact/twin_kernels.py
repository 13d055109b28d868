"""Checks that a launch stays within one copy of the GPU's runtime.

A launch leaves its grid with the caller's runtime, and the kernel's host function fetches it from
there. Where two libraries export that function, the loader gives both the first one's. If each has
a static runtime, the grid is then looked for in the wrong one.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass

from archmatrix.audit import elf, read, symbol_table, symbols
from archmatrix.audit.code import Binary
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job

_REMEDY = (
    "Link both to the shared runtime, or keep each library's kernels to itself: "
    "make them static, or link with -Wl,-Bsymbolic-functions."
)


@dataclass(frozen=True, kw_only=True)
class _Holder:
    """A binary that has kernels."""

    name: str
    exported: set[str]
    looked_up: set[str]
    """The kernels of its own for which it asks the loader."""
    has_own_runtime: bool


def check(
    job: Job,
    contents: Contents,
    by_file: Mapping[str, list[Binary]],
    finder: LibraryFinder,
    result: AuditResult,
) -> None:
    """Fail for a kernel that two binaries have, which are opened together and share no runtime."""
    launch_symbol = job.dialect.launch_symbol
    if not launch_symbol:
        return
    kernels = {}
    for name, _ in contents.linked():
        kernels[name] = {function.name for function in read.functions(by_file[name])}
    if sum(bool(each) for each in kernels.values()) < 2:
        return
    names = {os.path.realpath(contents.folder / name): name for name in kernels}
    faults = []
    for root in kernels:
        paths = finder.closure(contents.folder / root).paths
        opened = [names[path] for path in paths if path in names]
        for first, later in itertools.combinations(opened, 2):
            common = kernels[first] & kernels[later]
            if common:
                holders = [_read(contents, name, common, launch_symbol) for name in (first, later)]
                faults += _faults_of(*holders)
    result.fail(dict.fromkeys(faults), _REMEDY)


def _read(contents: Contents, name: str, kernels: set[str], launch_symbol: str) -> _Holder:
    with elf.opened(contents.folder / name) as binary:
        assert binary
        table = symbol_table.read(binary, ".dynsym")
        looked_up = {table[index].name for index in symbol_table.relocated(binary)}
    return _Holder(
        name=name,
        exported=kernels & {symbol.name for symbol in table if symbol.section},
        looked_up=kernels & looked_up,
        has_own_runtime=not any(each.name == launch_symbol and not each.section for each in table),
    )


def _faults_of(first: _Holder, later: _Holder) -> list[str]:
    taken = sorted(first.exported & later.looked_up)
    if not taken or not (first.has_own_runtime or later.has_own_runtime):
        return []
    return [
        f"{later.name} would launch {some(symbols.demangled(taken))} through {first.name}, "
        "which has another copy of the runtime"
    ]
