"""Checked YAML as read-only values, and the rule by which layers of it merge."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

Data = Mapping[str, Any]
EMPTY: Mapping[str, Any] = MappingProxyType({})

_APPENDED = {"flags", "host_flags", "link_flags", "remove_flags", "dispatch", "allow_undefined"}


def frozen(value: Any) -> Any:
    """Return JSON-like data with read-only maps for its dicts, and tuples for its lists."""
    # Most values are texts, and passing over them here saves a call for each.
    if type(value) is dict:
        items = {name: item if type(item) is str else frozen(item) for name, item in value.items()}
        return MappingProxyType(items)
    if type(value) is list:
        return tuple([item if type(item) is str else frozen(item) for item in value])
    return value


def merge(*layers: Data) -> Data:
    """Merge layers of settings.

    Maps merge, flag lists append, and anything else is replaced by the later layer.
    """
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, MappingProxyType | dict):
                value = merge(result.get(name, EMPTY), value)
            elif name in _APPENDED and not isinstance(value, str):
                value = (*result.get(name, ()), *value)
            result[name] = value
    return MappingProxyType(result)


def pick(data: Data, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: data[name] for name in names if name in data}


def without(data: Data, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if name not in names}
