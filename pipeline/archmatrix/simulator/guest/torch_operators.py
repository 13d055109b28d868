"""Runs torch's own CUDA operators on the CPU, on views of the simulated device's memory.

They come with no PTX, and are not what is under test. As the dispatcher is given these kernels,
they also serve calls from C++ and from autograd.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import driver

# They launch no kernel, and work on the device's own storage.
_LEFT_ALONE = re.compile(
    r"empty(_strided)?|resize_|set_|view(_as_real|_as_complex)?|as_strided|_reshape_alias|unfold"
    r"|is_set_to|record_stream|is_pinned|_pin_memory|_efficientzerotensor|_fused_sdp_choice"
    r"|_nested_view_from_buffer|_use_cudnn_.*"
)
# They have no kernel for CUDA alone, but choose one by their tensors' device.
_ALSO_SENT = ("copy_", "convolution", "_convolution", "convolution_backward")
_MIXING_DEVICES = re.compile(
    r"copy_|_?index(_put.*)?|_unsafe_index.*|_foreach_.*|_fused_(adam|sgd).*|_ctc_loss.*|_pack_padded_sequence"
)
# On a GPU, these can also give floats for halves.
_WIDENING_HALVES = re.compile(r"_(log_)?softmax(_backward_data)?")
_CPU = torch.device("cpu")
_MISSING_ON_THE_CPU = re.compile(
    r"not implemented for '|Could not run '|(not|only) supported .*CPU|MKL FFT doesn't support"
)

_library = torch.library.Library("aten", "IMPL")


def send_to_the_cpu() -> None:
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    own = [name.removeprefix("aten::") for name in names if name.startswith("aten::")]
    for name in dict.fromkeys([*own, *_ALSO_SENT]):
        if not _LEFT_ALONE.fullmatch(name.partition(".")[0]):
            _library.impl(name, functools.partial(_run, name), "CUDA")


def _run(name: str, *arguments: Any, **options: Any) -> Any:
    torch._C._cuda_synchronize()  # so that a kernel's error is raised, as the next launch would
    operator = _operator(name)
    views = _Views(may_mix=bool(_MIXING_DEVICES.fullmatch(name.partition(".")[0])))
    on_cpu = _with_tensors_for_numbers(operator, views.of(arguments))
    options_on_cpu = {key: views.of(value) for key, value in options.items()}
    generator = views.generator
    if generator is None and torch.Tag.nondeterministic_seeded in operator.tags:
        generator = torch.cuda.default_generators[0]

    # Autograd has already seen this call, and autocast has cast its arguments.
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        try:
            with _seeded_from(generator):
                result = _implementation(name)(*on_cpu, **options_on_cpu)
        except RuntimeError as error:
            if _MISSING_ON_THE_CPU.search(str(error)):
                reason = f"torch's {name}, which the CPU can't run for these arguments"
                raise driver.give_up(reason) from error
            raise
        views.finish(operator, on_cpu, options_on_cpu)
        return views.back(result)


@functools.cache
def _operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@functools.cache
def _implementation(name: str) -> Any:
    """Return the operator, or where the CPU lacks it in whole or part, its definition by others."""
    operator = _operator(name)
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(f"aten::{name}", "CPU")
    if has_kernel and not _WIDENING_HALVES.fullmatch(name):
        return operator
    from torch._decomp import decomposition_table  # here, as it takes a second

    return decomposition_table.get(operator, operator)


def _with_tensors_for_numbers(operator: Any, arguments: list[Any]) -> list[Any]:
    """Wrap each scalar again that torch had wrapped in a tensor, and has given us as a number."""
    schema = operator._schema
    if torch._C._should_allow_numbers_as_tensors(schema.name.removeprefix("aten::")):
        return arguments
    wrapped = []
    for value, declared in zip(arguments, schema.arguments, strict=False):
        if isinstance(value, (int, float, complex)) and isinstance(declared.type, torch.TensorType):
            dtype = torch.float64 if isinstance(value, float) else None
            value = torch.tensor(value, dtype=dtype, device=_CPU)
        wrapped.append(value)
    return wrapped


@contextmanager
def _seeded_from(generator: Any) -> Iterator[None]:
    """Have the CPU's random numbers follow from a CUDA generator's state, and advance that."""
    if generator is None:
        yield
        return
    state = torch.default_generator.get_state()
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)) % 2**63)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


class _Views:
    """The CPU's views of the arguments of one call."""

    def __init__(self, *, may_mix: bool) -> None:
        self.generator: Any = None
        self._may_mix = may_mix
        self._originals: dict[int, tuple[Any, Any]] = {}
        """Each tensor that the CPU is given, and the one that it stands for, by the first's id."""

    def of(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self.of(each) for each in value]
        if isinstance(value, torch.device) and value.type == "cuda":
            return _CPU
        if isinstance(value, torch.Generator):
            self.generator = value
            return None
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_cuda and value.dim() and not self._may_mix:
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                "but found at least two devices, cuda:0 and cpu!"
            )
        view = _view_of(value) if value.is_cuda else value
        self._originals[id(view)] = (view, value)
        return view

    def finish(self, operator: Any, arguments: list[Any], options: dict[str, Any]) -> None:
        """Carry the operator's changes to its arguments over to the device."""
        declared = operator._schema.arguments
        given = dict(zip((each.name for each in declared), arguments, strict=False)) | options
        for each in declared:
            if each.alias_info and each.alias_info.is_write:
                value = given.get(each.name)
                for view in value if isinstance(value, list) else [value]:
                    self._finish_one(view)

    def _finish_one(self, view: Any) -> None:
        _, original = self._originals.get(id(view), (None, None))
        if original is None or not original.is_cuda:
            return
        if view.shape != original.shape:
            original.resize_(view.shape)
        if view.data_ptr() != driver.host_view(original.data_ptr()):
            _view_of(original).copy_(view)
        _mark_written(original)

    def back(self, result: Any) -> Any:
        """Return the device's own tensors for the CPU's results."""
        if isinstance(result, (list, tuple)):
            return type(result)(self.back(each) for each in result)
        if not isinstance(result, torch.Tensor):
            return result
        if id(result) in self._originals:
            return self._originals[id(result)][1]
        if result.layout != torch.strided:
            raise driver.give_up("torch's sparse tensors")
        on_device = torch.empty_like(result, device="cuda")
        _view_of(on_device).copy_(result)
        _mark_written(on_device)
        return on_device


def _view_of(tensor: Any) -> Any:
    """Return a CPU tensor on the same memory. An empty one is new, so that `out=` can resize it."""
    if not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_CPU)
    storage = tensor.untyped_storage()
    address = driver.host_view(storage.data_ptr())
    if not address:
        raise RuntimeError("a CUDA tensor's memory is not the device's, or has been freed")
    on_cpu = torch._C._construct_storage_from_data_pointer(address, _CPU, storage.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    view.set_(on_cpu, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def _mark_written(tensor: Any) -> None:
    if tensor.numel():
        last = sum(
            (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
        driver.mark_written(tensor.data_ptr(), (last + 1) * tensor.element_size())
