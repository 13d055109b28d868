"""Checks JSON from a file against a TypedDict, so that one definition serves both mypy and the reader."""

import types
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict


def fits(value: object, shape: Any) -> bool:
    """Return whether a value has the given type. A TypedDict allows further keys, which a later release may add."""
    kind, inner = get_origin(shape), get_args(shape)
    if is_typeddict(shape):
        return isinstance(value, dict) and misfit(value, shape) is None
    if kind is list:
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    if kind is dict:
        return isinstance(value, dict) and all(fits(item, inner[1]) for item in value.values())
    if kind in (types.UnionType, Union):
        return any(fits(value, choice) for choice in inner)
    if kind is Literal:
        return value in inner
    return shape is Any or isinstance(value, int | float if shape is float else shape)


def misfit(value: dict[str, Any], shape: Any) -> str | None:
    """Return the first key of a TypedDict that is missing from `value` or has the wrong type there."""
    for key, expected in shape.__annotations__.items():
        if not (fits(value[key], expected) if key in value else key in shape.__optional_keys__):
            return str(key)
    return None
