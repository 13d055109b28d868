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


class Attempt:
    """One try at a build or test.

    It is recorded as failed from the start, so that one which is killed does not leave an older success standing.
    """

    def __init__(self, layout: Layout, kind: str, name: str, backend: str) -> None:
        folder = layout.records / slug(f"{kind}-{name}")
        self._started = time.time()
        stem = (
            time.strftime("%Y%m%dT%H%M%S", time.gmtime(self._started))
            + f"{int(self._started % 1 * 1e6):06d}"
        )
        self.path, self.log = folder / f"{stem}.json", folder / f"{stem}.log"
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
        for old in sorted(folder.glob("*.json"))[:-_KEPT]:
            for path in folder.glob(f"{old.stem}.*"):
                path.unlink(missing_ok=True)

    def finish(self, status: str, message: str = "") -> Record:
        """Write the record, with how the attempt ended."""
        self.record["status"], self.record["message"] = status, redacted(message)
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


def last_build_failed(layout: Layout, build: Build) -> bool:
    latest: Path | None = max(
        (layout.records / slug(f"build-{build.id}")).glob("*.json"), default=None
    )
    return bool(latest and '"status": "failed"' in files.read_text(latest))


def manifests_built(layout: Layout, build: Build) -> list[Manifest]:
    """Return the manifests of a build's attempts that are on record."""
    found = []
    for path in (layout.records / slug(f"build-{build.id}")).glob("*.json"):
        with suppress(DamagedError, LookupError, TypeError):
            found.append(manifests.checked(manifests.read_json(path)["manifest"], path))
    return found
