"""The quick path of `jit`: finds an earlier result for a request, and starts no process.

Its records are NamedTuples, which are quicker to define than dataclasses. A request is hashed as
a list, so the order of its fields is a part of the format.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.model.data import Data, frozen
from archmatrix.model.errors import DamagedError
from archmatrix.model.spec import Backend
from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.artifact import Artifact
from archmatrix.runtime.probe.detect import detect
from archmatrix.system import cache, files, signatures

Words = tuple[str, ...]

_ENTRY, _INPUTS = "entry", "inputs"
_FORMAT = 4  # raise it when an entry changes its form, or a request its meaning


def _devices(name: str, definition: Mapping[str, Any]) -> list[object]:
    """Describe the devices, as far as this process can learn of them.

    For those that only a tool lists, the host's name must do.
    """
    backend = Backend.parse(name, frozen(definition))
    steps = [step for step in (*backend.runtime.detect, *backend.detect) if not step.run]
    devices = detect(backend, steps=steps).devices
    if devices:
        return [device.exact for device in devices]
    visible = [os.environ.get(variable) for variable in backend.visibility]
    return [os.uname().nodename, *visible]


class SourceText(NamedTuple):
    file_name: str
    """Empty where we are to choose one."""
    text: str


class Request(NamedTuple):
    """The arguments of `jit`, with every path made absolute."""

    name: str
    paths: Words
    texts: tuple[SourceText, ...]
    target: str | None
    flags: Words
    host_flags: Words
    remove_flags: Words
    include_dirs: Words
    macros: Words
    link: Words
    torch: Words
    """Its version and folder, or nothing."""

    @property
    def folder(self) -> Path:
        digest = files.digest(_FORMAT, os.uname().machine, self)
        return cache.root() / "jit" / f"{self.name}-{digest[:24]}"


class Entry(NamedTuple):
    """The latest result for a request."""

    result: str
    """Its folder, within the request's."""
    detected: list[tuple[str, Data, list[object]]]
    """For each backend whose devices chose the target: its name, definition and devices."""
    runtime_folders: Sequence[str]


def find(folder: Path) -> Artifact | None:
    """Return the latest result in a request's folder, unless it is stale or damaged."""
    saved = files.load_state(folder / _ENTRY)
    if not saved:
        return None
    entry = Entry(**saved)
    result = folder / entry.result
    record = InputRecord.load(folder / _INPUTS, result / manifests.NAME)
    # No setting is left to compare: they all come from the request, whose hash names the folder.
    if not record or verdict.why_stale([], record):
        return None
    for name, definition, devices in entry.detected:
        if _devices(name, definition) != devices:
            return None
    try:
        manifest = manifests.read(result)
        integrity.verify_files(result, manifest["files"])
    except DamagedError:
        return None
    return Artifact(result, manifest, manifest["targets"][0], entry.runtime_folders)


def save(
    folder: Path,
    result: Path,
    record: InputRecord,
    consulted: Sequence[Backend],
    runtime_folders: Sequence[str],
) -> None:
    """Make `result` the request's latest.

    `consulted` are the backends whose devices chose the target.
    """
    detected = []
    for backend in consulted:
        definition = backend.for_loading()
        detected.append((backend.name, definition, _devices(backend.name, definition)))
    entry = Entry(
        result=str(result.relative_to(folder)), detected=detected, runtime_folders=runtime_folders
    )
    manifest_hash = signatures.content(result / manifests.NAME)
    dataclasses.replace(record, result=manifest_hash).save(folder / _INPUTS)
    files.save_state(folder / _ENTRY, entry._asdict())
