"""The kernels as torch operators, under `torch.ops.example_kernels`."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch

from example_kernels import calls, library
from example_kernels._kernels import torch_op


def _target(device: torch.device) -> str:
    if device.type == "cpu":
        return library.CPU
    if device.type == "xpu":
        return "spir64"
    if device.type != "cuda":  # ROCm's torch has the same name for its devices
        raise ValueError(f"example_kernels has no kernels for {device.type} devices")
    chip = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return str(chip.gcnArchName)
    return f"sm_{chip.major}{chip.minor}"


@cache
def _function(name: str, device: torch.device) -> Any:
    return library.function(name, _target(device))


def _dtype(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _operand(tensor: torch.Tensor) -> calls.Operand:
    return calls.Operand(
        data=tensor, dtype=_dtype(tensor), shape=tuple(tensor.shape), strides=tensor.stride()
    )


def _input(tensor: torch.Tensor) -> calls.Operand:
    operand = _operand(tensor)
    return operand if operand.has_dense_rows else _operand(tensor.contiguous())


def _token_bitmask_arguments(
    logits: torch.Tensor, bitmask: torch.Tensor, indices: torch.Tensor | None
) -> list[object]:
    listed = None
    extremes: list[int] = []
    if indices is not None:
        calls.check_indices(_dtype(indices), tuple(indices.shape))
        indices = indices.to(torch.int64)
        if len(indices):
            # For indices on a GPU this waits for its stream: the price of raising on a wrong one.
            extremes = torch.stack(indices.aminmax()).tolist()
        listed = _input(indices.to(logits.device))
    return calls.token_bitmask(
        _operand(logits), _input(bitmask), listed, extremes, on_cpu=logits.is_cpu
    )


def _rms_norm_arguments(
    x: torch.Tensor, weight: torch.Tensor, epsilon: float, out: torch.Tensor
) -> list[object]:
    return calls.rms_norm(_operand(out), _input(x), _input(weight), epsilon)


def _gemm_arguments(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> list[object]:
    return calls.gemm(_operand(c), _input(a), _input(b))


_token_bitmask = torch_op(
    "example_kernels::apply_token_bitmask_inplace",
    "(Tensor(a!) logits, Tensor bitmask, Tensor? indices=None) -> ()",
    partial(_function, "ek_token_bitmask"),
    _token_bitmask_arguments,
)
_rms_norm = torch_op(
    "example_kernels::rms_norm",
    "(Tensor x, Tensor weight, float epsilon) -> Tensor",
    partial(_function, "ek_rms_norm"),
    _rms_norm_arguments,
    output=lambda x, weight, epsilon: x.new_empty(x.shape),
)
_gemm = torch_op(
    "example_kernels::gemm",
    "(Tensor a, Tensor b) -> Tensor",
    partial(_function, "ek_gemm"),
    _gemm_arguments,
    output=lambda a, b: a.new_empty((*a.shape[:1], *b.shape[1:])),
)


def _check_same_device(first: torch.Tensor, name: str, other: object) -> None:
    """Raise unless `other` is a tensor on the device of `first`.

    This is checked outside the operator: given one meta tensor, torch would run the fake
    implementation and do nothing.
    """
    if not isinstance(other, torch.Tensor):
        raise TypeError(
            f"{name} must be a tensor like the first argument, not {type(other).__name__}"
        )
    if other.device != first.device:
        raise ValueError(
            f"{name} is on {other.device} and the first argument on {first.device}. "
            "Move them to one."
        )


def apply_token_bitmask_inplace(logits: torch.Tensor, bitmask: torch.Tensor, indices: Any) -> None:
    _check_same_device(logits, "bitmask", bitmask)
    if indices is not None and not isinstance(indices, torch.Tensor):
        indices = torch.tensor(indices, device="cpu")
    if indices is not None and indices.is_meta:
        _check_same_device(logits, "indices", indices)
    _token_bitmask(logits, bitmask, indices)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    _check_same_device(x, "weight", weight)
    return _rms_norm(x, weight, epsilon)


def gemm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    _check_same_device(a, "b", b)
    return _gemm(a, b)
