"""Refuses the blocks and grids that the vendor's driver would refuse on a chip."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from triton.runtime.errors import OutOfResources

from archmatrix.drivers.triton.child.release import RELEASE

THREADS_PER_PROCESSOR = 2048  # the most that any of NVIDIA's chips holds
_LARGEST_GRID_X = (1 << 31) - 1


class LaunchError(RuntimeError):
    """The vendor's driver would refuse a launch. Triton raises a RuntimeError for that."""


def shortage(needed: int, resource: str, limit: int) -> str:
    return f"it needs {needed:,} {resource}, and the chip has {limit:,}"


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def registers_of_block(registers: int, warps: int) -> int:
    """Return the registers that an NVIDIA chip must have for a block, from those of one thread."""
    # Each thread gets a multiple of 8, and each quarter of a multiprocessor has its own.
    return _round_up(registers, 8) * 32 * _round_up(warps, 4)


def check_block(facts: Mapping[str, int], metadata: Any, registers: int) -> None:
    """Raise if one block does not fit. Triton itself checks shared memory."""
    needs = {
        "threads": metadata.num_warps * facts["warp_size"],
        "registers": registers_of_block(registers, metadata.num_warps),
        "tensor_memory": getattr(metadata, "tmem_size", None) or 0,
    }
    for fact, needed in needs.items():
        if fact not in facts or needed <= facts[fact]:
            continue
        resource = fact.replace("_", " ")
        # An autotuner passes over only OutOfResources. Older Tritons left these to the driver.
        if RELEASE < (3, 4) and fact != "tensor_memory":
            raise LaunchError(shortage(needed, resource, facts[fact]))
        raise OutOfResources(needed, facts[fact], resource)


def check_grid(
    facts: Mapping[str, int], metadata: Any, registers: int, programs: Sequence[int]
) -> None:
    """Raise if the chip takes no grid of so many programs, along x, y and z."""
    cluster = getattr(metadata, "cluster_dims", (metadata.num_ctas, 1, 1))
    grid = [count * blocks for count, blocks in zip(programs, cluster, strict=True)]
    largest_yz = facts.get("grid_yz", _LARGEST_GRID_X)
    largest = [_LARGEST_GRID_X, largest_yz, largest_yz]
    if "grid_threads" in facts:
        largest[0] = facts["grid_threads"] // (metadata.num_warps * facts["warp_size"])
    for axis, blocks in enumerate(grid):
        if 0 < blocks <= largest[axis]:
            continue
        message = (
            f"its grid has {blocks:,} blocks along axis {axis}, "
            f"and the chip takes 1 to {largest[axis]:,}"
        )
        if blocks > 0:
            message += ". Put the largest count on axis 0, or give each program more work"
        raise LaunchError(message)
    if getattr(metadata, "launch_cooperative_grid", False) and "registers" in facts:
        _check_all_resident(facts, metadata, registers, math.prod(grid))


def _check_all_resident(
    facts: Mapping[str, int], metadata: Any, registers: int, blocks: int
) -> None:
    """Raise if a cooperative grid's blocks can't all be on an NVIDIA chip at once."""
    registers_of_warp = _round_up(registers, 8) * 32
    bounds = [
        THREADS_PER_PROCESSOR // (metadata.num_warps * 32),
        facts["registers"] // (metadata.num_warps * registers_of_warp),
    ]
    if metadata.shared and "shared_bytes" in facts:
        bounds.append(facts["shared_bytes"] // metadata.shared)
    most = min(bounds) * facts["processors"]
    if blocks > most:
        raise LaunchError(
            f"its cooperative grid has {blocks:,} blocks, "
            f"and {facts['processors']} multiprocessors hold at most {most:,} at once. "
            "Size it by the device's count of multiprocessors"
        )
