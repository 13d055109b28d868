"""Generates a link stub from a library's headers, where the real library is too large to fetch for linking."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from archmatrix.system import files, process


def generate(root: Path, name: str, symbols: str, scratch: Path) -> None:
    """Write the stub `name`, such as lib/libfoo.so.1.2, with every function in root/include that matches `symbols`.

    It gets the link libfoo.so, for the linker. There is no libfoo.so.1, so no loader can take it for the real one.
    """
    stub = root / name
    stem, _, version = stub.name.partition(".so.")
    call = re.compile(rf"\b({symbols})\s*\(")
    headers = (files.read_text(path) for path in (root / "include").rglob("*.h"))
    functions = sorted({found[1] for text in headers for found in call.finditer(text)})
    source = scratch / "stub.c"
    files.write(
        source,
        "".join(f"void {function}(void) {{ __builtin_trap(); }}\n" for function in functions),
    )
    soname = f"{stem}.so.{version.partition('.')[0]}"
    stub.parent.mkdir(parents=True, exist_ok=True)
    command = [
        shutil.which("cc") or "gcc",
        "-shared",
        "-nostdlib",
        f"-Wl,-soname,{soname}",
        str(source),
        "-o",
        str(stub),
    ]
    if (result := process.run(command)).code != 0:
        raise RuntimeError(
            f"making the link stub {stub.name} failed: {command[0]} {result.describe()}"
        )
    files.link(stub.with_name(f"{stem}.so"), stub)
