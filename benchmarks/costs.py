"""What single parts of archmatrix cost: `python benchmarks/costs.py [MEASURE ...]`.

With no argument it takes every measure. `wheels` alone gives the time of a wheel's loader.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from archmatrix.builder.parallel import build_all
from archmatrix.builder.shares import Shares
from archmatrix.engine.artifact import collect, needs
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import loader
from archmatrix.plan.builds import all_builds
from archmatrix.system import cache, files

REPO = Path(__file__).resolve().parents[1]
SOURCE = 'extern "C" int answer() { return 42; }\n'
MATRIX = """\
version: 1
backends: {cpu: {targets: [x86-64, x86-64-v2, x86-64-v3, x86-64-v4]}}
kernels: {k: {sources: ["**/*.cpp"]}}
"""
Row = tuple[str, str]


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def project(folder: Path, source: str = SOURCE) -> Path:
    folder.mkdir()
    (folder / "k.cpp").write_text(source)
    (folder / "matrix.yaml").write_text(MATRIX)
    (folder / "noxfile.py").write_text("import archmatrix\narchmatrix.register()\n")
    return folder


def cpu_seconds(folder: Path, *arguments: str) -> float:
    """Return the median CPU time of `python -m` with these arguments."""

    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once() -> float:
        before = so_far()
        run(folder, sys.executable, "-m", *arguments)
        return so_far() - before

    return median(once() for _ in range(9))


def audit(scratch: Path) -> Iterator[Row]:
    shutil.copytree(REPO / "native", scratch / "example/native")
    matrix = loader.load(shutil.copy(REPO / "matrix.yaml", scratch / "example"))
    files.remove(cache.root() / "device-code")  # what earlier audits have decoded
    spent: list[float] = []

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: Any) -> object:
            started = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - started)
            return result

        return call

    with (
        mock.patch.object(collect, "finish", timed(collect.finish)),
        mock.patch.object(Shares, "check", timed(Shares.check)),
        mock.patch.object(needs, "find", timed(needs.find)),
    ):
        started = time.perf_counter()
        builds = [build for build in all_builds(matrix) if not build.profile]
        outcomes = build_all(Workspace(matrix, Options(quiet=True)), builds)
        seconds = time.perf_counter() - started
    assert all(outcome.manifest for outcome in outcomes)
    share = f"{sum(spent):.1f} s of CPU, {sum(spent) / seconds:.1%} of the {seconds:.0f} s"
    yield f"The audit, in a cold build of the example's {len(outcomes)} targets", share


def start_seconds(folder: Path, statement: str) -> float:
    """Return how long a statement takes as the first of a new Python."""
    script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(run(folder, sys.executable, "-c", script))


def typical_start(folder: Path, statement: str) -> str:
    seconds = median(start_seconds(folder, statement) for _ in range(21))
    return f"{seconds * 1000:.0f} ms"


def loading(scratch: Path) -> Iterator[Row]:
    folder = project(scratch / "loading")
    run(folder, sys.executable, "-m", "archmatrix", "build", "all")
    cost = typical_start(folder, "import archmatrix; archmatrix.load('artifacts').cdll")
    yield "`load` among four CPU builds, with `.cdll`", cost
    cost = typical_start(folder, "import archmatrix; archmatrix.jit('demo', 'k.cpp').cdll")
    yield "A hit of `jit` for the detected CPU, with `.cdll`", cost


def unpacked_wheel(folder: Path, source: str, builds: str) -> Path:
    project(folder, source)
    wheel_key = f"wheel: {{package: demo, source: python, builds: [{builds}]}}\n"
    (folder / "matrix.yaml").write_text(MATRIX + wheel_key)
    (folder / "python/demo").mkdir(parents=True)
    (folder / "python/demo/__init__.py").touch()
    (folder / "python/pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1"\n')
    run(folder, sys.executable, "-m", "archmatrix", "wheel")
    (wheel,) = (folder / "dist").glob("*.whl")
    shutil.unpack_archive(wheel, folder / "site", "zip")
    return folder / "site"


def wheels(scratch: Path) -> Iterator[Row]:
    statement = "from demo._kernels import load; load().cdll"
    four = unpacked_wheel(scratch / "four", SOURCE, "'*'")
    cost = typical_start(four, statement)
    yield "Importing a wheel's loader, and opening the best of four CPU builds", cost

    small = unpacked_wheel(scratch / "small", SOURCE, "x86-64")
    large = unpacked_wheel(scratch / "big", f"{SOURCE}char table[500 << 20] = {{1}};\n", "x86-64")
    time.sleep(2)  # the hash of a file that was only just written is not kept
    first = start_seconds(large, statement)
    ratios = [start_seconds(large, statement) / start_seconds(small, statement) for _ in range(21)]
    cost = f"{first:.1f} s at first, then {median(ratios):.2f}x a small one"
    yield "The same with a library of 500 MB", cost


def large_checkout(scratch: Path) -> Iterator[Row]:
    folder = project(scratch / "large")
    for number in range(50_000):
        subfolder = folder / "data" / str(number // 100)
        subfolder.mkdir(parents=True, exist_ok=True)
        (subfolder / f"{number}.txt").touch()
    seconds = cpu_seconds(folder, "nox", "-s", "build-all")
    case = "`nox -s build-all` with nothing changed, and a `**` glob over 50,000 files"
    yield case, f"{seconds:.2f} s of CPU"


def commit_all(folder: Path) -> None:
    git = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
    run(folder, *git, "init")
    run(folder, *git, "add", "--all")
    run(folder, *git, "commit", "--message", "headers")


def changed_since(scratch: Path) -> Iterator[Row]:
    declarations = "int declared(int a, int b);\n" * 40
    for count in (3_000, 12_000):
        folder = project(scratch / f"headers{count}", '#include "0.h"\n')
        for number in range(count):
            (folder / f"{number}.h").write_text(f'#include "{number + 1}.h"\n{declarations}')
        commit_all(folder)
        (folder / f"{count - 1}.h").write_text("")
        seconds = cpu_seconds(folder, "archmatrix", "ci", "github", "--changed-since", "HEAD")
        yield f"`--changed-since` through a chain of {count:,} headers", f"{seconds:.1f} s of CPU"


MEASURES = {
    measure.__name__: measure for measure in (audit, loading, wheels, large_checkout, changed_since)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    names = parser.parse_args().measures or list(MEASURES)
    for name in names:
        if name not in MEASURES:
            parser.error(f"there is no measure '{name}'")

    os.environ["ARCHMATRIX_COMPILER_CACHE"] = "none"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print("| Case | Cost |\n|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            for case, cost in MEASURES[name](Path(scratch)):
                print(f"| {case} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
