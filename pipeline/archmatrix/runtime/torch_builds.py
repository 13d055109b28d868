"""Which PyTorch is installed, and whether an artifact was built for it and for this Python."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from typing import NamedTuple

from ..model import versions
from ..system import files
from .manifest import Manifest, TorchEntry

_FLAVOURS = {"cuda": "cuda", "hip": "rocm", "xpu": "xpu"}
"""Each by its name in torch/version.py."""


class Torch(NamedTuple):
    """One build of PyTorch."""

    version: str
    """Without the part after `+`."""
    flavour: str
    """cpu, cuda, rocm or xpu."""
    toolkit: str | None = None
    """The version of the vendor's toolkit that it was built with."""
    folder: str = ""
    cxx11_abi: bool = True

    def __str__(self) -> str:
        release = ".".join((self.toolkit or "").split(".")[:2])
        return f"torch {self.version} ({f'{self.flavour} {release}'.strip()})"


def read(folder: str) -> Torch | None:
    """Return the torch whose package folder this is. It is not imported, which would take seconds."""
    values = dict(
        re.findall(
            r"""^(\w+)[^=\n]*= *['"](.+)['"]""", files.read_text(f"{folder}/version.py"), re.M
        )
    )
    if not versions.is_version(version := values.get("__version__", "").partition("+")[0]):
        return None
    name = next((name for name in _FLAVOURS if name in values), "")
    toolkit = values[name] if name in ("cuda", "hip") else None
    old_abi = "_GLIBCXX_USE_CXX11_ABI=0" in files.read_text(
        f"{folder}/share/cmake/Torch/TorchConfig.cmake"
    )
    return Torch(version, _FLAVOURS.get(name, "cpu"), toolkit, folder, not old_abi)


def installed() -> Torch | None:
    spec = importlib.util.find_spec("torch")
    return read(os.path.dirname(spec.origin)) if spec and spec.origin else None


def series(version: str) -> str:
    """Return the releases that share a C++ ABI with this one: its patch releases, or for a nightly build none."""
    return ".".join(version.split(".")[:2]) if re.fullmatch(r"[\d.]+", version) else version


def wanted(entry: TorchEntry) -> str:
    """Return the torch that an artifact needs, in words."""
    version = f"{entry['stable_abi']} or later" if entry["stable_abi"] else series(entry["version"])
    flavour = " ".join(filter(None, (entry["flavour"], entry["toolkit"])))
    return f"torch {version}" + (f" ({flavour})" if flavour else "")


def fault(entry: TorchEntry, torch: Torch | None) -> str | None:
    """Return why an artifact cannot be opened under this torch, if it cannot."""
    if not torch:
        return f"it needs {wanted(entry)}, and no torch is installed"
    stable = entry["stable_abi"]
    same_version = (
        versions.meets(torch.version, stable)
        if stable
        else series(torch.version) == series(entry["version"])
    )
    same_toolkit = not entry["toolkit"] or versions.meets(torch.toolkit, f"=={entry['toolkit']}")
    if not (same_version and entry["flavour"] in (None, torch.flavour) and same_toolkit):
        return f"it needs {wanted(entry)}, and {torch} is installed"
    if not stable and entry["cxx11_abi"] != torch.cxx11_abi:
        return f"it needs a torch built with _GLIBCXX_USE_CXX11_ABI={int(entry['cxx11_abi'])}, unlike the one installed"
    return None


def python_abi() -> str:
    """Return this Python's ABI as wheels spell it, such as cp312 or cp313t."""
    return f"cp{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"


def python_fault(manifest: Manifest) -> str | None:
    """Return why this Python cannot open the artifact's code that calls Python, if it cannot."""
    abi = manifest.get("python_abi", python_abi())
    limited = re.fullmatch(r"cp3(\d+)-abi3", abi)
    if abi == python_abi() or (
        limited and int(limited[1]) <= sys.version_info.minor and "t" not in sys.abiflags
    ):
        return None
    return f"it was built for the Python ABI {abi}, and this Python has {python_abi()}"
