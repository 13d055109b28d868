"""CUDA fat binaries.

NVIDIA does not document the format; the tests compare this reader with cuobjdump.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from archmatrix.audit.code import Function, Hollow, Piece, Unreadable, inflate, joined
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span

MAGIC = struct.pack("<I", 0xBA55ED50)
_HEADER = struct.Struct("<4sHHQ")
_ENTRY_HEADER = struct.Struct("<H2xIQI8xI8xQ8xQ")

# The kinds of entry in a fat binary.
_PTX = 1
_CUBIN = 2

# An entry's flags.
_LZ4 = 0x2000
_ZSTD = 0x8000
_ARCH_SPECIFIC = 0x100000
_FAMILY = 0x200000

# Up to this version of the ABI, a cubin's header has other flags.
_OLD_ABI = 7
_OLD_ARCH_SPECIFIC = 0x800

# NVIDIA marks an entry point in a bit of a symbol's st_other that pyelftools doesn't give.
_ST_OTHER_OFFSET = 5
_ENTRY_POINT = 0x10

# In .nv.info: the layout of an attribute that is followed by data, and two such attributes.
_SIZED = 4
_REGISTER_COUNT = 0x2F
_FRAME_SIZE = 0x11

# From sm_90 on, the linker adds the driver's own shared memory to that of each function which uses
# any.
_RESERVED_SHARED = 1024

# From sm_70 on an instruction takes 16 bytes. The first two hold its opcode and, in the top four
# bits, its predicate.
_INSTRUCTION = struct.Struct("<H14x")
_PREDICATE = 0xF000
_ALWAYS = 0x7000
_EXIT = _ALWAYS | 0x94D
_TRAP = _ALWAYS | 0x95C
_BRANCH = _ALWAYS | 0x947
_CALL = _ALWAYS | 0x343
_STORE_LOCAL = _ALWAYS | 0x387
_MOST_INSTRUCTIONS_READ = 128

_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]+)")
_HOLLOW_PTX = re.compile(
    rb"\.entry\s+([\w$]+)[^{]*\{\s*"
    rb"(?:(?://|\.reg|\.loc|\$L__)[^\n]*\s+)*"  # comments, declarations and labels
    rb"(ret|trap);"
)


def pieces(section: Span) -> Iterator[Piece]:
    """Yield the code of each fat binary in a section or a file."""
    start = section.skip_zeros(0)
    while start is not None:
        magic, _, header_size, size = _HEADER.unpack(section.get(start, _HEADER.size))
        if magic != MAGIC or header_size < _HEADER.size:
            raise ValueError("a CUDA fat binary has a wrong header")
        body = section.part(start + header_size, size)
        parts = list(_entries(body))
        if body.size and not parts:
            raise Unreadable("CUDA code that is only link-time IR")
        yield joined("nvidia", parts)
        start = section.skip_zeros(start + header_size + size)


def _entries(body: Span) -> Iterator[Piece]:
    """Yield the code of each PTX text and each cubin in a fat binary."""
    start = 0
    while start < body.size:
        header = _ENTRY_HEADER.unpack(body.get(start, _ENTRY_HEADER.size))
        kind, header_size, size, packed_size, number, flags, unpacked_size = header
        if header_size < _ENTRY_HEADER.size:
            raise ValueError("an entry of a CUDA fat binary has a wrong header")
        payload = body.part(start + header_size, size)
        start += header_size + size
        if kind not in (_PTX, _CUBIN):
            continue  # link-time IR, which no device runs
        if flags & (_LZ4 | _ZSTD):
            method = "lz4" if flags & _LZ4 else "zstd"
            packed = payload.get(0, packed_size)
            payload = Span.of(inflate(method, packed, unpacked_size))
        suffix = _target_suffix(flags)
        if kind == _PTX:
            yield _read_ptx(payload.get(), f"compute_{number}{suffix}")
        else:
            yield _read_cubin(Elf(payload), number, suffix)


def _target_suffix(flags: int) -> str:
    if flags & _ARCH_SPECIFIC:
        return "a"
    if flags & _FAMILY:
        return "f"
    return ""


def _read_ptx(text: bytes, form: str) -> Piece:
    functions = [Function(name=name.decode(), target=form) for name in _PTX_ENTRY.findall(text)]
    hollow = []
    for name, first_instruction in _HOLLOW_PTX.findall(text):
        hollow.append(Hollow(name=name.decode(), form=form, traps=first_instruction == b"trap"))
    return Piece(scheme="nvidia", forms=(form,), functions=tuple(functions), hollow=tuple(hollow))


def bare_cubin(cubin: Elf) -> Piece:
    """Return the code of a cubin that is in no fat binary, whose header would name its target."""
    flags = cubin.file["e_flags"]
    if cubin.file["e_ident"]["EI_ABIVERSION"] <= _OLD_ABI:
        number = flags & 0xFF
        suffix = "a" if flags & _OLD_ARCH_SPECIFIC else ""
    else:
        number = (flags >> 8) & 0xFF
        suffix = _suffix_given_to_ptxas(cubin, number)
    return _read_cubin(cubin, number, suffix)


def _suffix_given_to_ptxas(cubin: Elf, number: int) -> str:
    # Only the note with ptxas's command line tells sm_100f from sm_100.
    notes = b"".join(note.get() for note in cubin.contents_of(".note.nv.tkinfo"))
    found = re.search(rb"-arch sm_%d([af])" % number, notes)
    return found[1].decode() if found else ""


def _read_cubin(cubin: Elf, number: int, suffix: str) -> Piece:
    form = f"sm_{number}{suffix}"
    functions = tuple(_cubin_functions(cubin, form, number))
    hollow: tuple[Hollow, ...] = ()
    if number >= 70:
        hollow = tuple(_hollow_functions(cubin, functions))
    return Piece(scheme="nvidia", forms=(form,), functions=functions, hollow=hollow)


def _cubin_functions(cubin: Elf, form: str, number: int) -> Iterator[Function]:
    """Yield a cubin's entry points, with their figures."""
    registers = dict(_attributes(cubin, _REGISTER_COUNT))
    sizes = {section.name: section["sh_size"] for section in cubin.sections}
    table = cubin.section(".symtab")
    if not table:
        return
    for index, symbol in enumerate(table.iter_symbols()):
        offset = index * table["sh_entsize"] + _ST_OTHER_OFFSET
        is_entry_point = cubin.contents(table).number(offset, size=1) & _ENTRY_POINT
        if not is_entry_point or f".text.{symbol.name}" not in sizes:
            continue
        # Before a device link, a template's or a callee's shared memory is not yet counted to the
        # function.
        shared = None
        if cubin.is_linked:
            shared = sizes.get(f".nv.shared.{symbol.name}", 0)
            if number >= 90 and shared >= _RESERVED_SHARED:
                shared -= _RESERVED_SHARED
        yield Function(
            name=symbol.name, target=form, registers=registers.get(index), shared_bytes=shared
        )


