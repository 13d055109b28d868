"""archmatrix beside the scripts that it replaces:
`python benchmarks/builds.py [--rounds N] [CASE ...]`.

A shared machine's speed drifts, so each round runs a case right beside its baseline, and the result
is the median of the rounds' ratios. Needs ccache.
"""

from __future__ import annotations

import argparse
import collections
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
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import yaml

from archmatrix.dialects.clang import Hip
from archmatrix.system import cache
from archmatrix.toolchain import build_tools

REPO = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
NOX = [sys.executable, "-m", "nox"]
NOXFILE = "import archmatrix\narchmatrix.register()\n"
BUILD_ALL = [*NOX, "-s", "build-all"]
BUILD_SM_90 = [*NOX, "-s", "build-sm_90"]
BLOCK_SUM = """
#include <cub/block/block_reduce.cuh>

__global__ void NAME(float* x) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    x[threadIdx.x] = Reduce(storage).Sum(x[threadIdx.x]);
}
"""
TWENTY_KERNELS = """
template <int N> __global__ void NAME(float* x) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4 * N; i++) sum += __sinf(x[i + threadIdx.x]) * x[i];
    x[threadIdx.x] = sum;
}

template <int N> void launch_NAME(float* x) {
    NAME<N><<<1, 32>>>(x);
    if constexpr (N > 1) launch_NAME<N - 1>(x);
}
template void launch_NAME<20>(float*);
"""
Times = Sequence[float]

CACHE_ENTRY = re.compile(r"^set\((\w+) \[=+\[(.*)\]=+\] CACHE", re.M)
PLAIN_VARIABLE = re.compile(
    r"\w+_(COMPILER|FLAGS|ARCHITECTURES|LANGUAGES?)"
    r"|CMAKE_(HIP_\w+|BUILD_TYPE|MAKE_PROGRAM|MODULE_PATH)"
)


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row of the table of results. It prints as Markdown."""

    case: str
    ours: str
    theirs: str = ""
    result: str
    spread: str = ""

    def __str__(self) -> str:
        return f"| {self.case} | {self.ours} | {self.theirs} | {self.result} | {self.spread} |"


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


def timed_run(command: Sequence[str | Path], cwd: Path, **env: str) -> float:
    return timed(lambda: run(command, cwd, **env))


def in_turn(rounds: int, *cases: Callable[[], float]) -> list[Times]:
    """Run every case once in each round, and return each case's times."""
    times: list[list[float]] = [[] for _ in cases]
    for _ in range(rounds):
        for case, own_times in zip(cases, times, strict=True):
            own_times.append(case())
    return list(times)


def compare(case: str, ours: Times, theirs: Times, *, difference: bool = False) -> Row:
    rounds = zip(ours, theirs, strict=True)
    if difference:
        results = [our_time - their_time for our_time, their_time in rounds]
        spell = "{:+.2f} s".format
    else:
        results = [our_time / their_time for our_time, their_time in rounds]
        spell = "{:.2f}x".format
    return Row(
        case=case,
        ours=f"{median(ours):.2f} s",
        theirs=f"{median(theirs):.2f} s",
        result=spell(median(results)),
        spread=f"{spell(min(results))} to {spell(max(results))}",
    )


def after_edit(source: Path, command: Sequence[str | Path], root: Path) -> float:
    """Add a kernel to a source, time a command, and leave the build current."""
    with open(source, "a") as file:
        file.write(f"__global__ void added{time.time_ns()}(float* x) {{ *x += 1; }}\n")
    seconds = timed_run(command, root)
    run(BUILD_SM_90, root)
    return seconds


def edit_row(name: str, source: Path, root: Path, rounds: int) -> Row:
    by_hand = [build_tools.cmake(), "--build", str(root / "build/sm_90")]
    ours, theirs = in_turn(
        rounds,
        lambda: after_edit(source, BUILD_SM_90, root),
        lambda: after_edit(source, by_hand, root),
    )
    case = f"{name}: one source edited, against cmake --build"
    return compare(case, ours, theirs, difference=True)


