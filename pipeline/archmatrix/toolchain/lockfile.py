"""matrix.lock: the exact packages of every toolchain and library that a matrix needs."""

import json
import os
import re
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from archmatrix.matrix.objects import Matrix
from archmatrix.model.data import pick
from archmatrix.model.errors import UsageError
from archmatrix.model.shapes import fits
from archmatrix.system import files
from archmatrix.toolchain.parts import Package, Part

FORMAT = 1

_LARGEST = 16 << 20
_FILE_NAMES = {
    "conda": r"[\w-]+/[\w.+!-]+-[\w.+!]+-[\w.+]+\.(conda|tar\.bz2)",
    "index": r"\w+-\d[\w.+!]*(-\d\w*)?(-[\w.]+){3}\.whl",
    "pypi": ".+",
    "debian": ".+",
}
_SHA256 = re.compile(r"[0-9a-f]{64}")
_MARKER = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}.*?)?^={7}\n(?P<theirs>.*?)^>{7}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)


class _Versioned(TypedDict):
    format: int


class _Hashed(TypedDict):
    source: str
    file: str
    sha256: str


class _StoredPackage(_Hashed, total=False):
    bytes: int
    license: str
    toolkit: str


class _StoredPart(TypedDict):
    name: str
    host: str
    key: str
    packages: list[_StoredPackage]


class Entry(NamedTuple):
    name: str
    host: str
    """The building machine that it was solved for, as `uname -m` names it."""
    key: str
    packages: list[Package]


class Lock(NamedTuple):
    file: str
    entries: list[Entry]

    def packages(self, part: Part) -> list[Package] | None:
        """Return the part's packages on this kind of machine, or None where the lock lacks it."""
        for entry in self.entries:
            pinned = [package[:3] for package in entry.packages if package.is_pinned]
            same_part = entry.key == part.key and pinned == [
                package[:3] for package in part.pinned_packages()
            ]
            if (
                same_part
                and entry.host == os.uname().machine
                and _is_complete(part, entry.packages)
            ):
                return entry.packages
        return None

    def required(self, part: Part) -> list[Package]:
        """Return the part's packages, or raise where the lock lacks it."""
        self.require([part])
        return self.packages(part) or []

    def lacking(self, parts: Iterable[Part]) -> list[Part]:
        return [part for part in parts if self.packages(part) is None]

    def require(self, parts: Iterable[Part]) -> None:
        if names := [part.name for part in self.lacking(parts)]:
            message = f"{self.file} no longer fits the matrix: it lacks {', '.join(names)} ({os.uname().machine})"
            raise UsageError(
                message,
                "Run `archmatrix lock`, or set ARCHMATRIX_TOOLCHAIN=system to do without it.",
            )


def _is_complete(part: Part, packages: list[Package]) -> bool:
    """Return whether a part's entry has each package that the part names."""
    from_conda = {
        os.path.basename(each.file).rsplit("-", 2)[0] for each in packages if each.source == "conda"
    }
    named = {re.split(r"[^\w.+-]", spec.rpartition("::")[2])[0].lower() for spec in part.conda}
    return named <= from_conda and (
        not part.wheel or any(each.source == "index" for each in packages)
    )


def read(matrix: Matrix) -> Lock | None:
    """Return the matrix's lock, or None where it has none."""
    if not matrix.lock_file.exists():
        return None
    shown, text = files.shown(matrix.lock_file), _text(matrix)
    if _CONFLICT.search(text):
        raise UsageError(
            f"{shown} cannot be read: it holds a merge conflict", "Run `archmatrix lock --upgrade`."
        )
    return _parse(shown, text)


def read_to_upgrade(matrix: Matrix) -> Lock | None:
    """Return the lock. Of one with a merge conflict, return the other machines' sections, which must have none."""
    shown, text = files.shown(matrix.lock_file), _text(matrix)
    if not _CONFLICT.search(text):
        return read(matrix)
    here = os.uname().machine
    sides = [
        _parse(shown, _CONFLICT.sub(rf"\g<{side}>", text)).entries for side in ("ours", "theirs")
    ]
    ours, theirs = ([entry for entry in entries if entry.host != here] for entries in sides)
    added = [entry for entry in theirs if entry not in ours]
    if hosts := sorted(
        {entry.host for entry in added} & {entry.host for entry in ours if entry not in theirs}
    ):
        raise UsageError(
            f"{shown} has a merge conflict in the section for {' and '.join(hosts)}, which {here} cannot solve",
            f"Take one side, as with `git checkout --ours {shown}`, and run `archmatrix lock` on each kind of machine.",
        )
    return Lock(shown, [*ours, *added])


def _text(matrix: Matrix) -> str:
    if matrix.lock_file.is_file() and matrix.lock_file.stat().st_size > _LARGEST:
        raise _damaged(files.shown(matrix.lock_file), f"it is larger than {_LARGEST >> 20} MB")
    return files.read_text(matrix.lock_file)


def _damaged(shown: str, cause: str) -> UsageError:
    remedy = "Restore it from version control, or delete it and run `archmatrix lock` on each kind of machine."
    return UsageError(f"{shown} cannot be read: {cause}", remedy)


def _parse(shown: str, text: str) -> Lock:
    if _MARKER.search(text):
        raise _damaged(shown, "it holds a merge conflict that is half resolved")
    try:
        data = json.loads(text)
    except ValueError as error:
        raise _damaged(shown, f"it is not JSON: {error}") from None
    except RecursionError:
        raise _damaged(shown, "it is nested too deeply") from None
    if not fits(data, _Versioned) or data["format"] < 1:
        raise _damaged(shown, "it has no format number")
    if data["format"] > FORMAT:
        message = (
            f"{shown} has format {data['format']}, and this archmatrix reads up to format {FORMAT}"
        )
        raise UsageError(message, "Upgrade archmatrix.")
    if not fits(data.get("parts"), list[_StoredPart]):
        raise _damaged(shown, "its list of parts is not well formed")
    entries = []
    for stored in data["parts"]:
        packages = [Package(**pick(fields, Package._fields)) for fields in stored["packages"]]
        for package in packages:
            if not _is_well_formed(package):
                raise _damaged(shown, f"the entry for {package.file} is not well formed")
        entries.append(Entry(stored["name"], stored["host"], stored["key"], packages))
    return Lock(shown, entries)


def _is_well_formed(package: Package) -> bool:
    pattern = _FILE_NAMES.get(package.source)
    return bool(
        pattern and re.fullmatch(pattern, package.file, re.A) and _SHA256.fullmatch(package.sha256)
    )


def render(lock: Lock) -> str:
    """Return the lock as JSON with one package a line, so that its changes are easy to review."""
    parts = []
    for entry in lock.entries:
        head = json.dumps({"name": entry.name, "host": entry.host, "key": entry.key}).removesuffix(
            "}"
        )
        rows = (
            json.dumps({name: value for name, value in row._asdict().items() if value})
            for row in entry.packages
        )
        parts.append(f'  {head}, "packages": [\n    ' + ",\n    ".join(rows) + "\n  ]}")
    return (
        f'{{"about": "Written by `archmatrix lock`.", "format": {FORMAT}, "parts": [\n'
        + ",\n".join(parts)
        + "\n]}\n"
    )
