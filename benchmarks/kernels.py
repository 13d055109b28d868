"""Times the example's CPU kernels beside NumPy and xgrammar, on one thread, and prints a Markdown
table.

Build x86-64-v2 and x86-64-v3 first. docs/example.md has the commands.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "native" / "python"))
# These are read when NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np  # noqa: E402
from numpy.typing import NDArray  # noqa: E402

import archmatrix  # noqa: E402
from example_kernels.library import declared  # noqa: E402

TARGETS = ("x86-64-v2", "x86-64-v3")
BASELINES = ("NumPy", "xgrammar")
VOCAB = 128 * 1024
MASKS = 64
"""How many masks each timing of the bitmask covers. A branch predictor can learn a single one."""

Libraries = dict[str, archmatrix.Artifact]
Call = Callable[[], object]
random = np.random.default_rng(0)


@dataclass(frozen=True, kw_only=True)
class Case:
    title: str
    rivals: dict[str, Call]
    """Each leaves its result in `output`."""
    output: NDArray[np.float32]
    calls: int = 1
    """How many calls make one timing."""


def xgrammar_kernel() -> Any:
    """Return xgrammar's C++ kernel.

    This skips the package's __init__, which needs transformers, and its Python argument checks.
    """
    spec = find_spec("xgrammar")
    if not spec or not spec.submodule_search_locations:
        sys.exit(
            "xgrammar is not installed. "
            "docs/example.md says how to install it without its dependencies."
        )
    package = types.ModuleType("xgrammar")
    package.__path__ = list(spec.submodule_search_locations)
    sys.modules["xgrammar"] = package
    import_module("xgrammar.load_binding")
    return import_module("xgrammar.base")._core.kernels.apply_token_bitmask_inplace_cpu


def in_turn(calls: list[Call]) -> Call:
    turns = cycle(calls)
    return lambda: next(turns)()


def matrix_arguments(matrix: NDArray[np.float32]) -> tuple[int, int]:
    """Return a dense matrix as the C functions take it: its address and its row stride."""
    return matrix.ctypes.data, matrix.shape[1]


def our_rivals(libraries: Libraries, name: str, *arguments: object) -> dict[str, Call]:
    """Return a call of a C function in each target's library."""
    stream = None
    return {
        target: partial(declared(library, name), *arguments, stream)
        for target, library in libraries.items()
    }


