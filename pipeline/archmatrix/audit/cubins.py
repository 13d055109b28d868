"""Cubins: NVIDIA's machine code for one chip, and what its functions take to launch.

NVIDIA does not document the format; the tests compare this reader with its tools.
"""

from __future__ import annotations

import dataclasses
import math
import re
import struct
from collections.abc import Iterator

from elftools.elf.sections import Section

from archmatrix.audit.code import BY_LAUNCH_BOUNDS, BY_REGISTERS, Function, Hollow, Piece
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span

# Up to this version of the ABI, a cubin's header has other flags.
_OLD_ABI = 7
_OLD_ARCH_SPECIFIC = 0x800

# NVIDIA marks an entry point in a bit of a symbol's st_other that pyelftools doesn't give.
_ST_OTHER_OFFSET = 5
_ENTRY_POINT = 0x10

# In .nv.info: the layout of an attribute that is followed by data, and some such attributes.
_SIZED = 4
_REGISTER_COUNT = 0x2F
_FRAME_SIZE = 0x11
_STACK_SIZE = 0x12
_UNKNOWN_SIZE = 0xFFFFFFFF
_LAUNCH_BOUNDS = (0x05, 0x10)  # PTX's .maxntid and .reqntid

_MOST_THREADS = 1024
_FOUR_WARPS = 128
_BLOCK_REGISTERS = 1 << 16
_FEWER_BLOCK_REGISTERS = dict.fromkeys((32, 53, 62), 1 << 15)

# From sm_90 on, the linker adds the driver's own shared memory to that of each function which uses
# any.
_RESERVED_SHARED = 1024
_DYNAMIC_ALIGNMENT = 16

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
_ON_SHARED_MEMORY = {0x984, 0x388, 0x988, 0x38C, 0x38D, 0x83B}  # LDS, STS, ATOMS and LDSM
_ON_ANY_MEMORY = {0x980, 0x385, 0x985, 0x38A, 0x98A}  # LD, ST and ATOM
_MOST_INSTRUCTIONS_READ = 128


def read_bare(cubin: Elf) -> Piece:
    """Return the code of a cubin that is in no fat binary, whose header would name its target."""
    flags = cubin.file["e_flags"]
    if cubin.file["e_ident"]["EI_ABIVERSION"] <= _OLD_ABI:
        number = flags & 0xFF
        suffix = "a" if flags & _OLD_ARCH_SPECIFIC else ""
    else:
        number = (flags >> 8) & 0xFF
        suffix = _suffix_given_to_ptxas(cubin, number)
    return read(cubin, number, suffix)


def _suffix_given_to_ptxas(cubin: Elf, number: int) -> str:
    # Only the note with ptxas's command line tells sm_100f from sm_100.
    notes = b"".join(note.get() for note in cubin.contents_of(".note.nv.tkinfo"))
    found = re.search(rb"-arch sm_%d([af])" % number, notes)
    return found[1].decode() if found else ""


def read(cubin: Elf, number: int, suffix: str) -> Piece:
    form = f"sm_{number}{suffix}"
    functions = tuple(_functions(cubin, form, number))
    hollow: tuple[Hollow, ...] = ()
    if number >= 70:
        hollow = tuple(_hollow_functions(cubin, functions))
    releases = frozenset(_releases(cubin))
    return Piece(
        scheme="nvidia", forms=(form,), functions=functions, hollow=hollow, releases=releases
    )


def _releases(cubin: Elf) -> Iterator[str]:
    """Yield the release of CUDA that made a cubin, and after a device link those of its parts."""
    if cubin.file["e_ident"]["EI_ABIVERSION"] > _OLD_ABI:
        for note in cubin.contents_of(".note.nv.tkinfo"):
            for release in re.findall(rb"release (\d+\.\d+)", note.get()):
                yield release.decode()
    elif isinstance(cubin.file["e_version"], int):  # 129 for 12.9, in place of ELF's own
        major, minor = divmod(cubin.file["e_version"], 10)
        yield f"{major}.{minor}"


