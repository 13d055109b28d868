"""C functions as PyTorch operators."""

import ctypes
from collections.abc import Callable, Sequence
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

    `function` is a ctypes function, or a callable that gives one for a torch.device. It takes the
    values that `arguments` returns, then the current stream, and returns 0 for success. Tensors go
    as pointers; without `argtypes`, ints go as int64_t and floats as float.

    `output`, for an operator that has one, allocates it from the inputs and serves as the fake
    implementation. `arguments` is given the inputs and then that output, and is the place to check
    them.
    """
    import torch

    parameters = torch._C.parse_schema(name + schema).arguments
    mutated = [each.name for each in parameters if each.alias_info and each.alias_info.is_write]

    def all_inputs(given: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        # The dispatcher leaves out trailing arguments that equal their defaults.
        inputs = list(given)
        for parameter in parameters[len(given) :]:
            inputs.append(named.get(parameter.name, parameter.default_value))
        return inputs

    def fake(*given: Any, **named: Any) -> Any:
        return output(*all_inputs(given, named)) if output else None

    def implementation(*given: Any, **named: Any) -> Any:
        inputs = all_inputs(given, named)
        result = None
        if output:
            result = output(*inputs)
            inputs.append(result)
        _call(torch, name, function, arguments(*inputs))
        return result

    operator = torch.library.custom_op(name, implementation, mutates_args=mutated, schema=schema)
    operator.register_fake(fake)
    return operator


def _call(torch: Any, name: str, function: Any, values: Sequence[object]) -> None:
    """Call an operator's C function with these values, on their device and its current stream."""
    device = _device_of(torch, name, values)
    if not hasattr(function, "argtypes"):
        function = function(device)
    types = function.argtypes or [None] * (len(values) + 1)
    if len(types) != len(values) + 1:
        raise UsageError(
            f"{name} passes {len(values)} values and a stream to a function that takes "
            f"{len(types)}",
            "List the stream last in its argtypes, as c_void_p.",
        )
    pairs = zip(values, types, strict=False)
    c_values = [_to_c(torch, value, declared) for value, declared in pairs]
    if device.type == "cpu":
        status = function(*c_values, ctypes.c_void_p())
    else:
        device_module = torch.get_device_module(device)
        with device_module.device(device):
            stream = device_module.current_stream(device)
            status = function(*c_values, _handle_of(stream))
    if status:
        raise Error(f"{name} failed on {device} with status {status}")


def _device_of(torch: Any, name: str, values: Sequence[Any]) -> Any:
    """Return the one device that the tensors among the values are on, or else the CPU."""
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    if not devices:
        return torch.device("cpu")
    if len(devices) > 1:
        places = " and ".join(sorted(str(device) for device in devices))
        raise UsageError(f"{name} was given tensors on {places}", "Move them to one.")
    return devices.pop()


def _to_c(torch: Any, value: Any, declared: Any) -> object:
    if isinstance(value, torch.Tensor):
        return ctypes.cast(value.data_ptr(), declared or ctypes.c_void_p)
    if declared:
        return value
    if isinstance(value, int):
        return ctypes.c_int64(value)
    if isinstance(value, float):
        return ctypes.c_float(value)
    return value


def _handle_of(stream: Any) -> ctypes.c_void_p:
    """Return the vendor's own handle for one of torch's streams."""
    if hasattr(stream, "cuda_stream"):
        return ctypes.c_void_p(stream.cuda_stream)
    if hasattr(stream, "sycl_queue"):
        return ctypes.c_void_p(stream.sycl_queue)
    return ctypes.c_void_p(stream.npu_stream)
