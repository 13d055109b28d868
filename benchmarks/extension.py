"""The example extension beside torch.utils.cpp_extension:
`python benchmarks/extension.py PYTHON [CASE ...] [--rounds N]`.

PYTHON has a CUDA build of torch, which only the baseline needs. Both sides get the same nvcc, the
same optimisation and all cores. Needs ccache.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from builds import BUILD_ALL, CORES, REPO, Row, compare, in_turn, run, timed_run

from archmatrix.frameworks import known as frameworks
from archmatrix.matrix import loader
from archmatrix.plan.builds import all_builds
from archmatrix.toolchain import choose

TARGETS = {"sm_80": "8.0", "sm_86": "8.6", "sm_89": "8.9", "sm_90": "9.0"}
MATRIX = """\
version: 1
project: {{name: gated, source: csrc}}
torch: {{versions: ["{torch}"], module: _C}}
backends: {{cuda: {{targets: [{targets}]}}}}
kernels: {{silu_mul: {{sources: ["*.cpp", "*.cu"]}}}}
"""
BASELINE = """\
import glob
from torch.utils.cpp_extension import load
sources = sorted(glob.glob("csrc/*.cpp") + glob.glob("csrc/*.cu"))
load("_C", sources, extra_cflags=["-O3"], extra_cuda_cflags=["-O3"], build_directory="theirs")
"""


class Extension:
    def __init__(self, python: str, scratch: Path) -> None:
        self.python = python
        self.scratch = scratch
        self.edits = itertools.count()
        version = "import torch; print(torch.__version__.partition('+')[0])"
        self.torch = subprocess.check_output([python, "-c", version], text=True).strip()
        root = self.checkout("first", "sm_90")
        run([*BUILD_ALL, "--", "--configure-only"], root)  # fetches what is missing
        matrix = loader.load(root / "matrix.yaml")
        build = all_builds(matrix)[0]
        framework = frameworks.for_build(matrix, build)
        self.toolkit = choose.for_build(matrix, build, constrain=framework.constrain).root

    def checkout(self, name: str, targets: str) -> Path:
        root = self.scratch / name
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(REPO / "examples/extension/csrc", root / "csrc")
        shutil.copy(REPO / "noxfile.py", root)
        (root / "matrix.yaml").write_text(MATRIX.format(torch=self.torch, targets=targets))
        return root

    def ours(self, name: str, targets: str, *, warm: bool = False) -> float:
        root = self.checkout(name, targets)
        if not warm:
            shutil.rmtree(self.scratch / "ccache", ignore_errors=True)
        return timed_run(BUILD_ALL, root, CCACHE_DIR=str(self.scratch / "ccache"))

    def theirs(self, *targets: str, cached: bool = False) -> float:
        root = self.checkout("baseline", "")
        (root / "theirs").mkdir()
        return timed_run(
            [self.python, "-c", BASELINE], root, **self.their_env(targets, cached=cached)
        )

    def their_env(self, targets: Sequence[str], *, cached: bool) -> dict[str, str]:
        env = {
            "CUDA_HOME": self.toolkit,
            "TORCH_CUDA_ARCH_LIST": ";".join(targets),
            "MAX_JOBS": str(CORES),
            "CPATH": f"{self.toolkit}/targets/{os.uname().machine}-linux/include",
            "LIBRARY_PATH": f"{self.toolkit}/lib",
        }
        # Torch uses ccache where it is installed.
        if cached:
            env["CCACHE_DIR"] = str(self.scratch / "theirs")
        else:
            env["TORCH_NO_COMPILER_WRAPPER"] = "1"
        return env

    def after_edit(self, name: str, command: list[str], env: dict[str, str]) -> float:
        """Time a rebuild of a checkout whose binding file has one more function."""
        root = self.scratch / name
        with open(root / "csrc/module.cpp", "a") as source:
            source.write(f"int edit{next(self.edits)}() {{ return 0; }}\n")
        return timed_run(command, root, **env)

    def our_edit(self) -> float:
        return self.after_edit("edited", BUILD_ALL, {"CCACHE_DIR": str(self.scratch / "ccache")})

    def their_edit(self) -> float:
        command = [self.python, "-c", BASELINE]
        return self.after_edit("baseline", command, self.their_env(["9.0"], cached=False))

    def theirs_with_ccache(self) -> float:
        shutil.rmtree(self.scratch / "theirs", ignore_errors=True)
        return sum(self.theirs(target, cached=True) for target in TARGETS.values())


def cold_rows(extension: Extension, rounds: int) -> Iterator[Row]:
    listed = ", ".join(TARGETS)
    fat, their_fat, each, their_each, their_cached, warm = in_turn(
        rounds,
        lambda: extension.ours("fat", f"{{name: fat, archs: [{listed}]}}"),
        lambda: extension.theirs(*TARGETS.values()),
        lambda: extension.ours("each", listed),
        lambda: sum(extension.theirs(target) for target in TARGETS.values()),
        extension.theirs_with_ccache,
        lambda: extension.ours("fresh", listed, warm=True),
    )
    yield compare("one fat build for four targets", fat, their_fat)
    yield compare("four builds of one target each", each, their_each)
    yield compare("the same, where torch too has an empty ccache", each, their_cached)
    yield compare("those four in a fresh checkout, with warm caches", warm, their_each)


def edit_rows(extension: Extension, rounds: int) -> Iterator[Row]:
    extension.ours("edited", "sm_90")
    extension.theirs("9.0")
    ours, theirs = in_turn(1 + 2 * rounds, extension.our_edit, extension.their_edit)
    yield compare("the first edit of the binding file", ours[:1], theirs[:1])
    yield compare("each later edit", ours[1:], theirs[1:])


def main() -> None:
    cases = {"cold": cold_rows, "edit": edit_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("cases", nargs="*", default=list(cases), help="cold or edit")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        extension = Extension(args.python, Path(scratch))
        print("| Case | archmatrix | cpp_extension | Result | Range |\n|---|--:|--:|--:|--:|")
        for case in args.cases:
            for row in cases[case](extension, args.rounds):
                print(row, flush=True)


if __name__ == "__main__":
    main()
