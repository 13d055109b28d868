"""The release of the Triton that this process has imported."""

import triton

RELEASE = tuple(int(number) for number in triton.__version__.split(".")[:2])
