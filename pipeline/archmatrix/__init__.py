"""Build, audit and test kernels for every target in a matrix, and load the right one at run time.

Names are imported on first use, so that a library which only calls `load` never pays for the build
tools.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from archmatrix.just_in_time.call import jit
    from archmatrix.model.errors import (
        Error,
        FallbackWarning,
        ReproducibilityError,
        ReproducibilityWarning,
    )
    from archmatrix.python_requirements import extras, requirements
    from archmatrix.runtime.artifact import Artifact
    from archmatrix.runtime.choose import load
    from archmatrix.runtime.compilers import check_compiler, installed_version, require_feature
    from archmatrix.runtime.precision import check_tf32
    from archmatrix.runtime.torch_ops import torch_op
    from archmatrix.sessions import register

__version__ = "0.1.0"

_HOMES = {
    "just_in_time.call": ["jit"],
    "python_requirements": ["extras", "requirements"],
    "model.errors": ["Error", "FallbackWarning", "ReproducibilityError", "ReproducibilityWarning"],
    "runtime.artifact": ["Artifact"],
    "runtime.choose": ["load"],
    "runtime.compilers": ["check_compiler", "installed_version", "require_feature"],
    "runtime.precision": ["check_tf32"],
    "runtime.torch_ops": ["torch_op"],
    "sessions": ["register"],
}

__all__ = [
    "Artifact",
    "Error",
    "FallbackWarning",
    "ReproducibilityError",
    "ReproducibilityWarning",
    "check_compiler",
    "check_tf32",
    "extras",
    "installed_version",
    "jit",
    "load",
    "register",
    "require_feature",
    "requirements",
    "torch_op",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    for home, names in _HOMES.items():
        if name in names:
            module = import_module(f"{__name__}.{home}")
            value = getattr(module, name)
            globals()[name] = value
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
