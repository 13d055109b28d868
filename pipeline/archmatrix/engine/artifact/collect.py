"""Makes the files of an artifact independent of this machine, and lists them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from archmatrix.audit import elf, read
from archmatrix.engine.compiled import Compiled
from archmatrix.model.errors import BuildError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FileEntry
from archmatrix.system import files

_SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "ld-linux")


class Contents(NamedTuple):
    files: list[FileEntry]
    needs: list[str]
    """The shared libraries that the artifact needs and does not hold."""

    @property
    def binaries(self) -> list[str]:
        return [entry["path"] for entry in self.files if entry["role"] not in ("data", "link")]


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


def finish(staging: Path, compiled: Compiled) -> Contents:
    """Cut the search paths of the binaries in `staging` down to $ORIGIN, and list its files."""
    entries: list[FileEntry] = []
    needs: set[str] = set()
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
            if os.path.isabs(os.readlink(path)) or not files.within(path.resolve(), staging) or not path.exists():
                raise BuildError(
                    f"the project installs {name} as a link to {os.readlink(path)}, outside the artifact",
                    "Install the file itself.",
                )
            if path.is_dir():
                continue
        elif read.is_binary(path):
            with elf.opened(path) as binary:
                if not binary:
                    role = "static"
                elif binary.is_linked and binary.machine in ("x86_64", "aarch64"):
                    needs.update(binary.needs())
                    role = "executable" if binary.named(".interp") or not binary.named(".dynamic") else "library"
                    _keep_only_origin(path, binary.search_paths())
        entries.append({"path": name, "sha256": files.sha256(path), "role": compiled.roles.get(name, role)})
    held = {os.path.basename(entry["path"]) for entry in entries}
    return Contents(entries, sorted(name for name in needs - held if not name.startswith(_SYSTEM_LIBRARIES)))
