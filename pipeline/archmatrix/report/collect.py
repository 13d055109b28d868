"""Finds and checks the records and manifests in any number of folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.engine import attempts
from archmatrix.engine.attempts import Record
from archmatrix.engine.layout import MARKER
from archmatrix.matrix.objects import PROVABLE_FLOORS
from archmatrix.model.errors import DamagedError
from archmatrix.model.shapes import misfit
from archmatrix.report.states import FIGURES
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest

_STATUSES = {
    "build": ("built", "configured", "failed"),
    # These two are read only to tell which sources a floor was tried with.
    **dict.fromkeys(
        [attempts.build_kind(attempts.floor_area(key)) for key in PROVABLE_FLOORS],
        ("built", "configured", "failed"),
    ),
    "test": ("hardware", "emulated", "not-run", "failed"),
    "narrowed-test": ("hardware", "emulated", "not-run", "failed"),
    "floor": ("proved", "unproved", "failed"),
}
_REMEDY = "Delete it and run its session again."


class Results(NamedTuple):
    latest: dict[tuple[str, str], Record]
    """By kind and id."""
    artifacts: dict[str, list[Manifest]]


def _sane(number: float | None) -> bool:
    """Return whether a number is in range. False for NaN too, which Python's JSON lets in."""
    return number is None or 0 <= number < 1e11


def _manifest(data: Any, path: Path) -> Manifest:
    manifest = manifests.checked(data, path)
    if not all(_sane(entry[name]) for entry in manifest["functions"] for name in FIGURES):
        raise DamagedError(f"{path} is damaged: a function's figures are out of range", _REMEDY)
    return manifest


def _record(path: Path) -> Record | None:
    """Return the record in a file.

    None for one of an unknown kind, a run that only configured, or a narrowed test run that found nothing wrong.
    """
    data = manifests.read_json(path)

    def require(condition: object, what: str | None) -> None:
        if not condition:
            raise DamagedError(
                f"{path} is damaged: '{what}' is missing or has the wrong form", _REMEDY
            )

    require(isinstance(data, dict) and isinstance(data.get("record"), int), "record")
    if data["record"] > attempts.FORMAT:
        message = f"{path} has record format {data['record']}, and this archmatrix reads up to format {attempts.FORMAT}"
        raise DamagedError(message, "Upgrade archmatrix.")
    if isinstance(data.get("kind"), str) and data["kind"] not in _STATUSES:
        return None
    if (manifest := data.pop("manifest", None)) is not None:
        data["manifest"] = _manifest(manifest, path)
    wrong = misfit(data, Record)
    require(not wrong, wrong)
    record: Record = data
    require(_sane(record["started"]), "started")
    require(_sane(record["seconds"]), "seconds")
    require(record["status"] in _STATUSES[record["kind"]], "status")
    require(all(_sane(case["seconds"]) for case in record.get("cases", ())), "cases")
    require(manifest or record["status"] not in ("built", "hardware", "emulated"), "manifest")
    says_nothing = record["status"] == "configured" or (
        record["kind"] == "narrowed-test" and record["status"] != "failed"
    )
    return None if says_nothing else record


def _files(top: Path) -> Iterator[Path]:
    for name, subfolders, names in os.walk(top):
        folder = Path(name)
        if MARKER in names:  # a build tree
            subfolders.clear()
        elif manifests.NAME in names and (
            folder.parent.name == "artifacts" or top in (folder, folder.parent)
        ):
            subfolders.clear()
            yield folder / manifests.NAME
        else:
            # Of our private folders only one has results. Floor builds keep their artifacts in another.
            subfolders[:] = sorted(
                sub for sub in subfolders if sub[0] not in "._" or sub == "_records"
            )
            pattern = r"[^.].*\.json" if folder.parent.name == "_records" else r"\d{8}T\d+\.json"
            yield from (folder / file for file in sorted(names) if re.fullmatch(pattern, file))


def _order(record: Record) -> tuple[float, float]:
    """Return a key that sorts records by time.

    An attempt is on record as failed until it ends, so of two copies of one, the longer is the later.
    """
    return record["started"], record["seconds"]


def read(folders: Iterable[Path]) -> Results:
    results = Results({}, {})
    for path in dict.fromkeys(path for folder in folders for path in _files(folder.resolve())):
        if path.name == manifests.NAME:
            manifest = _manifest(manifests.read_json(path), path)
            results.artifacts.setdefault(manifest["id"], []).append(manifest)
        elif record := _record(path):
            key = record["kind"], record["id"]
            results.latest[key] = max(results.latest.get(key, record), record, key=_order)
    return results
