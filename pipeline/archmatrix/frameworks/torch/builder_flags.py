"""The flags with which torch's own builder, `torch.utils.cpp_extension`, compiles an extension.

Those that differ between releases are read from that torch's files, without importing it.
"""

from __future__ import annotations

import ast
import re
from pathlib import Path

from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.frameworks.torch.release import Release
from archmatrix.model.errors import MachineError
from archmatrix.system import files
from archmatrix.toolchain import pybind11_abi

_DEVICE_LISTS = {"CUDA": "COMMON_NVCC_FLAGS", "HIP": "COMMON_HIPCC_FLAGS"}


def _script(release: Release) -> Path:
    return Path(release.torch.folder, "utils", "cpp_extension.py")


def lists(release: Release) -> dict[str, list[str]]:
    """Return the builder's lists of flags, such as COMMON_NVCC_FLAGS, by their names."""
    text = files.read_text(_script(release))
    found = {}
    for name, literal in re.findall(r"^(COMMON_\w+_FLAGS)\b[^=\n]*= (\[[^]]*\])", text, re.M):
        try:
            found[name] = ast.literal_eval(literal)
        except (SyntaxError, ValueError):
            continue  # whoever needs this list reports it
    return found


def pybind11_macros(release: Release) -> dict[str, str]:
    """Return the strings that let an extension share pybind11's types with a torch before 2.9."""
    if not release.has_pybind11_macros:
        return {}
    return pybind11_abi.macros(Path(release.torch.folder, "lib", "libtorch_python.so"))


def for_language(laid_out: TorchFolder, language: str) -> list[str]:
    """Return the flags for the sources of one of CMake's languages."""
    release = laid_out.release
    if language in _DEVICE_LISTS:
        flags = _device_flags(release, _DEVICE_LISTS[language])
    else:
        flags = ["-fwrapv"]  # setuptools takes it from Python's own flags
    if language != "C":
        flags.append(f"-std=c++{laid_out.cxx_standard}")
        flags += [f'-D{name}="{text}"' for name, text in pybind11_macros(release).items()]
    return flags


def _device_flags(release: Release, list_name: str) -> list[str]:
    flags = lists(release).get(list_name)
    if flags is None:
        raise MachineError(
            f"{_script(release)} has no plain list {list_name}, so torch's flags are unknown",
            "Install torch from a wheel, or upgrade archmatrix.",
        )
    # The backend's own come with the CMake package.
    return [flag for flag in flags if flag not in release.spec.flags]


def respelt(flags: list[str], language: str) -> list[str]:
    """Return a project's flags, with CUDA's switches for `half` under HIP's names where due."""
    if language != "HIP":
        return flags
    return [re.sub(r"^(-[DU])?__CUDA_NO_", r"\1__HIP_NO_", flag) for flag in flags]
