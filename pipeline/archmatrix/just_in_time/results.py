"""The quick path of `jit`: an earlier result for the same request, found without starting a process."""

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
    found: list[object] = [device.exact for device in detect(backend, steps=steps).devices]
    return found or [os.uname().nodename, *map(os.environ.get, backend.visibility)]


class Request(NamedTuple):
    """The arguments of `jit`, with every path made absolute."""

    name: str
    paths: Words
    texts: tuple[tuple[str, str], ...]
    """Each with its file name; empty where we are to choose one."""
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
        return (
            cache.root()
            / "jit"
            / f"{self.name}-{files.digest(_FORMAT, os.uname().machine, self)[:24]}"
        )


class Entry(NamedTuple):
    """The latest result for a request."""

    result: str
    """Its folder, within the request's."""
    detected: list[tuple[str, Data, list[object]]]
    """For each backend whose devices chose the target: its name, its definition and those devices."""
    runtime_folders: Sequence[str]


def find(folder: Path) -> Artifact | None:
    """Return the latest result for the request whose folder this is, unless it is stale or damaged."""
    if not (saved := files.load_state(folder / _ENTRY)):
        return None
    entry = Entry(**saved)
    result = folder / entry.result
    record = InputRecord.load(folder / _INPUTS, result / manifests.NAME)
    # No setting is left to compare: they all come from the request, whose hash names the folder.
    if not record or verdict.why_stale([], record):
        return None
    if any(_devices(name, definition) != devices for name, definition, devices in entry.detected):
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
    """Make `result` the request's latest. `consulted` are the backends whose devices chose the target."""
    definitions = {backend.name: backend.for_loading() for backend in consulted}
    detected = [
        (name, definition, _devices(name, definition)) for name, definition in definitions.items()
    ]
    entry = Entry(str(result.relative_to(folder)), detected, runtime_folders)
    dataclasses.replace(record, result=signatures.content(result / manifests.NAME)).save(
        folder / _INPUTS
    )
    files.save_state(folder / _ENTRY, entry._asdict())
