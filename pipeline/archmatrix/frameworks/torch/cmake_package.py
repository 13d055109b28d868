"""The variables with which `find_package(Torch)` gets this build's torch, by way of `cmake/`."""

from __future__ import annotations

import re
from pathlib import Path

from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.frameworks.torch.release import Release
from archmatrix.model import placeholders, versions
from archmatrix.system import files
from archmatrix.toolchain.chosen import Toolchain

FOLDER = Path(__file__).with_name("cmake")
# What the index's wheels have. The file that says so is not among those kept of a fetched torch.
_PACKAGE_MACROS = ("USE_DISTRIBUTED", "USE_C10D_GLOO", "USE_RPC", "USE_TENSORPIPE")
_GPU_PACKAGE_MACROS = ("USE_C10D_NCCL",)
_TARGET_VERSION = "ARCHMATRIX_TORCH_TARGET_VERSION"
_TARGET_MACROS = r'set_target_properties\((\w+) PROPERTIES\s+INTERFACE_COMPILE_DEFINITIONS "(.*)"'


def variables(laid_out: TorchFolder, language: str, toolchain: Toolchain) -> dict[str, str]:
    """Return the CMake variables for a backend with this language and toolchain."""
    release = laid_out.release
    result = {"Torch_DIR": str(FOLDER)}
    if release.toolkit:
        result |= release.spec.variables
    if release.stable_abi:
        result |= release.spec.static_runtime
    for name, values in _package_lists(laid_out, language, toolchain).items():
        result[f"ARCHMATRIX_TORCH_{name}"] = ";".join(values)
    return result


def properties(stable_abi: str) -> dict[str, str]:
    """Return the properties by which a CMake target keeps to this stable ABI, if it has one."""
    return {_TARGET_VERSION: _target_version(stable_abi)} if stable_abi else {}


def hip_version(toolchain: Toolchain) -> str:
    """Return the version of a toolkit's HIP, which is 7.16 in ROCm 10.1."""
    header = files.read_text(f"{toolchain.root}/include/hip/hip_version.h")
    numbers = re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", header)
    return ".".join(numbers) or toolchain.version or "0"


def _package_lists(
    laid_out: TorchFolder, language: str, toolchain: Toolchain
) -> dict[str, list[str]]:
    """Return the lists that our CMake package reads."""
    release = laid_out.release
    gpu_languages = [] if language == "CXX" else [language]
    standard = laid_out.cxx_standard
    own_package = files.read_text(f"{release.torch.folder}/share/cmake/Torch/TorchConfig.cmake")
    return {
        "ROOT": [str(laid_out.root)],
        "VERSION": [release.torch.version],
        "TOOLKIT_VERSION": [_in_three_parts(toolchain.version or "0")],
        "HIP_VERSION": [_in_three_parts(hip_version(toolchain))] if language == "HIP" else [],
        "LANGUAGE": gpu_languages,
        "LIBRARIES": [name for name in laid_out.libraries if name not in ("torch", "torch_python")],
        "INCLUDE_DIRS": laid_out.include_dirs,
        "VENDOR_INCLUDE_DIRS": release.vendor_include_dirs,
        "MACROS": _macros(release, toolchain),
        "PACKAGE_MACROS": _package_macros(laid_out),
        "CXX_FLAGS": re.findall(r'set\(TORCH_CXX_FLAGS "(-D[\w=]+)"\)', own_package),
        "OPTIONS": [f"$<$<COMPILE_LANGUAGE:{language}>:{flag}>" for flag in release.spec.flags],
        "FEATURES": [f"{name.lower()}_std_{standard}" for name in ("CXX", *gpu_languages)],
    }


def _macros(release: Release, toolchain: Toolchain) -> list[str]:
    major, minor, patch = _numbers(toolchain.version or "0")[:3]
    hip_major, hip_minor = _numbers(hip_version(toolchain))[:2]
    values = {
        "toolkit_number": str(major * 10000 + minor * 100 + patch),
        "toolkit_release": str(major * 100 + minor),
        "hip_release": str(hip_major * 100 + hip_minor),
    }
    macros = placeholders.fill_all(release.spec.macros, values)
    # A module's own `stable_abi` comes as a property of its targets, and replaces the build's.
    own = f"$<TARGET_PROPERTY:{_TARGET_VERSION}>"
    if not release.stable_abi:
        target_version = f"$<$<BOOL:{own}>:TORCH_TARGET_VERSION={own}>"
        return [f"_GLIBCXX_USE_CXX11_ABI={int(release.torch.cxx11_abi)}", target_version, *macros]
    of_build = _target_version(release.stable_abi)
    target_version = f"TORCH_TARGET_VERSION=$<IF:$<BOOL:{own}>,{own},{of_build}>"
    return [target_version, *macros, *release.spec.stable_abi_macros]


def _target_version(stable_abi: str) -> str:
    major, minor = _numbers(stable_abi)[:2]
    return f"{major << 56 | minor << 48:#018x}"


def _package_macros(laid_out: TorchFolder) -> list[str]:
    """Return the macros that the targets of torch's own package define, and its builder doesn't."""
    release = laid_out.release
    if release.part and release.spec.flavour:
        return [*_PACKAGE_MACROS, *_GPU_PACKAGE_MACROS]
    if release.part:
        return list(_PACKAGE_MACROS)
    targets = files.read_text(f"{release.torch.folder}/share/cmake/Caffe2/Caffe2Targets.cmake")
    macros = []
    for target, listed in re.findall(_TARGET_MACROS, targets):
        if target in laid_out.libraries:
            macros += [macro for macro in listed.split(";") if macro.isidentifier()]
    return macros


def _numbers(version: str) -> list[int]:
    return [number for _, number in versions.key(version)]


def _in_three_parts(version: str) -> str:
    return ".".join(str(number) for number in _numbers(version)[:3])
