"""The part of a backend's definition that loading needs, and that each manifest carries.

schema/matrix.schema.json describes each field. `shapes.fits` checks a stored definition against
the annotations here, so they must be real types: this module does not postpone them.
"""

# Every module that wheels carry keeps the first `load` quick in three ways:
# - Records are NamedTuples: `dataclasses` imports `inspect`, which would add a quarter to the time.
# - Annotations are not postponed, since a NamedTuple would then compile each of them.
# - A pattern that not every `load` uses stays text, for `re` to compile on first use.

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple, TypedDict

from . import older_manifests, versions
from .data import EMPTY, Data, pick
from .targets import SCHEMES, Scheme

Words = tuple[str, ...]


class Query(NamedTuple):
    """How to read a fact, such as a version, from a command's output or a file."""

    run: Words = ()
    file: str = ""
    match: str = ""


class _FaultPattern(TypedDict):
    match: str


class Fault(_FaultPattern, total=False):
    """Something that a tool prints when it has no device to list, and what that means."""

    say: str
    broken: bool


class DetectStep(NamedTuple):
    """One way to find a backend's devices."""

    run: Words = ()
    match: str = ""
    strategy: str = "pattern"
    path: str = ""
    target: str = ""
    folders: Words = ()
    fetched: bool = False
    device_files: str = ""
    faults: tuple[Fault, ...] = ()


class PipRuntime(TypedDict, total=False):
    """The vendor's runtime libraries that pip can install."""

    packages: Mapping[str, str]
    toolkits: str
    note: str
    program: str


class RuntimeSpec(NamedTuple):
    """What must be installed where a backend's code runs."""

    name: str = ""
    detect: tuple[DetectStep, ...] = ()
    library_dirs: Words = ()
    version: tuple[Query, ...] = ()
    least_driver: Mapping[str, str] = EMPTY
    minor_compatible: bool = False
    compilers: Words = ()
    torch_device: str = ""
    pip: PipRuntime = PipRuntime()
    exclusive: Words = older_manifests.EXCLUSIVE_LIBRARIES

    @classmethod
    def parse(cls, data: Data) -> "RuntimeSpec":
        fields = pick(data, cls._fields)
        fields["detect"] = _parse_steps(data)
        fields["version"] = _parse_version_queries(data)
        return cls(**fields)

    def how_to_install(self, libraries: Sequence[str], toolkit: str | None) -> str:
        """Return how to get these libraries of the toolkit: with pip, where it has them all."""
        packages = [self._pip_package(library, toolkit) for library in libraries]
        if not toolkit or None in packages:
            runtime = self.requirement(toolkit) or "the runtime"
            return f"install {runtime}"
        major = versions.major(toolkit)
        arguments = " ".join(f'"{package}=={major}.*"' for package in dict.fromkeys(packages))
        note = self.pip.get("note", "")
        return f"run `pip install {arguments}` {note}".rstrip()

    def _pip_package(self, library: str, toolkit: str | None) -> str | None:
        if not versions.meets(toolkit, self.pip.get("toolkits", "0")):
            return None
        for pattern, package in self.pip.get("packages", {}).items():
            if fnmatchcase(library, pattern):
                return package
        return None

    def requirement(self, toolkit: str | None) -> str:
        """Return which releases run code from this toolkit, such as "ROCm 7.2 or a later 7.x".

        Empty where that is not known.
        """
        if not self.name or not toolkit:
            return ""
        numbers = toolkit.split(".")
        release = ".".join(numbers[:2])
        return f"{self.name} {release} or a later {numbers[0]}.x"


class _StoredToolchain(TypedDict, total=False):
    version: tuple[Query, ...]


class StoredDefinition(TypedDict, total=False):
    """The keys of a definition that `LoadRules` reads, in the order in which they are stored."""

    target_scheme: str
    detect: tuple[DetectStep, ...]
    visibility: Words
    target_override: str
    runtime: RuntimeSpec
    floors: Mapping[str, str]
    toolchain: _StoredToolchain


class LoadRules:
    """A backend, as far as finding its devices and loading its code need it.

    It is a read-only view of a definition. `spec.Backend` adds what building needs.
    """

    def __init__(self, name: str, definition: Data) -> None:
        self.name = name
        self.definition = definition

    @property
    def target_scheme(self) -> str:
        return str(self.definition.get("target_scheme", "plain"))

    @cached_property
    def scheme(self) -> Scheme:
        return SCHEMES[self.target_scheme]

    @property
    def accelerator(self) -> bool:
        return not self.scheme.is_host

    @cached_property
    def detect(self) -> tuple[DetectStep, ...]:
        return _parse_steps(self.definition)

    @property
    def visibility(self) -> Words:
        return tuple(self.definition.get("visibility", ()))

    @property
    def target_override(self) -> str:
        return str(self.definition.get("target_override", ""))

    @cached_property
    def runtime(self) -> RuntimeSpec:
        return RuntimeSpec.parse(self.definition.get("runtime", EMPTY))

    @property
    def floors(self) -> Mapping[str, str]:
        floors: Mapping[str, str] = self.definition.get("floors", EMPTY)
        return floors

    @cached_property
    def compiler_version(self) -> tuple[Query, ...]:
        """Return how to read the version of one of `runtime.compilers`."""
        return _parse_version_queries(self.definition.get("toolchain", EMPTY))

    def for_loading(self) -> Data:
        """Return the part of the definition that a manifest carries."""
        stored = pick(self.definition, tuple(StoredDefinition.__annotations__))
        toolchain_keys = ("version",) if self.runtime.compilers else ()
        stored["toolchain"] = pick(stored.get("toolchain", EMPTY), toolchain_keys)
        return stored


def _parse_steps(data: Data) -> tuple[DetectStep, ...]:
    return tuple(DetectStep(**step) for step in data.get("detect", ()))


def _parse_version_queries(data: Data) -> tuple[Query, ...]:
    return tuple(Query(**query) for query in data.get("version", ()))
