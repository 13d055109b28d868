"""How many compiles may run at once: no more than there are cores, or than fit into memory."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.errors import UsageError
from archmatrix.system import files

CGROUPS = Path("/sys/fs/cgroup")

_MOST_JOBS = 512
_UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Budget:
    jobs: int
    memory: int

    def weight(self, needed: int) -> int:
        """Return how many slots a job takes.

        Each slot stands for an equal share of the memory, and a job takes as many as it needs.
        """
        shares = math.ceil(needed * self.jobs / max(self.memory, 1))
        return min(self.jobs, max(1, shares))


def measure(jobs: int | None) -> Budget:
    """Return this machine's budget. `jobs` is what the command line asks for."""
    jobs = jobs or _jobs_from_environment() or cores()
    return Budget(jobs=min(jobs, _MOST_JOBS), memory=free_memory())


def _jobs_from_environment() -> int | None:
    for variable in ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"):
        text = os.environ.get(variable, "").strip()
        if not text:
            continue
        if not text.isdecimal():
            raise UsageError(f"{variable} is '{text}'", "Set it to a number of jobs, or unset it.")
        if int(text) > 0:
            return int(text)
    return None


def cores(top: Path = CGROUPS) -> int:
    """Return how many cores this process may use, by its affinity and its control groups."""
    count = len(os.sched_getaffinity(0))
    for group in _groups(top, "cpu"):
        numbers = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:
            quota, period = numbers
            count = min(count, math.ceil(quota / period))
    return count


def free_memory(top: Path = CGROUPS) -> int:
    """Return how many bytes this process may still take, by the machine and its control groups."""
    available = re.search(r"MemAvailable:\s+(\d+)", files.peek("/proc/meminfo"))
    free = int(available[1]) * 1024 if available else _UNLIMITED
    for group in _groups(top, "memory"):
        numbers = _numbers(group, "memory.max", "memory.current")
        if not numbers:
            numbers = _numbers(group, "memory.limit_in_bytes", "memory.usage_in_bytes")
        if len(numbers) == 2:
            limit, usage = numbers
            # The usage counts cached files, which the kernel gives up on demand.
            taken = max(usage - _cached_bytes(group), 0)
            free = min(free, limit - taken)
    return free


def _cached_bytes(group: Path) -> int:
    statistics = files.peek(group / "memory.stat")
    sizes = re.findall(r"^(?:in)?active_file (\d+)", statistics, re.M)
    return sum(int(size) for size in sizes)


def _groups(top: Path, controller: str) -> Iterator[Path]:
    """Yield our control group and those above it, in version 2 and version 1 of the hierarchy."""
    lines = files.peek("/proc/self/cgroup").splitlines() or ["0::/"]
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = top
        elif controller in controllers.split(","):
            mount = top / controller
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            yield mount / group
    yield top


def _numbers(group: Path, *names: str) -> list[int]:
    """Return the numbers in these files of a group, without the "max" or -1 of no limit."""
    words = []
    for name in names:
        words += files.peek(group / name).split()
    return [int(word) for word in words if word.isdecimal()]
