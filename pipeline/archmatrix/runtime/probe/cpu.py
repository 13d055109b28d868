"""The CPU's level."""

from __future__ import annotations

import ctypes
import os
import re

from ...model.spec import DetectStep
from ...system import files
from .findings import Device, Findings, Machine

# What each x86-64 level adds, as (glibc's leaf, register, CPUID bits). The leaves are CPUID 1, 7 and 0x80000001.
_EBX, _ECX = 1, 2
_LEVELS: dict[str, list[tuple[int, int, tuple[int, ...]]]] = {
    "x86-64-v2": [(0, _ECX, (0, 9, 13, 19, 20, 23)), (2, _ECX, (0,))],
    "x86-64-v3": [(0, _ECX, (12, 22, 27, 28, 29)), (1, _EBX, (3, 5, 8)), (2, _ECX, (5,))],
    "x86-64-v4": [(1, _EBX, (16, 17, 28, 30, 31))],
}
_KERNEL_NAMES = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


def _from_glibc() -> str | None:
    """Return the level that glibc says this process may execute.

    Under an emulator or valgrind, /proc/cpuinfo describes the wrong CPU.
    """
    leaf = getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)
    if leaf is None:
        return None
    leaf.restype = ctypes.POINTER(ctypes.c_uint32)
    reached = "x86-64"
    for name, needs in _LEVELS.items():
        # Four registers as CPUID gave them, then the same four less what the system has not enabled.
        if not all(
            leaf(index)[4 + register] >> bit & 1 for index, register, bits in needs for bit in bits
        ):
            break
        reached = name
    return reached


def _from_cpuinfo() -> str:
    """Return the level that the kernel's list of features gives, for a glibc older than 2.33."""
    listed = re.search(r"^flags\s*: *(.+)", files.peek("/proc/cpuinfo", 1 << 16), re.M)
    features = set(listed[1].split() if listed else ())
    reached = "x86-64"
    for name, needs in _KERNEL_NAMES.items():
        if not features.issuperset(needs.split()):
            break
        reached = name
    return reached


def level() -> str:
    """Return this CPU's target, such as x86-64-v3 or aarch64."""
    kind = os.uname().machine
    return (_from_glibc() or _from_cpuinfo()) if kind == "x86_64" else kind


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    model = re.search(r"^model name\s*: *(.+)", files.peek("/proc/cpuinfo", 4096), re.M)
    return Findings((Device(model[1] if model else os.uname().machine, level()),))
