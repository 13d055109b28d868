"""An empty kernel, which shows whether a Triton knows a chip at all."""

import triton


@triton.jit
def _nothing(count):  # type: ignore[no-untyped-def]  # Triton reads annotations as types of its own
    pass


def launch() -> None:
    _nothing[(1,)](2)
