"""Makes torch answer as if the chip were device 0, while every tensor stays on the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from archmatrix.engine.drivers.triton.child.protocol import Request

_DEVICE = torch.device("cuda", 0)
_ANSWERS = {torch.Tensor.device.__get__: _DEVICE, torch.Tensor.is_cuda.__get__: True}


def _on_cpu(device: object) -> object:
    is_gpu = type(device) is int or (
        isinstance(device, str | torch.device) and str(device).startswith("cuda")
    )
    return "cpu" if is_gpu else device


class _CudaIsCpu(TorchFunctionMode):  # type: ignore[misc]  # torch is not analysed
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _ANSWERS and not args[0].is_meta:
            return _ANSWERS[func]
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if func is torch.Tensor.to:
            args = [args[0], *map(_on_cpu, args[1:2]), *args[2:]]
        kwargs = {
            name: _on_cpu(value) if name == "device" else value
            for name, value in (kwargs or {}).items()
        }
        kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)


def _properties(request: Request) -> SimpleNamespace:
    facts, chip = request["facts"], request["chip"]
    # AMD's torch gives the first numbers of a chip's name: 9 and 4 for gfx942.
    major, minor = (
        (chip[3:-1], chip[-1]) if request["backend"] == "cuda" else (chip[3:-2], chip[-2])
    )
    return SimpleNamespace(
        name=chip,
        gcnArchName=chip,
        major=int(major),
        minor=int(minor, 16),
        multi_processor_count=facts["processors"],
        warp_size=facts["warp_size"],
        shared_memory_per_block=min(
            facts.get("shared_bytes", 1 << 16), 48 << 10 if chip[0] == "s" else 1 << 30
        ),
        shared_memory_per_block_optin=facts.get("shared_bytes", 1 << 16),
        shared_memory_per_multiprocessor=facts.get("shared_bytes", 1 << 16),
        max_threads_per_block=facts["threads"],
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        L2_cache_size=32 << 20,
        total_memory=80 << 30,
    )


def _always(value: object) -> Callable[..., object]:
    return lambda *arguments, **keywords: value


def install(request: Request) -> None:
    properties = _properties(request)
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
        **dict.fromkeys(("synchronize", "set_device", "empty_cache", "init")),
    }
    for name, value in answers.items():
        setattr(torch.cuda, name, _always(value))
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = _always(None)
    torch.cuda.stream = _always(contextlib.nullcontext())
    torch.version.cuda, torch.version.hip = (
        ("13.0", None) if request["backend"] == "cuda" else (None, "7.2.0")
    )

    # Torch leaves the mode while it handles `backward`, and that is where half of all kernels are launched.
    backward = BackwardCFunction.apply

    def apply(*arguments: object) -> object:
        with _CudaIsCpu():
            return backward(*arguments)

    BackwardCFunction.apply = apply
    _CudaIsCpu().__enter__()
