"""What a linked binary asks of the dynamic loader: symbols, their versions, and its stack."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from elftools.elf.constants import P_FLAGS, SH_FLAGS

from archmatrix.audit.elf import Elf, opened
from archmatrix.system import process

_UNVERSIONED = ("VER_NDX_LOCAL", "VER_NDX_GLOBAL")
_P_FLAGS_OFFSET = 4
_NAMES_PER_COMMAND = 200
_INIT_FUNCTION = re.compile(rb"(?<=\0)PyInit_(\w+)(?=\0)")


def unresolved(elf: Elf) -> list[str]:
    """Return the symbols that a binary needs.

    Those with a version are left out, since the linker found them in a library.
    """
    table = elf.section(".dynsym")
    if not table:
        return []
    versions = elf.section(".gnu.version")
    # Undefined symbols come before the hashed ones, of which there can be a great many.
    end = _first_hashed_symbol(elf) or table.num_symbols()
    names = []
    for index in range(1, end):
        if versions and versions.get_symbol(index)["ndx"] not in _UNVERSIONED:
            continue
        symbol = table.get_symbol(index)
        if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL":
            names.append(symbol.name)
    return names


def _first_hashed_symbol(elf: Elf) -> int | None:
    """Return the index of the first symbol in the GNU hash table, if that has any."""
    hashed = elf.section(".gnu.hash")
    if not hashed or not any(hashed.params["buckets"]):
        return None
    return int(hashed.params["symoffset"])


def defined(elf: Elf, names: Iterable[str]) -> set[str]:
    """Return those of the names that a binary exports."""
    table = elf.section(".gnu.hash") or elf.section(".hash")
    if not table:
        return set()
    exported = set()
    for name in names:
        symbol = table.get_symbol(name)
        if symbol and symbol["st_shndx"] != "SHN_UNDEF":
            exported.add(symbol.name)
    return exported


def modules_in(path: Path) -> list[str]:
    """Return the names under which Python could import a library."""
    names = []
    with opened(path) as library:
        assert library
        for symbol_names in library.contents_of(".dynstr"):
            names += _INIT_FUNCTION.findall(symbol_names.get())
    return [name.decode() for name in names]


def versions_needed(elf: Elf) -> Iterator[tuple[str, str]]:
    """Yield each library's name with each symbol version needed of it, such as GLIBC_2.34."""
    section = elf.section(".gnu.version_r")
    if not section:
        return
    for library, versions in section.iter_versions():
        for version in versions:
            yield library.name, version.name


def function_at(elf: Elf, address: int) -> str:
    """Return the name of the function that starts there, or else the address."""
    table = elf.section(".symtab") or elf.section(".dynsym")
    if table:
        for symbol in table.iter_symbols():
            if symbol["st_value"] == address and symbol["st_info"]["type"] == "STT_FUNC":
                return str(symbol.name)
    return hex(address)


def executable_stack_flag(elf: Elf) -> int | None:
    """Return the offset in the file of the flags that ask for an executable stack, if any do."""
    for index, segment in enumerate(elf.file.iter_segments()):
        if segment["p_type"] == "PT_GNU_STACK" and segment["p_flags"] & P_FLAGS.PF_X:
            header_offset: int = elf.file["e_phoff"] + index * elf.file["e_phentsize"]
            return header_offset + _P_FLAGS_OFFSET
    return None


def has_executable_stack(elf: Elf) -> bool:
    """Return whether the loader gives the binary an executable stack."""
    if executable_stack_flag(elf) is not None:
        return True
    # On x86-64 it also does where the binary says nothing.
    says_nothing = not any(elf.file.iter_segments("PT_GNU_STACK"))
    return says_nothing and elf.machine == "x86_64"


def may_run_code_on_stack(elf: Elf) -> bool:
    """Return whether an object may need an executable stack, as a nested function does."""
    if elf.is_lto():
        return True  # it cannot say yet
    note = elf.section(".note.GNU-stack")
    return bool(note and note["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


def demangled(names: Sequence[str]) -> list[str]:
    """Return the names as C++ spells them, or as they are where binutils is not installed."""
    if not any(name.startswith("_Z") for name in names):
        return list(names)
    program = shutil.which("c++filt")
    if not program:
        return list(names)
    spelt: list[str] = []
    for start in range(0, len(names), _NAMES_PER_COMMAND):
        batch = names[start : start + _NAMES_PER_COMMAND]
        # Without that option, it gives up on names as long as CUTLASS's.
        result = process.run([program, "--no-recurse-limit", *batch])
        spelt += result.stdout.splitlines() if result.code == 0 else batch
    return spelt
