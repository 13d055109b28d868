"""AMD's GPU targets: chips, their optional features, and generic targets for whole families."""

import re
from collections.abc import Sequence

from .base import Rank, Scheme

_SPELLING = r"(gfx(?:[1-9]\d?\d[0-9a-f]|[1-9]\d?(?:-\d)?-generic))((?::(?:xnack|sramecc)[+-])*)"
_GENERIC = {
    "gfx9-generic": "900 902 904 906 909 90c",
    "gfx9-4-generic": "942 950",
    "gfx10-1-generic": "1010 1011 1012 1013",
    "gfx10-3-generic": "1030 1031 1032 1033 1034 1035 1036",
    "gfx11-generic": "1100 1101 1102 1103 1150 1151 1152 1153",
    "gfx12-generic": "1200 1201",
    "gfx12-5-generic": "1250 1251",
}
_GFX9 = {*_GENERIC["gfx9-generic"].split(), "908", "90a", "940", "941", "942"}


def _parse(text: str) -> tuple[str, dict[str, str]]:
    """Return a target's chip, and `+` or `-` for each feature that it names."""
    found = re.fullmatch(_SPELLING, text.strip().lower(), re.A)
    if not found:
        raise ValueError(f"'{text}' is not an AMD GPU target")
    chip, features = found.groups()
    modes = {}
    for feature, mode in re.findall(r":(\w+)([+-])", features):
        if feature in modes:
            raise ValueError(f"'{text}' names a feature twice")
        modes[feature] = mode
    return chip, modes


def _never_existed(chip: str) -> bool:
    number = chip.removeprefix("gfx")
    if len(number) != 3:
        return False
    return number < "600" or ("900" <= number < "950" and number not in _GFX9)


def _covers(generic: str, chip: str) -> bool:
    return chip.removeprefix("gfx") in _GENERIC.get(generic, "").split()


def from_numbers(major: int, minor: int, step: int) -> str:
    """Return a chip's name. The major version is decimal; the others are one hex digit each."""
    return f"gfx{major}{minor:x}{step:x}"


class AmdGpu(Scheme):
    example = "gfx942, gfx90a:xnack+ or gfx11-generic"

    def canonical(self, text: str) -> str:
        chip, modes = _parse(text)
        if _never_existed(chip):
            raise ValueError(f"'{text}' is no AMD GPU: there is no {chip}")
        if modes and re.match(r"gfx(103\d|11\d\d|120\d)", chip):
            raise ValueError(f"'{text}' is no AMD GPU: {chip} has no {' or '.join(modes)} mode")
        return chip + "".join(f":{feature}{mode}" for feature, mode in sorted(modes.items()))

    def rank(self, code: str, device: str | None) -> Rank | None:
        if not device:
            return None
        chip, modes = _parse(code)
        device_chip, device_modes = _parse(device)
        if chip != device_chip and not _covers(chip, device_chip):
            return None
        if any(device_modes.get(feature, mode) != mode for feature, mode in modes.items()):
            return None
        # Most sources don't give the device's modes. Code that needs one is then a guess, and
        # ranks below all else.
        guesses = [mode for feature, mode in modes.items() if feature not in device_modes]
        return (-len(guesses), -guesses.count("+"), int(chip == device_chip), len(modes))

    def best_for(self, codes: Sequence[str], target: str) -> list[str]:
        certain = [code for code in codes if self.serves(code, target)]
        if certain:
            return super().best_for(certain, target)
        # The target leaves a mode open, and each of these is for one setting of it.
        return [code for code in codes if self.rank(code, target)]

    def chip(self, target: str) -> str:
        chip, _ = _parse(target)
        return chip

    def serves(self, form: str, target: str) -> bool:
        rank = self.rank(form, target)
        if rank is None:
            return False
        guesses, *_ = rank
        return guesses == 0

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        return super().placeholders(targets) | {"torch_arch": ";".join(targets)}
