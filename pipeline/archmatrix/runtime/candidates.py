"""The artifacts in a folder, each with the load rules that its manifest carries."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..model import older_manifests, versions
from ..model.data import frozen
from ..model.errors import DamagedError, UnavailableError
from ..model.load_rules import LoadRules, StoredDefinition
from ..model.shapes import fits
from ..model.targets import SCHEMES
from ..system import files
from . import advice
from . import manifest as manifests
from .manifest import Manifest, TorchEntry
from .probe.detect import STRATEGIES


class Candidate(NamedTuple):
    folder: Path
    manifest: Manifest
    backends: dict[str, LoadRules]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def backend(self) -> LoadRules:
        return self.backends[self.manifest["backend"]]


def read(top: Path) -> tuple[list[Candidate], dict[str, str]]:
    """Return the artifacts at `top`, and the fault of each unreadable one by its name.

    `top` is one artifact, or a folder of them.
    """
    candidates = []
    unreadable = {}
    for folder in _artifact_folders(top):
        try:
            manifest = manifests.read(folder)
            backends = backends_of(folder, manifest)
        except DamagedError as error:
            fault, _, _ = str(error).partition("\n")  # its remedy is to build again
            unreadable[folder.name] = advice.either(builder=error.one_line(), wheel_user=fault)
        else:
            candidates.append(Candidate(folder=folder, manifest=manifest, backends=backends))
    return _with_twin(candidates), unreadable


def _with_twin(candidates: list[Candidate]) -> list[Candidate]:
    """In the simulator, put the build that it can run in place of all for the same backend."""
    folder = os.environ.get("ARCHMATRIX_TWIN")
    if not folder:
        return candidates
    manifest = manifests.read(Path(folder))
    twin = Candidate(Path(folder), manifest, backends_of(Path(folder), manifest))
    same = ("project", "backend")
    kept = [
        each
        for each in candidates
        if any(each.manifest.get(key) != manifest.get(key) for key in same)
    ]
    return candidates if len(kept) == len(candidates) else [*kept, twin]


def _artifact_folders(top: Path) -> list[Path]:
    if not top.is_dir():
        remedy = advice.either(
            builder="Build first, with `nox -s build`.", wheel_user=advice.for_missing_files()
        )
        raise UnavailableError(f"there is no artifacts folder at {top}", remedy)
    if (top / manifests.NAME).exists():
        return [top]
    return sorted(path for path in top.iterdir() if path.is_dir() and not path.name.startswith("."))


def dropped_among(top: Path, candidates: list[Candidate]) -> list[str]:
    """Return the names of the artifacts that the matrix has dropped, and not built again since."""
    digests = files.load_state(top / manifests.DROPPED)
    return [
        candidate.name
        for candidate in candidates
        if digests.get(candidate.name) == candidate.manifest["source_digest"]
    ]


def backends_of(folder: Path, manifest: Manifest) -> dict[str, LoadRules]:
    """Return the rules of the artifact's backend and the project's others, in the matrix's order.

    Raises now for all that would otherwise raise in the middle of a probe or a comparison.
    """
    own = manifest["backend"]
    definitions = older_manifests.with_own_loader(manifest["loaders"], own)
    try:
        backends = {name: _checked_rules(name, data) for name, data in definitions.items()}
        for targets in (manifest["targets"], *manifest["kernel_archs"].values()):
            for target in targets:
                backends[own].scheme.canonical(target)
        if "torch" in manifest:
            _check_torch_versions(manifest["torch"])
        for module in manifest["modules"]:
            if "stable_abi" in module:
                versions.key(module["stable_abi"])
    except (TypeError, ValueError, re.error, RecursionError, OverflowError) as error:
        message = f"{folder / manifests.NAME} is damaged, or from a newer archmatrix: {error}"
        raise DamagedError(message, "Build the artifact again, or upgrade archmatrix.") from None
    return backends


def _check_torch_versions(torch: TorchEntry) -> None:
    for version in (torch["version"], torch["toolkit"], torch["stable_abi"]):
        if version:
            versions.key(version)


def _checked_rules(name: str, definition: dict[str, Any]) -> LoadRules:
    if not fits(definition, StoredDefinition):
        raise ValueError(f"the loader of {name} has the wrong form")
    backend = LoadRules(name, frozen(definition))
    steps = (*backend.detect, *backend.runtime.detect)
    queries = (*backend.runtime.version, *backend.compiler_version)

    unknown = {step.strategy for step in steps} - STRATEGIES.keys()
    if backend.target_scheme not in SCHEMES:
        unknown.add(backend.target_scheme)
    if unknown:
        raise ValueError(f"the loader of {name} uses '{min(unknown)}'")

    for query in queries:
        re.compile(query.match)
    for step in steps:
        re.compile(step.match)
        for fault in step.faults:
            re.compile(fault["match"])
    for wanted in _version_ranges(backend):
        versions.clauses(wanted)
    return backend


def _version_ranges(backend: LoadRules) -> list[str]:
    runtime = backend.runtime
    return [
        runtime.pip.get("toolkits", "0"),
        *backend.floors.values(),
        *runtime.least_driver.keys(),
        *runtime.least_driver.values(),
    ]
