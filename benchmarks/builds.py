"""archmatrix beside the scripts that it replaces: `python benchmarks/builds.py [--rounds N] [CASE ...]`.

A shared machine's speed drifts, so each round runs a case right beside its baseline, and the result is the median of
the rounds' ratios. Needs ccache.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import yaml

from archmatrix.engine.drivers.cmake import compiler_id
from archmatrix.system import cache
from archmatrix.toolchain import build_tools

REPO = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
NOX = [sys.executable, "-m", "nox"]
NOXFILE = "import archmatrix\narchmatrix.register()\n"
Row = tuple[str, str, str, str, str]
Times = Sequence[float]


def run(command: Sequence[str | Path], cwd: Path, **env: str) -> None:
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")


def on_all_cores(jobs: Sequence[Callable[[], object]]) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda job: job(), jobs))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turn(rounds: int, *cases: Callable[[], float]) -> list[Times]:
    return list(zip(*([case() for case in cases] for _ in range(rounds)), strict=True))


def compare(case: str, ours: Times, theirs: Times, *, difference: bool = False) -> Row:
    results = [a - b if difference else a / b for a, b in zip(ours, theirs, strict=True)]
    spell = ("{:+.2f} s" if difference else "{:.2f}x").format
    spread = f"{spell(min(results))} to {spell(max(results))}"
    return case, f"{median(ours):.2f} s", f"{median(theirs):.2f} s", spell(median(results)), spread


def empty_sessions(folder: Path, count: int) -> Path:
    folder.mkdir(exist_ok=True)
    body = "    nox.session(name=f's{i}', python=False)(lambda session: None)\n"
    (folder / "noxfile.py").write_text(f"import nox\nfor i in range({count}):\n{body}")
    return folder


def forget_all_but_toolchains() -> None:
    for path in cache.root().iterdir():
        if path not in (cache.toolchains(), cache.toolkits()):
            shutil.rmtree(path)


class Workload:
    """Ten targets of one project, in a scratch folder."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.name, self.scratch = name, scratch / name
        self.root = self.checkout("first")
        self.edited = next(self.root.rglob("*.cu" if name == "small" else "rms_norm/*.cu"))
        run([*NOX, "-s", "build-all"], self.root)
        self.trees = sorted(path.parent for path in self.root.glob("build/*/CMakeCache.txt"))
        assert len(self.trees) == 10
        self.plain = [self._plain_configure(tree) for tree in self.trees]

    def checkout(self, folder: str) -> Path:
        shutil.rmtree(root := self.scratch / folder, ignore_errors=True)
        if self.name == "small":
            shutil.copytree(REPO / "benchmarks/small", root)
        else:
            shutil.copytree(REPO / "native", root / "native")
            matrix = yaml.safe_load((REPO / "matrix.yaml").read_text())
            backends = matrix["backends"]
            backends["xpu"]["targets"] = []
            del matrix["kernels"]["softmax"]  # a cmake loop has no counterpart to Triton's compiles
            backends["cpu"]["targets"] = [
                target for target in backends["cpu"]["targets"] if "aarch64" not in str(target)
            ]
            (root / "matrix.yaml").write_text(json.dumps(matrix, indent=1))
        (root / "noxfile.py").write_text(NOXFILE)
        return root

    def _plain_configure(self, tree: Path) -> tuple[Path, list[str], str]:
        """The same project, compilers and flags as ours, without our launcher and shortcuts."""
        entries = re.findall(
            r"^set\((\w+) \[=+\[(.*)\]=+\] CACHE",
            (tree / "archmatrix/cache.cmake").read_text(),
            re.M,
        )
        wanted = r"\w+_(COMPILER|FLAGS|ARCHITECTURES|LANGUAGES?)|CMAKE_(HIP_\w+|BUILD_TYPE|MAKE_PROGRAM|MODULE_PATH)"
        source = re.findall(
            r"CMAKE_HOME_DIRECTORY:INTERNAL=(.*)", (tree / "CMakeCache.txt").read_text()
        )[0]
        folder = self.scratch / "plain" / tree.name
        ours = compiler_id.HIP_PROBE_FLAGS
        defines = [
            f"-D{name}={value}"
            for name, value in entries
            if re.fullmatch(wanted, name) and name not in ours
        ]
        command = [build_tools.cmake(), "-G", "Ninja", "-S", source, "-B", str(folder), *defines]
        return folder, command, (tree / "archmatrix/kernels.cmake").read_text()

    def cold(self) -> float:
        for name in ("build", "artifacts"):
            shutil.rmtree(self.root / name)
        forget_all_but_toolchains()
        return timed(lambda: run([*NOX, "-s", "build-all"], self.root))

    def cmake_loop(self) -> float:
        def one(folder: Path, configure: list[str], kernels: str) -> None:
            (folder / "archmatrix").mkdir(parents=True)
            (folder / "archmatrix/kernels.cmake").write_text(kernels)
            run(configure, self.root)
            run([build_tools.cmake(), "--build", folder], self.root)

        shutil.rmtree(self.scratch / "plain", ignore_errors=True)
        return timed(lambda: on_all_cores([functools.partial(one, *entry) for entry in self.plain]))

    def compilers_alone(self) -> float:
        steps: list[tuple[Path, str]] = []
        for folder, *_ in self.plain:
            steps += [
                (folder, line)
                for line in subprocess.check_output(
                    [build_tools.ninja(), "-t", "commands"], cwd=folder, text=True
                ).splitlines()
            ]
        compiles = [(folder, shlex.split(line)) for folder, line in steps if " -c " in line]
        links = [
            (folder, shlex.split(line.removeprefix(": && ").removesuffix(" && :")))
            for folder, line in steps
            if " -c " not in line
        ]

        def work() -> None:
            for stage in (
                compiles,
                [link for link in links if "-shared" in link[1]],
                [link for link in links if "-shared" not in link[1]],
            ):
                on_all_cores([functools.partial(run, command, folder) for folder, command in stage])

        return timed(work)

    def after_edit(self, command: Sequence[str | Path]) -> float:
        self.edited.write_text(self.edited.read_text() + "\n")
        seconds = timed(lambda: run(command, self.root))
        run([*NOX, "-s", "build-sm_90"], self.root)
        return seconds

    def fresh_checkout(self) -> float:
        root = self.checkout("second")
        env = {"ARCHMATRIX_COMPILER_CACHE": "ccache", "CCACHE_DIR": str(self.scratch / "ccache")}
        if not (self.scratch / "ccache").exists():
            run([*NOX, "-s", "build-all"], self.checkout("warming"), **env)
        return timed(lambda: run([*NOX, "-s", "build-all"], root, **env))

    def rows(self, rounds: int) -> Iterator[Row]:
        loop, cold, limit, warm = in_turn(
            rounds, self.cmake_loop, self.cold, self.compilers_alone, self.fresh_checkout
        )
        yield compare(f"{self.name}: cold, against a cmake loop", cold, loop)
        yield compare(f"{self.name}: cold, against the compilers alone", cold, limit)
        yield compare(f"{self.name}: fresh checkout with warm caches, against cold", warm, cold)
        idle = empty_sessions(self.scratch / "idle", 1)
        ours, theirs = in_turn(
            10 * rounds,
            lambda: timed(lambda: run([*NOX, "-s", "build-all"], self.root)),
            lambda: timed(lambda: run(NOX, idle)),
        )
        yield compare(f"{self.name}: nothing changed, against an empty session", ours, theirs)
        by_hand = [build_tools.cmake(), "--build", str(self.root / "build/sm_90")]
        ours, theirs = in_turn(
            3 * rounds,
            lambda: self.after_edit([*NOX, "-s", "build-sm_90"]),
            lambda: self.after_edit(by_hand),
        )
        yield compare(
            f"{self.name}: one source edited, against cmake --build", ours, theirs, difference=True
        )