def bitmask_case(libraries: Libraries, xgrammar: Any, rows: int, masked: float) -> Case:
    logits = random.standard_normal((rows, VOCAB), np.float32)
    kept = random.random((MASKS // rows, rows, VOCAB)) >= masked
    masks = np.packbits(kept, axis=2, bitorder="little").view(np.int32)
    address = logits.ctypes.data
    words = VOCAB // 32

    def with_numpy(mask: NDArray[np.int32]) -> None:
        cleared = np.unpackbits(~mask.view(np.uint8), axis=1, bitorder="little").view(np.bool_)
        np.copyto(logits, -np.inf, where=cleared)

    def with_xgrammar(mask: NDArray[np.int32]) -> Call:
        operands = (address, logits.shape, (VOCAB, 1), mask.ctypes.data, mask.shape, (words, 1))
        return partial(xgrammar, *operands, VOCAB, None, "float32")

    rivals = {
        "NumPy": in_turn([partial(with_numpy, mask) for mask in masks]),
        "xgrammar": in_turn([with_xgrammar(mask) for mask in masks]),
    }
    for target, library in libraries.items():
        kernel = partial(declared(library, "ek_token_bitmask"), address, 0, rows, VOCAB, VOCAB)
        calls: list[Call] = [
            partial(kernel, mask.ctypes.data, words, None, -1, None) for mask in masks
        ]
        rivals[target] = in_turn(calls)
    title = f"token_bitmask {rows} x {VOCAB}, {masked:.0%} masked"
    return Case(title=title, rivals=rivals, output=logits, calls=len(masks))


def rms_norm_case(libraries: Libraries, rows: int, columns: int) -> Case:
    x = random.standard_normal((rows, columns), np.float32)
    weight = random.standard_normal(columns, np.float32)
    out = np.empty_like(x)

    def with_numpy() -> None:
        mean = np.square(x, out=out).mean(axis=1, keepdims=True)
        np.multiply(x, 1 / np.sqrt(mean + 1e-6), out=out)
        np.multiply(out, weight, out=out)

    operands = (*matrix_arguments(out), *matrix_arguments(x), weight.ctypes.data)
    ours = our_rivals(libraries, "ek_rms_norm", *operands, rows, columns, 1e-6)
    return Case(
        title=f"rms_norm {rows} x {columns}",
        rivals={"NumPy": with_numpy, **ours},
        output=out,
        calls=max(64 // rows, 1),
    )


def gemm_case(libraries: Libraries, size: int) -> Case:
    a, b, c = (random.random((size, size), np.float32) for _ in range(3))
    operands = (*matrix_arguments(c), *matrix_arguments(a), *matrix_arguments(b))
    ours = our_rivals(libraries, "ek_gemm", *operands, size, size, size)
    rivals: dict[str, Call] = {"NumPy": partial(np.matmul, a, b, out=c), **ours}
    return Case(title=f"gemm {size} x {size} x {size}", rivals=rivals, output=c)


def cases(libraries: Libraries, xgrammar: Any) -> Iterator[Case]:
    for rows in (1, 64):
        for masked in (0.01, 0.5, 0.99):
            yield bitmask_case(libraries, xgrammar, rows, masked)
    for rows in (1, 64, 1024):
        yield rms_norm_case(libraries, rows, 4096)
    yield gemm_case(libraries, 512)


def check_agreement(case: Case) -> None:
    """Check that every rival gives the result of the first."""
    before = case.output.copy()
    results = []
    for name, call in case.rivals.items():
        case.output[...] = before
        call()
        results.append(case.output.copy())
        np.testing.assert_allclose(
            results[-1], results[0], rtol=1e-4, err_msg=f"{case.title}: {name} is wrong"
        )


def best_times(case: Case, rounds: int) -> dict[str, float]:
    """Return each rival's shortest time for one call.

    Rivals take turns, so that a busy spell on the machine slows them all.
    """
    best = dict.fromkeys(case.rivals, float("inf"))
    for _ in range(rounds):
        for name, call in case.rivals.items():
            for _ in range(2):  # the first also refills the caches after the rival before
                start = time.perf_counter()
                for _ in range(case.calls):
                    call()
                seconds = (time.perf_counter() - start) / case.calls
                best[name] = min(best[name], seconds)
    return best


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header() -> None:
    times = [f"{name} (µs)" for name in (*BASELINES, *TARGETS)]
    ratios = [f"v3 against {name}" for name in BASELINES]
    print_row(["Case", *times, *ratios])
    print("|---" + "|--:" * len(times + ratios) + "|")


def print_result(title: str, best: dict[str, float]) -> None:
    """Print a case's row. A baseline that has no such kernel gets empty cells."""
    ours = best[TARGETS[-1]]
    times = {name: f"{seconds * 1e6:,.1f}" for name, seconds in best.items()}
    ratios = {name: f"{seconds / ours:.1f}x" for name, seconds in best.items()}
    cells = [title]
    cells += [times.get(name, "") for name in (*BASELINES, *TARGETS)]
    cells += [ratios.get(name, "") for name in BASELINES]
    print_row(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artifacts", type=Path, default=REPO / "artifacts")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    xgrammar = xgrammar_kernel()
    libraries = {target: archmatrix.load(options.artifacts / target) for target in TARGETS}
    print_header()
    for case in cases(libraries, xgrammar):
        check_agreement(case)
        print_result(case.title, best_times(case, options.rounds))
    toolchain = libraries[TARGETS[-1]].manifest["toolchain"]
    compiler = f"{toolchain['name']} {toolchain['version']}"
    print(f"\n{compiler}, NumPy {np.__version__}, xgrammar {metadata.version('xgrammar')}")


if __name__ == "__main__":
    main()
