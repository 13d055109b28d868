"""NVIDIA's GPU targets, and which of their forms run on which chip."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from .base import Rank, Scheme

_MINORS = {3: "0257", 5: "023", 6: "012", 7: "025", 8: "06789", 9: "0"}
"""The chips before Blackwell: for each major version, the digit of each minor one."""
_SPELLING = r"(sm_?|compute_?)?(?:(\d{1,2})\.(\d)|(\d{2,3}))([af]?)(\+ptx|-real|-virtual)?"
_SUFFIXES = ("", "f", "a")
"""From the code that runs on the most chips to that which runs on one."""
_FIRST_WITH_SUFFIX = {"": 0, "f": 100, "a": 90}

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
# These depend on the toolkit, and are given as for CUDA 13.0.
# Case tells PyTorch's two from CMake's.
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

    @property
    def name(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def narrowness(self) -> int:
        return _SUFFIXES.index(self.suffix)

    def for_cmake(self) -> str:
        if not self.ptx:
            return f"{self.name}-real"
        if not self.machine_code:
            return f"{self.name}-virtual"
        return self.name

    def for_torch(self) -> str:
        major, minor = divmod(self.number, 10)
        name = f"{major}.{minor}{self.suffix}"
        return f"{name}+PTX" if self.ptx else name


@functools.lru_cache
def _parse(text: str) -> _Arch:
    found = re.fullmatch(_SPELLING, text.strip().lower(), re.A)
    if not found:
        raise ValueError(f"'{text}' is not an NVIDIA target")
    prefix, major, minor, number, suffix, form = found.groups("")
    ptx_only = prefix.startswith("compute") or form == "-virtual"
    return _Arch(
        number=int(number or major + minor),
        suffix=suffix,
        machine_code=not ptx_only,
        ptx=ptx_only or form == "+ptx",
    )


def _never_existed(chip: int) -> bool:
    # The generations before Blackwell are complete, so a gap among them is a typing error.
    major, minor = divmod(chip, 10)
    return major < 10 and str(minor) not in _MINORS.get(major, "")


def _share_machine_code(one: int, other: int) -> bool:
    if one == other:
        return True
    if one in _TEGRA or other in _TEGRA:
        return False
    return one // 10 == other // 10


def _reaches_later_chips(target: str) -> bool:
    arch = _parse(target)
    return arch.ptx and not arch.suffix


def _spelt_out(word: str) -> str:
    """Return the targets that a name such as `Ampere+PTX` or `all-major` stands for.

    Any other word stays as it is.
    """
    name = re.sub(r"(?i)\+ptx$", "", word)
    targets = _SETS.get(name) or _SETS.get(name.lower()) or _GENERATIONS.get(name.lower())
    if not targets:
        return word
    if name == word:
        return targets
    return targets.removesuffix("+PTX") + "+PTX"


class Nvidia(Scheme):
    """`sm_90` is machine code, `compute_90` is PTX, and `sm_90+PTX` is both."""

    example = "sm_90, sm_90a, sm_100f or sm_120+PTX"
    portable_name = "PTX"

    def canonical(self, text: str) -> str:
        arch = _parse(text)
        if _never_existed(arch.number):
            raise ValueError(f"'{text}' is no NVIDIA GPU: there is no sm_{arch.number}")
        if arch.number < _FIRST_WITH_SUFFIX[arch.suffix]:
            raise ValueError(
                f"'{text}' is no NVIDIA GPU: "
                "'a' targets begin with sm_90, and 'f' targets with sm_100"
            )
        if not arch.machine_code:
            return f"compute_{arch.name}"
        return f"sm_{arch.name}+PTX" if arch.ptx else f"sm_{arch.name}"

    def rank(self, code: str, device: str | None) -> Rank | None:
        if not device:
            return None
        arch = _parse(code)
        chip = _parse(device).number
        same_family = _share_machine_code(arch.number, chip)
        if arch.number > chip:
            return None
        if arch.suffix == "a" and arch.number != chip:
            return None
        if arch.suffix == "f" and not same_family:
            return None
        native = arch.machine_code and same_family
        if not native and not arch.ptx:
            return None
        return (int(native), arch.number, arch.narrowness)

    def best_for(self, codes: Sequence[str], target: str) -> list[str]:
        chosen = super().best_for(codes, target)
        if _reaches_later_chips(target):
            lasting = [code for code in codes if _reaches_later_chips(code)]
            if not any(code in lasting for code in chosen):
                chosen += super().best_for(lasting, target)
        return chosen

    def order(self, target: str) -> Rank:
        return (0, _parse(target).number)

    def chip(self, target: str) -> str:
        return f"sm_{_parse(target).number}"

    def forms(self, target: str) -> list[str]:
        arch = _parse(target)
        forms = []
        if arch.machine_code:
            forms.append(f"sm_{arch.name}")
        if arch.ptx:
            forms.append(f"compute_{arch.name}")
        return forms

    def is_portable(self, form: str) -> bool:
        return not _parse(form).machine_code

    def is_older(self, form: str, target: str) -> bool:
        return _parse(form).number < _parse(target).number

    def serves(self, form: str, target: str) -> bool:
        found = _parse(form)
        narrower = found.narrowness > _parse(target).narrowness
        # sm_90 names one chip, so sm_90a code serves it. Later families have siblings to lose.
        if narrower and found.suffix == "a" and found.number != 90:
            return False
        return self.rank(form, target) is not None

    def split(self, text: str) -> list[str]:
        words = re.split(r"[\s;,]+", text)
        return super().split(" ".join(_spelt_out(word) for word in words))

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        archs = [_parse(target) for target in targets]
        return super().placeholders(targets) | {
            "cmake_archs": ";".join(arch.for_cmake() for arch in archs),
            "torch_arch": ";".join(arch.for_torch() for arch in archs),
        }

    def matches(self, pattern: str, target: str) -> bool:
        without_ptx = target.removesuffix("+PTX")
        return super().matches(pattern, target) or super().matches(pattern, without_ptx)
