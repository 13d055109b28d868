"""The CPU features that we know, and their levels.

A compiler uses most of them unasked once a flag allows them. Others, such as AES, need an intrinsic
or assembly: a flag for one puts nothing into code that doesn't call it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_ADDED_BY_LEVEL = {
    "x86-64": (),
    "x86-64-v2": ("SSE3", "SSSE3", "SSE4_1", "SSE4_2", "POPCNT"),
    "x86-64-v3": ("AVX", "AVX2", "BMI1", "BMI2", "F16C", "FMA", "LZCNT", "MOVBE"),
    "x86-64-v4": ("AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"),
}
_X86 = r"SS?SE3|SSE4_[12]|SSE4A|POPCNT|AVX\w*|BMI[12]|F16C|FMA4?|LZCNT|MOVBE|XOP|TBM|GFNI|APX_F"
_ARM = r"SVE2?|ATOMICS|DOTPROD|MATMUL_INT8|QRDMX|COMPLEX|RCPC|SHA3|FP16_\w+|BF16_\w+"
_UNASKED = re.compile(f"{_X86}|{_ARM}")
_X86_BY_HAND = r"V?AES|V?PCLMULQDQ|SHA|ADX|AMX_\w+"
_MOST_SHOWN = 6


def named(word: str) -> str | None:
    """Return our name for an x86 feature, given a compiler's or the decoder's. None for others."""
    name = word.strip("_")
    if name.startswith("AVX"):
        name = name.replace("_", "")  # the decoder's AVX512_VNNI is a compiler's AVX512VNNI
    if name == "BMI":
        name = "BMI1"
    if not re.fullmatch(f"{_X86}|{_X86_BY_HAND}", name):
        return None
    return name


def is_used_unasked(feature: str) -> bool:
    """Return whether a flag for a feature is enough to put it into code."""
    return bool(_UNASKED.fullmatch(feature))


def comes_with_x86_flag(feature: str) -> bool:
    """Return whether a feature is one of x86's that a compiler uses unasked."""
    return bool(re.fullmatch(_X86, feature))


def in_macros(text: str) -> frozenset[str]:
    """Return the features that a compiler may use unasked, by its output for `-dM -E`."""
    features = set()
    for macro in re.findall(r"^#define __(\w+) ", text, re.MULTILINE):
        of_arm = re.fullmatch(f"ARM_FEATURE_({_ARM})", macro)
        feature = of_arm[1] if of_arm else named(macro)
        if feature and is_used_unasked(feature):
            features.add(feature)
    return frozenset(features)


def of_level(level: str) -> frozenset[str]:
    """Return the features that every CPU of a level has. Arm's baseline has none of them."""
    features: set[str] = set()
    for name, added in _ADDED_BY_LEVEL.items():
        features.update(added)
        if name == level:
            return frozenset(features)
    return frozenset()


def level_needed(features: Iterable[str]) -> str:
    """Return the highest x86-64 level to which one of these features belongs."""
    used = set(features)
    for level, added in reversed(_ADDED_BY_LEVEL.items()):
        if used.intersection(added):
            return level
    return "x86-64"


def is_known_level(level: str) -> bool:
    return level in _ADDED_BY_LEVEL or level == "aarch64"


def spell(features: Iterable[str]) -> str:
    """Return the first few features for a message, and how many others there are."""
    names = sorted(features)
    shown = ", ".join(names[:_MOST_SHOWN])
    others = len(names) - _MOST_SHOWN
    if others > 0:
        return f"{shown} and {others} more"
    return shown
