"""Reads any library, executable, object or archive."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from archmatrix.audit import amd, nvidia, spirv
from archmatrix.audit.code import Binary, Function, Piece, Unreadable
from archmatrix.audit.elf import MAGIC, Elf, opened
from archmatrix.audit.span import Span
from archmatrix.model.errors import DamagedError, UsageError, explaining_os_errors
from archmatrix.system.archives import ARCHIVE, archive_members

_BUNDLE_SECTION = amd.BUNDLE.decode()
_CONTAINERS = {amd.BUNDLE: amd.pieces, amd.COMPRESSED: amd.pieces, nvidia.MAGIC: nvidia.pieces}
_GPU_MACHINES = ("amdgpu", "cuda")


def is_binary(path: Path) -> bool:
    return _starts_with(path, MAGIC, ARCHIVE)


def is_device_code(path: Path) -> bool:
    """Return whether a file is a code object, a cubin or a bundle of them, which a program loads at run time."""
    if not _starts_with(path, MAGIC):
        return _starts_with(path, *_CONTAINERS)
    with opened(path) as elf:
        return bool(elf and elf.machine in _GPU_MACHINES)


def _starts_with(path: Path, *beginnings: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(32).startswith(beginnings)


def read(path: Path, name: str | None = None) -> list[Binary]:
    name = name or str(path)
    if not path.is_file():
        raise UsageError(f"{name} is not a file", "Give the path of a library or an executable.")
    with open(path, "rb") as file:
        span = Span(file)
        try:
            if span.starts_with(ARCHIVE):
                return [
                    _binary(f"{name}({member})", span.part(*place))
                    for member, *place in archive_members(file)
                ]
            return [_binary(name, span)]
        except (
            Exception
        ) as error:  # five decoders each have their own errors, and to a user they all mean this
            raise DamagedError(
                f"{name} is truncated or damaged: {error}", "Build or download it again."
            ) from None


def _binary(name: str, span: Span) -> Binary:
    machine, unread = None, []
    if span.starts_with(MAGIC):
        elf = Elf(span)
        machine = None if elf.machine in _GPU_MACHINES else elf.machine
        unread += [] if elf.sections else [f"{name} has no section table"]
        found = _pieces(elf)
    elif reader := next(
        (reader for start, reader in _CONTAINERS.items() if span.starts_with(start)), None
    ):
        found = reader(span)
    else:
        return Binary(name, None, (), (f"{name} is not an ELF file",))
    pieces: list[Piece] = []
    try:
        for piece in found:
            pieces.append(piece)  # one by one, to keep those before an unreadable one
    except Unreadable as what:
        unread.append(f"{name} holds {what}")
    labels = dict.fromkeys(label for piece in pieces for label in piece.unidentified)
    unread += [
        f"{name} holds device code for '{label}', which cannot be identified" for label in labels
    ]
    return Binary(name, machine, tuple(pieces), tuple(unread))


def _pieces(elf: Elf) -> Iterator[Piece]:
    for section in elf.sections:
        elf.contents(section)  # raises for a file that is cut short
    if elf.machine == "cuda":
        yield nvidia.bare_cubin(elf)
    if elf.machine == "amdgpu":
        yield amd.code_object(elf)
    # After a device link, the relocatable inputs linger beside the result, with every target of NVIDIA's own library.
    for span in elf.named(".nv_fatbin") or elf.named("__nv_relfatbin"):
        yield from nvidia.pieces(span)
    for span in elf.named(".hip_fatbin"):
        yield from amd.pieces(span)
    bundled = [section for section in elf.sections if section.name.startswith(_BUNDLE_SECTION)]
    labels = (section.name.removeprefix(_BUNDLE_SECTION) for section in bundled)
    if targets := {
        label: amd.target_in(label) for label in labels if not label.startswith(("host-", "sycl-"))
    }:
        unidentified = tuple(label for label, target in targets.items() if not target)
        yield Piece(
            "amdgpu",
            tuple(filter(None, targets.values())),
            (),
            opaque=True,
            unidentified=unidentified,
        )
    for section in bundled:
        if section.name.startswith(f"{_BUNDLE_SECTION}sycl-"):
            yield spirv.piece(
                section.name.removeprefix(f"{_BUNDLE_SECTION}sycl-"), elf.contents(section)
            )
    if not elf.is_linked and elf.section(".llvm.offloading"):
        raise Unreadable("device code that is not linked yet")


def registered_names(path: Path) -> set[str] | None:
    """Return the names by which an object's host code may register its device functions. None for an LTO object."""
    with opened(path) as elf:
        if not elf or any(section.name.startswith(".gnu.lto") for section in elf.sections):
            return None
        constants = [
            elf.contents(section).get()
            for section in elf.sections
            if section.name.startswith(".rodata")
        ]
    return {name.decode() for data in constants for name in re.findall(rb"[\w$.]+", data)}


def spell(forms: Sequence[str]) -> list[str]:
    """Return the forms as a matrix would write them: sm_90 with compute_90 is sm_90+PTX."""
    unique = sorted(
        set(forms), key=lambda form: re.sub(r"\d+", lambda number: number[0].zfill(4), form)
    )
    paired = {
        form
        for form in unique
        if form.startswith("sm_") and form.replace("sm_", "compute_") in unique
    }
    return [
        f"{form}+PTX" if form in paired else form
        for form in unique
        if form in paired or form.replace("compute_", "sm_") not in paired
    ]


def functions(binaries: Sequence[Binary]) -> list[Function]:
    """Return the device functions of these binaries.

    PTX is listed only where there is no machine code of the same target, since it has no figures.
    """
    found = dict.fromkeys(
        function for binary in binaries for piece in binary.pieces for function in piece.functions
    )
    native = {
        (function.name, function.target.replace("sm_", "compute_"))
        for function in found
        if function.target.startswith("sm_")
    }
    return [function for function in found if function[:2] not in native]


@explaining_os_errors()
def inspect(path: Path) -> dict[str, Any]:
    if path.is_file() and not _starts_with(path, MAGIC, ARCHIVE, *_CONTAINERS):
        remedy = "Give a library, an object or an executable."
        raise DamagedError(f"{path} is not an ELF file or an archive of them", remedy)
    binaries = read(path)
    machines = sorted({binary.machine for binary in binaries if binary.machine})
    forms = [form for binary in binaries for piece in binary.pieces for form in piece.forms]
    unread = [reason for binary in binaries for reason in binary.unread]
    return {
        "targets": spell(forms)
        if forms or unread
        else [machine.replace("_", "-") for machine in machines],
        "machines": machines,
        "functions": [function._asdict() for function in functions(binaries)],
        "unverified": unread,
    }
