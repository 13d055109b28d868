"""The kernels as torch operators, under `torch.ops.example_kernels`."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch

from example_kernels import calls, library
from example_kernels._kernels import torch_op


@cache
def _function(name: str, device: torch.device) -> Any:
    if device.type == "cuda":  # ROCm's torch has the same name for its devices
        chip = torch.cuda.get_device_properties(device)
        return library.function(
            name, chip.gcnArchName if torch.version.hip else f"sm_{chip.major}{chip.minor}"
        )
    if device.type not in ("cpu", "xpu"):
        raise ValueError(f"example_kernels has no kernels for {device.type} devices")
    return library.function(name, library.CPU if device.type == "cpu" else "spir64")


def _dtype(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _operand(tensor: torch.Tensor) -> calls.Operand:
    return calls.Operand(tensor, _dtype(tensor), tuple(tensor.shape), tensor.stride())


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
        # For indices on a GPU this waits for its stream: the price of raising on a wrong one.
        extremes = torch.stack(indices.aminmax()).tolist() if len(indices) else []
        listed = _input(indices.to(logits.device))
    return calls.token_bitmask(
        _operand(logits), _input(bitmask), listed, extremes, on_cpu=logits.is_cpu
    )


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
    lambda x, weight, epsilon, out: calls.rms_norm(
        _operand(out), _input(x), _input(weight), epsilon
    ),
    output=lambda x, weight, epsilon: x.new_empty(x.shape),
)
_gemm = torch_op(
    "example_kernels::gemm",
    "(Tensor a, Tensor b) -> Tensor",
    partial(_function, "ek_gemm"),
    lambda a, b, c: calls.gemm(_operand(c), _input(a), _input(b)),
    output=lambda a, b: a.new_empty((*a.shape[:1], *b.shape[1:])),
)


def _beside(first: torch.Tensor, name: str, other: object) -> None:
    """Checked outside the operator: given one meta tensor, torch would run the fake implementation and do nothing."""
    if not isinstance(other, torch.Tensor):
        raise TypeError(
            f"{name} must be a tensor like the first argument, not {type(other).__name__}"
        )
    if other.device != first.device:
        raise ValueError(
            f"{name} is on {other.device} and the first argument on {first.device}. Move them to one."
        )


def apply_token_bitmask_inplace(logits: torch.Tensor, bitmask: torch.Tensor, indices: Any) -> None:
    _beside(logits, "bitmask", bitmask)
    if indices is not None and not isinstance(indices, torch.Tensor):
        indices = torch.tensor(indices, device="cpu")
    if indices is not None and indices.is_meta:
        _beside(logits, "indices", indices)
    _token_bitmask(logits, bitmask, indices)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    _beside(x, "weight", weight)
    return _rms_norm(x, weight, epsilon)


def gemm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    _beside(a, "b", b)
    return _gemm(a, b)
