"""The fields of report.json. docs/report.md describes them."""

from typing import TypedDict

from archmatrix.engine.attempts import UncoveredEntry
from archmatrix.runtime.manifest import FunctionEntry, InexactEntry, ToolchainVersion, TritonEntry

FORMAT = 1


class Verdict(TypedDict):
    status: str
    message: str
    seconds: float | None


class Case(TypedDict):
    case: str
    suite: str
    outcome: str
    seconds: float
    message: str
    kernel: str | None


class TestVerdict(Verdict):
    cases: list[Case]
    venue: str | None
    complete: bool
    lacking: dict[str, str]


class Cell(TypedDict):
    """One kernel in one build."""

    state: str
    reason: str


class BuildEntry(TypedDict):
    id: str
    backend: str
    targets: list[str]
    in_matrix: bool
    build: Verdict
    test: TestVerdict
    toolchain: ToolchainVersion | None
    source_digest: str | None
    audit: str | None
    unverified: list[str]
    unchecked_budgets: list[str]
    warnings: list[str]
    compiler_warnings: list[str]
    kernel_archs: dict[str, list[str]]
    inexact_code: list[InexactEntry]
    triton: TritonEntry | None
    kernels: dict[str, Cell]
    functions: list[FunctionEntry]


class FloorEntry(Verdict):
    backend: str
    of: str
    floor: str
    toolchain: ToolchainVersion | None
    covered: list[str]
    uncovered: list[UncoveredEntry]


class Change(TypedDict):
    """Something that is worse than in the baseline."""

    where: str
    what: str
    before: object
    now: object


class Report(TypedDict):
    format: int
    project: str
    kernels: list[str]
    counts: dict[str, int]
    builds: list[BuildEntry]
    floors: list[FloorEntry]
    worse: list[Change] | None
