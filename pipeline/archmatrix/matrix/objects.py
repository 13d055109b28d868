"""A checked matrix, as frozen objects."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data, merge, pick
from archmatrix.model.spec import Backend, Words

OLDEST_TRITON = "3.1"
SETTINGS = (
    "cmake",
    "env",
    "test",
    "audit",
    "dispatch",
    "allow_undefined",
    "launcher",
    "emulated",
    "runner",
    "precision",
)


class Settings(NamedTuple):
    """The layers of `cmake`, `env`, `test` and their like, merged for one build. Placeholders are still in place."""

    build_type: str = ""
    preset: str = ""
    variables: Mapping[str, str] = EMPTY
    flags: Words = ()
    host_flags: Words = ()
    link_flags: Words = ()
    remove_flags: Words = ()
    compiler_cache: str = "auto"
    env: Mapping[str, str] = EMPTY
    test: Data = EMPTY
    audit: str = ""
    dispatch: Words = ()
    allow_undefined: Words = ()
    launcher: Words = ()
    emulated: bool | None = None
    runner: Words = ()
    precision: Mapping[str, str] = EMPTY

    @classmethod
    def of(cls, *layers: Data) -> Settings:
        merged = merge(*(pick(layer, SETTINGS) for layer in layers))
        return cls(**merged.get("cmake", EMPTY), **pick(merged, SETTINGS[1:]))


class Target(NamedTuple):
    name: str
    archs: Words
    layer: Data = EMPTY


class Variant(NamedTuple):
    """What tells the builds of one target apart."""

    toolkit: str | None = None
    torch: str | None = None
    profile: str | None = None

    def build_id(self, name: str) -> str:
        return "-".join(
            filter(None, (name, self.toolkit, self.torch and f"torch{self.torch}", self.profile))
        )


class Profile(NamedTuple):
    layer: Data
    backends: Words = ()

    def covers(self, backend: Backend) -> bool:
        return not self.backends or bool(set(self.backends) & set(backend.lineage))


class Unit(NamedTuple):
    """A kernel, a program or the support code, as it stands for one backend."""

    name: str
    kind: str
    sources: Words
    include_dirs: Words
    macros: Words
    flags: Words
    host_flags: Words
    link: Words
    targets: Words | None
    floor: str
    budget: Mapping[str, int]
    memory_per_job: str
    triton: str
    """The function that launches a Triton kernel, as `FILE:FUNCTION`. Empty where the unit has sources here."""

    @classmethod
    def parse(cls, name: str, kind: str, data: Data, backend: Backend) -> Unit:
        def own(key: str, default: Any = ()) -> Any:
            value = data.get(key, default)
            if not isinstance(value, Mapping):
                return value
            return next((value[name] for name in backend.lineage if name in value), default)

        macros = data.get("macros", ())
        if isinstance(macros, Mapping):
            macros = tuple(
                f"{macro}={value}" if value else macro for macro, value in macros.items()
            )
        return cls(
            name=name,
            kind=kind,
            sources=own("sources"),
            include_dirs=own("include_dirs"),
            macros=(macros,) if isinstance(macros, str) else macros,
            flags=own("flags"),
            host_flags=own("host_flags"),
            link=own("link"),
            targets=own("targets", None),
            floor=own("floors", EMPTY).get("toolkit", ""),
            budget=data.get("budget", EMPTY),
            memory_per_job=data.get("memory_per_job", ""),
            triton="" if own("sources") else data.get("triton", ""),
        )

    def driver(self, backend: Backend) -> str:
        """Return the name of the driver that compiles this unit."""
        return "triton" if self.triton else backend.driver


class Matrix(NamedTuple):
    file: Path
    data: Data
    backends: Mapping[str, Backend]
    targets: Mapping[str, tuple[Target, ...]]
    profiles: Mapping[str, Profile]
    """Also the built-in ones that the matrix doesn't name; only those in `data` get sessions."""
    share: Literal["all", "native", "triton"] = "all"
    """Which of its units count. A toolkit's floor and Triton's are each proved on their own."""

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def lock_file(self) -> Path:
        return self.file.with_suffix(".lock")

    @property
    def outputs(self) -> tuple[Path, Path]:
        """Return the folders that builds write to, which hold no sources."""
        return self.root / "build", self.root / "artifacts"

    @property
    def dist(self) -> Path:
        """Return the folder that wheels are written to."""
        return self.root / "dist"

    @property
    def name(self) -> str:
        return str(self.section("project").get("name", "kernels"))

    def section(self, name: str) -> Data:
        section: Data = self.data.get(name, EMPTY)
        return section

    def source(self, backend: Backend) -> Path:
        return Path(
            self.root, backend.source or self.section("project").get("source", ".")
        ).resolve()

    def unit_data(self) -> Iterator[tuple[tuple[str, ...], str, Data]]:
        """Yield each unit's place in the file, its kind and its data."""
        for section, kind in (("kernels", "kernel"), ("programs", "program")):
            for name, data in self.section(section).items():
                yield (section, name), kind, data
        if "support" in self.data:
            yield ("support",), "support", self.data["support"]

    def units(self, backend: Backend) -> list[Unit]:
        units = (Unit.parse(path[-1], kind, data, backend) for path, kind, data in self.unit_data())
        return [
            unit for unit in units if self.share in ("all", "triton" if unit.triton else "native")
        ]

    def for_floor(self, backend: Backend, of: str) -> Matrix:
        """Return the matrix that proves the backend's floor of the `toolkit` or of `triton`."""
        if of == "toolkit":
            return self._replace(share="native")
        oldest = versions.lowest(backend.floors.get("triton", "")) or OLDEST_TRITON
        return self._replace(data=merge(self.data, {"triton": {"version": oldest}}), share="triton")

    def floors_to_prove(self, backend: Backend) -> list[str]:
        """Return those of `toolkit` and `triton` that the backend sets a floor for."""
        has_triton = bool(backend.triton) and any(unit.triton for unit in self.units(backend))
        return [
            of for of in ("toolkit", *(["triton"] if has_triton else [])) if backend.floors.get(of)
        ]

    def uses_torch(self, backend: Backend) -> bool:
        return "torch" in self.data and backend.driver == "cmake"

    def torch_versions(self, backend: Backend) -> Words:
        """Return the releases of torch that each of the backend's targets is built for, where the matrix lists some."""
        return self.section("torch").get("versions", ()) if self.uses_torch(backend) else ()

    @property
    def extension_name(self) -> str:
        """Return the value of TORCH_EXTENSION_NAME."""
        return str(self.section("torch").get("module") or re.sub(r"\W", "_", self.name))

    def variants_of(self, backend: Backend) -> Iterator[Variant]:
        """Yield each way in which a target of the backend is built."""
        profiles = [
            name for name in self.section("profiles") if self.profiles[name].covers(backend)
        ]
        for toolkit in backend.toolkits or [None]:
            for torch in self.torch_versions(backend) or [None]:
                yield from (Variant(toolkit, torch, profile) for profile in (None, *profiles))

    def completed(self, backend: Backend, variant: Variant) -> Variant:
        """Return the variant with the first toolkit and the first torch in place of any that it leaves out."""
        toolkit, torch = (
            next(iter(backend.toolkits), None),
            next(iter(self.torch_versions(backend)), None),
        )
        return Variant(variant.toolkit or toolkit, variant.torch or torch, variant.profile)

    def shorter_forms(self, backend: Backend, variant: Variant) -> list[Variant]:
        """Return the variants that stand for this one, since they leave out only a first toolkit or torch."""
        forms = (
            variant._replace(toolkit=None),
            variant._replace(torch=None),
            Variant(profile=variant.profile),
        )
        return [
            form
            for form in dict.fromkeys(forms)
            if form != variant and self.completed(backend, form) == variant
        ]


def size_in_bytes(text: str) -> int:
    number = text.removesuffix("B").removesuffix("i")
    return int(float(number[:-1]) * (1 << (30 if number[-1] == "G" else 20))) if text else 0
