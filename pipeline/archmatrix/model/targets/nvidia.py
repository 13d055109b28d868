"""NVIDIA's GPU targets, and which of their forms run on which chip."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .base import Rank, Scheme

_KNOWN = {
    30,
    32,
    35,
    37,
    50,
    52,
    53,
    60,
    61,
    62,
    70,
    72,
    75,
    80,
    86,
    87,
    88,
    89,
    90,
    100,
    101,
    103,
    110,
    120,
    121,
}
_SPELLING = re.compile(
    r"(sm_?|compute_?)?(?:(\d{1,2})\.(\d)|(\d{2,3}))([af]?)(\+ptx|-real|-virtual)?", re.A
)

# The names that TORCH_CUDA_ARCH_LIST accepts, as PyTorch expands them.
_GENERATIONS = {
    "kepler": "3.5+PTX",
    "kepler+tesla": "3.7",
    "maxwell+tegra": "5.3",
    "volta+tegra": "7.2",
    "ampere+tegra": "8.7",
    "blackwell+tegra": "11.0",
    "rubin": "10.7+PTX",
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
}
# These depend on the toolkit, and are given as for CUDA 13.0. Case tells PyTorch's two from CMake's.
_SETS = {
    **dict.fromkeys(("All", "Common"), "8.0 8.6 8.9 9.0 9.0a 10.0 10.0a 11.0a 12.0 12.0a"),
    "all": "75 80 86 87 88 89 90 100 103 110 120 121+PTX",
    "all-major": "75 80 90 100 110 120+PTX",
}
_TEGRA = {53, 62, 72, 87, 101, 110}
"""Each shares machine code with no other chip, though its number is within a family."""


class _Arch(NamedTuple):
    number: int
    suffix: str
    machine_code: bool
    ptx: bool


def _parse(text: str) -> _Arch:
    found = _SPELLING.fullmatch(text.strip().lower())
    if not found:
        raise ValueError(f"'{text}' is not an NVIDIA target")
    prefix, major, minor, number, suffix, form = found.groups("")
    ptx_only = prefix.startswith("compute") or form == "-virtual"
    return _Arch(int(number or major + minor), suffix, not ptx_only, ptx_only or form == "+ptx")


def _spelt_out(word: str) -> str:
    """Return the targets that a name such as `Ampere+PTX` or `all-major` stands for. Any other word stays as it is."""
    name = re.sub(r"(?i)\+ptx$", "", word)
    if not (
        targets := _SETS.get(name) or _SETS.get(name.lower()) or _GENERATIONS.get(name.lower())
    ):
        return word
    return targets if name == word else f"{targets.removesuffix('+PTX')}+PTX"


class Nvidia(Scheme):
    """`sm_90` is machine code, `compute_90` is PTX, and `sm_90+PTX` is both."""

    example = "sm_90, sm_90a, sm_100f or sm_120+PTX"
    portable_name = "PTX"

    def canonical(self, text: str) -> str:
        arch = _parse(text)
        # The generations before Blackwell are complete, so a gap among them is a typing error.
        if arch.number < 100 and arch.number not in _KNOWN:
            raise ValueError(f"'{text}' is no NVIDIA GPU: there is no sm_{arch.number}")
        if arch.number < {"": 0, "a": 90, "f": 100}[arch.suffix]:
            raise ValueError(
                f"'{text}' is no NVIDIA GPU: 'a' targets begin with sm_90, and 'f' targets with sm_100"
            )
        name = f"{arch.number}{arch.suffix}"
        return f"sm_{name}{'+PTX' if arch.ptx else ''}" if arch.machine_code else f"compute_{name}"

    def rank(self, code: str, device: str | None) -> Rank | None:
        if not device:
            return None
        arch, chip = _parse(code), _parse(device).number
        same_family = arch.number == chip or (
            arch.number // 10 == chip // 10 and not {arch.number, chip} & _TEGRA
        )
        if (
            arch.number > chip
            or (arch.suffix == "a" and arch.number != chip)
            or (arch.suffix and not same_family)
        ):
            return None
        native = arch.machine_code and same_family
        return (
            (int(native), arch.number, ("", "f", "a").index(arch.suffix))
            if native or arch.ptx
            else None
        )

    def order(self, target: str) -> Rank:
        return (0, _parse(target).number)

    def chip(self, target: str) -> str:
        return f"sm_{_parse(target).number}"

    def forms(self, target: str) -> list[str]:
        arch = _parse(target)
        kinds = ["sm"] * arch.machine_code + ["compute"] * arch.ptx
        return [f"{kind}_{arch.number}{arch.suffix}" for kind in kinds]

    def is_portable(self, form: str) -> bool:
        return not _parse(form).machine_code

    def is_older(self, form: str, target: str) -> bool:
        return _parse(form).number < _parse(target).number

    def serves(self, form: str, target: str) -> bool:
        found, wanted = _parse(form), _parse(target)
        narrower = ("", "f", "a").index(found.suffix) > ("", "f", "a").index(wanted.suffix)
        # sm_90 names one chip, so sm_90a code serves it; in later families there are siblings to lose.
        return self.rank(form, target) is not None and not (
            narrower and found.suffix == "a" and found.number != 90
        )

    def split(self, text: str) -> list[str]:
        return super().split(" ".join(map(_spelt_out, re.split(r"[\s;,]+", text))))

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        archs = [_parse(target) for target in targets]
        endings = {(True, True): "", (True, False): "-real", (False, True): "-virtual"}
        return super().placeholders(targets) | {
            "cmake_archs": ";".join(
                f"{a.number}{a.suffix}{endings[a.machine_code, a.ptx]}" for a in archs
            ),
            "torch_arch": ";".join(
                f"{a.number // 10}.{a.number % 10}{a.suffix}{'+PTX' * a.ptx}" for a in archs
            ),
        }

    def matches(self, pattern: str, target: str) -> bool:
        return super().matches(pattern, target) or super().matches(
            pattern, target.removesuffix("+PTX")
        )
