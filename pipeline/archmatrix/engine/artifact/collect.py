"""Makes the files of an artifact independent of this machine, and lists them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import P_FLAGS

from archmatrix.audit import elf, read, symbols
from archmatrix.engine.compiled import Compiled, Link
from archmatrix.engine.job import Job
from archmatrix.model.errors import BuildError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry
from archmatrix.system import files

_BINARY_ROLES = ("library", "static", "executable", "test", "dependency", "kernel", "device")


@dataclass(frozen=True)
class Contents:
    """The files of an artifact that is being put together."""

    folder: Path
    files: list[FileEntry]

    @property
    def binaries(self) -> list[str]:
        """Return the names of the files that a backend's toolchain may have made."""
        return self.with_role(*_BINARY_ROLES)

    @property
    def libraries(self) -> dict[str, Path]:
        """Return the project's own shared libraries, by their names."""
        return {name: self.folder / name for name in self.with_role("library")}

    def with_role(self, *roles: str) -> list[str]:
        """Return the names of the files that have one of these roles."""
        return [entry["path"] for entry in self.files if entry["role"] in roles]

    def role(self, name: str) -> str | None:
        for entry in self.files:
            if entry["path"] == name:
                return entry["role"]
        return None

    def linked(self) -> Iterator[tuple[str, elf.Elf]]:
        """Yield the name of each shared library and program, with the open file."""
        for name in self.binaries:
            with elf.opened(self.folder / name) as binary:
                if binary and binary.is_linked_for_host:
                    yield name, binary

    def is_loaded(self, name: str) -> bool:
        """Return whether `load` must be able to use a binary.

        That goes for libraries, and for programs where there is no library.
        """
        role = self.role(name)
        if role in ("library", "dependency"):
            return True
        return role != "test" and not self.with_role("library")


def finish(job: Job, staging: Path, compiled: Compiled) -> Contents:
    """Make the binaries in `staging` independent of this machine, and list its files."""
    if (staging / manifests.NAME).exists():
        raise BuildError(
            f"the project installs a {manifests.NAME} at the top of its prefix",
            "That name is taken; install it deeper.",
        )
    links = {link.name: link for link in compiled.links}
    paths = [path for path in staging.rglob("*") if path.is_symlink() or path.is_file()]
    entries = []
    for path in sorted(paths):
        name = str(path.relative_to(staging))
        role = "kernel" if name in compiled.kernel_files else "data"
        if path.is_symlink():
            _check_symlink(path, staging)
            if path.is_dir():
                continue
            role = "link"
        elif role == "data" and job.backend.device_code and read.is_device_code(path):
            role = "device"
        elif read.is_binary(path):
            role = _prepare_binary(path, links.get(name)) or role
        entries.append(_entry(path, name, role, compiled))
    return Contents(folder=staging, files=entries)


def _check_symlink(path: Path, staging: Path) -> None:
    """Raise for a symbolic link that would not work once the artifact is moved."""
    target = os.readlink(path)
    if not os.path.isabs(target) and files.within(path.resolve(), staging) and path.exists():
        return
    name = path.relative_to(staging)
    raise BuildError(
        f"the project installs {name} as a link to {target}, outside the artifact",
        "Install the file itself.",
    )


def _entry(path: Path, name: str, role_by_form: str, compiled: Compiled) -> FileEntry:
    """Return a file as the manifest lists it."""
    role = compiled.roles.get(name, role_by_form)
    entry: FileEntry = {"path": name, "sha256": files.sha256(path), "role": role}
    if role in ("executable", "static") and name in compiled.installed:
        entry["installed"] = True
    return entry


def _prepare_binary(path: Path, link: Link | None) -> str | None:
    """Make an ELF file or an archive fit to be moved, and return its role if its form shows one."""
    with elf.opened(path) as binary:
        if not binary:
            return "static"
        if not binary.is_linked_for_host:
            return None
        _keep_only_origin(path, binary.search_paths())
        if link:
            offset = symbols.executable_stack_flag(binary)
            if offset and not _needs_executable_stack(link):
                _clear_executable_stack(path, offset)
        return "executable" if binary.is_program() else "library"


def _keep_only_origin(path: Path, search_paths: list[tuple[int, bytes]]) -> None:
    """Overwrite a binary's search paths with just those entries that are relative to the binary."""
    path.chmod(path.stat().st_mode | 0o200)
    with open(path, "r+b") as file:
        for offset, text in search_paths:
            entries = dict.fromkeys(text.split(b":"))
            relative = [entry for entry in entries if entry.startswith((b"$ORIGIN", b"${ORIGIN}"))]
            kept = b":".join(relative) or b"$ORIGIN"
            if len(kept) > len(text):
                kept = b""
            file.seek(offset)
            file.write(kept.ljust(len(text), b"\0"))


def _needs_executable_stack(link: Link) -> bool:
    """Return whether the link asked for an executable stack, or may have had a reason to."""
    if not link.arguments:
        return True
    for word in link.arguments:
        if word == "execstack" or word.endswith((",execstack", "-zexecstack")):
            return True
    for path in link.inputs:
        if not path.endswith((".o", ".a")):
            continue
        if any(symbols.may_run_code_on_stack(member) for member in elf.each_in(path)):
            return True
    return False


def _clear_executable_stack(path: Path, offset: int) -> None:
    """Take back the executable stack that a linker gives for assembly that does not mention one.

    `-z noexecstack` would do so too, but also where the code needs one and would then crash.
    """
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes([P_FLAGS.PF_R | P_FLAGS.PF_W]))
