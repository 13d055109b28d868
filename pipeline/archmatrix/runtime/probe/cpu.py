"""The CPU's level."""

import ctypes
import functools
import os
import re
from typing import Any

from ...model.load_rules import DetectStep
from ...system import files
from .findings import Device, Findings, Machine, captured

# glibc's numbers for CPUID's leaves 1, 7 and 0x80000001, and for their registers.
_LEAF_1 = 0
_LEAF_7 = 1
_LEAF_EXTENDED = 2
_EBX = 1
_ECX = 2

_CPUID_BITS: dict[str, dict[tuple[int, int], tuple[int, ...]]] = {
    "x86-64-v2": {(_LEAF_1, _ECX): (0, 9, 13, 19, 20, 23), (_LEAF_EXTENDED, _ECX): (0,)},
    "x86-64-v3": {
        (_LEAF_1, _ECX): (12, 22, 27, 28, 29),
        (_LEAF_7, _EBX): (3, 5, 8),
        (_LEAF_EXTENDED, _ECX): (5,),
    },
    "x86-64-v4": {(_LEAF_7, _EBX): (16, 17, 28, 30, 31)},
}
"""The bits that each level adds, by leaf and register."""

_KERNEL_NAMES = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
"""The features that each level adds, as /proc/cpuinfo names them."""


def _from_glibc() -> str | None:
    """Return the level that glibc says this process may execute.

    Under an emulator or valgrind, /proc/cpuinfo describes the wrong CPU.
    """
    get_leaf = getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)
    if get_leaf is None:
        return None
    get_leaf.restype = ctypes.POINTER(ctypes.c_uint32)
    reached = "x86-64"
    for name, needs in _CPUID_BITS.items():
        for (leaf, register), bits in needs.items():
            if not _are_enabled(get_leaf(leaf), register, bits):
                return reached
        reached = name
    return reached


def _are_enabled(registers: Any, register: int, bits: tuple[int, ...]) -> bool:
    # Four registers as CPUID gave them, then the same four less what the system has not enabled.
    enabled = registers[4 + register]
    return all(enabled >> bit & 1 for bit in bits)


def _from_cpuinfo() -> str:
    """Return the level that the kernel's list of features gives, for a glibc older than 2.33."""
    cpuinfo = files.peek("/proc/cpuinfo", 1 << 16)
    flags = captured(r"^flags\s*: *(.+)", cpuinfo, re.M) or ""
    features = set(flags.split())
    reached = "x86-64"
    for name, needs in _KERNEL_NAMES.items():
        if not features.issuperset(needs.split()):
            break
        reached = name
    return reached


@functools.cache
def level() -> str:
    """Return this CPU's target, such as x86-64-v3 or aarch64."""
    family = os.uname().machine
    if family != "x86_64":
        return family
    return _from_glibc() or _from_cpuinfo()


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    cpuinfo = files.peek("/proc/cpuinfo", 4096)
    name = captured(r"^model name\s*: *(.+)", cpuinfo, re.M) or os.uname().machine
    return Findings(devices=(Device(name=name, target=level()),))
