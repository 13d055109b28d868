"""CUDA_VISIBLE_DEVICES and its relatives, which the vendors' listing tools ignore."""

from __future__ import annotations

from collections.abc import Sequence

from .findings import Device


def visible(devices: Sequence[Device], value: str) -> tuple[Device, ...]:
    """Return the devices that a visibility variable leaves.

    The value lists indices or the starts of UUIDs, and ends at the first entry that names no one device.
    """
    chosen: dict[int, Device] = {}
    for entry in map(str.strip, value.split(",")):
        if entry.startswith("MIG-"):
            return tuple(devices)  # a slice of one of these; the listing doesn't say which
        by_uuid = [index for index, device in enumerate(devices) if entry and device.uuid.startswith(entry)]
        named = [int(entry)] if entry.isdecimal() and len(entry) < 6 else by_uuid
        if len(named) != 1 or named[0] >= len(devices):
            break
        chosen[named[0]] = devices[named[0]]
    return tuple(chosen.values())
