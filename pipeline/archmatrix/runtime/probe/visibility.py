"""CUDA_VISIBLE_DEVICES and its relatives, which the vendors' listing tools ignore."""

from collections.abc import Mapping, Sequence

from .findings import Device

_OBEYED_INSTEAD = {"HIP_VISIBLE_DEVICES": "CUDA_VISIBLE_DEVICES"}


def set_in(variables: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return those of a backend's variables that are set.

    One that is not set gives way to the variable that its runtime obeys instead.
    """
    found = []
    for variable in variables:
        obeyed = variable if variable in env else _OBEYED_INSTEAD.get(variable, variable)
        if obeyed in env and obeyed not in found:
            found.append(obeyed)
    return found


def hides_all(variable: str, value: str) -> str:
    """Return the problem to report when a variable leaves no device."""
    return f"{variable}='{value}' hides every device. Unset it to use them."


def visible(devices: Sequence[Device], value: str) -> tuple[Device, ...]:
    """Return the devices that a visibility variable leaves.

    The value lists indices or the starts of UUIDs, and ends at the first entry that names no one
    device.
    """
    chosen: dict[int, Device] = {}
    for text in value.split(","):
        entry = text.strip()
        if entry.startswith("MIG-"):
            return tuple(devices)  # a slice of one of these; the listing doesn't say which
        index = _index_named(entry, devices)
        if index is None:
            break
        chosen[index] = devices[index]
    return tuple(chosen.values())


def order_matters(
    listed: Sequence[Device], chosen: Sequence[Device], value: str, env: Mapping[str, str]
) -> bool:
    """Return whether the visible devices depend on the order in which they are counted.

    CUDA counts its devices fastest first, and NVML and nvidia-smi by bus. Only the driver knows
    its order.
    """
    mixed = len({device.target for device in listed}) > 1
    by_position = value.strip()[:1].isdigit() and 0 < len(chosen) < len(listed)
    return mixed and by_position and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def _index_named(entry: str, devices: Sequence[Device]) -> int | None:
    """Return the index of the one device that an entry names, or None."""
    if not entry:
        return None
    if entry.isdecimal() and len(entry) < 6:
        index = int(entry)
        return index if index < len(devices) else None
    matching = [index for index, device in enumerate(devices) if device.uuid.startswith(entry)]
    return matching[0] if len(matching) == 1 else None
