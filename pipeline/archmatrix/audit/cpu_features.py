"""The CPU features that a compiler uses unasked once a flag allows them, and the levels that they belong to.

Features that need an intrinsic, such as AES, are left out: a flag for one puts nothing into code that doesn't call it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_ADDED_BY_LEVEL = {
    "x86-64": "",
    "x86-64-v2": "SSE3 SSSE3 SSE4_1 SSE4_2 POPCNT",
    "x86-64-v3": "AVX AVX2 BMI1 BMI2 F16C FMA LZCNT MOVBE",
    "x86-64-v4": "AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL",
}
_X86 = r"SS?SE3|SSE4_[12]|SSE4A|POPCNT|AVX\w*|BMI[12]|F16C|FMA4?|LZCNT|MOVBE|XOP|TBM|GFNI|APX_F"
_ARM = (
    r"ARM_FEATURE_(?:SVE2?|ATOMICS|DOTPROD|MATMUL_INT8|QRDMX|COMPLEX|RCPC|SHA3|FP16_\w+|BF16_\w+)"
)
_KNOWN = re.compile(f"{_X86}|{_ARM}")


def named(word: str) -> str | None:
    """Return our name for a feature, given a compiler's or the decoder's. None where it is not one of these."""
    name = re.sub(
        r"^(AVX(?:512)?)(.*)", lambda found: found[1] + found[2].replace("_", ""), word.strip("_")
    )
    name = "BMI1" if name == "BMI" else name
    return name.removeprefix("ARM_FEATURE_") if _KNOWN.fullmatch(name) else None


def in_macros(text: str) -> frozenset[str]:
    """Return the features that the output of `-dM -E` says are on."""
    return frozenset(filter(None, map(named, re.findall(r"^#define (__\w+) ", text, re.M))))


def of_level(level: str) -> frozenset[str]:
    """Return the features that every CPU of a level has. Arm's baseline has none of them."""
    levels = list(_ADDED_BY_LEVEL)
    reached = levels[: levels.index(level) + 1] if level in levels else []
    return frozenset(name for each in reached for name in _ADDED_BY_LEVEL[each].split())


def level_needed(features: Iterable[str]) -> str:
    """Return the highest x86-64 level to which one of these features belongs."""
    levels = [
        level for level, added in _ADDED_BY_LEVEL.items() if set(features) & set(added.split())
    ]
    return levels[-1] if levels else "x86-64"


def is_known_level(level: str) -> bool:
    return level in _ADDED_BY_LEVEL or level == "aarch64"


def spell(features: Iterable[str]) -> str:
    names = sorted(features)
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if names[6:] else "")
