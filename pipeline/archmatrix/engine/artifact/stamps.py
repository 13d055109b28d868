"""Checks that the compiler in the manifest made the code, by the stamps that compilers leave."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import elf, read
from archmatrix.audit.code import Binary, Piece
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Command, Compiled
from archmatrix.engine.job import Job
from archmatrix.model import versions
from archmatrix.system import files, memo, process
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_PACKAGER = re.compile(r"\s*\(.*?\)|:")
_NUMBER = re.compile(r"\d")
_REMEDY = (
    "Have the project call the compiler that CMake was given, or call it by its bare name. "
    "Or choose the project's compiler in the matrix, as the backend's toolchain.compiler."
)

Objects = Mapping[Path, list[Binary]]
"""What was read of each compile's output, where the backend has device code."""


@dataclass(frozen=True, kw_only=True)
class _Part:
    """A file that the build made."""

    path: Path
    name: str
    is_compile: bool = False
    """Whether CMake or the driver compiled it, and no script of the project's."""
    may_be_prebuilt: bool = False


def check(
    job: Job, compiled: Compiled, contents: Contents, objects: Objects, result: AuditResult
) -> None:
    """Fail for an object that another compiler made. Where it may be prebuilt, warn."""
    expected = _expected(job)
    if not expected:
        return
    families = {_family(stamp) for stamp in expected}
    certain: dict[str, list[str]] = {}
    doubtful: dict[str, list[str]] = {}
    for part in (*_compiles(job, compiled, objects), *_other_parts(job, compiled, contents)):
        found = _stamps_of(job, part.path, objects)
        for stamp in sorted(found - expected):
            # A script may need another kind of compiler for one file, as for another language.
            is_for_a_purpose = not part.is_compile and _family(stamp) not in families
            group = doubtful if part.may_be_prebuilt or is_for_a_purpose else certain
            group.setdefault(stamp, []).append(part.name)
    result.fail(_findings(job, certain), _REMEDY)
    result.warnings += _findings(job, doubtful)


def _findings(job: Job, names_by_stamp: dict[str, list[str]]) -> list[str]:
    findings = []
    for stamp, names in names_by_stamp.items():
        findings.append(f"{some(names)}: made by {stamp}, but the build is of {job.toolchain}")
    return findings


def _family(stamp: str) -> str:
    return _NUMBER.split(stamp)[0]


def _compiles(job: Job, compiled: Compiled, objects: Objects) -> Iterator[_Part]:
    """Yield the smallest object of each program that compiled, as one shows what that is."""
    by_program: dict[str, list[Command]] = {}
    for command in compiled.commands:
        if not command.output.is_file():
            continue
        if job.backend.device_code:
            counts = any(binary.pieces for binary in objects[command.output])
        else:
            counts = command.source.endswith(SOURCE_SUFFIXES)
        if counts:
            by_program.setdefault(command.arguments[0], []).append(command)
    for commands in by_program.values():
        smallest = min(commands, key=lambda command: command.output.stat().st_size)
        yield _Part(path=smallest.output, name=job.shown(smallest.source), is_compile=True)


def _other_parts(job: Job, compiled: Compiled, contents: Contents) -> Iterator[_Part]:
    """Yield the objects, archives and device files that the project's own scripts made."""
    compiles = {str(command.output) for command in compiled.commands}
    paths: set[str] = set()
    for link in compiled.links:
        if link.name:
            paths.update(compiled.parts_of(link))
    for path in sorted(paths - compiles):
        if files.within(path, job.tree, job.generated) or path in compiled.generated:
            yield _Part(path=Path(path), name=job.shown(path), may_be_prebuilt=path.endswith(".a"))
    for name in contents.with_role("device"):
        yield _Part(path=contents.folder / name, name=name, may_be_prebuilt=True)


def _stamps_of(job: Job, path: Path, objects: Objects) -> set[str]:
    """Return the compilers that made a file. In a GPU build, only its device code counts."""
    if not job.backend.device_code:
        return _comments_in(path)
    pieces: list[Piece] = []
    for binary in objects.get(path) or read.read(path):
        pieces += binary.pieces
    if job.dialect.compiles_host_code:
        return _comments_in(path) if pieces else set()
    stamps: set[str] = set()
    for piece in pieces:
        stamps.update(f"release {release}" for release in piece.releases)
    return stamps


def _comments_in(path: Path) -> set[str]:
    """Return the compilers' names and versions in an object's .comment, such as GCC 12.2.0."""
    stamps = set()
    for binary in elf.each_in(path):
        if binary.is_linked:  # it has those of its linker and its libraries too
            continue
        for span in binary.contents_of(".comment"):
            for text in span.get().decode(errors="replace").split("\0"):
                stamps.add(_PACKAGER.sub("", text).strip())
    return stamps - {""}


def _expected(job: Job) -> set[str]:
    """Return the stamps of the build's compilers, or none where they can't be told."""
    toolchain = job.toolchain
    if not job.dialect.leaves_stamp or not toolchain.version:
        return set()
    if not job.dialect.compiles_host_code:
        return {f"release {versions.major_and_minor(toolchain.version)}"}
    stamps = _stamps_left_by(job, toolchain.compiler)
    if stamps and toolchain.host.c and not job.backend.device_code:
        stamps |= _stamps_left_by(job, toolchain.host.c)
    return stamps


def _stamps_left_by(job: Job, compiler: str) -> set[str]:
    """Compile an empty file, and return its stamps."""
    key = (job.toolchain.identity(), compiler)
    saved = memo.recall("stamps", key)
    if saved:
        return set(saved["stamps"])
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "empty.o")
        process.run([compiler, "-c", "-x", "c++", os.devnull, "-o", output])
        if not output.is_file():
            return set()
        stamps = _comments_in(output)
    memo.remember("stamps", key, {"stamps": sorted(stamps)})
    return stamps
