"""Takes from a torch wheel what compiling needs.

That is its headers, its translator, and the lists of what it exports.
"""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from archmatrix.system import files
from archmatrix.toolchain import exports, pybind11_abi

_KEPT = re.compile(
    r"torch/(include/|utils/hipify/|utils/cpp_extension\.py|version\.py|share/cmake/Torch/)"
)
_LINKED = re.compile(r"torch/lib/lib(c10|torch)(_cpu|_cuda|_hip|_python)?\.so")


def take(wheel: Path, root: Path, scratch: Path) -> None:
    """Fill root/torch. Each library is replaced by a list of its symbols, in <its name>.json."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        kept = [name for name in names if _KEPT.match(name)]
        archive.extractall(root, kept)
        libraries = [name for name in names if _LINKED.fullmatch(name)]
        for name in libraries:
            library = Path(archive.extract(name, scratch))
            exported = list(exports.read(library))
            files.write(root / f"{name}.json", files.to_json(exported))
            if library.name == "libtorch_python.so":
                files.write(root / f"{name}{pybind11_abi.SUFFIX}", pybind11_abi.read(library))
            library.unlink()
