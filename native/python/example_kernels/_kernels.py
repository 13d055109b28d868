"""The loader, in a checkout. In the wheel a copy that needs no archmatrix takes this file's place."""

import functools
import os
from pathlib import Path

import archmatrix
from archmatrix import Artifact, Error, torch_op

__all__ = ["Artifact", "Error", "load", "torch_op"]

_FOLDER = (
    os.environ.get("EXAMPLE_KERNELS_ARTIFACTS") or Path(__file__).resolve().parents[3] / "artifacts"
)
load = functools.partial(archmatrix.load, _FOLDER)
