"""Reads any library, executable, object or archive."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from elftools.elf.sections import Section

from archmatrix.audit import amd, cubins, nvidia, spirv
from archmatrix.audit.code import Binary, DriverNeed, Function, Piece, Unreadable
from archmatrix.audit.elf import MAGIC, Elf, opened
from archmatrix.audit.span import Span
from archmatrix.model import versions
from archmatrix.model.errors import DamagedError, UsageError, explaining_os_errors
from archmatrix.system.archives import ARCHIVE, archive_members

DEVICE_SECTIONS = (".nv_fatbin", ".hip_fatbin")
"""The sections in which a linked binary holds its GPU code."""

_BUNDLE_SECTION = amd.BUNDLE.decode()
_SYCL_SECTION = f"{_BUNDLE_SECTION}sycl-"
_CONTAINERS = {amd.BUNDLE: amd.pieces, amd.COMPRESSED: amd.pieces, nvidia.MAGIC: nvidia.pieces}
"""The reader of each file of device code that is not ELF, by how the file starts."""
_GPU_MACHINES = ("amdgpu", "cuda")


def is_binary(path: Path) -> bool:
    """Return whether a file is ELF or an archive."""
    return _starts_with(path, MAGIC, ARCHIVE)


def is_device_code(path: Path) -> bool:
    """Return whether a file is a code object, a cubin or a bundle of them.

    A program loads such a file at run time.
    """
    if not _starts_with(path, MAGIC):
        return _starts_with(path, *_CONTAINERS)
    with opened(path) as elf:
        return bool(elf and elf.machine in _GPU_MACHINES)


def _starts_with(path: Path, *beginnings: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(32).startswith(beginnings)


def read(path: Path, name: str | None = None) -> list[Binary]:
    """Return what a file holds, or each member of an archive. Messages call the file `name`."""
    name = name or str(path)
    if not path.is_file():
        raise UsageError(f"{name} is not a file", "Give the path of a library or an executable.")
    with open(path, "rb") as file:
        span = Span(file)
        try:
            if not span.starts_with(ARCHIVE):
                return [_read_binary(name, span)]
            binaries = []
            for member in archive_members(file):
                contents = span.part(member.offset, member.size)
                binaries.append(_read_binary(f"{name}({member.name})", contents))
            return binaries
        except Exception as error:
            # Five decoders each have their own errors, and to a user they all mean this.
            message = f"{name} is truncated or damaged: {error}"
            raise DamagedError(message, "Build or download it again.") from None


def _read_binary(name: str, span: Span) -> Binary:
    machine = None
    unread = []
    if span.starts_with(MAGIC):
        elf = Elf(span)
        if elf.machine not in _GPU_MACHINES:
            machine = elf.machine
        if not elf.sections:
            unread.append(f"{name} has no section table")
        found = _pieces_in_elf(elf)
    else:
        reader = _container_reader(span)
        if not reader:
            return Binary(name=name, machine=None, unread=(f"{name} is not an ELF file",))
        found = reader(span)

    pieces: list[Piece] = []
    try:
        for piece in found:
            pieces.append(piece)  # one by one, to keep those before an unreadable one
    except Unreadable as what:
        unread.append(f"{name} holds {what}")
    for label in _unidentified_labels(pieces):
        unread.append(f"{name} holds device code for '{label}', which cannot be identified")
    return Binary(name=name, machine=machine, pieces=tuple(pieces), unread=tuple(unread))


def _container_reader(span: Span) -> Callable[[Span], Iterator[Piece]] | None:
    for beginning, reader in _CONTAINERS.items():
        if span.starts_with(beginning):
            return reader
    return None


def _unidentified_labels(pieces: Sequence[Piece]) -> list[str]:
    labels: list[str] = []
    for piece in pieces:
        labels += piece.unidentified
    return list(dict.fromkeys(labels))


def _pieces_in_elf(elf: Elf) -> Iterator[Piece]:
    for section in elf.sections:
        elf.contents(section)  # raises for a file that is cut short
    if elf.machine == "cuda":
        yield cubins.read_bare(elf)
    if elf.machine == "amdgpu":
        yield amd.code_object(elf)

    # After a device link, the relocatable inputs linger beside the result, with every target of
    # NVIDIA's own library.
    fat_binaries = elf.contents_of(".nv_fatbin") or elf.contents_of("__nv_relfatbin")
    for span in fat_binaries:
        yield from nvidia.pieces(span)
    for span in elf.contents_of(".hip_fatbin"):
        yield from amd.pieces(span)
    unlinked = _unlinked_amd_code(elf.sections_starting(_BUNDLE_SECTION))
    if unlinked:
        yield unlinked
    for section in elf.sections_starting(_SYCL_SECTION):
        triple = section.name.removeprefix(_SYCL_SECTION)
        yield spirv.piece(triple, elf.contents(section))

    if not elf.is_linked and elf.section(".llvm.offloading"):
        raise Unreadable("device code that is not linked yet")


def _unlinked_amd_code(sections: Sequence[Section]) -> Piece | None:
    """Return the code of an object that has a section for each target, named after it."""
    labels = [section.name.removeprefix(_BUNDLE_SECTION) for section in sections]
    forms = []
    unidentified = []
    for label in dict.fromkeys(labels):
        if label.startswith(("host-", "sycl-")):
            continue
        target = amd.target_in(label)
        if target:
            forms.append(target)
        else:
            unidentified.append(label)
    if not forms and not unidentified:
        return None
    return Piece(scheme="amdgpu", forms=tuple(forms), opaque=True, unidentified=tuple(unidentified))


def registered_names(path: Path) -> set[str] | None:
    """Return the names by which an object's host code may register its device functions.

    For an LTO object they can't be told, and the answer is None.
    """
    names: set[str] = set()
    with opened(path) as elf:
        if not elf or elf.is_lto():
            return None
        for section in elf.sections_starting(".rodata"):
            constants = elf.contents(section).get()
            names.update(word.decode() for word in re.findall(rb"[\w$.]+", constants))
    return names


def spell_targets(forms: Sequence[str]) -> list[str]:
    """Return the forms as a matrix would write them: sm_90 with compute_90 is sm_90+PTX."""
    unique = set(forms)
    spelt = []
    for form in sorted(unique, key=_with_padded_numbers):
        if form.startswith("sm_") and form.replace("sm_", "compute_") in unique:
            spelt.append(f"{form}+PTX")
        elif form.startswith("compute_") and form.replace("compute_", "sm_") in unique:
            continue  # it is the +PTX of that machine code
        else:
            spelt.append(form)
    return spelt


def _with_padded_numbers(form: str) -> str:
    """Return a key by which sm_90 sorts before sm_100."""
    return re.sub(r"\d+", lambda number: number[0].zfill(4), form)


def functions(binaries: Sequence[Binary]) -> list[Function]:
    """Return the device functions of these binaries.

    PTX is listed only where there is no machine code of the same target, since it has no figures.
    """
    found: list[Function] = []
    for piece in _pieces_of(binaries):
        found += piece.functions
    redundant_ptx = set()
    for function in found:
        if function.target.startswith("sm_"):
            redundant_ptx.add((function.name, function.target.replace("sm_", "compute_")))
    unique = dict.fromkeys(found)
    return [each for each in unique if (each.name, each.target) not in redundant_ptx]


def driver_need(binaries: Sequence[Binary]) -> DriverNeed | None:
    """Return the highest demand that the form of these binaries' device code makes on a driver."""
    needs: set[DriverNeed] = set()
    for piece in _pieces_of(binaries):
        needs |= piece.driver_needs
    return max(needs, key=lambda need: versions.key(need.driver), default=None)


def _pieces_of(binaries: Sequence[Binary]) -> Iterator[Piece]:
    for binary in binaries:
        yield from binary.pieces


@explaining_os_errors()
def inspect(path: Path) -> dict[str, Any]:
    """Return what `archmatrix inspect` says of a file."""
    if path.is_file() and not _starts_with(path, MAGIC, ARCHIVE, *_CONTAINERS):
        remedy = "Give a library, an object or an executable."
        raise DamagedError(f"{path} is not an ELF file or an archive of them", remedy)
    binaries = read(path)
    machines = sorted({binary.machine for binary in binaries if binary.machine})
    forms: list[str] = []
    for piece in _pieces_of(binaries):
        forms += piece.forms
    unread: list[str] = []
    for binary in binaries:
        unread += binary.unread
    if forms or unread:
        targets = spell_targets(forms)
    else:  # there is only host code
        targets = [machine.replace("_", "-") for machine in machines]
    need = driver_need(binaries)
    return {
        "targets": targets,
        "machines": machines,
        "functions": [dataclasses.asdict(function) for function in functions(binaries)],
        "driver_need": dataclasses.asdict(need) if need else None,
        "unverified": unread,
    }
