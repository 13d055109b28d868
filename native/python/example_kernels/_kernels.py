"""The loader, in a checkout. In the wheel, a copy that needs no archmatrix takes its place."""

import functools
import os
from pathlib import Path

import archmatrix
from archmatrix import Artifact, Error, torch_op

__all__ = ["Artifact", "Error", "load", "torch_op"]

_IN_CHECKOUT = Path(__file__).resolve().parents[3] / "artifacts"
_FOLDER = os.environ.get("EXAMPLE_KERNELS_ARTIFACTS") or _IN_CHECKOUT
load = functools.partial(archmatrix.load, _FOLDER)
