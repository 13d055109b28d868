"""Fetched parts of toolchains, in the user cache.

A folder is named by a hash of its exact packages, so it never stands for two sets of them. It is
complete only once its marker is written. Beside it, a small file remembers which packages the part
was last solved to.
"""

from __future__ import annotations

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from archmatrix.model.errors import MachineError, raise_if_disk_full
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, console, files, memo, process, secrets, usage
from archmatrix.system.locks import locked
from archmatrix.toolchain.parts import Package, Part


def failed_today(what: object) -> bool:
    """Return whether a download that a build can do without is not worth trying again yet."""
    return bool(memo.recall("failed-fetches", (what, time.strftime("%F"))))


def note_failure(what: object) -> None:
    memo.remember("failed-fetches", (what, time.strftime("%F")), {"failed": True})


def _path(name: str, ending: str) -> Path:
    return cache.toolchains() / re.sub(r"[^\w.+]+", "-", f"{name}-{ending}")


def _locked(name: str, waiting: str) -> AbstractContextManager[None]:
    return locked(_path(name, "fetch.lock"), lambda: console.notice(waiting))


def _solution_file(part: Part) -> Path:
    return _path(part.name, f"{part.key}.solved")


def remembered(part: Part) -> list[Package] | None:
    """Return the packages that this machine last fetched for the part."""
    saved = files.load_state(_solution_file(part))
    if not saved:
        return None
    return [Package(*fields) for fields in saved["packages"]]


def _remember(part: Part, packages: Sequence[Package]) -> None:
    files.save_state(_solution_file(part), {"packages": packages})


def folder(part: Part, packages: Sequence[Package] | None = None) -> Path | None:
    """Return the folder for these packages, or for the remembered ones. It may not exist."""
    if packages is None:
        packages = remembered(part)
    if packages is None:
        return None
    taken = [entry.get("take") for entry in (*part.pypi, *part.debian)]
    hashes = sorted(package.pin for package in packages)
    key = files.digest(hashes, taken, part.files, part.links, part.stubs, part.symbols)
    return _path(part.name, key[:12])


def all_folders(part: Part) -> list[Path]:
    """Return the folders of every set of packages that was ever fetched under the part's name."""
    prefix = _path(part.name, "").name
    return sorted(path for path in cache.toolchains().glob(f"{prefix}*") if path.is_dir())


def find(part: Part, packages: Sequence[Package] | None = None) -> Path | None:
    """Return the part's folder if it is fetched and complete."""
    root = folder(part, packages)
    return root if root and (root / FETCHED_MARKER).exists() else None


def take(part: Part, packages: Sequence[Package] | None = None) -> Path | None:
    """Return the same as `find`, for a part that is to be used and so must not expire."""
    usage.hold(folder(part, packages) or "")
    return find(part, packages)


def fetch(part: Part, packages: Sequence[Package] | None = None, must_have: str = "") -> Path:
    """Return the part's folder, downloading it unless it is there with the file `must_have`.

    Without `packages`, the part is solved.
    """

    def complete() -> Path | None:
        root = take(part, packages)
        return root if root and (root / must_have).exists() else None

    if root := complete():
        return root
    with _locked(part.name, f"waiting for another build to finish fetching {part.name}"):
        if root := complete():
            return root
        if packages is None:
            packages = solve([part])[0]
        if not find(part):
            _remember(part, packages)
        return complete() or _download(part, packages, must_have)


def solved(part: Part) -> list[Package]:
    """Return the packages that `fetch` would take for a part, solving it only the first time."""
    with locked(_path(part.name, "solve.lock")):
        packages = remembered(part)
        if packages is None:
            (packages,) = solve([part])
            _remember(part, packages)
    return packages


def solve(parts: Sequence[Part]) -> list[list[Package]]:
    """Return the exact packages of each part, as the channel has them now."""
    if not any(part.conda or part.wheel for part in parts):
        return [part.pinned_packages() for part in parts]
    solved: list[list[Package]] = []

    def on_solved(event: dict[str, Any]) -> None:
        solved.append([Package(*row) for row in event["packages"]])

    with tempfile.TemporaryDirectory() as scratch:
        _run("solve", parts, {}, Path(scratch), {"solved": on_solved})
    return solved


