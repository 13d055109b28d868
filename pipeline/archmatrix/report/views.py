"""The rows and sentences that the output formats share, as plain text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from archmatrix.report import triton
from archmatrix.report.document import BuildEntry, Cell, FloorEntry, Report, TestVerdict, Verdict
from archmatrix.report.states import FIGURES, STATES, STATUSES, UNSOUND, Figure
from archmatrix.runtime.manifest import FunctionEntry
from archmatrix.system import console

_FIGURE_HEADINGS = ("Registers", "Spills", "Shared bytes", "Largest block")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


class Peak(TypedDict):
    """The highest of each figure among one kernel's device functions, in the build `id`."""

    id: str
    registers: int | None
    spills: int | None
    shared_bytes: int | None
    dynamic_shared: bool
    max_threads: int | None
    """This one is the lowest: the largest block that all of them take."""


def headline(report: Report) -> str:
    counts = []
    for state, count in report["counts"].items():
        if count:
            counts.append(f"{count} {STATES[state].label}")
    if not counts:
        return "The matrix has no builds."
    return f"Kernels by target: {', '.join(counts)}."


def title(entry: BuildEntry) -> str:
    if entry["in_matrix"]:
        return entry["id"]
    return f"{entry['id']} (not in the matrix)"


def floor_session(floor: FloorEntry) -> str:
    name = f"floor-{floor['backend']}"
    label = triton.floor_label(floor)
    return f"{name} ({label})" if label else name


def sessions(report: Report) -> Iterator[tuple[str, Verdict]]:
    """Yield the name and verdict of each session."""
    for entry in report["builds"]:
        yield f"build-{entry['id']}", entry["build"]
        yield f"test-{entry['id']}", entry["test"]
    for floor in report["floors"]:
        yield floor_session(floor), floor


def failures(report: Report) -> list[tuple[str, str]]:
    """Return the name and message of each session that failed."""
    found = []
    for name, verdict in sessions(report):
        if verdict["status"] == "failed":
            found.append((name, verdict["message"]))
    return found


def faults(report: Report) -> list[str]:
    """Return what keeps the report from being clean."""
    found = []
    for status in UNSOUND:
        names = [name for name, verdict in sessions(report) if verdict["status"] == status]
        if names:
            found.append(f"{STATUSES[status]}: {', '.join(names)}")
    if report["worse"]:
        found.append(f"{len(report['worse'])} worse than the baseline")
    return found


def notes(report: Report) -> dict[str, int]:
    """Return each distinct reason in the grid, with its number."""
    numbers: dict[str, int] = {}
    for entry in report["builds"]:
        for kernel in report["kernels"]:
            cell = entry["kernels"].get(kernel)
            if cell and cell["reason"]:
                numbers.setdefault(cell["reason"], len(numbers) + 1)
    return numbers


def grid(report: Report) -> Table:
    """Return the state of each kernel on each target."""
    numbers = notes(report)
    rows = []
    for entry in report["builds"]:
        texts = [_cell_text(entry["kernels"].get(kernel), numbers) for kernel in report["kernels"]]
        rows.append([title(entry), *texts])
    return Table(["Target", *report["kernels"]], rows)


def _cell_text(cell: Cell | None, note_numbers: dict[str, int]) -> str:
    if not cell:
        return ""
    label = STATES[cell["state"]].label
    if not cell["reason"]:
        return label
    return f"{label} ({note_numbers[cell['reason']]})"


def builds(report: Report) -> Table:
    rows = []
    for entry in report["builds"]:
        built = entry["build"]
        row = [
            entry["id"],
            STATUSES[built["status"]],
            _toolchain_text(entry),
            _audit_text(entry),
            _test_text(entry["test"]),
            _duration_text(built["seconds"]),
        ]
        rows.append(row)
    return Table(["Target", "Build", "Toolchain", "Audit", "Test", "Build time"], rows)


def _toolchain_text(entry: BuildEntry | FloorEntry) -> str:
    used = entry["toolchain"]
    if not used:
        return ""
    return _join_present(" ", used["name"], used["version"])


def _audit_text(entry: BuildEntry) -> str:
    inexact_kinds = dict.fromkeys(code["kind"] for code in entry["inexact_code"])
    result = _join_present(", ", entry["audit"], *inexact_kinds)
    unchecked = "; ".join(entry["unverified"] + entry["unchecked_budgets"])
    return _join_present(": ", result, unchecked)


def _test_text(test: TestVerdict) -> str:
    status = STATUSES[test["status"]]
    cases = test["cases"]
    if not cases:
        return status
    passed = sum(case["outcome"] == "passed" for case in cases)
    return f"{status}, {passed} of {len(cases)} passed"


