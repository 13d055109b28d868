"""Runs `solve REQUEST` or `install REQUEST`, where the request is a JSON file. Prints its results as lines of JSON."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from archmatrix.system import files, process, secrets
from archmatrix.toolchain.fetch import conda, debian, index, stubs, torch_files, wheels
from archmatrix.toolchain.fetch.download import Downloader
from archmatrix.toolchain.parts import Package, Part


def _report(event: str, **details: object) -> None:
    sys.stdout.write(
        json.dumps({"event": event, **details}) + "\n"
    )  # one write, as several threads report
    sys.stdout.flush()


def _downloader(folder: Path) -> Downloader:
    reported = 0

    def on_progress(done: int) -> None:
        nonlocal reported
        if done > reported + 1e6:
            reported = done
            _report("progress", bytes=done)

    return Downloader(folder, on_progress, lambda text: _report("notice", text=text))


def install(
    part: Part, packages: list[Package], root: Path, scratch: Path, downloader: Downloader
) -> None:
    """Fill the folder `root`. Each package is checked against its hash before it is unpacked."""
    from_conda = [package for package in packages if package.source == "conda"]
    conda.install(part, from_conda, root, scratch, downloader)
    for wheel in part.pypi:
        wheels.take(index.download_pinned(wheel, scratch, downloader), wheel, root, scratch)
    for package in (package for package in packages if package.source == "index"):
        downloaded = index.download(package, scratch, downloader)
        if part.take == "torch":
            torch_files.take(downloaded, root, scratch)
        else:
            wheels.unpack(downloaded, root)
    if part.debian:
        debian.install(part.debian, root, downloader)
    for name in part.stubs:
        stubs.generate(root, name, part.symbols, scratch)
    for name, text in part.files.items():
        files.write(root / name, text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)
    for name, target in part.links.items():
        files.link(root / name, root / target)
    _report("progress", bytes=sum(package.bytes for package in packages))


def main(action: str, request_file: Path) -> None:
    request, scratch = json.loads(request_file.read_bytes()), request_file.parent
    parts = [Part(**fields) for fields in request["parts"]]
    if action == "solve":
        for part, solved in zip(parts, conda.solve(parts, scratch), strict=True):
            from_index = index.solve(part, scratch, _downloader(scratch)) if part.wheel else []
            _report("solved", packages=[*solved, *from_index, *part.pinned_packages()])
    else:
        packages = [Package(*fields) for fields in request["packages"]]
        install(
            parts[0],
            packages,
            Path(request["folder"]),
            scratch,
            _downloader(Path(request["downloads"])),
        )


if __name__ == "__main__":
    status = 0
    try:
        with process.supervised():
            main(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        print(secrets.redacted(str(error)), flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an orderly shutdown
