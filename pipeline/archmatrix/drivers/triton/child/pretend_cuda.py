"""Makes torch answer as if each GPU were the chip, while every tensor stays on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

import torch

from archmatrix.drivers.triton.child import autocast, gpu_only, operators, tensors
from archmatrix.drivers.triton.child.places import PLACES, gpu
from archmatrix.drivers.triton.child.protocol import Request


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
    if hasattr(torch, "accelerator"):
        _patch_accelerator_module()
    autocast.install()
    gpu_only.install()
    operators.install()
    tensors.install()


def _patch_cuda_module(properties: SimpleNamespace) -> None:
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "synchronize": None,
        "empty_cache": None,
        "init": None,
    }
    for name, value in answers.items():
        setattr(torch.cuda, name, _always(value))
    torch.cuda.current_device = lambda: PLACES.current_gpu
    torch.cuda.set_device = _set_device
    # Each of torch's device guards goes through these two.
    torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = PLACES.switch_to
    torch.cuda.current_stream = _current_stream
    torch.cuda.stream = lambda stream: torch.cuda.device(getattr(stream, "device", -1))


def _patch_accelerator_module() -> None:
    """Replace those of its functions that need a device. An optimiser's `step` calls some."""
    torch.accelerator.current_device_index = torch.cuda.current_device
    torch.accelerator.set_device_index = torch.cuda.set_device
    torch.accelerator.device_index = torch.cuda.device
    torch.accelerator.current_stream = torch.cuda.current_stream
    torch.accelerator.synchronize = torch.cuda.synchronize


def _set_device(device: object) -> None:
    PLACES.switch_to(torch.cuda._get_device_index(device, optional=True, allow_cpu=True))


def _current_stream(device: object = None) -> SimpleNamespace:
    index = torch.cuda._get_device_index(device, optional=True, allow_cpu=True)
    return SimpleNamespace(
        cuda_stream=0,
        device=gpu(max(index, 0)),
        is_capturing=_always(False),
        synchronize=_always(None),
        wait_stream=_always(None),
    )
