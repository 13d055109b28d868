"""Knows which device would hold each tensor. A place is a GPU's index, or one of two constants."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

CPU = -1
ANY_GPU = -2
"""The place of pinned memory, and of any whose making was not seen. No kernel refuses it."""


@functools.cache
def gpu(index: int) -> Any:
    """Return the device that tensors on a GPU answer with, which is always the same object."""
    return torch.device("cuda", index)


def storage_of(tensor: Any) -> Any:
    """Return the memory that a tensor shares with its views. None for a sparse one, for example."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return None  # it wraps other tensors
    try:
        with torch._C.DisableTorchFunction():
            storage = tensor.untyped_storage()
    except RuntimeError:
        return None
    return storage if storage.device.type == "cpu" else None


class Places:
    """The place of each piece of memory, and the current GPU.

    A function that never names a GPU has all its tensors taken for the GPU's.
    """

    def __init__(self) -> None:
        self._of_storage: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.is_gpu_named = False
        self.current_gpu = 0

    def note(self, tensor: Any, place: int) -> None:
        storage = storage_of(tensor)
        if storage is not None:
            self._of_storage[storage] = place

    def noted(self, tensor: Any) -> int:
        storage = storage_of(tensor)
        if storage is None:
            return ANY_GPU
        return self._of_storage.get(storage, ANY_GPU)

    def claimed(self, tensor: Any) -> int:
        """Return where a tensor says that it is: on the CPU, or on one GPU."""
        place = self.noted(tensor)
        if place == ANY_GPU or (place == CPU and not self.is_gpu_named):
            return self.current_gpu
        return place

    def is_on_gpu(self, tensor: Any) -> bool:
        return self.claimed(tensor) != CPU

    def switch_to(self, index: int) -> int:
        """Make a GPU the current one, unless the index is negative. Return the one before."""
        before = self.current_gpu
        if index >= 0:
            self.current_gpu = index
        return before

    @contextlib.contextmanager
    def beside(self, tensors: Iterable[Any]) -> Iterator[None]:
        """Switch to the GPU of these tensors for a while, as torch does to work on them.

        Gradients and other tensors that torch makes unseen then claim to be there too.
        """
        index = max((self.noted(each) for each in tensors), default=ANY_GPU)
        before = self.switch_to(index)
        try:
            yield
        finally:
            self.switch_to(before)

    def why_out_of_reach(self, address: int) -> str | None:
        """Say so if a kernel that is launched now could not read from this address."""
        place = self._place_at(address)
        if place == CPU and self.is_gpu_named:
            return "is a CPU tensor, which cannot be accessed from Triton. Move it to the GPU"
        # During `backward`, torch itself switches to the GPU of each step.
        is_backward = torch._C._current_graph_task_id() != -1
        if place in (CPU, ANY_GPU, self.current_gpu) or is_backward:
            return None
        return (
            f"is on cuda:{place}, and Triton launches on the current device, "
            f"cuda:{self.current_gpu}. Launch within `with torch.cuda.device(tensor.device)`"
        )

    def _place_at(self, address: int) -> int:
        for storage, place in self._of_storage.items():
            if 0 <= address - storage.data_ptr() < storage.nbytes():
                return place
        return ANY_GPU


PLACES = Places()
