"""Checks JSON from a file against a type, so that one definition serves mypy and the reader."""

import functools
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict

_PLAIN = frozenset({str, int, bool, types.NoneType})


def fits(value: object, shape: Any) -> bool:
    """Return whether a value has the given type.

    A list stands for a `tuple[X, ...]`, and a map for a NamedTuple whose fields all have defaults.
    A map may have further keys, which a later release may add.
    """
    classes = _plain_classes(shape)
    if classes:  # by far the most common
        return isinstance(value, classes)
    if is_typeddict(shape):
        return isinstance(value, dict) and misfit(value, shape) is None
    if hasattr(shape, "_fields"):
        return isinstance(value, dict) and _fits_record(value, shape)
    kind = get_origin(shape)
    inner = get_args(shape)
    if kind in (list, tuple):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    if kind in (dict, Mapping):
        return isinstance(value, dict) and all(fits(item, inner[1]) for item in value.values())
    if kind in (types.UnionType, Union):
        return any(fits(value, choice) for choice in inner)
    if kind is Literal:
        return value in inner
    if shape is float:
        return isinstance(value, int | float)
    return shape is Any or isinstance(value, shape)


@functools.cache
def _plain_classes(shape: Any) -> tuple[type, ...]:
    """Return the classes of a type such as `str` or `int | None`, and none for any other."""
    choices = get_args(shape) if isinstance(shape, types.UnionType) else (shape,)
    return choices if _PLAIN.issuperset(choices) else ()


def _fits_record(value: dict[str, Any], record: Any) -> bool:
    fields = record.__annotations__
    return all(fits(item, fields[key]) for key, item in value.items() if key in fields)


def misfit(value: dict[str, Any], shape: Any) -> str | None:
    """Return the first key of a TypedDict that `value` lacks, or has with the wrong type."""
    fields: dict[str, Any] = shape.__annotations__
    for key, expected in fields.items():
        if key in value:
            if not fits(value[key], expected):
                return key
        elif key not in shape.__optional_keys__:
            return key
    return None
