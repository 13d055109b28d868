"""Makes an operator of `torch.library`, such as a `custom_op`, run its code for CUDA."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.library import Library

from archmatrix.drivers.triton.child import tensors
from archmatrix.drivers.triton.child.places import PLACES

_OF_TORCH = ("aten", "prims")
_FOR_ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeImplicitAutograd", "")


@dataclass(frozen=True, kw_only=True)
class _Kernel:
    library: Any
    function: Callable[..., Any]
    takes_keyset: bool


@dataclass
class _Operator:
    """An operator's Python kernels, by dispatch key. Torch would always take that for the CPU."""

    kernels: dict[str, _Kernel] = field(default_factory=dict)

    def forget_destroyed(self) -> None:
        """Drop the kernels of a library that is gone, as when an operator is defined again."""
        self.kernels = {key: each for key, each in self.kernels.items() if each.library.m}

    def __call__(self, keyset: object, /, *arguments: Any, **keywords: Any) -> Any:
        inputs = tensors.within(*arguments, *keywords.values())
        if any(PLACES.is_on_gpu(each) for each in inputs):
            keys = ("CUDA", *_FOR_ANY_DEVICE, "CPU")
        else:
            keys = ("CPU", *_FOR_ANY_DEVICE, "CUDA")
        kernel = next(self.kernels[key] for key in keys if key in self.kernels)
        if kernel.takes_keyset:
            arguments = (keyset, *arguments)
        return kernel.function(*arguments, **keywords)


def install() -> None:
    """Patch the method through which all of `torch.library` registers kernels."""
    register = Library.impl
    operators: dict[str, _Operator] = {}

    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if library.ns in _OF_TORCH or key == "Meta" or fn is torch.library.fallthrough_kernel:
            register(library, op_name, fn, key, **options)
            return
        function = tensors.pretending(fn)
        name = op_name if isinstance(op_name, str) else op_name.name()
        operator = operators.setdefault(f"{library.ns}::{name.split('::')[-1]}", _Operator())
        operator.forget_destroyed()
        if key in ("CPU", "CUDA") and not operator.kernels.keys() & {"CPU", "CUDA"}:
            register(library, op_name, operator, "CPU", with_keyset=True)
        if key != "CPU":
            register(library, op_name, function, key, **options)
        takes_keyset = options.get("with_keyset", False)
        operator.kernels[key] = _Kernel(
            library=library, function=function, takes_keyset=takes_keyset
        )

    Library.impl = impl
