"""Keeps every tensor's memory on the CPU, while torch answers as if a GPU held it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import overrides
from torch.utils import _device

from archmatrix.drivers.triton.child.places import ANY_GPU, CPU, PLACES, gpu, storage_of

# What a tensor answers, given the index of its GPU.
_GPU_ANSWERS: dict[object, Callable[[int], object]] = {
    torch.Tensor.device.__get__: gpu,
    torch.Tensor.is_cuda.__get__: lambda index: True,
    torch.Tensor.is_cpu.__get__: lambda index: False,
    torch.Tensor.get_device: lambda index: index,
}
_MAKE_DEVICES = (torch.device, torch._C._nn._parse_to)
_UNINITIALISED = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)
# Anything larger comes straight from the system, as zeros that take no memory until they are used.
_LARGEST_REUSED_BYTES = 64 << 20


def within(*values: object) -> Iterator[Any]:
    """Yield the tensors among a call's arguments or results, and in the lists among them."""
    for value in values:
        items = value if isinstance(value, list | tuple) else [value]
        yield from (item for item in items if isinstance(item, torch.Tensor))


def _place_named(device: object) -> int | None:
    """Return the place that a value names as a device. None for any other, and for "meta"."""
    if isinstance(device, torch.Tensor):
        return None if device.is_meta else PLACES.claimed(device)
    if type(device) is not int and not isinstance(device, str | torch.device):
        return None
    kind, _, index = (f"cuda:{device}" if type(device) is int else str(device)).partition(":")
    if kind != "cuda":
        return CPU if kind == "cpu" else None
    place = int(index) if index else PLACES.current_gpu
    if device is not gpu(place):  # that one is only another tensor's answer
        PLACES.is_gpu_named = True
    return place


def _is_custom_operator(func: object) -> bool:
    """Return whether it is a project's operator, whose own code says where its results are."""
    is_operator = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return is_operator and not str(func).startswith("aten.")


def _is_view_of(tensor: Any, inputs: list[Any]) -> bool:
    storage = storage_of(tensor)
    return any(storage_of(each) is storage for each in inputs)


def _moved(tensor: Any, place: int, inputs: list[Any]) -> Any:
    """Return a call's result in a place: a copy, if its memory is an input's elsewhere."""
    if _is_view_of(tensor, inputs):
        noted = PLACES.noted(tensor)
        if noted == place or (noted == ANY_GPU and place == PLACES.current_gpu):
            return tensor
        tensor = tensor.clone()
    PLACES.note(tensor, place)
    return tensor


def _note_beside_inputs(result: object, inputs: list[Any]) -> None:
    """Note the place of new tensors from a call that named no device."""
    # A GPU's operators also take some tensors from the CPU, such as scalars and indices.
    places = {PLACES.noted(each) for each in inputs} - {CPU}
    if len(places) > 1:
        return
    place = places.pop() if places else CPU
    for each in within(result):
        if not _is_view_of(each, inputs):
            PLACES.note(each, place)


def _call_on_cpu(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, int | None]:
    """Make a call with the CPU in place of a GPU. Return its result, and the place it named."""
    device = kwargs.get("device")
    if func is torch.Tensor.cuda:
        device = args[1] if len(args) > 1 else device
        result = args[0].to(memory_format=kwargs.get("memory_format", torch.preserve_format))
        return result, _place_named("cuda" if device is None else device)
    if func is torch.Tensor.cpu:
        return func(*args, **kwargs), CPU
    if func is torch.Tensor.pin_memory:
        return args[0], ANY_GPU

    if device is None and func in _device._device_constructors():
        device = _device.CURRENT_DEVICE  # from `torch.set_default_device`
    place = _place_named(device)
    if place is not None:
        kwargs["device"] = "cpu"
    elif func in (torch.Tensor.to, torch.Tensor.type_as) and len(args) > 1:
        place = _place_named(args[1])
        if place is not None and not isinstance(args[1], torch.Tensor):
            args = [args[0], "cpu", *args[2:]]
    if kwargs.pop("pin_memory", False):
        place = ANY_GPU
    with PLACES.beside(within(*args)):
        return func(*args, **kwargs), place


class _CudaIsCpu(overrides.TorchFunctionMode):  # type: ignore[misc]  # torch is not analysed
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _GPU_ANSWERS and not args[0].is_meta and PLACES.is_on_gpu(args[0]):
            if PLACES.noted(args[0]) == CPU:
                PLACES.note(args[0], ANY_GPU)  # the answer must hold once a GPU has been named
            return _GPU_ANSWERS[func](PLACES.claimed(args[0]))
        if func in _MAKE_DEVICES or _is_custom_operator(func):
            return func(*args, **kwargs)

        inputs = list(within(*args, *kwargs.values()))
        result, place = _call_on_cpu(func, args, kwargs)
        if func in _UNINITIALISED:
            _fill_with_zeros(result)
        if place is None:
            _note_beside_inputs(result, inputs)
        elif isinstance(result, torch.Tensor):
            return _moved(result, place, inputs)
        return result


def _fill_with_zeros(tensor: Any) -> None:
    """Clear new memory, since no kernel will write it and a later grid may be read from it."""
    storage = storage_of(tensor)
    if storage is not None and storage.nbytes() <= _LARGEST_REUSED_BYTES:
        storage.fill_(0)


def pretending(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function to keep the pretence up, which torch drops while it handles a call."""

    @functools.wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        modes = overrides._get_current_function_mode_stack()
        if any(isinstance(mode, _CudaIsCpu) for mode in modes):
            return function(*arguments, **keywords)
        with _CudaIsCpu():
            return function(*arguments, **keywords)

    return wrapped


def install() -> None:
    """Patch torch for the rest of the process."""
    from_numpy = torch.from_numpy

    def from_numpy_on_host(array: object) -> Any:  # no mode sees this call
        return _moved(from_numpy(array), CPU, inputs=[])

    torch.from_numpy = from_numpy_on_host
    _pretend_in_backward()
    _pretend_in_saved_tensor_hooks()
    _CudaIsCpu().__enter__()


def _pretend_in_backward() -> None:
    """Keep the pretence up where half of all kernels are launched."""
    run_backward = pretending(torch.autograd._engine_run_backward)

    def run_on_gpu_of_outputs(outputs: Any, *arguments: Any, **keywords: Any) -> Any:
        with PLACES.beside(within(outputs)):
            return run_backward(outputs, *arguments, **keywords)

    torch.autograd._engine_run_backward = run_on_gpu_of_outputs


def _pretend_in_saved_tensor_hooks() -> None:
    """Give these hooks the same answers in both passes, which `checkpoint` compares."""
    push = torch._C._autograd._push_saved_tensors_default_hooks

    def push_pretending(pack: Callable[..., Any], unpack: Callable[..., Any]) -> None:
        def note_and_pack(tensor: Any) -> Any:
            if PLACES.noted(tensor) == ANY_GPU:  # another GPU may be current when it is unpacked
                PLACES.note(tensor, PLACES.current_gpu)
            return pack(tensor)

        push(pretending(note_and_pack), pretending(unpack))

    torch._C._autograd._push_saved_tensors_default_hooks = push_pretending
