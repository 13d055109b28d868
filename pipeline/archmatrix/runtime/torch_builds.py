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
    commit: str = ""
    """Set between releases, where many builds with different ABIs have one version."""
    hip: str | None = None
    """The version of its HIP, which need not be that of its ROCm."""

    def __str__(self) -> str:
        name = f"torch {self.version}"
        if self.commit:
            name += f"+{self.commit}"
        if not self.toolkit:
            return f"{name} ({self.flavour})"
        return f"{name} ({self.flavour} {versions.major_and_minor(self.toolkit)})"


def version_values(folder: str) -> dict[str, str]:
    """Return the strings that `torch.version` has, for the torch in this package folder."""
    return dict(re.findall(_ASSIGNED_TEXT, files.read_text(f"{folder}/version.py"), re.M))


def read(folder: str) -> Torch | None:
    """Return the torch whose package folder this is, without the seconds that importing takes."""
    values = version_values(folder)
    version, _, label = values.get("__version__", "").partition("+")
    if not versions.is_version(version):
        return None
    toolkit = None
    if "cuda" in values:
        flavour = "cuda"
        toolkit = values["cuda"]
    elif "hip" in values:
        flavour = "rocm"
        toolkit = values.get("rocm", values["hip"])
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
        commit="" if _is_release(version) else _commit(values.get("git_version", ""), label),
        hip=values.get("hip"),
    )


def _is_release(version: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+", version))


def _commit(git_version: str, label: str) -> str:
    """Return what tells a build from others of its version. `label` is what follows the `+`."""
    if re.fullmatch(r"[0-9a-f]{12,}", git_version):
        return git_version[:12]
    return label  # one built outside a git checkout has "Unknown"


def installed() -> Torch | None:
    import importlib.util  # here, to keep `load` quick

    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    return read(os.path.dirname(spec.origin))


def series(version: str, commit: str = "") -> str:
    """Return the releases that share a C++ ABI with this one, such as 2.13 for 2.13.1."""
    if not _is_release(version):  # a nightly build shares it with none
        return f"{version}+{commit}" if commit else version
    return versions.major_and_minor(version)


def wanted(entry: TorchEntry) -> str:
    """Return the torch that an artifact needs, in words."""
    stable = entry["stable_abi"]
    version = f"{stable} or later" if stable else series(entry["version"], entry.get("commit", ""))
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
    if entry["toolkit"] and not _has_toolkit(torch, entry["toolkit"]):
        return False
    if entry["stable_abi"]:
        return versions.meets(torch.version, entry["stable_abi"])
    if entry.get("commit", torch.commit) != torch.commit:
        return False
    return series(torch.version) == series(entry["version"])


def _has_toolkit(torch: Torch, major: str) -> bool:
    # ROCm 10 has HIP 7, and so the runtime that a build for ROCm 7 needs.
    return any(versions.meets(version, f"=={major}") for version in (torch.toolkit, torch.hip))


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
