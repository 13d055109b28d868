"""The rows and sentences that the output formats share, as plain text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from archmatrix.report.document import BuildEntry, Cell, FloorEntry, Report, Verdict
from archmatrix.report.states import FIGURES, STATES, STATUSES, UNSOUND
from archmatrix.runtime.manifest import FunctionEntry
from archmatrix.system import console


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def headline(report: Report) -> str:
    counts = [
        f"{count} {STATES[state].label}" for state, count in report["counts"].items() if count
    ]
    return f"Kernels by target: {', '.join(counts)}." if counts else "The matrix has no builds."


def title(entry: BuildEntry) -> str:
    return entry["id"] + ("" if entry["in_matrix"] else " (not in the matrix)")


def toolchain(entry: BuildEntry | FloorEntry) -> str:
    used = entry["toolchain"]
    return " ".join(filter(None, (used["name"], used["version"]))) if used else ""


def duration(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"


def floor_session(floor: FloorEntry) -> str:
    return f"floor-{floor['backend']}" + (" (Triton)" if floor["of"] == "triton" else "")


def sessions(report: Report) -> Iterator[tuple[str, Verdict]]:
    for entry in report["builds"]:
        yield f"build-{entry['id']}", entry["build"]
        yield f"test-{entry['id']}", entry["test"]
    for floor in report["floors"]:
        yield floor_session(floor), floor


def failures(report: Report) -> list[tuple[str, str]]:
    return [
        (name, verdict["message"])
        for name, verdict in sessions(report)
        if verdict["status"] == "failed"
    ]


def faults(report: Report) -> list[str]:
    found = []
    for status in UNSOUND:
        if names := [name for name, verdict in sessions(report) if verdict["status"] == status]:
            found.append(f"{STATUSES[status]}: {', '.join(names)}")
    return found + ([f"{len(report['worse'])} worse than the baseline"] if report["worse"] else [])


def notes(report: Report) -> dict[str, int]:
    """Return each distinct reason in the grid, with its number."""
    cells = (
        entry["kernels"].get(kernel) for entry in report["builds"] for kernel in report["kernels"]
    )
    reasons = dict.fromkeys(cell["reason"] for cell in cells if cell and cell["reason"])
    return {reason: number for number, reason in enumerate(reasons, 1)}


def grid(report: Report) -> Table:
    numbers = notes(report)

    def text(cell: Cell | None) -> str:
        return (
            STATES[cell["state"]].label
            + (f" ({numbers[cell['reason']]})" if cell["reason"] else "")
            if cell
            else ""
        )

    rows = [
        [title(e), *(text(e["kernels"].get(kernel)) for kernel in report["kernels"])]
        for e in report["builds"]
    ]
    return Table(["Target", *report["kernels"]], rows)


def builds(report: Report) -> Table:
    rows = []
    for entry in report["builds"]:
        built, test = entry["build"], entry["test"]
        audit = ": ".join(
            filter(
                None, (_verdict(entry), "; ".join(entry["unverified"] + entry["unchecked_budgets"]))
            )
        )
        passed = sum(case["outcome"] == "passed" for case in test["cases"])
        tested = STATUSES[test["status"]] + (
            f", {passed} of {len(test['cases'])} passed" if test["cases"] else ""
        )
        rows.append(
            [
                entry["id"],
                STATUSES[built["status"]],
                toolchain(entry),
                audit,
                tested,
                duration(built["seconds"]),
            ]
        )
    return Table(["Target", "Build", "Toolchain", "Audit", "Test", "Build time"], rows)


def _verdict(entry: BuildEntry) -> str:
    return ", ".join(
        filter(
            None, [entry["audit"], *dict.fromkeys(each["kind"] for each in entry["inexact_code"])]
        )
    )


def warnings(report: Report) -> Table:
    rows = []
    for entry in report["builds"]:
        rows += [[entry["id"], text] for text in entry["warnings"]]
        if triton := entry["triton"]:
            rows += [
                [entry["id"], f"does not fit: {each['specialisation']}: {each['reason']}"]
                for each in triton["misfits"]
            ]
            if names := triton["unreached"]:
                rows.append(
                    [
                        entry["id"],
                        f"{len(names)} Triton functions were never reached. The first: {names[0]}",
                    ]
                )
        if printed := entry["compiler_warnings"]:
            first = printed[0].partition("\n")[0]
            rows.append(
                [
                    entry["id"],
                    f"{len(printed)} from the compilers and the linker. The first: {first}",
                ]
            )
    return Table(["Target", "Warning"], rows)


def floors(report: Report) -> Table:
    rows = [
        [
            floor["backend"],
            f"Triton {floor['floor']}" if floor["of"] == "triton" else floor["floor"],
            STATUSES[floor["status"]],
            toolchain(floor),
            ", ".join(floor["covered"]),
            "; ".join(f"{gap['id']}: {gap['reason']}" for gap in floor["uncovered"]),
        ]
        for floor in report["floors"]
    ]
    return Table(["Backend", "Floor", "Result", "Tried with", "Covered", "Not covered"], rows)


def worse(report: Report) -> Table:
    rows = [[str(value) for value in change.values()] for change in report["worse"] or ()]
    return Table(["Where", "What", "Before", "Now"], rows)


class Peak(TypedDict):
    id: str
    registers: int | None
    spills: int | None
    shared_bytes: int | None


def peaks(report: Report) -> dict[str, list[Peak]]:
    """Return, for each kernel and build, the highest of each figure among its device functions."""
    result: dict[str, list[Peak]] = {}
    for entry in report["builds"]:
        groups: dict[str, list[FunctionEntry]] = {}
        for function in entry["functions"]:
            if any(function[figure] is not None for figure in FIGURES):
                kernel = function["kernel"] or "(other device code)"
                # One Triton kernel of the matrix is often a forward and a backward function.
                title = f"{kernel}: {function['name']}" if "specialisation" in function else kernel
                groups.setdefault(title, []).append(function)
        for kernel, functions in groups.items():
            peak = Peak(id=entry["id"], registers=None, spills=None, shared_bytes=None)
            for figure in FIGURES:
                peak[figure] = max(
                    (value for each in functions if (value := each[figure]) is not None),
                    default=None,
                )
            result.setdefault(kernel, []).append(peak)
    return result


def resources(report: Report) -> Table:
    rows = [
        [
            kernel,
            peak["id"],
            *("unknown" if peak[name] is None else str(peak[name]) for name in FIGURES),
        ]
        for kernel, own in peaks(report).items()
        for peak in own
    ]
    return Table(["Kernel", "Target", "Registers", "Spills", "Shared bytes"], rows)


def for_terminal(report: Report) -> str:
    parts = [
        console.table(*grid(report)),
        "\n".join(f"({n}) {reason}" for reason, n in notes(report).items()),
    ]
    parts.append("\n".join(f"{name}: warning: {text}" for name, text in warnings(report).rows))
    if report["floors"]:
        parts.append(
            "\n".join(
                f"{floor_session(floor)}: {STATUSES[floor['status']]}" for floor in report["floors"]
            )
        )
    if report["worse"]:
        parts.append(f"Worse than the baseline:\n{console.table(*worse(report))}")
    elif report["worse"] is not None:
        parts.append("Nothing is worse than the baseline.")
    return "\n\n".join(filter(None, [*parts, headline(report)]))
