"""Finds torch's own operators, and puts kernels of ours under them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("aten", "IMPL")  # its kernels last only as long as it does


def names_with(dispatch_key: str) -> list[str]:
    """Return the operators that have a kernel under a key, as in `aten::mm.out`."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(dispatch_key)
    return [name for name in names if name.startswith("aten::")]


def register(name: str, dispatch_key: str, kernel: Callable[..., Any]) -> None:
    """Give an operator a kernel, which is called with the operator and then its arguments."""
    _LIBRARY.impl(name, functools.partial(_call, name, kernel), dispatch_key)


def _call(name: str, kernel: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    return kernel(operator, *arguments, **keywords)