def empty_sessions(folder: Path, count: int) -> Path:
    folder.mkdir(exist_ok=True)
    body = "    nox.session(name=f's{i}', python=False)(lambda session: None)\n"
    (folder / "noxfile.py").write_text(f"import nox\nfor i in range({count}):\n{body}")
    return folder


def forget_all_but_toolchains() -> None:
    for path in cache.root().iterdir():
        if path not in (cache.toolchains(), cache.toolkits()):
            shutil.rmtree(path)


def example_matrix() -> str:
    """Return the example's matrix, cut down to ten targets that a cmake loop can build too."""
    matrix = yaml.safe_load((REPO / "matrix.yaml").read_text())
    backends = matrix["backends"]
    backends["xpu"]["targets"] = []
    cpu = backends["cpu"]
    cpu["targets"] = [target for target in cpu["targets"] if "aarch64" not in str(target)]
    del matrix["kernels"]["softmax"]  # a cmake loop has no counterpart to Triton's compiles
    return json.dumps(matrix, indent=1)


class PlainBuild:
    """One of our trees' project, compilers and flags, without our launcher and shortcuts."""

    def __init__(self, tree: Path, folder: Path) -> None:
        self.folder = folder
        self._kernels = (tree / "archmatrix/kernels.cmake").read_text()
        cmake_cache = (tree / "CMakeCache.txt").read_text()
        source = re.findall(r"CMAKE_HOME_DIRECTORY:INTERNAL=(.*)", cmake_cache)[0]
        self._configure = [build_tools.cmake(), "-G", "Ninja", "-S", source, "-B", str(folder)]
        initial_cache = (tree / "archmatrix/cache.cmake").read_text()
        for name, value in CACHE_ENTRY.findall(initial_cache):
            if PLAIN_VARIABLE.fullmatch(name) and name not in Hip.identification_entries:
                self._configure.append(f"-D{name}={value}")

    def build(self, cwd: Path) -> None:
        (self.folder / "archmatrix").mkdir(parents=True)
        (self.folder / "archmatrix/kernels.cmake").write_text(self._kernels)
        run(self._configure, cwd)
        run([build_tools.cmake(), "--build", self.folder], cwd)

    def command_lines(self) -> list[str]:
        listing = [build_tools.ninja(), "-t", "commands"]
        return subprocess.check_output(listing, cwd=self.folder, text=True).splitlines()


