"""C functions as PyTorch operators."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from ..model.errors import Error, UsageError


def torch_op(
    name: str,
    schema: str,
    function: Any,
    arguments: Callable[..., Sequence[object]],
    output: Callable[..., Any] | None = None,
) -> Any:
    """Register `torch.ops.<namespace>.<op>`, where `name` is `namespace::op`, and return it.

    `function` is a ctypes function, or a callable that gives one for a torch.device. It takes the values that
    `arguments` returns, then the current stream, and returns 0 for success. Tensors go as pointers; without
    `argtypes`, ints go as int64_t and floats as float.

    `output`, for an operator that has one, allocates it from the inputs and serves as the fake implementation.
    `arguments` is given the inputs and then that output, and is the place to check them.
    """
    import torch

    parameters = torch._C.parse_schema(name + schema).arguments
    mutated = [
        parameter.name
        for parameter in parameters
        if parameter.alias_info and parameter.alias_info.is_write
    ]

    def complete(given: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        # The dispatcher leaves out trailing arguments that equal their defaults.
        return [
            *given,
            *(
                named.get(parameter.name, parameter.default_value)
                for parameter in parameters[len(given) :]
            ),
        ]

    def fake(*given: Any, **named: Any) -> Any:
        return output(*complete(given, named)) if output else None

    def implementation(*given: Any, **named: Any) -> Any:
        result = fake(*given, **named)
        values = arguments(*complete(given, named), *([result] if output else []))
        devices = {value.device for value in values if isinstance(value, torch.Tensor)} or {
            torch.device("cpu")
        }
        if len(devices) > 1:
            raise UsageError(
                f"{name} was given tensors on {' and '.join(sorted(map(str, devices)))}",
                "Move them to one.",
            )
        device = devices.pop()
        call = function if hasattr(function, "argtypes") else function(device)
        types = call.argtypes or [None] * (len(values) + 1)
        if len(types) != len(values) + 1:
            message = f"{name} passes {len(values)} values and a stream to a function that takes {len(types)}"
            raise UsageError(message, "List the stream last in its argtypes, as c_void_p.")
        with (
            nullcontext()
            if device.type == "cpu"
            else torch.get_device_module(device).device(device)
        ):
            status = call(
                *(_to_c(torch, *pair) for pair in zip(values, types, strict=False)),
                _stream(torch, device),
            )
        if status:
            raise Error(f"{name} failed on {device} with status {status}")
        return result

    operator = torch.library.custom_op(name, implementation, mutates_args=mutated, schema=schema)
    operator.register_fake(fake)
    return operator


def _to_c(torch: Any, value: Any, declared: Any) -> object:
    if isinstance(value, torch.Tensor):
        return ctypes.cast(value.data_ptr(), declared or ctypes.c_void_p)
    if declared or not isinstance(value, int | float):
        return value
    return ctypes.c_int64(value) if isinstance(value, int) else ctypes.c_float(value)


def _stream(torch: Any, device: Any) -> ctypes.c_void_p:
    if device.type == "cpu":
        return ctypes.c_void_p()
    stream = torch.get_device_module(device).current_stream(device)
    handles = (
        getattr(stream, name)
        for name in ("cuda_stream", "sycl_queue", "npu_stream")
        if hasattr(stream, name)
    )
    return ctypes.c_void_p(next(handles))
