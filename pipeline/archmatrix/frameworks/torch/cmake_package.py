"""The variables with which `find_package(Torch)` finds the package in `cmake/`, and gets this build's torch."""

from __future__ import annotations

from pathlib import Path

from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.model import placeholders, versions
from archmatrix.toolchain import build_tools


def _macros(laid_out: TorchFolder, toolkit: str | None) -> list[str]:
    release = laid_out.release
    major, minor, patch = (number for _, number in versions.key(toolkit or "0")[:3])
    numbers = {
        "toolkit_number": str(major * 10000 + minor * 100 + patch),
        "toolkit_release": str(major * 100 + minor),
    }
    macros = placeholders.fill_all(release.spec.macros, numbers)
    if not release.stable_abi:
        return [f"_GLIBCXX_USE_CXX11_ABI={int(release.torch.cxx11_abi)}", *macros]
    major, minor = (number for _, number in versions.key(release.stable_abi)[:2])
    return [
        f"TORCH_TARGET_VERSION={major << 56 | minor << 48:#018x}",
        *macros,
        *release.spec.stable_abi_macros,
    ]


def variables(laid_out: TorchFolder, language: str, toolkit: str | None) -> dict[str, str]:
    """Return them for a backend with this language and version of its toolkit."""
    release, spec = laid_out.release, laid_out.release.spec
    lists = {
        "ROOT": [str(laid_out.root)],
        "VERSION": [release.torch.version],
        "LANGUAGE": [language] if language != "CXX" else [],
        "LIBRARIES": [name for name in laid_out.libraries if name not in ("torch", "torch_python")],
        "INCLUDE_DIRS": laid_out.include_dirs,
        "VENDOR_INCLUDE_DIRS": release.vendor_include_dirs,
        "MACROS": _macros(laid_out, toolkit),
        "OPTIONS": [f"$<$<COMPILE_LANGUAGE:{language}>:{flag}>" for flag in spec.flags],
        "FEATURES": [
            f"{name.lower()}_std_{laid_out.cxx_standard}"
            for name in dict.fromkeys(("CXX", language))
        ],
    }
    return {
        "Torch_DIR": str(Path(__file__).with_name("cmake")),
        "Python_EXECUTABLE": build_tools.python(),
        "Python3_EXECUTABLE": build_tools.python(),
        **(spec.variables if release.toolkit else {}),
        **(spec.static_runtime if release.stable_abi else {}),
        **{f"ARCHMATRIX_TORCH_{name}": ";".join(values) for name, values in lists.items()},
    }
