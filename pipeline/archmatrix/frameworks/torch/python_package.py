"""A Python package `torch` for a fetched torch, so that a project's build can ask it questions.

It is `pretend_torch.py`, with the answers in a file beside it, and links to the real folders.
"""

from __future__ import annotations

import glob
import os
from pathlib import Path
from typing import Any

from archmatrix.frameworks.torch import builder_flags, cmake_package
from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.runtime import torch_builds
from archmatrix.system import files
from archmatrix.system.locks import locked
from archmatrix.toolchain.chosen import Toolchain


def prepare(laid_out: TorchFolder, toolchain: Toolchain) -> Path:
    """Return the folder to put on Python's path, making it if need be."""
    code = files.read_text(Path(__file__).with_name("pretend_torch.py"))
    answers = _answers(laid_out, toolchain)
    links = {
        "include": laid_out.root / "include",
        "lib": laid_out.root / "lib",
        "share/cmake/Torch": cmake_package.FOLDER,
        "utils/hipify": laid_out.translator,
    }
    key = files.digest(code, answers, links)[:12]
    home = laid_out.root / f"python-{key}"
    package = home / "torch"
    if (package / "__init__.py").exists():
        return home
    with locked(laid_out.root / f"{home.name}.lock"):
        for name, target in links.items():
            link = package / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(target)
        version = answers["version"]["__version__"]
        metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        files.write(home / f"torch-{version}.dist-info" / "METADATA", metadata)
        files.write(package / "answers.json", files.to_json(answers))
        files.write(package / "__init__.py", code)  # last, as it says that the rest is there
    return home


def _answers(laid_out: TorchFolder, toolchain: Toolchain) -> dict[str, Any]:
    release = laid_out.release
    flavour = release.spec.flavour
    toolkit = glob.escape(toolchain.root)
    pybind11 = builder_flags.pybind11_macros(release)
    return {
        "version": _version_values(laid_out, toolchain),
        "_C": {
            "_GLIBCXX_USE_CXX11_ABI": release.torch.cxx11_abi,
            **{f"_{name}": text for name, text in pybind11.items()},
        },
        "cpp_extension": {
            "CUDA_HOME": toolchain.root if flavour == "cuda" else None,
            "ROCM_HOME": toolchain.root if flavour == "rocm" else None,
            "IS_HIP_EXTENSION": flavour == "rocm",
            "TORCH_LIB_PATH": str(laid_out.root / "lib"),
            **builder_flags.lists(release),
        },
        "include_dirs": laid_out.include_dirs,
        "toolkit_include_dirs": _folders(f"{toolkit}/include", f"{toolkit}/targets/*/include"),
        "toolkit_library_dirs": _folders(f"{toolkit}/lib64", f"{toolkit}/lib"),
    }


def _folders(*patterns: str) -> list[str]:
    found = []
    for pattern in patterns:
        found += sorted(glob.glob(pattern))
    return [path for path in found if os.path.isdir(path)]


def _version_values(laid_out: TorchFolder, toolchain: Toolchain) -> dict[str, Any]:
    """Return what `torch.version` has in a torch of the flavour that the build is for."""
    release = laid_out.release
    values: dict[str, Any] = {"debug": False, "cuda": None, "hip": None, "rocm": None, "xpu": None}
    values |= torch_builds.version_values(release.torch.folder)
    if release.spec.flavour != release.torch.flavour:
        values |= {"__version__": release.torch.version, "cuda": None}
    elif release.borrowed_for:
        values |= {"__version__": release.torch.version, "cuda": release.borrowed_for}
    if release.spec.flavour == "rocm":
        values |= {"hip": cmake_package.hip_version(toolchain), "rocm": toolchain.version}
    return values
