"""Runs `solve REQUEST` or `install REQUEST`, where the request is a JSON file.

It prints its results as lines of JSON.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from archmatrix.system import files, secrets, supervision
from archmatrix.toolchain.fetch import conda, debian, index, sources, stubs, torch_files, wheels
from archmatrix.toolchain.fetch.download import Downloader
from archmatrix.toolchain.parts import Package, Part

_BYTES_BETWEEN_REPORTS = 1_000_000


def _report(event: str, **details: object) -> None:
    line = json.dumps({"event": event, **details})
    sys.stdout.write(f"{line}\n")  # one write, as several threads report
    sys.stdout.flush()


def _downloader(folder: Path) -> Downloader:
    reported = 0

    def on_progress(done: int) -> None:
        nonlocal reported
        if done > reported + _BYTES_BETWEEN_REPORTS:
            reported = done
            _report("progress", bytes=done)

    def on_retry(text: str) -> None:
        _report("notice", text=text)

    return Downloader(folder, on_progress=on_progress, on_retry=on_retry)


def solve(parts: list[Part], scratch: Path) -> None:
    """Report the exact packages of each part."""
    for part, from_conda in zip(parts, conda.solve(parts, scratch), strict=True):
        packages = list(from_conda)
        if part.wheel:
            packages += index.solve(part, scratch, _downloader(scratch))
        packages += part.pinned_packages()
        _report("solved", packages=packages)


def install(
    part: Part, packages: list[Package], root: Path, scratch: Path, downloader: Downloader
) -> None:
    """Fill the folder `root`. Each package is checked against its hash before it is unpacked."""
    from_conda = [package for package in packages if package.source == "conda"]
    from_index = [package for package in packages if package.source == "index"]
    conda.install(part, from_conda, root, scratch, downloader)
    for pinned in part.pypi:
        downloaded = index.download_pinned(pinned, scratch, downloader)
        wheels.take(downloaded, pinned, root, scratch)
    for package in from_index:
        downloaded = index.download(part, package, scratch, downloader)
        if part.take == "torch":
            torch_files.take(downloaded, root, scratch)
        else:
            wheels.unpack(downloaded, root)
    if part.debian:
        debian.install(part.debian, root, downloader)
    if part.address:
        sources.install(part, root, downloader)
    _add_own_files(part, root, scratch)
    _report("progress", bytes=sum(package.bytes for package in packages))


def _add_own_files(part: Part, root: Path, scratch: Path) -> None:
    """Make the stubs, files and links that come from the recipe and not from a package."""
    for name in part.stubs:
        stubs.generate(root, name, part.symbols, scratch)
    for name, text in part.files.items():
        files.write(root / name, text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)
    for name, target in part.links.items():
        files.link(root / name, root / target)


def main(action: str, request_file: Path) -> None:
    request = json.loads(request_file.read_bytes())
    scratch = request_file.parent
    parts = [Part(**fields) for fields in request["parts"]]
    if action == "solve":
        solve(parts, scratch)
        return
    packages = [Package(*fields) for fields in request["packages"]]
    root = Path(request["folder"])
    downloader = _downloader(Path(request["downloads"]))
    install(parts[0], packages, root, scratch, downloader)


if __name__ == "__main__":
    status = 0
    try:
        with supervision.supervised():
            main(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        print(secrets.redacted(str(error)), flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an orderly shutdown