def _hollow_functions(cubin: Elf, functions: tuple[Function, ...]) -> Iterator[Hollow]:
    """Yield the functions that end at once, or that trap or fail an assertion before any branch."""
    sections = {section.name: section for section in cubin.sections}
    tables = cubin.contents_of(".strtab")
    has_assertions = any(b"\0__assertfail\0" in names.get() for names in tables)
    for function in functions:
        text = cubin.contents(sections[f".text.{function.name}"])
        before, last = _straight_start(text)
        if last == _TRAP or (last == _EXIT and has_assertions and _fails_assertion(before)):
            yield Hollow(name=function.name, form=function.target, traps=True)
        elif last == _EXIT and len(before) <= 1:  # one instruction sets the stack pointer
            yield Hollow(name=function.name, form=function.target, traps=False)


def _straight_start(text: Span) -> tuple[list[int], int | None]:
    """Return the opcodes that a function is sure to start with, and the one that ends that run.

    The second is None where the run goes on further than we read.
    """
    count = min(text.size // _INSTRUCTION.size, _MOST_INSTRUCTIONS_READ)
    opcodes: list[int] = []
    for (opcode,) in _INSTRUCTION.iter_unpack(text.get(0, count * _INSTRUCTION.size)):
        if opcode in (_TRAP, _EXIT, _BRANCH) or opcode & _PREDICATE != _ALWAYS:
            return opcodes, opcode
        opcodes.append(opcode)
    return opcodes, None


def _fails_assertion(opcodes: list[int]) -> bool:
    """Return whether instructions do no more than call the handler of a failed assertion."""
    # printf is called in the same way, but stores its arguments first.
    return opcodes.count(_CALL) == 1 and opcodes[-1] == _CALL and _STORE_LOCAL not in opcodes


def uses_stack(cubin: Elf) -> bool:
    """Return whether any function has a stack frame. One that spills has."""
    return any(size for _, size in _attributes(cubin, _FRAME_SIZE))


def _attributes(cubin: Elf, wanted: int) -> Iterator[tuple[int, int]]:
    """Yield each function's index with its value of one attribute."""
    info = b"".join(span.get() for span in cubin.contents_of(".nv.info"))
    start = 0
    while start < len(info):
        layout, attribute, size = struct.unpack_from("<BBH", info, start)
        start += 4
        if layout == _SIZED:
            if attribute == wanted:
                yield struct.unpack_from("<II", info, start)
            start += size
