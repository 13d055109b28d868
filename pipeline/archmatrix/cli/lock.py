from __future__ import annotations

import argparse

from archmatrix import locking
from archmatrix.cli import shared
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import console, files
from archmatrix.toolchain import lockfile


def arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group().add_argument
    choice(
        "--upgrade",
        action="store_true",
        help="solve everything again, in place of keeping what is locked",
    )
    choice(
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
    rows = [
        [
            entry.name,
            entry.host,
            str(len(entry.packages)),
            f"{sum(row.bytes for row in entry.packages) / 1e6:.1f} MB",
        ]
        for entry in lock.entries
    ]
    console.say(console.table(["part", "host", "packages", "download"], rows))
    console.say(f"{lock.file} is unchanged" if lock == old else f"Wrote {lock.file}")


def _check(matrix: Matrix) -> None:
    if not (lock := lockfile.read(matrix)):
        raise UsageError(f"there is no {files.shown(matrix.lock_file)}", "Run `archmatrix lock`.")
    needed = locking.needed_parts(matrix, lock)
    lock.require(needed)
    # A recipe may consist of `files` alone.
    without_packages = {part.name for part in needed if not lock.required(part)}
    if empty := [
        entry for entry in lock.entries if not entry.packages and entry.name not in without_packages
    ]:
        message = f"{lock.file} lists no package for {empty[0].name} ({empty[0].host})"
        raise UsageError(message, "Run `archmatrix lock` on that kind of machine.")
    console.say(f"{lock.file} fits the matrix")
