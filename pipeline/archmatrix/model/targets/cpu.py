"""CPU targets: the levels of x86-64 and of Arm."""

import functools
import re
from collections.abc import Sequence

from .base import Rank, Scheme


@functools.lru_cache
def _parse(text: str) -> tuple[str, int]:
    """Return a target's CPU family, as `uname -m` names it, and its level."""
    word = text.strip().lower().replace("_", "-")
    x86 = re.fullmatch(r"(?:x86-64|amd64)(?:-?v([1-9]))?", word)
    if x86:
        return "x86_64", int(x86[1] or 1)
    if word in ("aarch64", "arm64", "armv8-a"):
        return "aarch64", 1
    raise ValueError(f"'{text}' is not a CPU target")


class Cpu(Scheme):
    example = "x86-64-v3 or aarch64"
    is_host = True

    def canonical(self, text: str) -> str:
        machine, level = _parse(text)
        name = machine.replace("_", "-")
        return f"{name}-v{level}" if level > 1 else name

    def rank(self, code: str, device: str | None) -> Rank | None:
        if not device:
            return None
        machine, level = _parse(code)
        device_machine, device_level = _parse(device)
        if machine != device_machine or level > device_level:
            return None
        return (level,)

    def order(self, target: str) -> Rank:
        machine, level = _parse(target)
        return (int(machine == "aarch64"), level)

    def machine(self, target: str) -> str:
        machine, _ = _parse(target)
        return machine

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        march = "armv8-a" if targets[0] == "aarch64" else targets[0]
        return super().placeholders(targets) | {"march": march}
