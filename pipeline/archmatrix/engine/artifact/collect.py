"""Makes the files of an artifact independent of this machine, and lists them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import P_FLAGS

from archmatrix.audit import elf, read, symbols
from archmatrix.engine.compiled import Compiled, Link
from archmatrix.engine.job import Job
from archmatrix.model.errors import BuildError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry
from archmatrix.system import files

_BINARY_ROLES = ("library", "static", "executable", "test", "dependency", "kernel", "device")


class Contents(NamedTuple):
    """The files of an artifact that is being put together."""

    folder: Path
    files: list[FileEntry]

    @property
    def binaries(self) -> list[str]:
        """Return the names of the files that a backend's toolchain may have made."""
        return [entry["path"] for entry in self.files if entry["role"] in _BINARY_ROLES]

    @property
    def libraries(self) -> dict[str, Path]:
        """Return the project's own shared libraries, by their names."""
        names = [entry["path"] for entry in self.files if entry["role"] == "library"]
        return {name: self.folder / name for name in names}

    def role(self, name: str) -> str | None:
        return next((entry["role"] for entry in self.files if entry["path"] == name), None)

    def linked(self) -> Iterator[tuple[str, elf.Elf]]:
        """Yield the name of each shared library and program, with the open file."""
        for name in self.binaries:
            with elf.opened(self.folder / name) as binary:
                if binary and binary.is_linked_for_host:
                    yield name, binary

    def is_loaded(self, name: str) -> bool:
        """Return whether `load` must be able to use a binary: a library, or where there is none, a program."""
        has_library = any(entry["role"] == "library" for entry in self.files)
        return self.role(name) in ("library", "dependency") or (
            not has_library and self.role(name) != "test"
        )


def _keep_only_origin(path: Path, search_paths: list[tuple[int, bytes]]) -> None:
    """Overwrite a binary's search paths with just those entries that are relative to the binary."""
    path.chmod(path.stat().st_mode | 0o200)
    with open(path, "r+b") as file:
        for offset, text in search_paths:
            relative = dict.fromkeys(
                entry for entry in text.split(b":") if entry.startswith((b"$ORIGIN", b"${ORIGIN}"))
            )
            kept = b":".join(relative) or b"$ORIGIN"
            file.seek(offset)
            file.write((kept if len(kept) <= len(text) else b"").ljust(len(text), b"\0"))


def _needs_executable_stack(link: Link) -> bool:
    """Return whether the link asked for one, or may have had a reason to."""
    asked = not link.arguments or any(
        word == "execstack" or word.endswith((",execstack", "-zexecstack"))
        for word in link.arguments
    )
    parts = (
        member
        for path in link.inputs
        if path.endswith((".o", ".a"))
        for member in elf.each_in(path)
    )
    return asked or any(map(symbols.may_run_code_on_stack, parts))


def _clear_executable_stack(path: Path, offset: int) -> None:
    """Take back the executable stack that the linker gives a binary for assembly that says nothing about its stack.

    `-z noexecstack` would do so too, but also where the code needs one and would then crash.
    """
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes([P_FLAGS.PF_R | P_FLAGS.PF_W]))


def _prepare_binary(path: Path, link: Link | None) -> str:
    """Make an ELF file or an archive fit to be moved, and return its role."""
    with elf.opened(path) as binary:
        if not binary:
            return "static"
        if not binary.is_linked_for_host:
            return "data"
        _keep_only_origin(path, binary.search_paths())
        if (
            link
            and (offset := symbols.executable_stack_flag(binary))
            and not _needs_executable_stack(link)
        ):
            _clear_executable_stack(path, offset)
        return "executable" if binary.is_program() else "library"


def finish(job: Job, staging: Path, compiled: Compiled) -> Contents:
    """Make the binaries in `staging` independent of this machine, and list its files."""
    entries: list[FileEntry] = []
    links = {link.name: link for link in compiled.links}
    if (staging / manifests.NAME).exists():
        raise BuildError(
            f"the project installs a {manifests.NAME} at the top of its prefix",
            "That name is taken; install it deeper.",
        )
    for path in sorted(path for path in staging.rglob("*") if path.is_symlink() or path.is_file()):
        name = str(path.relative_to(staging))
        role = "kernel" if name in compiled.kernel_files else "data"
        if path.is_symlink():
            role = "link"
            if (
                os.path.isabs(os.readlink(path))
                or not files.within(path.resolve(), staging)
                or not path.exists()
            ):
                raise BuildError(
                    f"the project installs {name} as a link to {os.readlink(path)}, outside the artifact",
                    "Install the file itself.",
                )
            if path.is_dir():
                continue
        elif role == "data" and job.backend.device_code and read.is_device_code(path):
            role = "device"
        elif read.is_binary(path) and (found := _prepare_binary(path, links.get(name))) != "data":
            role = found
        entry: FileEntry = {
            "path": name,
            "sha256": files.sha256(path),
            "role": compiled.roles.get(name, role),
        }
        if entry["role"] in ("executable", "static") and name in compiled.installed:
            entry["installed"] = True
        entries.append(entry)
    return Contents(staging, entries)
