"""What `import torch` gives while a project is built against a fetched torch.

Only that torch's headers and symbols are kept, so this knows its version, flags and folders, and
nothing more. `python_package.py` copies it to `torch/__init__.py`, beside `answers.json`.
"""

from __future__ import annotations

import json
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

_FOLDER = Path(__file__).parent


class TorchVersion(str):
    """A string that compares as a version, as torch's does: 2.14 comes after "2.9" and (2, 9)."""

    def _compare(self, other: object, relation: Callable[[Any, Any], bool]) -> bool:
        from packaging.version import InvalidVersion, Version

        if isinstance(other, (tuple, list)):
            other = ".".join(str(part) for part in other)
        try:
            return relation(Version(str(self)), Version(str(other)))
        except InvalidVersion:
            return relation(str(self), other)

    def __eq__(self, other: object) -> bool:
        return self._compare(other, operator.eq)

    def __lt__(self, other: object) -> bool:
        return self._compare(other, operator.lt)

    def __le__(self, other: object) -> bool:
        return self._compare(other, operator.le)

    def __gt__(self, other: object) -> bool:
        return self._compare(other, operator.gt)

    def __ge__(self, other: object) -> bool:
        return self._compare(other, operator.ge)

    __hash__ = str.__hash__


def _refuse_other_names(module: ModuleType) -> None:
    """Make a name that only the real torch has an error that `hasattr` can't take for an answer."""

    def refuse(name: str) -> None:
        # Python's import system probes for the first three, and older torches have the last.
        if name.startswith(("__", "_uninitialized", "hipify", "_PYBIND11_")):
            raise AttributeError(name)
        raise ImportError(
            f"{module.__name__}.{name} needs a whole torch, and archmatrix has fetched only the "
            "headers and symbols of this build's. Install that version of torch."
        )

    vars(module)["__getattr__"] = refuse


def _add_module(parent: ModuleType, name: str, values: dict[str, Any]) -> ModuleType:
    module = ModuleType(f"{parent.__name__}.{name}")
    vars(module).update(values)
    sys.modules[module.__name__] = module
    setattr(parent, name, module)
    return module


def _path_lister(of_torch: list[str], of_toolkit: list[str]) -> Callable[..., list[str]]:
    def paths(
        device_type: str | bool = "cpu", torch_include_dirs: bool = True, *, cuda: bool = False
    ) -> list[str]:
        found = list(of_torch) if torch_include_dirs else []
        if cuda or device_type in ("cuda", True):  # before 2.6 the argument was `cuda`
            found += of_toolkit
        return found

    return paths


def _fill(torch: ModuleType) -> None:
    answers = json.loads((_FOLDER / "answers.json").read_bytes())
    version = _add_module(torch, "version", answers["version"])
    native = _add_module(torch, "_C", answers["_C"])
    vars(torch).update(
        __version__=TorchVersion(version.__version__),
        compiled_with_cxx11_abi=lambda: native._GLIBCXX_USE_CXX11_ABI,
    )

    utils = _add_module(torch, "utils", {"cmake_prefix_path": str(_FOLDER / "share" / "cmake")})
    utils.__path__ = [str(_FOLDER / "utils")]
    builder = _add_module(utils, "cpp_extension", answers["cpp_extension"])
    vars(builder).update(
        include_paths=_path_lister(answers["include_dirs"], answers["toolkit_include_dirs"]),
        library_paths=_path_lister([builder.TORCH_LIB_PATH], answers["toolkit_library_dirs"]),
    )
    for module in (torch, native, utils, builder):
        _refuse_other_names(module)


if __name__ == "torch":
    _fill(sys.modules[__name__])
