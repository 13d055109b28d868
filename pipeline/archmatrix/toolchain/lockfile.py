"""matrix.lock: the exact packages of the toolchains, libraries and dependencies of a matrix."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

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
    "git": r"[0-9a-f]{40}|[0-9a-f]{64}",
    "url": r"[\w.+-]+",
}
_SHA256 = re.compile(r"[0-9a-f]{64}")
_MARKER = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}.*?)?^={7}\n(?P<theirs>.*?)^>{7}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)


class _Versioned(TypedDict):
    format: int


class _Named(TypedDict):
    source: str
    file: str


class _StoredPackage(_Named, total=False):
    sha256: str
    bytes: int
    license: str
    toolkit: str


class _StoredPart(TypedDict):
    name: str
    host: str
    key: str
    packages: list[_StoredPackage]


@dataclass(frozen=True, kw_only=True, order=True)
class Entry:
    """One part's packages. The file lists its entries in the order that these fields give."""

    name: str
    host: str
    """The building machine that it was solved for, as `uname -m` names it."""
    key: str
    packages: list[Package]


@dataclass(frozen=True)
class Lock:
    file: str
    entries: list[Entry]

    def packages(self, part: Part) -> list[Package] | None:
        """Return the part's packages on this kind of machine, or None where the lock lacks it."""
        key = part.key
        pins = _pins(part.pinned_packages())
        for entry in self.entries:
            if entry.key != key or entry.host != os.uname().machine:
                continue
            if _pins(entry.packages) == pins and _is_complete(part, entry.packages):
                return entry.packages
        return None

    def required(self, part: Part) -> list[Package]:
        """Return the part's packages, or raise where the lock lacks it."""
        self.require([part])
        return self.packages(part) or []

    def lacking(self, parts: Iterable[Part]) -> list[Part]:
        return [part for part in parts if self.packages(part) is None]

    def require(self, parts: Iterable[Part]) -> None:
        """Raise where the lock lacks any of the parts."""
        lacking = self.lacking(parts)
        if lacking:
            names = ", ".join(part.name for part in lacking)
            raise UsageError(
                f"{self.file} no longer fits the matrix: it lacks {names} ({os.uname().machine})",
                "Run `archmatrix lock`, or set ARCHMATRIX_TOOLCHAIN=system to do without it.",
            )


def _pins(packages: list[Package]) -> list[tuple[str, str, str]]:
    """Return what identifies each of the packages that are given by hash."""
    return [(each.source, each.file, each.sha256) for each in packages if each.is_pinned]


def _is_complete(part: Part, packages: list[Package]) -> bool:
    """Return whether a part's entry has each package that the part names."""
    if part.wheel and not any(package.source == "index" for package in packages):
        return False
    locked_names = set()
    for package in packages:
        if package.source == "conda":
            # The file's name is name-version-build.
            locked_names.add(os.path.basename(package.file).rsplit("-", 2)[0])
    return all(_conda_name(spec) in locked_names for spec in part.conda)


def _conda_name(spec: str) -> str:
    """Return the package's name in a spec such as `channel::name==1.2`."""
    without_channel = spec.rpartition("::")[2]
    return re.split(r"[^\w.+-]", without_channel)[0].lower()


def read(matrix: Matrix) -> Lock | None:
    """Return the matrix's lock, or None where it has none."""
    if matrix.ignores_lock or not matrix.lock_file.exists():
        return None
    shown = files.shown(matrix.lock_file)
    text = _text(matrix)
    if _CONFLICT.search(text):
        raise UsageError(
            f"{shown} cannot be read: it holds a merge conflict", "Run `archmatrix lock --upgrade`."
        )
    return _parse(shown, text)


def read_to_upgrade(matrix: Matrix) -> Lock | None:
    """Return the lock, or of one with a merge conflict, the other machines' sections.

    Those must have no conflict.
    """
    shown = files.shown(matrix.lock_file)
    text = _text(matrix)
    if not _CONFLICT.search(text):
        return read(matrix)
    here = os.uname().machine

    def of_other_machines(side: str) -> list[Entry]:
        resolved = _CONFLICT.sub(rf"\g<{side}>", text)
        return [entry for entry in _parse(shown, resolved).entries if entry.host != here]

    ours = of_other_machines("ours")
    theirs = of_other_machines("theirs")
    only_ours = [entry for entry in ours if entry not in theirs]
    only_theirs = [entry for entry in theirs if entry not in ours]
    in_conflict = {entry.host for entry in only_ours} & {entry.host for entry in only_theirs}
    if in_conflict:
        hosts = " and ".join(sorted(in_conflict))
        raise UsageError(
            f"{shown} has a merge conflict in the section for {hosts}, which {here} cannot solve",
            f"Take one side, as with `git checkout --ours {shown}`, "
            "and run `archmatrix lock` on each kind of machine.",
        )
    return Lock(shown, [*ours, *only_theirs])


def _text(matrix: Matrix) -> str:
    if matrix.lock_file.is_file() and matrix.lock_file.stat().st_size > _LARGEST:
        raise _damaged(files.shown(matrix.lock_file), f"it is larger than {_LARGEST >> 20} MB")
    return files.read_text(matrix.lock_file)


def _damaged(shown: str, cause: str) -> UsageError:
    return UsageError(
        f"{shown} cannot be read: {cause}",
        "Restore it from version control, "
        "or delete it and run `archmatrix lock` on each kind of machine.",
    )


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
        raise UsageError(
            f"{shown} has format {data['format']}, and this archmatrix reads up to format {FORMAT}",
            "Upgrade archmatrix.",
        )
    if not fits(data.get("parts"), list[_StoredPart]):
        raise _damaged(shown, "its list of parts is not well formed")
    return Lock(shown, [_parse_entry(shown, stored) for stored in data["parts"]])


def _parse_entry(shown: str, stored: _StoredPart) -> Entry:
    packages = [Package(**pick(fields, Package._fields)) for fields in stored["packages"]]
    for package in packages:
        if not _is_well_formed(package):
            raise _damaged(shown, f"the entry for {package.file} is not well formed")
    return Entry(name=stored["name"], host=stored["host"], key=stored["key"], packages=packages)


def _is_well_formed(package: Package) -> bool:
    pattern = _FILE_NAMES.get(package.source)
    if not pattern or not re.fullmatch(pattern, package.file, re.ASCII):
        return False
    return package.source == "git" or bool(_SHA256.fullmatch(package.sha256))


def render(lock: Lock) -> str:
    """Return the lock as JSON with one package a line, so that its changes are easy to review."""
    head = f'"about": "Written by `archmatrix lock`.", "format": {FORMAT}'
    parts = ",\n".join(_render_entry(entry) for entry in lock.entries)
    return f'{{{head}, "parts": [\n{parts}\n]}}\n'


def _render_entry(entry: Entry) -> str:
    head = json.dumps({"name": entry.name, "host": entry.host, "key": entry.key})
    open_head = head.removesuffix("}")
    rows = []
    for package in entry.packages:
        given = {name: value for name, value in package._asdict().items() if value}
        rows.append(json.dumps(given))
    packages = ",\n    ".join(rows)
    return f'  {open_head}, "packages": [\n    {packages}\n  ]}}'
