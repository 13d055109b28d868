"""The gated activation of a transformer's feed-forward layer, in one kernel."""

import torch

from . import _C

__all__ = ["silu_and_mul"]


def silu_and_mul(both: torch.Tensor) -> torch.Tensor:
    """Return silu(gate) * value, where the two are the halves of the last dimension."""
    return torch.ops.gated.silu_mul(*_C.halves(both))


@torch.library.register_fake("gated::silu_mul")
def _shape_only(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return gate.new_empty(gate.shape)
