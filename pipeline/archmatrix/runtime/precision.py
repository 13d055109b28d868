"""TensorFloat-32, which PyTorch uses for float32 work without saying so."""

import warnings
from collections.abc import Callable
from typing import Any

from ..model.errors import ReproducibilityError, ReproducibilityWarning, UsageError

POLICIES = ("raise", "warn", "fix")


def check_tf32(device: object, policy: str = "raise") -> None:
    """Act by the policy where TF32 is on for matmul or cuDNN on a CUDA device.

    The policies are to raise, to warn, and to `fix`: switch it off and warn.
    """
    if policy not in POLICIES:
        raise UsageError(f"'{policy}' is not a TF32 policy", f"Choose from: {', '.join(POLICIES)}.")
    if not _is_cuda(device):
        return
    import torch

    enabled = _enabled(torch.backends)
    if not enabled:
        return
    users = " and ".join(enabled)
    state = f"TensorFloat-32 is on for {users}, so float32 inputs keep only 10 bits of mantissa"
    if policy == "raise":
        remedy = "Use the policy 'fix' to switch it off, or 'warn' to go on with it."
        raise ReproducibilityError(state, remedy)
    if policy == "warn":
        message = f"{state}. Use the policy 'fix' to switch it off."
    else:
        undo = _how_to_switch_on(torch.backends, enabled)
        _switch_off(torch)
        message = f"TensorFloat-32 was on for {users}, and is now off. To switch it back: {undo}"
    warnings.warn(message, ReproducibilityWarning, stacklevel=2)


def _is_cuda(device: object) -> bool:
    if isinstance(device, int):
        return True  # torch.device reads a bare index as a CUDA device
    name = str(getattr(device, "type", device))
    return name.partition(":")[0] == "cuda"


def _enabled(backends: Any) -> list[str]:
    """Return the parts of `torch.backends` for which TF32 is on."""
    if not hasattr(backends, "fp32_precision"):
        holders = {"cuda.matmul": backends.cuda.matmul, "cudnn": backends.cudnn}
        return [name for name, holder in holders.items() if holder.allow_tf32]
    # Reading allow_tf32 raises once fp32_precision has been set, but that reflects both styles.
    holders = {
        "cuda.matmul": backends.cuda.matmul,
        "cudnn.conv": backends.cudnn.conv,
        "cudnn.rnn": backends.cudnn.rnn,
    }
    return [name for name, holder in holders.items() if holder.fp32_precision == "tf32"]


def _readable(read: Callable[[], object]) -> bool:
    try:
        read()
    except RuntimeError:
        return False
    return True


def _how_to_switch_on(backends: Any, enabled: list[str]) -> str:
    """Return the statements that switch TF32 on again, in the style of flag that is in use."""
    old_style = _readable(lambda: (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32))
    if not old_style:
        return "; ".join(f"torch.backends.{name}.fp32_precision = 'tf32'" for name in enabled)
    holders = dict.fromkeys("cudnn" if name.startswith("cudnn") else name for name in enabled)
    return "; ".join(f"torch.backends.{name}.allow_tf32 = True" for name in holders)


def _switch_off(torch: Any) -> None:
    """Switch TF32 off in both styles of flag, as torch raises on reading two that disagree."""
    backends = torch.backends
    had_one_precision = _readable(torch.get_float32_matmul_precision)
    backends.cuda.matmul.allow_tf32 = False
    backends.cudnn.allow_tf32 = False
    if had_one_precision and not _readable(torch.get_float32_matmul_precision):
        # The user set it this way, for the CPU as well.
        torch.set_float32_matmul_precision("highest")
    if hasattr(backends, "fp32_precision"):
        backends.cudnn.conv.fp32_precision = "ieee"
        backends.cudnn.rnn.fp32_precision = "ieee"
        if backends.cudnn.fp32_precision == "tf32":
            backends.cudnn.fp32_precision = "ieee"
