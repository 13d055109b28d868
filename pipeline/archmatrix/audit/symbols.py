"""What a linked binary asks of the dynamic loader: symbols, their versions, and its stack."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence

from elftools.elf.constants import P_FLAGS, SH_FLAGS

from archmatrix.audit.elf import Elf
from archmatrix.system import process

_UNVERSIONED = ("VER_NDX_LOCAL", "VER_NDX_GLOBAL")
_P_FLAGS_OFFSET = 4


def unresolved(elf: Elf) -> list[str]:
    """Return the symbols that a binary needs, less those with a version, which the linker found in a library."""
    table, versions = elf.section(".dynsym"), elf.section(".gnu.version")
    hashed = elf.section(".gnu.hash")
    # Undefined symbols come before the hashed ones, of which there can be a great many.
    count = hashed.params["symoffset"] if hashed and any(hashed.params["buckets"]) else None
    names = []
    for index in range(1, count or table.num_symbols()) if table else ():
        if not versions or versions.get_symbol(index)["ndx"] in _UNVERSIONED:
            symbol = table.get_symbol(index)
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL":
                names.append(symbol.name)
    return names


def defined(elf: Elf, names: Iterable[str]) -> set[str]:
    """Return those of the names that a binary exports."""
    table = elf.section(".gnu.hash") or elf.section(".hash")
    found = (table.get_symbol(name) for name in (names if table else ()))
    return {symbol.name for symbol in found if symbol and symbol["st_shndx"] != "SHN_UNDEF"}


def versions_needed(elf: Elf) -> Iterator[tuple[str, str]]:
    """Yield each library's name with a symbol version that the binary needs of it, such as GLIBC_2.34."""
    section = elf.section(".gnu.version_r")
    for library, wanted in section.iter_versions() if section else ():
        yield from ((library.name, version.name) for version in wanted)


def function_at(elf: Elf, address: int) -> str:
    """Return the name of the function that starts there, or else the address."""
    table = elf.section(".symtab") or elf.section(".dynsym")
    there = (
        symbol
        for symbol in (table.iter_symbols() if table else ())
        if symbol["st_value"] == address
    )
    return next(
        (symbol.name for symbol in there if symbol["st_info"]["type"] == "STT_FUNC"), hex(address)
    )


def executable_stack_flag(elf: Elf) -> int | None:
    """Return the place in the file of the flags that ask for an executable stack, or None where they don't."""
    for index, segment in enumerate(elf.file.iter_segments()):
        if segment["p_type"] == "PT_GNU_STACK" and segment["p_flags"] & P_FLAGS.PF_X:
            return int(elf.file["e_phoff"] + index * elf.file["e_phentsize"] + _P_FLAGS_OFFSET)
    return None


def has_executable_stack(elf: Elf) -> bool:
    """Return whether the loader gives the binary one. On x86-64 it does where the binary says nothing."""
    says_nothing = not any(elf.file.iter_segments("PT_GNU_STACK"))
    return executable_stack_flag(elf) is not None or (says_nothing and elf.machine == "x86_64")


def may_run_code_on_stack(elf: Elf) -> bool:
    """Return whether an object asks for an executable stack, as for a nested function, or under LTO cannot yet say."""
    note = elf.section(".note.GNU-stack")
    is_lto = any(section.name.startswith(".gnu.lto") for section in elf.sections)
    return is_lto or bool(note and note["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


def demangled(names: Sequence[str]) -> list[str]:
    """Return the names as C++ spells them, or as they are where binutils is not installed."""
    program = shutil.which("c++filt") if any(name.startswith("_Z") for name in names) else None
    batches = (names[start : start + 200] for start in range(0, len(names), 200))
    return (
        [line for each in batches for line in process.run([program, *each]).stdout.splitlines()]
        if program
        else [*names]
    )
