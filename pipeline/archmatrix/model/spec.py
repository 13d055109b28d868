"""A backend as its YAML defines it. schema/matrix.schema.json describes each field."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from archmatrix.model.data import EMPTY, Data, merge, pick
from archmatrix.model.load_rules import LoadRules, Words
from archmatrix.model.toolchain_spec import Library, ToolchainSpec


@dataclass(frozen=True, kw_only=True)
class CommandSpec:
    """The command that compiles one source, for a backend that does without CMake."""

    run: Words = ()
    suffix: str = ".bin"


@dataclass(frozen=True, kw_only=True)
class EmulatorSpec:
    """How to run a backend's code on a machine that lacks its device."""

    launcher: Words = ()
    env: Mapping[str, str] = field(default_factory=dict)
    needs: Words = ()


@dataclass(frozen=True, kw_only=True)
class SimulatorSpec:
    """Set for a backend whose code the simulator runs."""

    chips: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    runs_torch: bool = False


@dataclass(frozen=True, kw_only=True)
class TritonSpec:
    """What Triton must be told to compile for a backend's chips."""

    backend: str = ""
    not_for: Words = ()
    chips: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Override:
    """An entry of `variants`: changes to the definition for some targets."""

    targets: Words
    host: str
    """The CPU family of the machines on which it applies. Empty for all."""
    machine: str
    """The backend's `machine` for which it applies. Empty for all."""
    changes: Data

    @classmethod
    def parse(cls, data: Data) -> Override:
        return cls(
            targets=data.get("targets", ()),
            host=data.get("host", ""),
            machine=data.get("machine", ""),
            changes=pick(data, ("toolchain", "command", "emulator")),
        )

    def applies_to(self, targets: Sequence[str], machine: str) -> bool:
        if self.host not in ("", os.uname().machine) or self.machine not in ("", machine):
            return False
        return any(fnmatchcase(target, pattern) for target in targets for pattern in self.targets)


@dataclass(frozen=True, kw_only=True)
class Backend(LoadRules):
    """A backend's load rules, and all that building for it needs."""

    name: str
    definition: Data
    lineage: Words = ()
    """This backend's name, then those of the backends it extends."""
    language: str = ""
    suffixes: Words = ()
    device_code: bool = False
    target_variables: Words = ()
    exclude_targets: Words = ()
    toolchain: ToolchainSpec = field(default_factory=ToolchainSpec)
    command: CommandSpec | None = None
    emulator: EmulatorSpec | None = None
    simulator: SimulatorSpec | None = None
    variants: tuple[Override, ...] = ()
    toolkits: Mapping[str, str] = field(default_factory=dict)
    libraries: Words = ()
    hipify: bool = False
    triton: TritonSpec | None = None
    source: str = ""
    machine: str = ""
    memory_per_job: str = ""
    requirements: Words = ()
    extras: Mapping[str, Words] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, data: Data, lineage: Words = ()) -> Backend:
        values = pick(data, tuple(each.name for each in dataclasses.fields(cls)))
        values["toolchain"] = ToolchainSpec.parse(data.get("toolchain", EMPTY))
        values["variants"] = tuple(Override.parse(entry) for entry in data.get("variants", ()))
        sections = {
            "command": CommandSpec,
            "emulator": EmulatorSpec,
            "simulator": SimulatorSpec,
            "triton": TritonSpec,
        }
        for key, section in sections.items():
            values[key] = section(**data[key]) if data.get(key) else None
        return cls(name=name, definition=data, lineage=lineage or (name,), **values)

    def is_selected_by(self, names: Collection[str]) -> bool:
        """Return whether a `backends` list names it or one it extends. An empty list takes all."""
        return not names or any(name in self.lineage for name in names)

    def nearest_in(self, names: Collection[str]) -> str | None:
        """Return its own name if that is among these, or else the nearest one that it extends."""
        for name in self.lineage:
            if name in names:
                return name
        return None

    @property
    def driver(self) -> str:
        """Return the name of the driver that compiles its sources."""
        return "command" if self.command else "cmake"

    @property
    def has_fat_binaries(self) -> bool:
        return self.accelerator and self.driver == "cmake"

    @property
    def has_targets_by_kernel(self) -> bool:
        """Return whether the kernels of one binary can be compiled for different targets."""
        return self.language in ("CUDA", "HIP")

    def host_machine(self, targets: Sequence[str]) -> str:
        """Return the CPU family of the host code for these targets, as `uname -m` names it."""
        return self.scheme.machine(targets[0]) or self.machine or os.uname().machine

    @property
    def is_for_another_machine(self) -> bool:
        """Return whether its `machine` is not this one's CPU family."""
        return self.machine not in ("", os.uname().machine)

    def chip_facts(self, chip: str) -> dict[str, int]:
        """Return a chip's limits and sizes. Of the patterns that match it, a later one wins."""
        facts: dict[str, int] = {}
        for section in (self.triton, self.simulator):
            for pattern, given in section.chips.items() if section else ():
                if self.scheme.matches(pattern, chip):
                    facts |= given
        return facts

    @property
    def needed_libraries(self) -> dict[str, Library]:
        """Return the libraries that the backend names, and those that they bring along."""
        known = self.toolchain.libraries
        names = list(self.libraries)
        if self.hipify:
            names.append("hipify")
        for name in names:  # grows as it goes
            names += [other for other in known[name].needs if other not in names]
        return {name: known[name] for name in names}

    def changed(self, *layers: Data) -> Backend:
        """Return the backend with these layers merged into its definition."""
        return self.parse(self.name, merge(self.definition, *layers), self.lineage)

    def specialised(self, targets: Sequence[str]) -> Backend:
        """Return the backend with the variants applied that match these targets on this host."""
        layers = [each.changes for each in self.variants if each.applies_to(targets, self.machine)]
        return self.changed(*layers) if layers else self
