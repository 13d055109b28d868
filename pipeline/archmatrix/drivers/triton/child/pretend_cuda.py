"""Makes torch answer as if the chip were device 0, while every tensor stays on the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from archmatrix.drivers.triton.child.protocol import Request

_DEVICE = torch.device("cuda", 0)
_ANSWERS = {torch.Tensor.device.__get__: _DEVICE, torch.Tensor.is_cuda.__get__: True}


def _on_cpu(device: object) -> object:
    """Return "cpu" for anything that names a GPU, and other values as they are."""
    if type(device) is int:
        return "cpu"
    if isinstance(device, str | torch.device) and str(device).startswith("cuda"):
        return "cpu"
    return device


class _CudaIsCpu(TorchFunctionMode):  # type: ignore[misc]  # torch is not analysed
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _ANSWERS and not args[0].is_meta:
            return _ANSWERS[func]
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if func is torch.Tensor.to and len(args) > 1:
            tensor, destination, *rest = args
            args = [tensor, _on_cpu(destination), *rest]
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)


def _capability(request: Request) -> tuple[int, int]:
    chip = request["chip"]
    if request["backend"] == "cuda":
        return int(chip[3:-1]), int(chip[-1], 16)
    # AMD's torch gives the first numbers of a chip's name: 9 and 4 for gfx942.
    return int(chip[3:-2]), int(chip[-2], 16)


def _properties(request: Request) -> SimpleNamespace:
    facts = request["facts"]
    chip = request["chip"]
    major, minor = _capability(request)
    shared_bytes = facts.get("shared_bytes", 1 << 16)
    limit_without_opt_in = 48 << 10 if chip.startswith("s") else 1 << 30
    return SimpleNamespace(
        name=chip,
        gcnArchName=chip,
        major=major,
        minor=minor,
        multi_processor_count=facts["processors"],
        warp_size=facts["warp_size"],
        shared_memory_per_block=min(shared_bytes, limit_without_opt_in),
        shared_memory_per_block_optin=shared_bytes,
        shared_memory_per_multiprocessor=shared_bytes,
        max_threads_per_block=facts["threads"],
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        L2_cache_size=32 << 20,
        total_memory=80 << 30,
    )


def _always(value: object) -> Callable[..., object]:
    return lambda *arguments, **keywords: value


def install(request: Request) -> None:
    """Patch torch for the rest of the process."""
    _patch_cuda_module(_properties(request))
    if request["backend"] == "cuda":
        torch.version.cuda = "13.0"
        torch.version.hip = None
    else:
        torch.version.cuda = None
        torch.version.hip = "7.2.0"
    _patch_backward()
    _CudaIsCpu().__enter__()


def _patch_cuda_module(properties: SimpleNamespace) -> None:
    stream = SimpleNamespace(
        cuda_stream=0, device=_DEVICE, synchronize=_always(None), wait_stream=_always(None)
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": stream,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "synchronize": None,
        "set_device": None,
        "empty_cache": None,
        "init": None,
    }
    for name, value in answers.items():
        setattr(torch.cuda, name, _always(value))
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = _always(None)
    torch.cuda.stream = _always(contextlib.nullcontext())


def _patch_backward() -> None:
    """Keep the pretence up during `backward`.

    Torch leaves the mode while it handles that, and half of all kernels are launched there.
    """
    backward = BackwardCFunction.apply

    def apply(*arguments: object) -> object:
        with _CudaIsCpu():
            return backward(*arguments)

    BackwardCFunction.apply = apply
