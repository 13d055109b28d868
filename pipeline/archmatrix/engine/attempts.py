"""A record of each attempt to build or test, beside its log. Reports are made from these."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypedDict

from archmatrix.engine.layout import Layout, slug
from archmatrix.model.errors import DamagedError, Error, explaining_os_errors
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest, ToolchainVersion
from archmatrix.system import files
from archmatrix.system.secrets import redacted

FORMAT = 1

_KEPT = 20


class CaseEntry(TypedDict):
    name: str
    suite: str
    outcome: Literal["passed", "failed", "skipped"]
    seconds: float
    message: str
    kernel: str | None


class UncoveredEntry(TypedDict):
    id: str
    reason: str


class _Record(TypedDict):
    record: int
    kind: str
    id: str
    backend: str
    status: str
    message: str
    started: float
    seconds: float


class Record(_Record, total=False):
    session: str
    manifest: Manifest
    overrides: bool
    """Whether the command line changed the build's settings."""
    venue: str
    """How a test ran, as the value of a Venue."""
    lacking: dict[str, str]
    """The kernels that had no code for the device that a test ran on, each with the reason."""
    cases: list[CaseEntry]
    stopped_early: bool
    floor: str
    toolchain: ToolchainVersion
    covered: list[str]
    uncovered: list[UncoveredEntry]


def floor_name(backend: str, key: str) -> str:
    """Return the id under which the proof of one of a backend's floors is recorded."""
    return backend if key == "toolkit" else f"{backend}@{key}"


def floor_area(key: str) -> str:
    """Return the folder that keeps apart the builds which prove a floor."""
    return "_floor" if key == "toolkit" else f"_{key}floor"


def build_kind(area: str) -> str:
    return f"{area.lstrip('_')}build"


def _folder(layout: Layout, kind: str, name: str) -> Path:
    return layout.records / slug(f"{kind}-{name}")


def _file_stem(moment: float) -> str:
    """Return a name for an attempt's files, which sorts by time."""
    date = time.strftime("%Y%m%dT%H%M%S", time.gmtime(moment))
    microseconds = int(moment % 1 * 1e6)
    return f"{date}{microseconds:06d}"


def _remove_old_attempts(folder: Path) -> None:
    records = sorted(folder.glob("*.json"))
    for old in records[:-_KEPT]:
        for path in folder.glob(f"{old.stem}.*"):
            path.unlink(missing_ok=True)


class Attempt:
    """One try at a build or test.

    It is recorded as failed from the start, so that one which is killed does not leave an older
    success standing.
    """

    def __init__(self, layout: Layout, kind: str, name: str, backend: str) -> None:
        folder = _folder(layout, kind, name)
        self._started = time.time()
        stem = _file_stem(self._started)
        self.path = folder / f"{stem}.json"
        self.log = folder / f"{stem}.log"
        self.record: Record = {
            "record": FORMAT,
            "session": f"{kind}-{name}",
            "kind": kind,
            "id": name,
            "backend": backend,
            "status": "",
            "message": "",
            "started": self._started,
            "seconds": 0.0,
        }
        self.finish("failed", "it was interrupted")
        _remove_old_attempts(folder)

    def finish(self, status: str, message: str = "") -> Record:
        """Write the record, with how the attempt ended."""
        self.record["status"] = status
        self.record["message"] = redacted(message)
        self.record["seconds"] = round(time.time() - self._started, 2)
        files.write(self.path, files.to_json(self.record))
        return self.record

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            with explaining_os_errors():
                yield
        except Error as error:
            with suppress(OSError):  # the disk may be what failed
                self.finish("failed", str(error))
            raise


def _build_records(layout: Layout, build: Build) -> list[Path]:
    return list(_folder(layout, "build", build.id).glob("*.json"))


def last_build_failed(layout: Layout, build: Build) -> bool:
    records = _build_records(layout, build)
    if not records:
        return False
    latest = max(records)
    return '"status": "failed"' in files.read_text(latest)


def manifests_built(layout: Layout, build: Build) -> list[Manifest]:
    """Return the manifests of a build's attempts that are on record."""
    found = []
    for path in _build_records(layout, build):
        with suppress(DamagedError, LookupError, TypeError):
            record = manifests.read_json(path)
            found.append(manifests.checked(record["manifest"], path))
    return found
