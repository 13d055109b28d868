"""The artifacts in a folder, each with the backend definitions that its manifest carries."""

import re
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ..model import versions
from ..model.data import frozen
from ..model.errors import DamagedError, UnavailableError
from ..model.shapes import fits
from ..model.spec import Backend
from ..model.targets import SCHEMES
from ..system import files
from . import manifest as manifests
from .manifest import Manifest
from .probe.detect import STRATEGIES

DROPPED = ".dropped"
"""In a checkout's artifacts folder, the digest of each artifact whose build has been taken out of the matrix."""


class _Query(TypedDict, total=False):
    run: list[str]
    file: str
    match: str


class _FaultMatch(TypedDict):
    match: str


class _Fault(_FaultMatch, total=False):
    say: str
    broken: bool


class _Step(_Query, total=False):
    strategy: str
    path: str
    target: str
    folders: list[str]
    fetched: bool
    device_files: str
    faults: list[_Fault]


class _Toolchain(TypedDict, total=False):
    version: list[_Query]


class _Pip(TypedDict, total=False):
    packages: dict[str, str]
    toolkits: str
    note: str
    program: str


class _Runtime(_Toolchain, total=False):
    detect: list[_Step]
    library_dirs: list[str]
    least_driver: dict[str, str]
    compilers: list[str]
    pip: _Pip
    exclusive: list[str]


class _Loader(TypedDict, total=False):
    """The part of a backend's definition that a manifest carries."""

    target_scheme: str
    detect: list[_Step]
    visibility: list[str]
    target_override: str
    floors: dict[str, str]
    toolchain: _Toolchain
    runtime: _Runtime


class Candidate(NamedTuple):
    folder: Path
    manifest: Manifest
    backends: dict[str, Backend]

    @property
    def backend(self) -> Backend:
        return self.backends[self.manifest["backend"]]


def read(top: Path) -> tuple[list[Candidate], dict[str, str]]:
    """Return the artifacts at `top`, which is one or a folder of them, and the fault of each unreadable one."""
    if not top.is_dir():
        raise UnavailableError(
            f"there is no artifacts folder at {top}", "Build first, with `nox -s build`."
        )
    single = (top / manifests.NAME).exists()
    folders = (
        [top]
        if single
        else sorted(path for path in top.iterdir() if path.is_dir() and path.name[0] != ".")
    )
    candidates, unreadable = [], {}
    for folder in folders:
        try:
            manifest = manifests.read(folder)
            candidates.append(Candidate(folder, manifest, backends_of(folder, manifest)))
        except DamagedError as error:
            unreadable[folder.name] = error.one_line()
    return candidates, unreadable


def dropped_among(top: Path, candidates: list[Candidate]) -> list[str]:
    """Return the names of the artifacts that the matrix has dropped. One that was built again since is not."""
    marks = files.load_state(top / DROPPED)
    return [
        each.folder.name
        for each in candidates
        if marks.get(each.folder.name) == each.manifest["source_digest"]
    ]


def backends_of(folder: Path, manifest: Manifest) -> dict[str, Backend]:
    """Return the artifact's backend and the project's others, in the matrix's order, as far as loading needs them."""
    try:
        backends = {name: _parse(name, data) for name, data in manifest["loaders"].items()}
        own = backends.setdefault(manifest["backend"], Backend.parse(manifest["backend"], {}))
        for target in manifest["targets"]:
            own.scheme.canonical(target)
        if torch := manifest.get("torch"):
            for version in filter(None, (torch["version"], torch["toolkit"], torch["stable_abi"])):
                versions.key(version)
    except (TypeError, ValueError, re.error, RecursionError, OverflowError) as error:
        message = f"{folder / manifests.NAME} is damaged, or from a newer archmatrix: {error}"
        raise DamagedError(message, "Build the artifact again, or upgrade archmatrix.") from None
    return backends


def _parse(name: str, data: dict[str, Any]) -> Backend:
    """Return the backend of a manifest, raising now for all that would otherwise raise in the middle of a probe."""
    if not fits(data, _Loader):
        raise ValueError(f"the loader of {name} has the wrong form")
    backend = Backend.parse(name, frozen(data))
    runtime, steps = backend.runtime, (*backend.detect, *backend.runtime.detect)
    if unknown := ({step.strategy for step in steps} - STRATEGIES.keys()) | (
        {backend.target_scheme} - SCHEMES.keys()
    ):
        raise ValueError(f"the loader of {name} uses '{min(unknown)}'")
    patterns = [query.match for query in (*runtime.version, *backend.toolchain.version)]
    patterns += [step.match for step in steps] + [
        fault["match"] for step in steps for fault in step.faults
    ]
    for pattern in patterns:
        re.compile(pattern)
    for wanted in (
        runtime.pip.get("toolkits", "0"),
        *backend.floors.values(),
        *runtime.least_driver,
        *runtime.least_driver.values(),
    ):
        versions.clauses(wanted)
    return backend
