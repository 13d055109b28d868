"""Checks that the libraries' thread-local data does not stop them from opening.

Data that is reached by the initial-exec model must lie in the block that each thread got at its
start. glibc leaves a little of that free, for all the libraries that a process will ever open.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from archmatrix.audit import elf, symbol_table
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job

_FREE_BYTES = 1664
_FAIR_SHARE = 512
_LARGEST_ALIGNMENT = 64
_INITIAL_EXEC = {"x86_64": 18, "aarch64": 1030}
"""The relocations R_X86_64_TPOFF64 and R_AARCH64_TLS_TPREL."""
_REMEDY = (
    "Compile without -ftls-model=initial-exec and that tls_model attribute, "
    "or keep only a pointer for each thread"
)


@dataclass(frozen=True, kw_only=True)
class _Block:
    """A library's thread-local data. If any of it is static, all of it is."""

    name: str
    size: int
    alignment: int


def check(job: Job, contents: Contents, finder: LibraryFinder, result: AuditResult) -> None:
    """Fail for a library that could never be opened, and warn of one that crowds others out."""
    blocks = _static_blocks(contents)
    if not blocks:
        return
    faults = []
    for name, path in contents.libraries.items():
        opened = [blocks[each] for each in finder.closure(path).paths if each in blocks]
        finding = _finding(name, opened, _FREE_BYTES)
        if finding and not _is_only_for_programs(job, contents, finder, name):
            faults.append(f"{finding}, so Python could not open it")
        elif finding := _finding(name, opened, _FAIR_SHARE):
            result.warnings.append(f"{finding}, so it may not open beside others. {_REMEDY}")
    result.fail(faults, f"{_REMEDY}.")


def _finding(name: str, blocks: list[_Block], most_bytes: int) -> str | None:
    for block in blocks:
        if block.alignment > _LARGEST_ALIGNMENT:
            return (
                f"{block.name} has static thread-local storage that is aligned to "
                f"{block.alignment} bytes. glibc allows {_LARGEST_ALIGNMENT}"
            )
    size = sum(block.size for block in blocks)
    if size <= most_bytes:
        return None
    holders = some(block.name for block in blocks)
    where = "" if holders == name else f", in {holders}"
    return (
        f"{name} needs {size} bytes of static thread-local storage{where}. "
        f"glibc has {_FREE_BYTES} for all the libraries that a process opens"
    )


def _is_only_for_programs(job: Job, contents: Contents, finder: LibraryFinder, name: str) -> bool:
    """Return whether a library is meant to start with a program, which makes room for it."""
    if job.matrix.wheel or job.matrix.modules or job.sdk.opens_libraries:
        return False
    path = os.path.realpath(contents.folder / name)
    programs = contents.with_role("executable", "test")
    return any(path in finder.closure(contents.folder / each).paths for each in programs)


def _static_blocks(contents: Contents) -> dict[str, _Block]:
    """Return the blocks that some library reaches by the initial-exec model, by real path."""
    blocks = {}
    for name, binary in contents.linked():
        for segment in binary.file.iter_segments("PT_TLS"):
            if not binary.is_program():
                size = segment["p_memsz"]
                blocks[name] = _Block(name=name, size=size, alignment=segment["p_align"])
    if not blocks:
        return {}

    static = set()
    reached_from_outside = set()
    for name, binary in contents.linked():
        if binary.is_program():
            continue
        for symbol in _reached_statically(binary):
            if symbol.name and not symbol.section:
                reached_from_outside.add(symbol.name)
            else:
                static.add(name)
    for name, binary in contents.linked():
        if reached_from_outside and name in blocks:
            defined = {each.name for each in symbol_table.read(binary, ".dynsym") if each.section}
            if defined & reached_from_outside:
                static.add(name)
    return {os.path.realpath(contents.folder / name): blocks[name] for name in static & {*blocks}}


def _reached_statically(binary: elf.Elf) -> list[symbol_table.Symbol]:
    """Return the variables that are reached by that model. Private ones have no name."""
    indices = set(symbol_table.relocated(binary, _INITIAL_EXEC[binary.machine]))
    if not indices:
        return []
    table = symbol_table.read(binary, ".dynsym")
    return [table[index] for index in indices]