class Workload:
    """Ten targets of one project, in a scratch folder."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.name = name
        self.scratch = scratch / name
        self.root = self.checkout("first")
        edited_pattern = "*.cu" if name == "small" else "rms_norm/*.cu"
        self.edited = next(self.root.rglob(edited_pattern))
        run(BUILD_ALL, self.root)
        trees = sorted(path.parent for path in self.root.glob("build/*/CMakeCache.txt"))
        assert len(trees) == 10
        self.plain = [PlainBuild(tree, self.scratch / "plain" / tree.name) for tree in trees]

    def checkout(self, folder: str) -> Path:
        root = self.scratch / folder
        shutil.rmtree(root, ignore_errors=True)
        if self.name == "small":
            shutil.copytree(REPO / "benchmarks/small", root)
        else:
            shutil.copytree(REPO / "native", root / "native")
            (root / "matrix.yaml").write_text(example_matrix())
        (root / "noxfile.py").write_text(NOXFILE)
        return root

    def cold(self, *options: str) -> float:
        for name in ("build", "artifacts"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        forget_all_but_toolchains()
        return timed_run([*BUILD_ALL, "--", *options], self.root)

    def cmake_loop(self) -> float:
        shutil.rmtree(self.scratch / "plain", ignore_errors=True)
        jobs = [functools.partial(plain.build, self.root) for plain in self.plain]
        return timed(lambda: on_all_cores(jobs))

    def compilers_alone(self) -> float:
        """Time the cmake loop's compiles and links, with no build system."""
        compiles = []
        library_links = []
        other_links = []
        for plain in self.plain:
            for line in plain.command_lines():
                if " -c " in line:
                    compiles.append(functools.partial(run, shlex.split(line), plain.folder))
                    continue
                command = shlex.split(line.removeprefix(": && ").removesuffix(" && :"))
                link = functools.partial(run, command, plain.folder)
                if "-shared" in command:
                    library_links.append(link)
                else:
                    other_links.append(link)

        def work() -> None:
            for stage in (compiles, library_links, other_links):
                on_all_cores(stage)

        return timed(work)

    def fresh_checkout(self) -> float:
        root = self.checkout("second")
        env = {"ARCHMATRIX_COMPILER_CACHE": "ccache", "CCACHE_DIR": str(self.scratch / "ccache")}
        if not (self.scratch / "ccache").exists():
            run(BUILD_ALL, self.checkout("warming"), **env)
        return timed_run(BUILD_ALL, root, **env)

    def rows(self, rounds: int) -> Iterator[Row]:
        loop, configuring, cold, limit, warm = in_turn(
            rounds,
            self.cmake_loop,
            lambda: self.cold("--configure-only"),
            self.cold,
            self.compilers_alone,
            self.fresh_checkout,
        )
        yield compare(f"{self.name}: cold, against a cmake loop", cold, loop)
        yield compare(f"{self.name}: the compilers alone, against that loop", limit, loop)
        yield compare(f"{self.name}: configuring alone, against that loop", configuring, loop)
        yield compare(f"{self.name}: fresh checkout with warm caches, against cold", warm, cold)

        idle = empty_sessions(self.scratch / "idle", 1)
        ours, theirs = in_turn(
            10 * rounds, lambda: timed_run(BUILD_ALL, self.root), lambda: timed_run(NOX, idle)
        )
        yield compare(f"{self.name}: nothing changed, against an empty session", ours, theirs)

        yield edit_row(self.name, self.edited, self.root, 3 * rounds)
        yield from self.phases_of_an_edit(5 * rounds, idle)

    def phases_of_an_edit(self, rounds: int, idle: Path) -> Iterator[Row]:
        """Yield where the time goes that an edit costs beyond Ninja's."""
        command = [sys.executable, str(REPO / "benchmarks/phases.py"), "-s", "build-sm_90"]
        times = collections.defaultdict(list)
        for _ in range(rounds):
            whole = after_edit(self.edited, command, self.root)
            phases = json.loads((self.root / "phases.json").read_text())
            phases["Nox itself"] = timed_run(NOX, idle)
            phases["all else"] = whole - sum(phases.values())
            del phases["ninja"]
            for phase, seconds in phases.items():
                times[phase].append(seconds)
        for phase, each in times.items():
            took = f"{median(each):.2f} s"
            yield Row(case=f"{self.name}: of that edit, {phase}", ours=took, result=took)


def large_matrix(scale: int) -> str:
    lines = ["version: 1", "backends:", "  cuda:", "    targets:"]
    for index in range(200 * scale):
        lines.append(f"      - {{name: build{index}, archs: [sm_90], runner: gpu}}")
    lines.append("kernels:")
    for index in range(500 * scale):
        lines += [
            f"  k{index}:",
            f"    sources: {{cuda: [k{index}/*.cu]}}",
            "    include_dirs: [include]",
            "    targets: {cuda: ['>=sm_80']}",
        ]
    return "\n".join(lines) + "\n"


