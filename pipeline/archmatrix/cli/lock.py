from __future__ import annotations

import argparse

from archmatrix import locking
from archmatrix.cli import shared
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import console, files
from archmatrix.toolchain import lockfile


def arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--upgrade",
        action="store_true",
        help="solve everything again, in place of keeping what is locked",
    )
    choice.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail unless the lock fits the matrix",
    )


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    if args.check:
        _check(matrix)
        return
    old = lockfile.read_to_upgrade(matrix) if args.upgrade else lockfile.read(matrix)
    lock = locking.update(matrix, old, upgrade=args.upgrade)
    files.write(matrix.lock_file, lockfile.render(lock))

    rows = []
    for entry in lock.entries:
        megabytes = sum(package.bytes for package in entry.packages) / 1e6
        rows.append([entry.name, entry.host, str(len(entry.packages)), f"{megabytes:.1f} MB"])
    console.say(console.table(["part", "host", "packages", "download"], rows))
    if lock == old:
        console.say(f"{lock.file} is unchanged")
    else:
        console.say(f"Wrote {lock.file}")


def _check(matrix: Matrix) -> None:
    lock = lockfile.read(matrix)
    if not lock:
        raise UsageError(f"there is no {files.shown(matrix.lock_file)}", "Run `archmatrix lock`.")
    needed = locking.needed_parts(matrix, lock)
    lock.require(needed)
    # A recipe may consist of `files` alone.
    without_packages = {part.name for part in needed if not lock.required(part)}
    for entry in lock.entries:
        if not entry.packages and entry.name not in without_packages:
            message = f"{lock.file} lists no package for {entry.name} ({entry.host})"
            raise UsageError(message, "Run `archmatrix lock` on that kind of machine.")
    console.say(f"{lock.file} fits the matrix")
