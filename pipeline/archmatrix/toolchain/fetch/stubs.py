"""Generates a link stub from a library's headers, where the library is too large to fetch."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from archmatrix.system import files, process


def generate(root: Path, name: str, symbols: str, scratch: Path) -> None:
    """Write the stub `name`, such as lib/libfoo.so.1.2.

    It has every function in root/include that matches the pattern `symbols`. It gets the link
    libfoo.so, for the linker. There is no libfoo.so.1, so no loader can take it for the real one.
    """
    functions = _declared_functions(root / "include", symbols)
    definitions = [f"void {function}(void) {{ __builtin_trap(); }}\n" for function in functions]
    source = scratch / "stub.c"
    files.write(source, "".join(definitions))

    stub = root / name
    stem, _, version = stub.name.partition(".so.")
    major = version.partition(".")[0]
    _compile(source, stub, soname=f"{stem}.so.{major}")
    files.link(stub.with_name(f"{stem}.so"), stub)


def _declared_functions(folder: Path, symbols: str) -> list[str]:
    declaration = re.compile(rf"\b({symbols})\s*\(")
    functions = set()
    for header in folder.rglob("*.h"):
        for found in declaration.finditer(files.read_text(header)):
            functions.add(found[1])
    return sorted(functions)


def _compile(source: Path, stub: Path, soname: str) -> None:
    stub.parent.mkdir(parents=True, exist_ok=True)
    compiler = shutil.which("cc") or "gcc"
    flags = ["-shared", "-nostdlib", f"-Wl,-soname,{soname}"]
    result = process.run([compiler, *flags, source, "-o", stub])
    if result.code != 0:
        raise RuntimeError(
            f"making the link stub {stub.name} failed: {compiler} {result.describe()}"
        )
