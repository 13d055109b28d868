"""TensorFloat-32, which PyTorch uses for float32 work without saying so."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from ..model.errors import ReproducibilityError, ReproducibilityWarning, UsageError

POLICIES = ("raise", "warn", "fix")


def check_tf32(device: object, policy: str = "raise") -> None:
    """Raise, warn, or switch TF32 off and warn, where it is on for matmul or cuDNN on a CUDA device."""
    if policy not in POLICIES:
        raise UsageError(f"'{policy}' is not a TF32 policy", f"Choose from: {', '.join(POLICIES)}.")
    # torch.device reads a bare index as a CUDA device.
    if (
        not isinstance(device, int)
        and str(getattr(device, "type", device)).partition(":")[0] != "cuda"
    ):
        return
    import torch

    if not (enabled := _enabled(torch.backends)):
        return
    state = f"TensorFloat-32 is on for {' and '.join(enabled)}, so float32 inputs keep only 10 bits of mantissa"
    if policy == "fix":
        back = _switch_off(torch, enabled)
        message = f"TensorFloat-32 was on for {' and '.join(enabled)}, and is now off. To switch it back: {back}"
        warnings.warn(message, ReproducibilityWarning, stacklevel=2)
    elif policy == "warn":
        warnings.warn(
            f"{state}. Use the policy 'fix' to switch it off.", ReproducibilityWarning, stacklevel=2
        )
    else:
        raise ReproducibilityError(
            state, "Use the policy 'fix' to switch it off, or 'warn' to go on with it."
        )


def _enabled(backends: Any) -> list[str]:
    if not hasattr(backends, "fp32_precision"):
        flags = {"cuda.matmul": backends.cuda.matmul, "cudnn": backends.cudnn}
        return [name for name, holder in flags.items() if holder.allow_tf32]
    # Reading allow_tf32 raises once fp32_precision has been set, but fp32_precision reflects both styles.
    flags = {
        "cuda.matmul": backends.cuda.matmul,
        "cudnn.conv": backends.cudnn.conv,
        "cudnn.rnn": backends.cudnn.rnn,
    }
    return [name for name, holder in flags.items() if holder.fp32_precision == "tf32"]


def _readable(read: Callable[[], object]) -> bool:
    try:
        read()
    except RuntimeError:
        return False
    return True


def _switch_off(torch: Any, enabled: list[str]) -> str:
    """Switch TF32 off in both styles of flag, since torch raises on reading one that disagrees with the other."""
    backends = torch.backends
    old_style = _readable(lambda: (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32))
    had_one_precision = _readable(torch.get_float32_matmul_precision)
    backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = False
    if had_one_precision and not _readable(torch.get_float32_matmul_precision):
        torch.set_float32_matmul_precision(
            "highest"
        )  # the user set it this way, for the CPU as well
    if hasattr(backends, "fp32_precision"):
        backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = "ieee"
        if backends.cudnn.fp32_precision == "tf32":
            backends.cudnn.fp32_precision = "ieee"
    if old_style:
        holders = dict.fromkeys("cudnn" if name.startswith("cudnn") else name for name in enabled)
        return "; ".join(f"torch.backends.{name}.allow_tf32 = True" for name in holders)
    return "; ".join(f"torch.backends.{name}.fp32_precision = 'tf32'" for name in enabled)
