"""Lets Triton's autotuner try every config once, with no timing, and take the first that works."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from triton.runtime import autotuner
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import MockTensor


class _Benchmark:
    """Stands for `do_bench` during one launch of an autotuned kernel."""

    def __init__(self) -> None:
        self.failures: list[Exception] = []
        self.has_worked = False

    def __call__(self, launch: Callable[[], object], **options: object) -> list[float]:
        try:
            launch()
        except Exception as error:
            self.failures.append(error)
            raise
        self.has_worked = True
        return [1.0, 1.0, 1.0]


def install() -> None:
    """Patch the autotuner for the rest of the process."""
    original_run = Autotuner.run

    def run(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        benchmark = _Benchmark()
        tuner.do_bench = benchmark
        autotuner.do_bench = benchmark  # where Triton 3.1 looks
        tuner.use_cuda_graph = False
        # On a GPU any config may have won before, so each launch tries them all.
        tuner.cache.clear()
        tuner.cache_results = False
        try:
            return original_run(tuner, *arguments, **keywords)
        except Exception as error:
            # When it has passed over every config, it launches the first one all the same.
            if benchmark.failures and not benchmark.has_worked and error not in benchmark.failures:
                error.other_configs = benchmark.failures[1:]  # type: ignore[attr-defined]
            raise

    Autotuner.run = run
    # The tuner calls these for `reset_to_zero` and `restore_value`.
    for name in ("zero_", "clone", "copy_"):
        setattr(MockTensor, name, lambda tensor, *_: tensor)
