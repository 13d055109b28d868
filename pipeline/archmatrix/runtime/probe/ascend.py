"""Ascend NPUs, from npu-smi."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...model.spec import DetectStep
from ...system import threads
from .findings import Device, Findings, Machine

# Two rows make a chip; the second has a bus id, which the rows of the process table lack.
_CHIP = re.compile(
    r"^\| *(\d+) +(\w+) *\|.*\n\| *(\d+)[ \d]*\| *(?:[0-9A-Fa-f]{4}:[0-9A-Fa-f:.]+|NA) ", re.M
)
_NEEDS_BOARD = "Ascend910"


class Chip(NamedTuple):
    card: str
    name: str
    number: str


def parse_info(text: str) -> tuple[list[Chip], str | None]:
    driver = re.search(r"Version: *(\d[\w.]*)", text)
    return [Chip(*row) for row in _CHIP.findall(text)], driver[1] if driver else None


def parse_board(text: str) -> str | None:
    npu, chip = (re.search(rf"{field} Name *: *(\w+)", text) for field in ("NPU", "Chip"))
    return f"{chip[1]}_{npu[1]}" if npu and chip else None


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    def board(card: str) -> str | None:
        return parse_board(
            machine.run([step.run[0], "info", "-t", "board", "-i", card, "-c", "0"]).stdout
        )

    chips, driver = parse_info(text)
    cards = sorted({chip.card for chip in chips if chip.name == _NEEDS_BOARD})
    boards = dict(zip(cards, threads.each(board, cards), strict=True))
    names = ["Ascend" + chip.name.removeprefix("Ascend") for chip in chips]
    devices = (
        Device(name, boards.get(chip.card, name)) for chip, name in zip(chips, names, strict=True)
    )
    return Findings(tuple(devices), driver=driver)
