"""Launches the Triton kernel as its callers do, for the build to compile.

The matrix names the function.
"""

import triton.language as tl
from triton.runtime.jit import MockTensor

from example_kernels.softmax import softmax_into


def softmax():
    # A project that has torch installed would use its tensors. With Triton's stand-ins, building
    # needs no torch.
    for dtype in (tl.float32, tl.bfloat16):
        softmax_into(MockTensor(dtype, (8, 32000)), MockTensor(dtype, (8, 32000)))
