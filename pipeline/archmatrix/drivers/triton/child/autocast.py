"""Applies torch's rules for `autocast("cuda")` to tensors whose memory is on the CPU.

The CPU's own rules give other types: softmax and layer norm, for example, stay in half precision.
Torch applies CUDA's only to CUDA tensors. So each operator is first called with empty probes that
claim to be such, which shows the call that torch would make of it.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_map_only

from archmatrix.drivers.triton.child import aten, tensors
from archmatrix.drivers.triton.child.places import PLACES, gpu

# No device uses this key here, and torch turns to it just before CUDA's.
_OUR_KEY = DispatchKey.AutocastPrivateUse1
_ALL_OPERATORS = torch.library.Library("_", "IMPL")


class _Reached(Exception):
    """The probes have passed autocast. The arguments are the operator, and what it was given."""


class _Probe(torch.Tensor):  # type: ignore[misc]  # torch is not analysed
    """Stands for a tensor, `original`, as if that were on the GPU and cast to `dtype`."""

    @staticmethod
    def of(original: Any, dtype: Any) -> Any:
        probe = torch.Tensor._make_wrapper_subclass(
            _Probe, original.shape, dtype=dtype, device=gpu(0)
        )
        probe.original = original
        return probe

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.to.dtype:
            return _Probe.of(args[0].original, dtype=args[1])
        raise _Reached(func, args, kwargs or {})


def _is_on_gpu(tensor: Any) -> bool:
    return not tensor.is_meta and PLACES.is_on_gpu(tensor)


def _to_probe(tensor: Any) -> Any:
    return _Probe.of(tensor, tensor.dtype) if _is_on_gpu(tensor) else tensor


def _from_probe(probe: Any) -> Any:
    return probe.original.to(probe.dtype)


def _after_autocast(operator: Any, arguments: Any, keywords: Any) -> Any:
    """Return the operator, arguments and keywords that CUDA's autocast makes of these."""
    if not any(_is_on_gpu(each) for each in tensors.within(*arguments)):
        return operator, arguments, keywords
    probed_arguments, probed_keywords = tree_map_only(
        torch.Tensor, _to_probe, (arguments, keywords)
    )
    try:
        # Autograd would break an operator up into others before the probes saw it.
        with torch.inference_mode():
            operator(*probed_arguments, **probed_keywords)
    except _Reached as reached:
        return tree_map_only(_Probe, _from_probe, reached.args)
    return operator, arguments, keywords


def _without(key: Any) -> Any:
    """Return a context in which torch passes over a dispatch key."""
    return torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(key))


def _call(operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    # Tensor subclasses have had their say before the call got here.
    with _without(_OUR_KEY), torch._C.DisableTorchFunctionSubclass():
        if torch.is_autocast_enabled():
            with torch._C.DisableTorchFunction():
                operator, arguments, keywords = _after_autocast(operator, arguments, keywords)
        with _without(DispatchKey.AutocastCUDA):
            return operator(*arguments, **keywords)


def install() -> None:
    """Put our kernel before each one of torch's that autocasts for CUDA."""
    _ALL_OPERATORS.m.fallback_fallthrough(_OUR_KEY.name)
    for name in aten.names_with("AutocastCUDA"):
        aten.register(name, _OUR_KEY.name, _call)
    torch._C._dispatch_tls_set_dispatch_key_included(_OUR_KEY, True)
    # A CPU tensor lacks this key, under which `register_autocast` puts an operator's own rule.
    torch._C._dispatch_tls_set_dispatch_key_included(DispatchKey.AutocastCUDA, True)
    set_enabled = torch.set_autocast_enabled

    def set_both_enabled(*arguments: Any, **keywords: Any) -> None:
        set_enabled(*arguments, **keywords)
        is_off = not torch.is_autocast_enabled()
        torch._C._dispatch_tls_set_dispatch_key_excluded(_OUR_KEY, is_off)

    torch.set_autocast_enabled = set_both_enabled