def listing_rows(scratch: Path, rounds: int) -> Iterator[Row]:
    edits = itertools.count()

    def lister(*, scale: int, edit: bool) -> Callable[[], float]:
        folder = scratch / f"listing{scale}"
        folder.mkdir(exist_ok=True)
        (folder / "noxfile.py").write_text(NOXFILE)
        text = large_matrix(scale)

        def once() -> float:
            comment = next(edits) if edit else ""
            (folder / "matrix.yaml").write_text(f"{text}# {comment}\n")
            return timed_run([*NOX, "-l"], folder)

        return once

    idle = empty_sessions(scratch / "idle", 400)
    empty, warm, edited, big_warm, big_edited = in_turn(
        3 * rounds + 1,
        lambda: timed_run([*NOX, "-l"], idle),
        lister(scale=1, edit=False),
        lister(scale=1, edit=True),
        lister(scale=10, edit=False),
        lister(scale=10, edit=True),
    )
    yield compare("nox -l, against 400 empty sessions", warm, empty)
    yield compare("nox -l after an edit, against the same", edited, empty)
    yield compare("ten times the matrix", big_warm, warm)
    yield compare("ten times the matrix after an edit", big_edited, edited)
    peak = peak_memory_after_edit(scratch / "listing10")
    yield Row(case="ten times the matrix: peak memory", ours=peak, result=peak)


def peak_memory_after_edit(folder: Path) -> str:
    with open(folder / "matrix.yaml", "a") as matrix:
        matrix.write("# once more\n")
    child = subprocess.Popen([*NOX, "-l"], cwd=folder, stdout=subprocess.DEVNULL)
    _, _, usage = os.wait4(child.pid, 0)
    return f"{usage.ru_maxrss >> 10} MB"


def write_like_sources(root: Path, text: str, count: int) -> None:
    """Write a project for sm_90, whose sources differ only in their kernels' names."""
    matrix = {
        "version": 1,
        "backends": {"cuda": {"targets": ["sm_90"]}},
        "kernels": {"sums": {"sources": ["*.cu"]}},
    }
    root.mkdir()
    (root / "noxfile.py").write_text(NOXFILE)
    (root / "matrix.yaml").write_text(json.dumps(matrix))
    for number in range(count):
        (root / f"sum{number}.cu").write_text(text.replace("NAME", f"sum{number}"))


def large_rows(scratch: Path, rounds: int) -> Iterator[Row]:
    """Edit one of 120 CUDA sources, which have 2,400 kernels in all."""
    root = scratch / "large"
    write_like_sources(root, TWENTY_KERNELS, 120)
    run(BUILD_SM_90, root)
    yield edit_row("large", root / "sum0.cu", root, 3 * rounds)


def shard_rows(scratch: Path, rounds: int) -> Iterator[Row]:
    """Build 40 like CUDA sources whole, and as four shards that each start with nothing."""
    checkouts = itertools.count()

    def on_a_new_runner(*options: str) -> float:
        root = scratch / f"runner{next(checkouts)}"
        write_like_sources(root, BLOCK_SUM, 40)
        forget_all_but_toolchains()
        env = {"ARCHMATRIX_COMPILER_CACHE": "ccache", "CCACHE_DIR": str(root / ".ccache")}
        return timed_run([*BUILD_SM_90, "--", *options], root, **env)

    def slowest_shard() -> float:
        return max(on_a_new_runner(f"--shard={number}/4") for number in (1, 2, 3, 4))

    slowest, whole = in_turn(rounds, slowest_shard, on_a_new_runner)
    yield compare("the slowest of four shards, against the whole build", slowest, whole)


def use_scratch_cache(folder: Path) -> None:
    """Give the builds a user cache of their own, which shares only the fetched toolchains."""
    cache.toolchains().mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    (folder / "toolchains").symlink_to(cache.toolchains())
    os.environ["ARCHMATRIX_CACHE"] = str(folder)
    os.environ["ARCHMATRIX_COMPILER_CACHE"] = "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        default=["example", "small", "large", "listing", "shards"],
        help="example, small, large, listing or shards",
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        use_scratch_cache(scratch / "cache")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        print("| Case | archmatrix | Baseline | Result | Range |\n|---|--:|--:|--:|--:|")
        for case in args.cases:
            if case == "listing":
                rows = listing_rows(scratch, args.rounds)
            elif case == "large":
                rows = large_rows(scratch, args.rounds)
            elif case == "shards":
                rows = shard_rows(scratch, args.rounds)
            else:
                rows = Workload(case, scratch).rows(args.rounds)
            for row in rows:
                print(row, flush=True)


if __name__ == "__main__":
    main()
