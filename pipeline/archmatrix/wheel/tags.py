"""Works out a wheel's tag from what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.tags import Tag

from archmatrix.audit import elf, symbols
from archmatrix.model import manylinux, symbol_versions
from archmatrix.model.errors import BuildError
from archmatrix.runtime.manifest import Manifest


def _python(own: Iterable[Tag], manifests: Sequence[Manifest]) -> tuple[str, str]:
    """Return the interpreter and ABI that satisfy both the package's own tags and the artifacts."""
    needs = {(tag.interpreter, tag.abi) for tag in own if tag.abi != "none"}
    for abi in filter(None, (manifest.get("python_abi") for manifest in manifests)):
        interpreter, _, limited = abi.partition("-")
        needs.add((interpreter.rstrip("dt"), limited or abi))
    exact = sorted(need for need in needs if need[1] != "abi3")
    if len(exact) > 1:
        message = (
            f"the wheel's parts are for different Pythons: {', '.join(abi for _, abi in exact)}"
        )
        raise BuildError(message, "Build them all with one.")
    return max(exact or needs, key=lambda need: int(need[0][3:]), default=("py3", "none"))


def _platform(folder: Path, machine: str) -> str:
    needed: set[str] = set()
    for path in (path for path in sorted(folder.rglob("*")) if path.is_file()):
        with elf.opened(path) as binary:
            if not binary or not binary.is_linked_for_host:
                continue
            if binary.machine != machine:
                message = f"{path.relative_to(folder)} is for {binary.machine}, and this wheel for {machine}"
                raise BuildError(
                    message,
                    "Pack on a machine of that kind, or leave its builds out of wheel.builds.",
                )
            needed.update(
                name
                for library, name in symbols.versions_needed(binary)
                if library in manylinux.LIBRARIES
            )
    glibc = symbol_versions.oldest_glibc(needed, machine)
    return f"manylinux_{glibc.replace('.', '_')}_{machine}" if glibc else f"linux_{machine}"


def of_wheel(folder: Path, own: Iterable[Tag], manifests: Sequence[Manifest], machine: str) -> Tag:
    """Return the tag of an unpacked wheel. `own` are those that the package's build backend gave it."""
    return Tag(*_python(own, manifests), _platform(folder, machine))
