"""What got worse since an earlier report."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.model.shapes import fits
from archmatrix.report import collect, merge
from archmatrix.report.document import FORMAT, BuildEntry, Change, FloorEntry, Report
from archmatrix.report.states import FIGURES, STATES, STATUSES
from archmatrix.report.views import floor_session
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import FunctionEntry

# Runners and compiler caches make times noisy, so only a rise that passes both counts.
_SLOWER_FACTOR, _SLOWER_SECONDS = 1.5, 30

_LATER_FIELDS: dict[str, Any] = {
    "builds": {
        "warnings": [],
        "compiler_warnings": [],
        "inexact_code": [],
        "triton": None,
        "test": {"complete": True},
    },
    "floors": {"of": "toolkit"},
}
"""What the first release's reports lack."""


def _with_defaults(value: Any, defaults: Any) -> Any:
    """Return JSON with the missing keys added. The defaults for a list apply to each of its items."""
    if isinstance(value, list):
        return [_with_defaults(item, defaults) for item in value]
    if isinstance(value, dict) and isinstance(defaults, dict):
        return defaults | {
            key: _with_defaults(item, defaults.get(key)) for key, item in value.items()
        }
    return value


def read(matrix: Matrix, folder: Path) -> Report:
    if not (path := folder / "report.json").exists():
        if any(results := collect.read([folder])):
            return merge.merge(matrix, results, check=False)
        raise UsageError(
            f"{folder} holds no report.json and no records", "Name the folder of an earlier report."
        )
    data = _with_defaults(manifests.read_json(path), _LATER_FIELDS)
    if not fits(data, Report) or data["format"] != FORMAT or not _states_are_known(data):
        raise DamagedError(
            f"{path} is damaged, or not a report of format {FORMAT}",
            "Give the records that made it.",
        )
    report: Report = merge.clean(data)
    return report


def _states_are_known(report: Report) -> bool:
    return all(
        cell["state"] in STATES for entry in report["builds"] for cell in entry["kernels"].values()
    )


def _build(old: BuildEntry, new: BuildEntry | None) -> Iterator[tuple[str, object, object]]:
    for kernel, cell in old["kernels"].items():
        before, now = STATES[cell["state"]], new["kernels"].get(kernel) if new else None
        if now and STATES[now["state"]].rank < before.rank:
            yield kernel, before.label, STATES[now["state"]].label
        elif not now and before.rank >= STATES["built"].rank:
            yield kernel, before.label, "gone"
    if not new:
        return
    if (old["audit"], new["audit"]) == ("verified", "unverified"):
        yield "audit", old["audit"], new["audit"]
    earlier = {(_name(function), function["target"]): function for function in old["functions"]}
    for function in new["functions"]:
        # A function that is new, or was renamed, is worse only if it spills.
        known = earlier.get((_name(function), function["target"]))
        for figure in FIGURES:
            was = known[figure] if known else 0 if earlier and figure == "spills" else None
            if was is not None and (function[figure] or 0) > was:
                yield (
                    f"{figure.replace('_', ' ')} of {_name(function)} on {function['target']}",
                    was,
                    function[figure],
                )
    then, since = old["build"]["seconds"], new["build"]["seconds"]
    if (
        old["audit"]
        and then
        and since
        and since / _SLOWER_FACTOR > then
        and since - _SLOWER_SECONDS > then
    ):
        yield "build time", f"{then:.0f} s", f"{since:.0f} s"


def _name(function: FunctionEntry) -> str:
    return function.get("specialisation", function["name"])


def _floor(old: FloorEntry, new: FloorEntry | None) -> Iterator[tuple[str, object, object]]:
    before, now = old["status"], new["status"] if new else "gone"
    if before != now and before in STATUSES and (before == "proved" or now == "failed"):
        yield "floor", STATUSES[before], STATUSES.get(now, now)
    elif new:
        yield from (
            (gap["id"], "covered", "not covered")
            for gap in new["uncovered"]
            if gap["id"] in old["covered"]
        )


def compare(old: Report, new: Report) -> list[Change]:
    builds = {entry["id"]: entry for entry in new["builds"]}
    floors = {floor_session(entry): entry for entry in new["floors"]}
    found = [
        (entry["id"], *change)
        for entry in old["builds"]
        for change in _build(entry, builds.get(entry["id"]))
    ]
    for floor in old["floors"]:
        found += [
            (floor_session(floor), *change)
            for change in _floor(floor, floors.get(floor_session(floor)))
        ]
    return [
        Change(where=where, what=what, before=before, now=now) for where, what, before, now in found
    ]
