"""Gathers a tree's results into a folder that can be moved to another machine."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from archmatrix.audit import read
from archmatrix.audit.elf import MAGIC, Elf
from archmatrix.build import ctests, diagnostics, vendor_libraries
from archmatrix.build.tree import Tree
from archmatrix.model import files
from archmatrix.model import manifest as manifests
from archmatrix.model.errors import BuildError

_SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "ld-linux")


def _copy_with_links(path: Path, folder: Path) -> None:
    """With the links that lead to a versioned library, since other binaries name those."""
    real = path.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(real, folder / real.name)
    for link in real.parent.iterdir():
        if link.is_symlink() and link.resolve() == real and not os.path.lexists(folder / link.name):
            (folder / link.name).symlink_to(real.name)


def from_tree(tree: Tree, prefixes: Sequence[Path], staging: Path) -> dict[str, str]:
    """What the project installs, and the other binaries that it built. Returns roles that a file's form can't show."""
    products = [product for product in tree.model.products if product.path.exists()]
    if not products:
        output = tree.configure_output()
        warnings = diagnostics.cmake_warnings(output)
        message = "the project built no library and no executable" + (f". CMake said:\n{warnings}" if warnings else "")
        raise BuildError(message, f"Check the variables that turn its targets on.\n  {tree.job.remedy(output)}")
    installed = tree.install()
    if installed.is_dir():
        shutil.copytree(installed, staging, symlinks=True, dirs_exist_ok=True)
    by_name = {path.name: path for path in staging.rglob("*") if path.is_file()}
    installs_binaries = any(product.installed and product.path.resolve().name in by_name for product in products)
    roles: dict[str, str] = {}
    copied: dict[Path, str] = {}
    for product in products:
        real = product.path.resolve()
        if product.installed and real.name in by_name:
            place = by_name[real.name]
        elif installs_binaries and product.kind == "STATIC_LIBRARY":
            continue
        else:
            folder = "bin" if product.kind == "EXECUTABLE" else "lib"
            if (place := staging / folder / real.name).exists():  # two folders of the project use one name
                place = staging / f"{folder}.{files.digest(os.path.relpath(real, tree.path))[:6]}" / real.name
            _copy_with_links(real, place.parent)
            roles |= {str(place.relative_to(staging)): "test"} if installs_binaries else {}
        copied[product.path] = copied[real] = str(place.relative_to(staging))
    for library in (path for prefix in prefixes for path in prefix.glob("lib*/*.so*") if not path.is_symlink()):
        if not (staging / "lib" / library.name).exists():
            _copy_with_links(library, staging / "lib")
            roles[f"lib/{library.name}"] = "dependency"
    ctests.capture(tree, staging, copied)
    vendor_libraries.remove_stubs(tree.job, staging)
    return roles


def _keep_only_origin(path: Path, elf: Elf) -> None:
    with open(path, "r+b") as file:
        for offset, text in elf.search_paths():
            relative = dict.fromkeys(entry for entry in text.split(":") if entry.startswith(("$ORIGIN", "${ORIGIN}")))
            kept, room = os.fsencode(":".join(relative) or "$ORIGIN"), len(os.fsencode(text))
            file.seek(offset)
            file.write((kept if len(kept) <= room else b"").ljust(room, b"\0"))


def finish(staging: Path, roles: dict[str, str], kernels_only: bool) -> tuple[list[dict[str, Any]], list[str]]:
    """Cuts the ties to this machine. Returns the manifest's `files` and `needs`."""
    entries, needs = [], set()
    if (staging / manifests.NAME).exists():
        raise BuildError(
            f"the project installs a {manifests.NAME} at the top of its prefix",
            "That name is taken; install it deeper.",
        )
    for path in sorted(path for path in staging.rglob("*") if path.is_symlink() or path.is_file()):
        name, role = str(path.relative_to(staging)), "kernel" if kernels_only else "data"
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
            data = path.read_bytes()
            if not data.startswith(MAGIC):
                role = "static"
            elif (elf := Elf(data)).is_linked and elf.machine in ("x86_64", "aarch64"):
                path.chmod(path.stat().st_mode | 0o200)
                _keep_only_origin(path, elf)
                needs.update(elf.needs())
                role = "executable" if elf.named(".interp") or not elf.named(".dynamic") else "library"
        entries.append({"path": name, "sha256": files.sha256(path), "role": roles.get(name, role)})
    held = {os.path.basename(entry["path"]) for entry in entries}
    return entries, sorted(name for name in needs - held if not name.startswith(_SYSTEM_LIBRARIES))
