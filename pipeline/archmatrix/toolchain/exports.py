"""The symbols that a shared library exports, and link stubs that export the same and hold no code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerSymSection
from elftools.elf.sections import SymbolTableSection

from archmatrix.model.errors import MachineError
from archmatrix.system import files, process

_KINDS = {"STT_OBJECT": "object", "STT_TLS": "tls_object"}
_SECTIONS = {"function": ".text", "object": ".bss", "tls_object": '.section .tbss,"awT",%nobits'}
_OLDER_VERSION = 0x8000


class Export(NamedTuple):
    name: str
    kind: str
    """As an assembler's `.type` names it."""
    size: int
    version: str = ""


def read(path: Path) -> Iterator[Export]:
    """Yield what a linker would find in the library: of a symbol with several versions, the default one."""
    with open(path, "rb") as file:
        sections = {
            type(section): section
            for section in ELFFile(file).iter_sections()
            if section.name != ".symtab"
        }
        table, indices, definitions = map(
            sections.get, (SymbolTableSection, GNUVerSymSection, GNUVerDefSection)
        )
        assert isinstance(table, SymbolTableSection)
        listed = definitions.iter_versions() if isinstance(definitions, GNUVerDefSection) else ()
        names = {version["vd_ndx"]: next(aux).name for version, aux in listed}
        for number, symbol in enumerate(table.iter_symbols()):
            if (
                symbol["st_shndx"] in ("SHN_UNDEF", "SHN_ABS")
                or symbol["st_info"]["bind"] == "STB_LOCAL"
            ):
                continue
            index = (
                indices.get_symbol(number)["ndx"]
                if names and isinstance(indices, GNUVerSymSection)
                else None
            )
            if not (isinstance(index, int) and index & _OLDER_VERSION):
                kind = _KINDS.get(symbol["st_info"]["type"], "function")
                yield Export(symbol.name, kind, symbol["st_size"], names.get(index, ""))


def write_stub(path: Path, soname: str, exports: Iterable[Export], compiler: str) -> None:
    """Write a library to link against. Whatever is linked to it asks for `soname`, and gets the real one."""
    lines, by_version = [], dict[str, list[str]]()
    for name, kind, size, version in exports:
        lines += [_SECTIONS[kind], f".globl {name}", f".type {name},%{kind}"]
        # A program copies a library's variables into itself, so those need their real size.
        lines += (
            [f"{name}:"]
            if kind == "function"
            else [".balign 16", f".size {name},{size}", f"{name}: .zero {size}"]
        )
        by_version.setdefault(version, []).append(f"{name};")
    source, script = path.with_suffix(".s"), path.with_suffix(".map")
    files.write(
        source, "\n".join([*lines, ".text", "nop", '.section .note.GNU-stack,"",%progbits', ""])
    )
    command = [
        compiler,
        "-shared",
        "-nostdlib",
        "-s",
        f"-Wl,-soname,{soname}",
        source.name,
        "-o",
        path.name,
    ]
    if nodes := [
        f"{version} {{ {' '.join(names)} }};" for version, names in by_version.items() if version
    ]:
        files.write(script, "\n".join(nodes))
        command.append(f"-Wl,--version-script={script.name}")
    result = process.run(command, cwd=path.parent)
    source.unlink()
    script.unlink(missing_ok=True)
    if result.code != 0:
        raise MachineError(
            f"making a link stub for {soname} failed: {compiler} {result.describe()}",
            "Install g++.",
        )
