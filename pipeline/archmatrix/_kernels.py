"""Loads the kernels that this package's wheel carries. It needs only the standard library.

`nox -s wheel` makes this file `<package>/_kernels/__init__.py`, and copies beside it the modules
that it imports. They import each other by relative names, so that each wheel's copy is its own.
"""

import functools
import os

from .model.errors import Error, FallbackWarning
from .runtime import choose
from .runtime.artifact import Artifact
from .runtime.precision import check_tf32
from .runtime.torch_ops import torch_op

__all__ = [
    "Artifact",
    "Error",
    "FallbackWarning",
    "check_tf32",
    "import_module",
    "load",
    "torch_op",
]

_ARTIFACTS = os.path.join(os.path.dirname(__file__), "artifacts")

load = functools.partial(choose.load, _ARTIFACTS)
"""Return the best build for this machine's devices, or for the target that is given."""

import_module = functools.partial(choose.import_module, _ARTIFACTS)
"""Return an extension module by its full name, from the best of the builds that have it."""