def _duration_text(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"


def warnings(report: Report) -> Table:
    rows = []
    for entry in report["builds"]:
        texts = entry["warnings"] + triton.warnings(entry)
        printed = entry["compiler_warnings"]
        if printed:
            first = printed[0].partition("\n")[0]
            texts.append(f"{len(printed)} from the compilers and the linker. The first: {first}")
        rows += [[entry["id"], text] for text in texts]
    return Table(["Target", "Warning"], rows)


def floors(report: Report) -> Table:
    rows = []
    for floor in report["floors"]:
        label = triton.floor_label(floor)
        version = f"{label} {floor['floor']}" if label else floor["floor"]
        gaps = [f"{gap['id']}: {gap['reason']}" for gap in floor["uncovered"]]
        row = [
            floor["backend"],
            version,
            STATUSES[floor["status"]],
            _toolchain_text(floor),
            ", ".join(floor["covered"]),
            "; ".join(gaps),
        ]
        rows.append(row)
    return Table(["Backend", "Floor", "Result", "Tried with", "Covered", "Not covered"], rows)


def worse(report: Report) -> Table:
    rows = []
    for change in report["worse"] or ():
        rows.append([change["where"], change["what"], str(change["before"]), str(change["now"])])
    return Table(["Where", "What", "Before", "Now"], rows)


def peaks(report: Report) -> dict[str, list[Peak]]:
    """Return each kernel's peak in each build."""
    found: dict[str, list[Peak]] = {}
    for entry in report["builds"]:
        for kernel, functions in _measured_functions(entry).items():
            peak = Peak(
                id=entry["id"],
                registers=_highest(functions, "registers"),
                spills=_highest(functions, "spills"),
                shared_bytes=_highest(functions, "shared_bytes"),
                dynamic_shared=any(function.get("dynamic_shared") for function in functions),
                max_threads=_largest_common_block(functions),
            )
            found.setdefault(kernel, []).append(peak)
    return found


def _measured_functions(entry: BuildEntry) -> dict[str, list[FunctionEntry]]:
    """Return the device functions of which any figure is known, by their kernel's heading."""
    groups: dict[str, list[FunctionEntry]] = {}
    for function in entry["functions"]:
        if all(function[figure] is None for figure in FIGURES):
            continue
        heading = function["kernel"] or "(other device code)"
        # A kernel with specialisations is often a forward and a backward function.
        if "specialisation" in function:
            heading = f"{heading}: {function['name']}"
        groups.setdefault(heading, []).append(function)
    return groups


def _highest(functions: list[FunctionEntry], figure: Figure) -> int | None:
    values = [function[figure] for function in functions]
    known = [value for value in values if value is not None]
    return max(known, default=None)


def _largest_common_block(functions: list[FunctionEntry]) -> int | None:
    sizes = [function.get("max_threads") for function in functions]
    return min((size for size in sizes if size is not None), default=None)


def resources(report: Report) -> Table:
    rows = []
    for kernel, own in peaks(report).items():
        for peak in own:
            rows.append([kernel, peak["id"], *_figure_texts(peak)])
    return Table(["Kernel", "Target", *_FIGURE_HEADINGS], rows)


def device_functions(report: Report) -> Table:
    """Return every device function of every build."""
    rows = []
    for entry in report["builds"]:
        for each in entry["functions"]:
            rows.append([entry["id"], each["target"], each["name"], *_figure_texts(each)])
    return Table(["Build", "Target", "Function", *_FIGURE_HEADINGS], rows)


def _figure_texts(figures: Peak | FunctionEntry) -> list[str]:
    shared = _figure_text(figures["shared_bytes"])
    if figures.get("dynamic_shared"):
        shared += " + dynamic"
    return [
        _figure_text(figures["registers"]),
        _figure_text(figures["spills"]),
        shared,
        _figure_text(figures.get("max_threads")),
    ]


def _figure_text(value: int | None) -> str:
    return "unknown" if value is None else str(value)


def for_terminal(report: Report) -> str:
    note_lines = [f"({number}) {reason}" for reason, number in notes(report).items()]
    warning_lines = [f"{name}: warning: {text}" for name, text in warnings(report).rows]
    floor_lines = []
    for floor in report["floors"]:
        floor_lines.append(f"{floor_session(floor)}: {STATUSES[floor['status']]}")

    parts = [
        _aligned(grid(report)),
        "\n".join(note_lines),
        "\n".join(warning_lines),
        "\n".join(floor_lines),
    ]
    if report["worse"]:
        parts.append(f"Worse than the baseline:\n{_aligned(worse(report))}")
    elif report["worse"] is not None:
        parts.append("Nothing is worse than the baseline.")
    return _join_present("\n\n", *parts, headline(report))


def _aligned(table: Table) -> str:
    return console.table(table.header, table.rows)


def _join_present(separator: str, *texts: str | None) -> str:
    """Join the texts that are neither empty nor None."""
    return separator.join(text for text in texts if text)
