"""What got worse since an earlier report."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.model.shapes import fits
from archmatrix.report import collect, merge
from archmatrix.report.cleaning import clean
from archmatrix.report.document import FORMAT, BuildEntry, Change, FloorEntry, Report
from archmatrix.report.states import FIGURES, STATES, STATUSES
from archmatrix.report.views import floor_session
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FunctionEntry

# Runners and compiler caches make times noisy, so only a rise that passes both counts.
_SLOWER_FACTOR = 1.5
_SLOWER_SECONDS = 30

_LATER_FIELDS: dict[str, Any] = {
    "builds": {
        "warnings": [],
        "compiler_warnings": [],
        "kernel_archs": {},
        "inexact_code": [],
        "triton": None,
        "test": {"complete": True, "lacking": {}},
    },
    "floors": {"of": "toolkit"},
}
"""What the first release's reports lack."""


def read(matrix: Matrix, folder: Path) -> Report:
    """Return the report in a folder, or else one made from the records there."""
    path = folder / "report.json"
    if path.exists():
        return _read_report(path)
    results = collect.read([folder])
    if not results.latest and not results.artifacts:
        raise UsageError(
            f"{folder} holds no report.json and no records", "Name the folder of an earlier report."
        )
    return merge.merge(matrix, results, check=False)


def _read_report(path: Path) -> Report:
    data = _with_defaults(manifests.read_json(path), _LATER_FIELDS)
    if not fits(data, Report) or data["format"] != FORMAT or not _states_are_known(data):
        raise DamagedError(
            f"{path} is damaged, or not a report of format {FORMAT}",
            "Give the records that made it.",
        )
    report: Report = clean(data)
    return report


def _with_defaults(value: Any, defaults: Any) -> Any:
    """Return JSON with the missing keys added. The defaults for a list apply to each item."""
    if isinstance(value, list):
        return [_with_defaults(item, defaults) for item in value]
    if isinstance(value, dict) and isinstance(defaults, dict):
        given = {key: _with_defaults(item, defaults.get(key)) for key, item in value.items()}
        return defaults | given
    return value


def _states_are_known(report: Report) -> bool:
    for entry in report["builds"]:
        if any(cell["state"] not in STATES for cell in entry["kernels"].values()):
            return False
    return True


def compare(old: Report, new: Report) -> list[Change]:
    """Return all that is worse in the new report."""
    new_builds = {entry["id"]: entry for entry in new["builds"]}
    new_floors = {floor_session(floor): floor for floor in new["floors"]}
    changes: list[Change] = []
    for entry in old["builds"]:
        changes += _build_changes(entry, new_builds.get(entry["id"]))
    for floor in old["floors"]:
        changes += _floor_changes(floor, new_floors.get(floor_session(floor)))
    return changes


def _build_changes(old: BuildEntry, new: BuildEntry | None) -> Iterator[Change]:
    yield from _kernel_changes(old, new)
    if not new:
        return
    if old["audit"] == "verified" and new["audit"] == "unverified":
        yield Change(where=old["id"], what="audit", before=old["audit"], now=new["audit"])
    yield from _figure_changes(old, new)
    yield from _block_changes(old, new)
    yield from _time_changes(old, new)


def _kernel_changes(old: BuildEntry, new: BuildEntry | None) -> Iterator[Change]:
    new_cells = new["kernels"] if new else {}
    for kernel, cell in old["kernels"].items():
        before = STATES[cell["state"]]
        if kernel in new_cells:
            now = STATES[new_cells[kernel]["state"]]
            if now.rank < before.rank:
                yield Change(where=old["id"], what=kernel, before=before.label, now=now.label)
        elif before.rank >= STATES["built"].rank:
            yield Change(where=old["id"], what=kernel, before=before.label, now="gone")


def _figure_changes(old: BuildEntry, new: BuildEntry) -> Iterator[Change]:
    """Yield each rise in a device function's registers, spills or shared memory."""
    earlier = {(_name(function), function["target"]): function for function in old["functions"]}
    if not earlier:
        return
    for function in new["functions"]:
        name = _name(function)
        target = function["target"]
        known = earlier.get((name, target))
        for figure in FIGURES:
            if known:
                before = known[figure]
            elif figure == "spills":
                before = 0  # a function that is new, or was renamed, is worse only if it spills
            else:
                continue
            now = function[figure]
            if before is not None and (now or 0) > before:
                words = figure.replace("_", " ")
                what = f"{words} of {name} on {target}"
                yield Change(where=old["id"], what=what, before=before, now=now)


def _block_changes(old: BuildEntry, new: BuildEntry) -> Iterator[Change]:
    """Yield each fall in the largest block that a device function takes."""
    earlier = {}
    for function in old["functions"]:
        earlier[_name(function), function["target"]] = function.get("max_threads")
    for function in new["functions"]:
        name = _name(function)
        target = function["target"]
        before = earlier.get((name, target))
        now = function.get("max_threads")
        if before and now and now < before:
            what = f"largest block of {name} on {target}"
            yield Change(where=old["id"], what=what, before=before, now=now)


def _name(function: FunctionEntry) -> str:
    return function.get("specialisation", function["name"])


def _time_changes(old: BuildEntry, new: BuildEntry) -> Iterator[Change]:
    before = old["build"]["seconds"]
    now = new["build"]["seconds"]
    if not old["audit"] or not before or not now:
        return
    if now / _SLOWER_FACTOR > before and now - _SLOWER_SECONDS > before:
        yield Change(
            where=old["id"], what="build time", before=f"{before:.0f} s", now=f"{now:.0f} s"
        )


def _floor_changes(old: FloorEntry, new: FloorEntry | None) -> Iterator[Change]:
    where = floor_session(old)
    before = old["status"]
    now = new["status"] if new else "gone"
    is_worse = before != now and (before == "proved" or now == "failed")
    if is_worse and before in STATUSES:
        yield Change(where=where, what="floor", before=STATUSES[before], now=STATUSES.get(now, now))
    elif new:
        for gap in new["uncovered"]:
            if gap["id"] in old["covered"]:
                yield Change(where=where, what=gap["id"], before="covered", now="not covered")
