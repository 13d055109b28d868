"""Ascend NPUs, from npu-smi."""

import re
from typing import NamedTuple

from ...model.load_rules import DetectStep
from ...system import threads
from .findings import Device, Findings, Machine, captured

# Two rows make a chip; the second has a bus id, which the rows of the process table lack.
_CHIP = r"^\| *(\d+) +(\w+) *\|.*\n\| *\d+[ \d]*\| *(?:[0-9A-Fa-f]{4}:[0-9A-Fa-f:.]+|NA) "
_NEEDS_BOARD = "Ascend910"


class Chip(NamedTuple):
    card: str
    name: str


def parse_chips(text: str) -> list[Chip]:
    return [Chip(card=card, name=name) for card, name in re.findall(_CHIP, text, re.M)]


def parse_board(text: str) -> str | None:
    npu = captured(r"NPU Name *: *(\w+)", text)
    chip = captured(r"Chip Name *: *(\w+)", text)
    return f"{chip}_{npu}" if npu and chip else None


def read(step: DetectStep, machine: Machine, text: str) -> Findings:
    def ask_board(card: str) -> str | None:
        result = machine.run([step.run[0], "info", "-t", "board", "-i", card, "-c", "0"])
        return parse_board(result.stdout)

    chips = parse_chips(text)
    cards = sorted({chip.card for chip in chips if chip.name == _NEEDS_BOARD})
    boards = dict(zip(cards, threads.each(ask_board, cards), strict=True))
    devices = []
    for chip in chips:
        name = "Ascend" + chip.name.removeprefix("Ascend")
        devices.append(Device(name=name, target=boards.get(chip.card, name)))
    driver = captured(r"Version: *(\d[\w.]*)", text)
    return Findings(devices=tuple(devices), driver=driver)
