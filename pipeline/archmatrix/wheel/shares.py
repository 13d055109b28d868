"""Decides which builds go into which wheel."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from archmatrix.model import versions
from archmatrix.model.errors import UsageError
from archmatrix.plan.builds import Build
from archmatrix.runtime import torch_builds
from archmatrix.runtime.manifest import Manifest

_CPU = "cpu"


@dataclass(frozen=True)
class Member:
    build: Build
    manifest: Manifest


@dataclass(frozen=True, kw_only=True)
class Share:
    """The builds of one wheel."""

    members: Sequence[Member]
    machine: str
    python: str | None = None
    torch: str | None = None
    """The series of torch, where that is why it is a wheel of its own."""
    hardware: str = ""

    @property
    def label(self) -> str:
        """Return its local version, such as cu130torch2.14. Empty for a wheel that is not split."""
        text = self.hardware + (f"torch{self.torch}" if self.torch else "")
        return re.sub(r"[^a-z0-9]+", ".", text.lower()).strip(".")

    @property
    def manifests(self) -> list[Manifest]:
        return [member.manifest for member in self.members]


def divide(members: Sequence[Member], split: Sequence[str]) -> list[Share]:
    """Return a share for each CPU family and Python, and for each value of the axes in `split`."""
    shares = [Share(members=members, machine=os.uname().machine)]
    shares = _along(shares, "machine", lambda member: member.manifest.get("machine"))
    shares = _along(shares, "python", lambda member: member.build.python)
    if "torch" in split:
        shares = _along(shares, "torch", _torch_of)
    if "backend" in split or "toolkit" in split:
        shares = [part for share in shares for part in _by_hardware(share, "toolkit" in split)]
    return shares


def _along(
    shares: list[Share], field: str, value_of: Callable[[Member], str | None]
) -> list[Share]:
    """Divide each share by the value of a field. A build that has none goes into every part."""
    parts = []
    for share in shares:
        values = [value for value in dict.fromkeys(map(value_of, share.members)) if value]
        if not values:
            parts.append(share)
        for value in values:
            members = [member for member in share.members if value_of(member) in (value, None)]
            parts.append(dataclasses.replace(share, members=members, **{field: value}))
    return parts


def _torch_of(member: Member) -> str | None:
    entry = member.manifest.get("torch")
    if not entry or entry["stable_abi"]:
        return None
    return torch_builds.series(entry["version"], entry.get("commit", ""))


def _by_hardware(share: Share, by_toolkit: bool) -> list[Share]:
    """Return a share for each accelerator, and one for the CPU, whose builds go into all."""
    for_cpu = [member for member in share.members if not member.build.backend.accelerator]
    groups: dict[object, list[Member]] = {}
    for member in share.members:
        if member.build.backend.accelerator:
            toolkit = (member.build.toolkit, versions.major(_toolkit_version(member)))
            key = (member.build.backend.name, toolkit if by_toolkit else None)
            groups.setdefault(key, []).append(member)

    parts: dict[str, Share] = {}
    for group in groups.values():
        name = _toolkit_label(group) if by_toolkit else group[0].build.backend.name
        if name in parts:
            raise UsageError(
                f"{group[0].build.id} and {parts[name].members[0].build.id} both have {name}, "
                "so their wheels would have one name",
                "Give their toolkits different versions, or leave one out of wheel.builds.",
            )
        parts[name] = dataclasses.replace(share, members=[*group, *for_cpu], hardware=name)
    if for_cpu:
        parts[_CPU] = dataclasses.replace(share, members=for_cpu, hardware=_CPU)
    return list(parts.values())


def _toolkit_version(member: Member) -> str:
    version = member.manifest["toolchain"]["version"] or ""
    return version if versions.is_version(version) else "0"


def _toolkit_label(group: Sequence[Member]) -> str:
    """Return the name of the newest toolkit among one backend's builds, such as cu130."""
    backend = group[0].build.backend
    newest = max((_toolkit_version(member) for member in group), key=versions.key)
    label = backend.toolchain.label_of(newest)
    if not label:
        return backend.name + versions.major_and_minor(newest)
    is_derived = len(backend.lineage) > 1
    return f"{backend.name}.{label}" if is_derived else label