def _functions(cubin: Elf, form: str, number: int) -> Iterator[Function]:
    """Yield a cubin's entry points, with their figures."""
    table = cubin.section(".symtab")
    if not table:
        return
    registers = dict(_attributes(cubin, _REGISTER_COUNT))
    stacks = dict(_attributes(cubin, _STACK_SIZE))
    sections = {section.name: section for section in cubin.sections}
    names = {}
    for index, symbol in enumerate(table.iter_symbols()):
        offset = index * table["sh_entsize"] + _ST_OTHER_OFFSET
        is_entry_point = cubin.contents(table).number(offset, size=1) & _ENTRY_POINT
        if is_entry_point and f".text.{symbol.name}" in sections:
            names[index] = symbol.name
    has_dynamic_array = all(
        _is_padded(sections.get(f".nv.shared.{name}")) for name in names.values()
    )

    for index, name in names.items():
        function = Function(name=name, target=form, registers=registers.get(index))
        # Before a device link, a template's or a callee's shared memory is not yet counted to the
        # function, and neither are a callee's registers.
        if not cubin.is_linked:
            yield function
            continue
        shared = _static_shared_bytes(sections.get(f".nv.shared.{name}"), number)
        dynamic: bool | None = False
        if has_dynamic_array:
            dynamic = None
            if not shared and number >= 70:
                dynamic = _touches_shared_memory(cubin.contents(sections[f".text.{name}"]))
        stack = stacks.get(index)
        if stack == _UNKNOWN_SIZE:
            stack = None
        function = dataclasses.replace(
            function, shared_bytes=shared, dynamic_shared=dynamic, stack_bytes=stack
        )
        info = sections.get(f".nv.info.{name}")
        bound = _launch_bound(cubin.contents(info).get()) if info else None
        yield _with_largest_block(function, bound, number)


def _static_shared_bytes(section: Section | None, number: int) -> int:
    if not section:
        return 0
    size: int = section["sh_size"]
    if number >= 90 and size >= _RESERVED_SHARED:
        return size - _RESERVED_SHARED
    return size


def _is_padded(shared: Section | None) -> bool:
    """Return whether a function's shared memory is laid out for a dynamic array to follow it.

    Where one function of a cubin has such an array, that is so for all. It is the array's only
    trace.
    """
    return shared is not None and shared["sh_addralign"] >= _DYNAMIC_ALIGNMENT


def _touches_shared_memory(text: Span) -> bool | None:
    """Return whether a function reads or writes shared memory, or None if a pointer may."""
    opcodes = {opcode & ~_PREDICATE for (opcode,) in set(_INSTRUCTION.iter_unpack(text.get()))}
    if opcodes & _ON_SHARED_MEMORY:
        return True
    if opcodes & _ON_ANY_MEMORY:
        return None
    return False


def _launch_bound(info: bytes) -> int | None:
    """Return the most threads that a function's own attributes allow."""
    for attribute, data in _sized_attributes(info):
        if attribute in _LAUNCH_BOUNDS:
            return math.prod(struct.unpack("<III", data))
    return None


def _with_largest_block(function: Function, bound: int | None, number: int) -> Function:
    if not function.registers:
        return function
    threads = _MOST_THREADS
    limited_by = None
    by_registers = threads_with(function.registers, number)
    if by_registers < threads:
        threads = by_registers
        limited_by = BY_REGISTERS
    if bound and bound <= threads:
        threads = bound
        limited_by = BY_LAUNCH_BOUNDS
    return dataclasses.replace(function, max_threads=threads, limited_by=limited_by)


def threads_with(registers: int, number: int) -> int:
    """Return how many threads with so many registers each fit into one block on a chip.

    A thread gets its registers eight at a time, and a block its threads four warps at a time.
    """
    available = _FEWER_BLOCK_REGISTERS.get(number, _BLOCK_REGISTERS)
    per_thread = math.ceil(registers / 8) * 8
    return available // per_thread // _FOUR_WARPS * _FOUR_WARPS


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
    for attribute, data in _sized_attributes(info):
        if attribute == wanted:
            yield struct.unpack_from("<II", data)


def _sized_attributes(info: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield those attributes of a .nv.info section that are followed by data, with that data."""
    start = 0
    while start < len(info):
        layout, attribute, size = struct.unpack_from("<BBH", info, start)
        start += 4
        if layout == _SIZED:
            yield attribute, info[start : start + size]
            start += size
