"""CPU targets: the levels of x86-64 and of Arm."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .base import Rank, Scheme


def _parse(text: str) -> tuple[str, int]:
    word = text.strip().lower().replace("_", "-")
    if found := re.fullmatch(r"(?:x86-64|amd64)(?:-?v([1-9]))?", word):
        return "x86_64", int(found[1] or 1)
    if word in ("aarch64", "arm64", "armv8-a"):
        return "aarch64", 1
    raise ValueError(f"'{text}' is not a CPU target")


class Cpu(Scheme):
    example = "x86-64-v3 or aarch64"
    is_host = True

    def canonical(self, text: str) -> str:
        machine, level = _parse(text)
        return machine.replace("_", "-") + (f"-v{level}" if level > 1 else "")

    def rank(self, code: str, device: str | None) -> Rank | None:
        if not device:
            return None
        (machine, level), (device_machine, device_level) = _parse(code), _parse(device)
        return (level,) if machine == device_machine and level <= device_level else None

    def order(self, target: str) -> Rank:
        machine, level = _parse(target)
        return (int(machine == "aarch64"), level)

    def machine(self, target: str) -> str:
        return _parse(target)[0]

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        return super().placeholders(targets) | {
            "march": "armv8-a" if targets[0] == "aarch64" else targets[0]
        }
