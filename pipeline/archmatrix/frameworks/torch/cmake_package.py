"""The variables with which `find_package(Torch)` gets this build's torch, by way of `cmake/`."""

from __future__ import annotations

from pathlib import Path

from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.frameworks.torch.release import Release
from archmatrix.model import placeholders, versions
from archmatrix.toolchain import build_tools


def variables(laid_out: TorchFolder, language: str, toolkit: str | None) -> dict[str, str]:
    """Return the CMake variables for a backend with this language and version of its toolkit."""
    release = laid_out.release
    result = {
        "Torch_DIR": str(Path(__file__).with_name("cmake")),
        "Python_EXECUTABLE": build_tools.python(),
        "Python3_EXECUTABLE": build_tools.python(),
    }
    if release.toolkit:
        result |= release.spec.variables
    if release.stable_abi:
        result |= release.spec.static_runtime
    for name, values in _package_lists(laid_out, language, toolkit).items():
        result[f"ARCHMATRIX_TORCH_{name}"] = ";".join(values)
    return result


def _package_lists(
    laid_out: TorchFolder, language: str, toolkit: str | None
) -> dict[str, list[str]]:
    """Return the lists that our CMake package reads."""
    release = laid_out.release
    gpu_languages = [] if language == "CXX" else [language]
    standard = laid_out.cxx_standard
    return {
        "ROOT": [str(laid_out.root)],
        "VERSION": [release.torch.version],
        "LANGUAGE": gpu_languages,
        "LIBRARIES": [name for name in laid_out.libraries if name not in ("torch", "torch_python")],
        "INCLUDE_DIRS": laid_out.include_dirs,
        "VENDOR_INCLUDE_DIRS": release.vendor_include_dirs,
        "MACROS": _macros(release, toolkit),
        "OPTIONS": [f"$<$<COMPILE_LANGUAGE:{language}>:{flag}>" for flag in release.spec.flags],
        "FEATURES": [f"{name.lower()}_std_{standard}" for name in ("CXX", *gpu_languages)],
    }


def _macros(release: Release, toolkit: str | None) -> list[str]:
    major, minor, patch = _numbers(toolkit or "0")[:3]
    values = {
        "toolkit_number": str(major * 10000 + minor * 100 + patch),
        "toolkit_release": str(major * 100 + minor),
    }
    macros = placeholders.fill_all(release.spec.macros, values)
    if not release.stable_abi:
        return [f"_GLIBCXX_USE_CXX11_ABI={int(release.torch.cxx11_abi)}", *macros]
    abi_major, abi_minor = _numbers(release.stable_abi)[:2]
    target = abi_major << 56 | abi_minor << 48
    return [f"TORCH_TARGET_VERSION={target:#018x}", *macros, *release.spec.stable_abi_macros]


def _numbers(version: str) -> list[int]:
    return [number for _, number in versions.key(version)]
