"""Works out a wheel's tag from what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import Tag

from archmatrix.audit import elf, symbols
from archmatrix.model import manylinux, symbol_versions
from archmatrix.model.errors import BuildError
from archmatrix.runtime.manifest import Manifest


@dataclass(frozen=True, order=True)
class _Python:
    """The first two parts of a tag, such as cp312 and abi3."""

    interpreter: str
    abi: str

    @property
    def minor_version(self) -> int:
        return int(self.interpreter[len("cp3") :])


def of_wheel(folder: Path, own: Iterable[Tag], manifests: Sequence[Manifest], machine: str) -> Tag:
    """Return the tag of an unpacked wheel. `own` are those that its build backend gave it."""
    python = _python(own, manifests)
    return Tag(python.interpreter, python.abi, _platform(folder, machine))


def _python(own: Iterable[Tag], manifests: Sequence[Manifest]) -> _Python:
    """Return the interpreter and ABI that satisfy both the package's own tags and the artifacts."""
    needs = {_Python(interpreter=tag.interpreter, abi=tag.abi) for tag in own if tag.abi != "none"}
    for manifest in manifests:
        abi = manifest.get("python_abi")
        if abi:
            interpreter, _, limited = abi.partition("-")
            needs.add(_Python(interpreter=interpreter.rstrip("dt"), abi=limited or abi))
    if not needs:
        return _Python(interpreter="py3", abi="none")

    exact = sorted(need for need in needs if need.abi != "abi3")
    if len(exact) > 1:
        abis = ", ".join(need.abi for need in exact)
        message = f"the wheel's parts are for different Pythons: {abis}"
        raise BuildError(message, "Build them all with one.")
    return max(exact or needs, key=lambda need: need.minor_version)


def _platform(folder: Path, machine: str) -> str:
    needed = _symbol_versions_needed(folder, machine)
    glibc = symbol_versions.oldest_glibc(needed, machine)
    if not glibc:
        return f"linux_{machine}"
    version = glibc.replace(".", "_")
    return f"manylinux_{version}_{machine}"


def _symbol_versions_needed(folder: Path, machine: str) -> set[str]:
    """Return what the binaries need of the system's libraries. All must be for `machine`."""
    needed = set()
    for path in sorted(folder.rglob("*")):
        if not path.is_file():
            continue
        with elf.opened(path) as binary:
            if not binary or not binary.is_linked_for_host:
                continue
            if binary.machine != machine:
                member = path.relative_to(folder)
                raise BuildError(
                    f"{member} is for {binary.machine}, and this wheel for {machine}",
                    "Pack on a machine of that kind, or leave its builds out of wheel.builds.",
                )
            for library, version in symbols.versions_needed(binary):
                if library in manylinux.LIBRARIES:
                    needed.add(version)
    return needed