def listing_rows(scratch: Path, rounds: int) -> Iterator[Row]:
    edits = itertools.count()

    def lister(scale: int, edit: bool) -> Callable[[], float]:
        (folder := scratch / f"listing{scale}").mkdir(exist_ok=True)
        targets = "".join(
            f"      - {{name: build{i}, archs: [sm_90], runner: gpu}}\n" for i in range(200 * scale)
        )
        kernel = "  k{0}:\n    sources: {{cuda: [k{0}/*.cu]}}\n    include_dirs: [include]\n"
        kernel += "    targets: {{cuda: ['>=sm_80']}}\n"
        text = f"version: 1\nbackends:\n  cuda:\n    targets:\n{targets}kernels:\n" + "".join(
            map(kernel.format, range(500 * scale))
        )
        (folder / "noxfile.py").write_text(NOXFILE)

        def once() -> float:
            (folder / "matrix.yaml").write_text(f"{text}# {next(edits) if edit else ''}\n")
            return timed(lambda: run([*NOX, "-l"], folder))

        return once

    idle = empty_sessions(scratch / "idle", 400)
    cases = [lister(scale, edit) for scale in (1, 10) for edit in (False, True)]
    empty, warm, edited, big_warm, big_edited = in_turn(
        3 * rounds + 1, lambda: timed(lambda: run([*NOX, "-l"], idle)), *cases
    )
    yield compare("nox -l, against 400 empty sessions", warm, empty)
    yield compare("nox -l after an edit, against the same", edited, empty)
    yield compare("ten times the matrix", big_warm, warm)
    yield compare("ten times the matrix after an edit", big_edited, edited)
    (scratch / "listing10/matrix.yaml").open("a").write("# once more\n")
    child = subprocess.Popen([*NOX, "-l"], cwd=scratch / "listing10", stdout=subprocess.DEVNULL)
    peak = f"{os.wait4(child.pid, 0)[2].ru_maxrss >> 10} MB"
    yield "ten times the matrix: peak memory", peak, "", peak, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        default=["example", "small", "listing"],
        help="example, small or listing",
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cache.toolchains().mkdir(parents=True, exist_ok=True)
        (scratch / "cache").mkdir()
        (scratch / "cache/toolchains").symlink_to(cache.toolchains())
        os.environ |= {
            "ARCHMATRIX_CACHE": str(scratch / "cache"),
            "ARCHMATRIX_COMPILER_CACHE": "none",
        }
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        print("| Case | archmatrix | Baseline | Result | Range |\n|---|--:|--:|--:|--:|")
        for case in args.cases:
            for row in (
                listing_rows(scratch, args.rounds)
                if case == "listing"
                else Workload(case, scratch).rows(args.rounds)
            ):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
