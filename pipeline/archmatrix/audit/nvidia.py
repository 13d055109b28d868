"""CUDA fat binaries. NVIDIA does not document the format; the tests compare this reader with cuobjdump."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from archmatrix.audit.code import Function, Hollow, Piece, Unreadable, inflate
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span

MAGIC = struct.pack("<I", 0xBA55ED50)
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_ST_OTHER, _ENTRY_POINT = 5, 0x10
_SIZED, _REGISTER_COUNT, _FRAME_SIZE = 4, 0x2F, 0x11
# From sm_90 on, the linker adds the driver's own shared memory to that of each function which uses any.
_RESERVED_SHARED = 1024
# From sm_70 on an instruction takes 16 bytes. The first two hold its opcode and, in the top four bits, its predicate.
_ALWAYS = 0x7000
_EXIT, _TRAP, _BRANCH, _CALL, _STORE_LOCAL = (
    _ALWAYS | code for code in (0x94D, 0x95C, 0x947, 0x343, 0x387)
)
_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]+)")
_HOLLOW_PTX = re.compile(
    rb"\.entry\s+([\w$]+)[^{]*\{\s*(?:(?://|\.reg|\.loc|\$L__)[^\n]*\s+)*(ret|trap);"
)
_OLD_ABI, _OLD_ARCH_SPECIFIC = 7, 0x800


def pieces(section: Span) -> Iterator[Piece]:
    """Yield the code of each fat binary in a section or a file."""
    start = section.skip_zeros(0)
    while start is not None:
        magic, _, header, size = struct.unpack("<4sHHQ", section.get(start, 16))
        if magic != MAGIC or header < 16:
            raise ValueError("a CUDA fat binary has a wrong header")
        yield _piece(section.part(start + header, size))
        start = section.skip_zeros(start + header + size)


def _piece(container: Span) -> Piece:
    parts: list[Piece] = []
    start = 0
    while start < container.size:
        kind, header, size, packed, number, flags, unpacked = _ENTRY.unpack(
            container.get(start, _ENTRY.size)
        )
        if header < _ENTRY.size:
            raise ValueError("an entry of a CUDA fat binary has a wrong header")
        payload = container.part(start + header, size)
        start += header + size
        if kind not in (_PTX, _CUBIN):
            continue  # link-time IR, which no device runs
        if flags & (_LZ4 | _ZSTD):
            payload = Span.of(
                inflate("lz4" if flags & _LZ4 else "zstd", payload.get(0, packed), unpacked)
            )
        suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY else ""
        parts.append(
            _ptx(payload.get(), f"compute_{number}{suffix}")
            if kind == _PTX
            else _cubin(Elf(payload), number, suffix)
        )
    if container.size and not parts:
        raise Unreadable("CUDA code that is only link-time IR")
    return Piece(
        "nvidia",
        tuple(form for part in parts for form in part.forms),
        tuple(function for part in parts for function in part.functions),
        hollow=tuple(function for part in parts for function in part.hollow),
    )


def _ptx(text: bytes, form: str) -> Piece:
    functions = (Function(name.decode(), form) for name in _PTX_ENTRY.findall(text))
    hollow = (
        Hollow(name.decode(), form, first == b"trap") for name, first in _HOLLOW_PTX.findall(text)
    )
    return Piece("nvidia", (form,), tuple(functions), hollow=tuple(hollow))


def bare_cubin(cubin: Elf) -> Piece:
    """Return the code of a cubin that is in no fat binary, whose header would have named its target."""
    flags = cubin.file["e_flags"]
    if cubin.file["e_ident"]["EI_ABIVERSION"] <= _OLD_ABI:
        return _cubin(cubin, flags & 0xFF, "a" if flags & _OLD_ARCH_SPECIFIC else "")
    number = flags >> 8 & 0xFF
    # Only the note with ptxas's command line tells sm_100f from sm_100.
    asked = re.search(
        rb"-arch sm_%d([af])" % number,
        b"".join(note.get() for note in cubin.named(".note.nv.tkinfo")),
    )
    return _cubin(cubin, number, asked[1].decode() if asked else "")


def _cubin(cubin: Elf, number: int, suffix: str) -> Piece:
    form = f"sm_{number}{suffix}"
    functions = tuple(_cubin_functions(cubin, form, number))
    return Piece(
        "nvidia",
        (form,),
        functions,
        hollow=tuple(_hollow(cubin, functions)) if number >= 70 else (),
    )


def _hollow(cubin: Elf, functions: tuple[Function, ...]) -> Iterator[Hollow]:
    """Yield the functions that end at once, or that trap or fail an assertion before any branch."""
    sections = {section.name: section for section in cubin.sections}
    asserts = any(b"\0__assertfail\0" in names.get() for names in cubin.named(".strtab"))
    for name, form, *_ in functions:
        text = cubin.contents(sections[f".text.{name}"])
        before: list[int] = []
        for (code,) in struct.iter_unpack("<H14x", text.get(0, min(text.size // 16, 128) * 16)):
            # printf is called in the same way as a failed assertion, but stores its arguments first.
            fails = (
                asserts
                and before[-1:] == [_CALL]
                and before.count(_CALL) == 1
                and _STORE_LOCAL not in before
            )
            if code == _TRAP or (
                code == _EXIT and (fails or len(before) <= 1)
            ):  # one sets the stack pointer
                yield Hollow(name, form, traps=code == _TRAP or fails)
            if code in (_TRAP, _EXIT, _BRANCH) or code & 0xF000 != _ALWAYS:
                break
            before.append(code)


def _cubin_functions(cubin: Elf, form: str, number: int) -> Iterator[Function]:
    registers = dict(_attributes(cubin, _REGISTER_COUNT))
    sizes = {section.name: section["sh_size"] for section in cubin.sections}
    table = cubin.section(".symtab")
    for index, symbol in enumerate(table.iter_symbols() if table else ()):
        # NVIDIA marks an entry point in a bit of st_other that pyelftools doesn't give.
        other = cubin.contents(table).get(index * table["sh_entsize"] + _ST_OTHER, 1)[0]
        if other & _ENTRY_POINT and f".text.{symbol.name}" in sizes:
            shared = sizes.get(f".nv.shared.{symbol.name}", 0)
            reserved = _RESERVED_SHARED if number >= 90 and shared >= _RESERVED_SHARED else 0
            # Before a device link, a template's or a callee's shared memory is not yet counted to the function.
            yield Function(
                symbol.name,
                form,
                registers.get(index),
                None,
                shared - reserved if cubin.is_linked else None,
            )


def uses_stack(cubin: Elf) -> bool:
    """Return whether any function has a stack frame. One that spills has."""
    return any(size for _, size in _attributes(cubin, _FRAME_SIZE))


def _attributes(cubin: Elf, wanted: int) -> Iterator[tuple[int, int]]:
    """Yield each function's index with its value of one attribute."""
    info, start = b"".join(span.get() for span in cubin.named(".nv.info")), 0
    while start < len(info):
        layout, attribute, size = struct.unpack_from("<BBH", info, start)
        if layout == _SIZED and attribute == wanted:
            yield struct.unpack_from("<II", info, start + 4)
        start += 4 + (size if layout == _SIZED else 0)


def parse_spills(report: str) -> dict[tuple[str, str], int]:
    """Return the bytes of spill stores by function and target, from `ptxas -v`. The binary does not hold them.

    A function that was not inlined is listed after its caller, and counts towards it.
    """
    blocks = re.split(r"Compiling entry function '(\S+)' for '(\w+)'", report)
    return {
        (name, target): sum(map(int, re.findall(r"(\d+) bytes spill stores", block)))
        for name, target, block in zip(blocks[1::3], blocks[2::3], blocks[3::3], strict=True)
    }
