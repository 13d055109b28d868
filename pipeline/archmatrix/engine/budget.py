"""How many compiles may run at once: no more than there are cores, or than fit into free memory."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archmatrix.model.errors import UsageError
from archmatrix.system import files

CGROUPS = Path("/sys/fs/cgroup")


class Budget(NamedTuple):
    jobs: int
    memory: int

    def weight(self, needed: int) -> int:
        """Return how many slots a job takes.

        Each slot stands for an equal share of the memory, and a job takes as many as it needs.
        """
        return min(self.jobs, max(1, math.ceil(needed * self.jobs / max(self.memory, 1))))


def _groups(top: Path, controller: str) -> Iterator[Path]:
    """Yield our control group and those above it, in version 2 and version 1 of the hierarchy."""
    for line in files.peek("/proc/self/cgroup").splitlines() or ["0::/"]:
        _, names, path = line.split(":", 2)
        if not names or controller in names.split(","):
            own = Path(path.lstrip("/"))
            yield from (top / (controller if names else "") / part for part in (own, *own.parents))
    yield top


def _numbers(group: Path, *names: str) -> list[int]:
    return [
        int(word) for name in names for word in files.peek(group / name).split() if word.isdecimal()
    ]


def free_memory(top: Path = CGROUPS) -> int:
    available = re.search(r"MemAvailable:\s+(\d+)", files.peek("/proc/meminfo"))
    limits = [int(available[1]) << 10 if available else 1 << 62]
    for group in _groups(top, "memory"):
        found = _numbers(group, "memory.max", "memory.current") or _numbers(
            group, "memory.limit_in_bytes", "memory.usage_in_bytes"
        )
        if len(found) == 2:
            # The usage counts cached files, which the kernel gives up on demand.
            cached = re.findall(
                r"^(?:in)?active_file (\d+)", files.peek(group / "memory.stat"), re.M
            )
            limits.append(found[0] - max(found[1] - sum(map(int, cached)), 0))
    return min(limits)


def cores(top: Path = CGROUPS) -> int:
    quotas = (
        _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _groups(top, "cpu")
    )
    return min(
        [
            len(os.sched_getaffinity(0)),
            *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2),
        ]
    )


def measure(jobs: int | None) -> Budget:
    for variable in ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"):
        if not jobs and (text := os.environ.get(variable, "").strip()):
            if not text.isdecimal():
                raise UsageError(
                    f"{variable} is '{text}'", "Set it to a number of jobs, or unset it."
                )
            jobs = int(text)
    return Budget(min(jobs or cores(), 512), free_memory())