def _download(part: Part, packages: Sequence[Package], must_have: str) -> Path:
    root = folder(part, packages)
    assert root
    size = sum(package.bytes for package in packages)
    _announce(part, packages, size, root)

    def on_progress(event: dict[str, Any]) -> None:
        console.progress(part.name, _megabytes(event["bytes"]), event["bytes"], size, logged=True)

    # The downloads outlive a failure, for the next run to go on from.
    downloads = cache.root() / "downloads" / root.name
    scratch = root / ".unpacking"
    usage.hold(root, downloads)
    # Conda packages have their folder's path written into them, so they can't be unpacked
    # elsewhere and moved.
    _delete(root)
    try:
        details: dict[str, object] = {"packages": packages, "folder": root, "downloads": downloads}
        _run("install", [part], details, scratch, {"progress": on_progress})
        files.remove(scratch)
        files.remove(downloads)
        if not (root / must_have).exists():
            raise MachineError(
                f"the recipe for {part.name} gives no {root / must_have}", "Correct its 'compiler'."
            )
        listed = [f"{package.file} {package.sha256}".strip() for package in packages]
        marker = {"name": part.name, "packages": listed}
        files.write(root / FETCHED_MARKER, files.to_json(marker, indent=1))
    except Exception:
        _delete(root)
        raise
    finally:
        console.finish(part.name)
    return root


def _announce(part: Part, packages: Sequence[Package], size: int, root: Path) -> None:
    about = f" ({part.description})" if part.description else ""
    amount = f": {_megabytes(size)} to download," if size else ""
    console.notice(f"Fetching {part.name}{about}{amount} into {root}")
    licences = "; ".join(sorted({package.license for package in packages} - {""}))
    if licences:
        caveat = "" if part.beside else " Dependencies have their own."
        console.notice(f"  Licence: {licences}.{caveat}")


def _megabytes(size: int) -> str:
    decimals = 0 if size >= 10e6 else 2
    return f"{size / 1e6:.{decimals}f} MB"


def _run(
    action: str,
    parts: Sequence[Part],
    details: dict[str, object],
    scratch: Path,
    handlers: Mapping[str, Callable[[dict[str, Any]], None]],
) -> None:
    """Run the fetching program, and hand each event that it prints to its handler.

    As a process, it can be stopped at once, and rattler's threads never meet our exit.
    """
    said: list[str] = []

    def on_line(line: str) -> None:
        if not line.startswith('{"event"'):
            said.append(line)
            return
        event = json.loads(line)
        if event["event"] == "notice":
            console.notice(f"note: {event['text']}")
        elif event["event"] in handlers:
            handlers[event["event"]](event)

    request = scratch / "request.json"
    files.write(request, files.to_json({"parts": parts, **details}))
    command = [sys.executable, "-m", "archmatrix.toolchain.fetch", action, str(request)]
    result = process.run(command, on_line=on_line, cwd=scratch)
    if result.code != 0:
        raise_if_disk_full(result.output)
        detail = secrets.redacted("\n  ".join(said[-12:]) or result.describe())
        names = ", ".join(part.name for part in parts)
        raise MachineError(f"fetching {names} failed:\n  {detail}", _remedy(parts, detail))


def _remedy(parts: Sequence[Part], detail: str) -> str:
    if any(part.address for part in parts):
        return "Check the network, and its address and hash under 'dependencies'."
    if any(part.wheel for part in parts):
        return (
            "Check the version and the network, or install that package. "
            "PIP_INDEX_URL names a mirror."
        )
    mirror = "ARCHMATRIX_DEBIAN_MIRROR" if ".deb " in detail else "ARCHMATRIX_CONDA_CHANNEL"
    return f"Check the network and run again, or install a toolchain. {mirror} names a mirror."


def _delete(root: Path) -> None:
    if root.is_dir():
        files.remove(root / FETCHED_MARKER)
    files.remove(root)


def remove(root: Path) -> None:
    part_name = root.name.rpartition("-")[0]
    with _locked(part_name, f"waiting for a fetch of {root.name} to finish"):
        _delete(root)
