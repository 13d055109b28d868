"""Which PyTorch is installed, and whether an artifact was built for it and for this Python."""

import os
import re
import sys
from typing import NamedTuple

from ..model import versions
from ..system import files
from .manifest import Manifest, TorchEntry

_ASSIGNED_TEXT = r"""^(\w+)[^=\n]*= *['"](.+)['"]"""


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
        if not self.toolkit:
            return f"torch {self.version} ({self.flavour})"
        release = ".".join(self.toolkit.split(".")[:2])
        return f"torch {self.version} ({self.flavour} {release})"


def read(folder: str) -> Torch | None:
    """Return the torch whose package folder this is, without the seconds that importing takes."""
    values = dict(re.findall(_ASSIGNED_TEXT, files.read_text(f"{folder}/version.py"), re.M))
    version = values.get("__version__", "").partition("+")[0]
    if not versions.is_version(version):
        return None
    toolkit = None
    if "cuda" in values:
        flavour = "cuda"
        toolkit = values["cuda"]
    elif "hip" in values:
        flavour = "rocm"
        toolkit = values["hip"]
    elif "xpu" in values:
        flavour = "xpu"
    else:
        flavour = "cpu"
    cmake_package = files.read_text(f"{folder}/share/cmake/Torch/TorchConfig.cmake")
    return Torch(
        version=version,
        flavour=flavour,
        toolkit=toolkit,
        folder=folder,
        cxx11_abi="_GLIBCXX_USE_CXX11_ABI=0" not in cmake_package,
    )


def installed() -> Torch | None:
    import importlib.util  # here, to keep `load` quick

    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    return read(os.path.dirname(spec.origin))


def series(version: str) -> str:
    """Return the releases that share a C++ ABI with this one, such as 2.13 for 2.13.1."""
    if not re.fullmatch(r"[\d.]+", version):
        return version  # a nightly build shares it with none
    return ".".join(version.split(".")[:2])


def wanted(entry: TorchEntry) -> str:
    """Return the torch that an artifact needs, in words."""
    stable = entry["stable_abi"]
    version = f"{stable} or later" if stable else series(entry["version"])
    details = [detail for detail in (entry["flavour"], entry["toolkit"]) if detail]
    if not details:
        return f"torch {version}"
    return f"torch {version} ({' '.join(details)})"


def fault(entry: TorchEntry, torch: Torch | None) -> str | None:
    """Return why an artifact cannot be opened under this torch, if it cannot."""
    if not torch:
        return f"it needs {wanted(entry)}, and no torch is installed"
    if not _is_right_release(entry, torch):
        return f"it needs {wanted(entry)}, and {torch} is installed"
    if not entry["stable_abi"] and entry["cxx11_abi"] != torch.cxx11_abi:
        setting = f"_GLIBCXX_USE_CXX11_ABI={entry['cxx11_abi']:d}"
        return f"it needs a torch built with {setting}, unlike the one installed"
    return None


def _is_right_release(entry: TorchEntry, torch: Torch) -> bool:
    if entry["flavour"] not in (None, torch.flavour):
        return False
    if entry["toolkit"] and not versions.meets(torch.toolkit, f"=={entry['toolkit']}"):
        return False
    if entry["stable_abi"]:
        return versions.meets(torch.version, entry["stable_abi"])
    return series(torch.version) == series(entry["version"])


def python_abi() -> str:
    """Return this Python's ABI as wheels spell it, such as cp312 or cp313t."""
    return f"cp{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"


def python_fault(manifest: Manifest) -> str | None:
    """Return why this Python cannot open the artifact's code that calls Python, if it cannot."""
    here = python_abi()
    abi = manifest.get("python_abi", here)
    if abi == here:
        return None
    limited_api = re.fullmatch(r"cp3(\d+)-abi3", abi)
    is_free_threaded = "t" in sys.abiflags
    if limited_api and int(limited_api[1]) <= sys.version_info.minor and not is_free_threaded:
        return None
    return f"it was built for the Python ABI {abi}, and this Python has {here}"
