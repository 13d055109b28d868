"""CUDA_VISIBLE_DEVICES and its relatives, which the vendors' listing tools ignore."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .findings import Device

_OBEYED_INSTEAD = {"HIP_VISIBLE_DEVICES": "CUDA_VISIBLE_DEVICES"}


def set_in(variables: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return those of a backend's variables that are set, or for one that is not, the one that is obeyed instead."""
    names = (name if name in env else _OBEYED_INSTEAD.get(name, name) for name in variables)
    return [name for name in dict.fromkeys(names) if name in env]


def hides_all(variable: str, value: str) -> str:
    """Return the problem to report when a variable leaves no device."""
    return f"{variable}='{value}' hides every device. Unset it to use them."


def visible(devices: Sequence[Device], value: str) -> tuple[Device, ...]:
    """Return the devices that a visibility variable leaves.

    The value lists indices or the starts of UUIDs, and ends at the first entry that names no one device.
    """
    chosen: dict[int, Device] = {}
    for entry in map(str.strip, value.split(",")):
        if entry.startswith("MIG-"):
            return tuple(devices)  # a slice of one of these; the listing doesn't say which
        by_uuid = [
            index for index, device in enumerate(devices) if entry and device.uuid.startswith(entry)
        ]
        named = [int(entry)] if entry.isdecimal() and len(entry) < 6 else by_uuid
        if len(named) != 1 or named[0] >= len(devices):
            break
        chosen[named[0]] = devices[named[0]]
    return tuple(chosen.values())
