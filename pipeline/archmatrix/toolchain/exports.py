"""The symbols that a shared library exports, and link stubs that export the same with no code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerSymSection
from elftools.elf.sections import Section, SymbolTableSection

from archmatrix.model.errors import MachineError
from archmatrix.system import files, process

_KINDS = {"STT_OBJECT": "object", "STT_TLS": "tls_object"}
_SECTIONS = {"function": ".text", "object": ".bss", "tls_object": '.section .tbss,"awT",%nobits'}
_OLDER_VERSION = 0x8000


class Export(NamedTuple):
    """A symbol. The user cache stores it as a list, so the order of the fields must stay."""

    name: str
    kind: str
    """As an assembler's `.type` names it."""
    size: int
    version: str = ""


def read(path: Path) -> Iterator[Export]:
    """Yield what a linker would find in the library: of a symbol's versions, the default one."""
    with open(path, "rb") as file:
        sections = {}
        for section in ELFFile(file).iter_sections():
            if section.name != ".symtab":
                sections[type(section)] = section
        table = sections.get(SymbolTableSection)
        assert isinstance(table, SymbolTableSection)
        version_names = _version_names(sections.get(GNUVerDefSection))
        version_indices = sections.get(GNUVerSymSection)

        for number, symbol in enumerate(table.iter_symbols()):
            info = symbol["st_info"]
            if symbol["st_shndx"] in ("SHN_UNDEF", "SHN_ABS") or info["bind"] == "STB_LOCAL":
                continue
            version = ""
            if version_names and isinstance(version_indices, GNUVerSymSection):
                index = version_indices.get_symbol(number)["ndx"]
                if isinstance(index, int) and index & _OLDER_VERSION:
                    continue
                version = version_names.get(index, "")
            kind = _KINDS.get(info["type"], "function")
            yield Export(name=symbol.name, kind=kind, size=symbol["st_size"], version=version)


def soname(path: Path) -> str:
    """Return the name by which whatever links to a library asks for it."""
    with open(path, "rb") as file:
        dynamic: Any = ELFFile(file).get_section_by_name(".dynamic")
        for tag in dynamic.iter_tags("DT_SONAME"):
            return str(tag.soname)
    return path.name


def _version_names(definitions: Section | None) -> dict[int, str]:
    """Return the name of each version that a library defines, by its index."""
    if not isinstance(definitions, GNUVerDefSection):
        return {}
    return {version["vd_ndx"]: next(names).name for version, names in definitions.iter_versions()}


def write_stub(path: Path, soname: str, exports: Sequence[Export], compiler: str) -> None:
    """Write a library to link against.

    Whatever is linked to it asks for `soname`, and gets the real one.
    """
    source = path.with_suffix(".s")
    script = path.with_suffix(".map")
    files.write(source, _assembly(exports))
    flags = ["-shared", "-nostdlib", "-s", f"-Wl,-soname,{soname}"]
    command = [compiler, *flags, source.name, "-o", path.name]
    versions = _version_script(exports)
    if versions:
        files.write(script, versions)
        command.append(f"-Wl,--version-script={script.name}")
    result = process.run(command, cwd=path.parent)
    source.unlink()
    script.unlink(missing_ok=True)
    if result.code != 0:
        raise MachineError(
            f"making a link stub for {soname} failed: {compiler} {result.describe()}",
            "Install g++.",
        )


def _assembly(exports: Sequence[Export]) -> str:
    lines = []
    for export in exports:
        name = export.name
        lines += [_SECTIONS[export.kind], f".globl {name}", f".type {name},%{export.kind}"]
        if export.kind == "function":
            lines.append(f"{name}:")
        else:
            # A program copies a library's variables into itself, so those need their real size.
            lines += [".balign 16", f".size {name},{export.size}", f"{name}: .zero {export.size}"]
    lines += [".text", "nop", '.section .note.GNU-stack,"",%progbits']
    return "\n".join(lines) + "\n"


def _version_script(exports: Sequence[Export]) -> str:
    """Return the linker's script that gives the symbols their versions. Empty if none has one."""
    by_version: dict[str, list[str]] = {}
    for export in exports:
        if export.version:
            by_version.setdefault(export.version, []).append(f"{export.name};")
    nodes = []
    for version, names in by_version.items():
        listed = " ".join(names)
        nodes.append(f"{version} {{ {listed} }};")
    return "\n".join(nodes)
