"""manifest.json, which says what an artifact folder holds.

schema/manifest.schema.json describes each field. Where an entry has optional keys, a private base
class holds the required ones, as Python 3.10 has no `NotRequired`.
"""

import json
import os
from pathlib import Path
from typing import Any, TypedDict, cast

from ..model import older_manifests, versions
from ..model.errors import DamagedError
from ..model.shapes import misfit
from ..system import files

FORMAT = 1
NAME = "manifest.json"
DROPPED = ".dropped"
"""In a checkout's artifacts folder, the digest of each artifact that the matrix has dropped."""

_LARGEST = 64 << 20
REMEDY = "Build or download the artifact again."


class ToolchainVersion(TypedDict):
    name: str
    version: str | None


class ToolchainEntry(ToolchainVersion, total=False):
    origin: str
    description: str


class _Excluded(TypedDict):
    kernel: str
    reason: str


class ExcludedEntry(_Excluded, total=False):
    targets: list[str]


class _File(TypedDict):
    path: str
    sha256: str
    role: str


class FileEntry(_File, total=False):
    installed: bool
    moved_to: str


class _Function(TypedDict):
    name: str
    target: str
    kernel: str | None
    registers: int | None
    spills: int | None
    shared_bytes: int | None


class FunctionEntry(_Function, total=False):
    dynamic_shared: bool | None
    max_threads: int | None
    limited_by: str | None
    stack_bytes: int | None
    calls_host: bool
    specialisation: str


class DriverNeedEntry(TypedDict):
    driver: str
    toolkit: str
    reason: str


class MisfitEntry(TypedDict):
    kernel: str
    target: str
    specialisation: str
    reason: str


class _Triton(TypedDict):
    version: str
    kernels: list[str]
    misfits: list[MisfitEntry]
    unreached: list[str]


class TritonEntry(_Triton, total=False):
    caught: list[MisfitEntry]


class InexactEntry(TypedDict):
    path: str
    target: str
    kind: str
    holds: list[str]


class _Torch(TypedDict):
    version: str
    flavour: str | None
    toolkit: str | None
    stable_abi: str | None
    cxx11_abi: bool
    symbols: str


class TorchEntry(_Torch, total=False):
    commit: str
    namespace: str


class ModuleEntry(TypedDict):
    name: str
    path: str


class _NamedModule(ModuleEntry):
    importable: bool


class NamedModuleEntry(_NamedModule, total=False):
    stable_abi: str


class ExcludedModuleEntry(TypedDict):
    name: str
    reason: str


class _Defaulted(TypedDict):
    """The fields that a file may lack. Reading fills them in as empty."""

    sources: list[str]
    absent: list[str]
    globs: dict[str, str]
    variables: dict[str, str]
    resolved: dict[str, str | None]
    needs: list[str]
    program_needs: list[str]
    symbol_versions: dict[str, str]
    libraries: list[str]
    unverified: list[str]
    unchecked_budgets: list[str]
    warnings: list[str]
    compiler_warnings: list[str]
    inexact_code: list[InexactEntry]
    kernel_archs: dict[str, list[str]]
    code_forms: list[list[str]]
    precision_flags: list[str]
    functions: list[FunctionEntry]
    loaders: dict[str, dict[str, Any]]
    modules: list[NamedModuleEntry]
    excluded_modules: list[ExcludedModuleEntry]


class _Manifest(_Defaulted):
    format: int
    project: str
    id: str
    backend: str
    targets: list[str]
    profile: str | None
    toolchain: ToolchainEntry
    source_digest: str
    audit: str
    kernels: list[str]
    excluded: list[ExcludedEntry]
    files: list[FileEntry]


class Manifest(_Manifest, total=False):
    digest_version: int
    listed_in: str
    machine: str
    host_level: str
    driver_need: DriverNeedEntry
    torch: TorchEntry
    module: ModuleEntry
    python_abi: str
    triton: TritonEntry


def read_json(path: Path) -> Any:
    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST >> 20} MB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} cannot be read: {error}", REMEDY) from None


def read(folder: Path) -> Manifest:
    return checked(read_json(folder / NAME), folder / NAME)


def write(folder: Path, manifest: Manifest) -> None:
    files.write(folder / NAME, files.to_json(manifest, indent=2) + "\n")


def module_named(manifest: Manifest, name: str) -> NamedModuleEntry | None:
    for entry in manifest["modules"]:
        if entry["name"] == name:
            return entry
    return None


def for_module(manifest: Manifest, name: str | None) -> Manifest:
    """Return the manifest as it holds for one module, which may suit more torches than the rest."""
    module = module_named(manifest, name) if name else None
    if not module or "stable_abi" not in module or "torch" not in manifest:
        return manifest
    narrowed = manifest.copy()
    narrowed["torch"] = {**manifest["torch"], "stable_abi": module["stable_abi"]}
    return narrowed


def place_of(folder: Path, entry: FileEntry) -> Path:
    """Return where a file of an artifact lies. In a wheel, a module may be outside its folder."""
    if "moved_to" in entry:
        return Path(os.path.normpath(folder / entry["moved_to"]))
    return folder / entry["path"]


def is_native(manifest: Manifest) -> bool:
    """Return whether the artifact's host code, if it has any, is for this machine."""
    here = os.uname().machine
    return manifest.get("machine", here) == here


def suits_any_python(manifest: Manifest) -> bool:
    """Return whether it calls no Python, or only the stable ABI."""
    return manifest.get("python_abi", "abi3").endswith("abi3")


def toolkit(manifest: Manifest) -> str | None:
    """Return the version of the vendor's toolkit that built the artifact.

    An artifact of only Triton kernels has none.
    """
    toolchain = manifest["toolchain"]
    return None if toolchain["name"] == "triton" else toolchain["version"]


def checked(data: Any, path: Path) -> Manifest:
    """Return the JSON that was read from `path` as a manifest, or raise DamagedError."""
    _check_format(data, path)
    filled = older_manifests.with_later_fields(data, _Defaulted.__annotations__)
    wrong_key = misfit(filled, Manifest)
    if wrong_key:
        message = f"{path} is damaged: '{wrong_key}' is missing or has the wrong form"
        raise DamagedError(message, REMEDY)
    manifest = cast(Manifest, filled)
    if not manifest["targets"] or not manifest["files"]:
        raise DamagedError(f"{path} is damaged: it lists no targets or no files", REMEDY)
    if not _is_plain(manifest):
        raise DamagedError(f"{path} is damaged: it holds text that no path or command can", REMEDY)
    if "driver_need" in manifest:
        need = manifest["driver_need"]
        if not versions.is_version(need["driver"]) or not versions.is_version(need["toolkit"]):
            raise DamagedError(f"{path} is damaged: 'driver_need' names no version", REMEDY)
    return manifest


def _check_format(data: Any, path: Path) -> None:
    number = data.get("format") if isinstance(data, dict) else None
    if type(number) is not int or number < 1:
        raise DamagedError(f"{path} is damaged: it has no format number", REMEDY)
    if number > FORMAT:
        raise DamagedError(
            f"{path} has manifest format {number}, and this archmatrix reads up to format {FORMAT}",
            "Upgrade archmatrix.",
        )


def _is_plain(manifest: Manifest) -> bool:
    """Return whether the manifest's texts can serve as paths.

    JSON can spell a NUL or half a surrogate pair, and the system's calls raise ValueError for both.
    """
    try:
        encoded = json.dumps(manifest, ensure_ascii=False).encode(errors="surrogateescape")
    except (UnicodeError, RecursionError):
        return False
    return rb"\u0000" not in encoded
