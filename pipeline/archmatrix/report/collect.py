"""Finds and checks the records and manifests in any number of folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from archmatrix.engine import attempts
from archmatrix.engine.attempts import Record
from archmatrix.matrix.objects import PROVABLE_FLOORS
from archmatrix.matrix.project_files import MARKER
from archmatrix.model.errors import DamagedError
from archmatrix.model.shapes import misfit
from archmatrix.model.venues import Venue
from archmatrix.report.states import FIGURES, RAN
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest

_BUILD_STATUSES = ("built", "configured", "failed")
_TEST_STATUSES = (*(venue.value for venue in Venue), "failed")
# These are read only to tell which sources a floor was tried with.
_FLOOR_BUILD_KINDS = [attempts.build_kind(attempts.floor_area(key)) for key in PROVABLE_FLOORS]
_STATUSES_BY_KIND = {
    "build": _BUILD_STATUSES,
    **dict.fromkeys(_FLOOR_BUILD_KINDS, _BUILD_STATUSES),
    "test": _TEST_STATUSES,
    "narrowed-test": _TEST_STATUSES,
    "floor": ("proved", "unproved", "failed"),
}
_STATUSES_WITH_MANIFEST = ("built", *RAN)

_ANY_JSON = re.compile(r"[^.].*\.json")
_DATED_JSON = re.compile(r"\d{8}T\d+\.json")
_REMEDY = "Delete it and run its session again."


@dataclass(frozen=True, kw_only=True)
class Results:
    latest: dict[tuple[str, str], Record]
    """By kind and id."""
    artifacts: dict[str, list[Manifest]]
    """By id."""


def read(folders: Iterable[Path]) -> Results:
    """Return the latest record of each session, and the manifest of each artifact."""
    paths: list[Path] = []
    for folder in folders:
        paths += _result_files(folder.resolve())

    latest: dict[tuple[str, str], Record] = {}
    artifacts: dict[str, list[Manifest]] = {}
    for path in dict.fromkeys(paths):
        if path.name == manifests.NAME:
            manifest = _checked_manifest(manifests.read_json(path), path)
            artifacts.setdefault(manifest["id"], []).append(manifest)
            continue
        record = _read_record(path)
        if not record or _says_nothing(record):
            continue
        key = (record["kind"], record["id"])
        if key not in latest or _is_later(record, latest[key]):
            latest[key] = record
    return Results(latest=latest, artifacts=artifacts)


def _result_files(top: Path) -> Iterator[Path]:
    """Yield the records and the artifacts' manifests under a folder."""
    for where, subfolders, names in os.walk(top):
        folder = Path(where)
        if MARKER in names:  # a build tree
            subfolders.clear()
            continue
        may_be_artifact = folder.parent.name == "artifacts" or top in (folder, folder.parent)
        if may_be_artifact and manifests.NAME in names:
            subfolders.clear()
            yield folder / manifests.NAME
            continue

        subfolders[:] = sorted(name for name in subfolders if _may_hold_results(name))
        pattern = _ANY_JSON if folder.parent.name == "_records" else _DATED_JSON
        for name in sorted(names):
            if pattern.fullmatch(name):
                yield folder / name


def _may_hold_results(folder_name: str) -> bool:
    # Of our private folders only one has results. Floor builds keep their artifacts in another.
    return folder_name == "_records" or not folder_name.startswith((".", "_"))


def _says_nothing(record: Record) -> bool:
    """Return whether a run only configured, or was a narrowed test that found nothing wrong."""
    if record["kind"] == "narrowed-test":
        return record["status"] != "failed"
    return record["status"] == "configured"


def _is_later(record: Record, other: Record) -> bool:
    # An attempt is on record as failed until it ends, so of two copies the longer is the later.
    return (record["started"], record["seconds"]) > (other["started"], other["seconds"])


def _read_record(path: Path) -> Record | None:
    """Return the record in a file, or None if it is of an unknown kind."""
    data = manifests.read_json(path)
    if not isinstance(data, dict) or not isinstance(data.get("record"), int):
        raise _damaged_field(path, "record")
    if data["record"] > attempts.FORMAT:
        raise DamagedError(
            f"{path} has record format {data['record']}, "
            f"and this archmatrix reads up to format {attempts.FORMAT}",
            "Upgrade archmatrix.",
        )
    kind = data.get("kind")
    if isinstance(kind, str) and kind not in _STATUSES_BY_KIND:
        return None

    manifest = data.pop("manifest", None)
    if manifest is not None:
        data["manifest"] = _checked_manifest(manifest, path)
    record = cast(Record, data)
    wrong = misfit(data, Record) or _implausible_field(record)
    if wrong:
        raise _damaged_field(path, wrong)
    return record


def _implausible_field(record: Record) -> str | None:
    """Return the first field whose value no run can have given, though its type is right."""
    if not _in_range(record["started"]):
        return "started"
    if not _in_range(record["seconds"]):
        return "seconds"
    if record["status"] not in _STATUSES_BY_KIND[record["kind"]]:
        return "status"
    if not all(_in_range(case["seconds"]) for case in record.get("cases", ())):
        return "cases"
    if record["status"] in _STATUSES_WITH_MANIFEST and "manifest" not in record:
        return "manifest"
    return None


def _checked_manifest(data: Any, path: Path) -> Manifest:
    manifest = manifests.checked(data, path)
    for function in manifest["functions"]:
        if not all(_in_range(function[figure]) for figure in FIGURES):
            raise DamagedError(f"{path} is damaged: a function's figures are out of range", _REMEDY)
    return manifest


def _in_range(number: float | None) -> bool:
    """Return whether a number is in range. False for NaN too, which Python's JSON lets in."""
    return number is None or 0 <= number < 1e11


def _damaged_field(path: Path, field: str) -> DamagedError:
    return DamagedError(f"{path} is damaged: '{field}' is missing or has the wrong form", _REMEDY)
