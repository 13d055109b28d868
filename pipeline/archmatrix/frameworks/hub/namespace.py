"""The name under which a kernel for the hub registers its operators."""

from __future__ import annotations

import os
from pathlib import Path

from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model.spec import Backend
from archmatrix.system import files, signatures
from archmatrix.system.suffixes import HEADER_SUFFIXES


def of(matrix: Matrix, backend: Backend) -> str | None:
    """Return a name that changes with the code, so that a process can have several versions."""
    if not matrix.hub:
        return None
    code = list(matrix.hub.folder(matrix.root).rglob("*.py"))
    folders = set()
    for unit in matrix.units(backend):
        paths = [Path(path) for path in sources.files_of(matrix, backend, unit)]
        folders |= {path.parent for path in paths}
        folders |= {matrix.source(backend) / folder for folder in unit.include_dirs}
        code += paths
    for folder in folders:
        beneath = project_files.walk(matrix, folder.resolve())
        code += [Path(path) for path in beneath if path.endswith(HEADER_SUFFIXES)]
    hashes = sorted(
        (os.path.relpath(path, matrix.root), signatures.content(path)) for path in set(code)
    )
    flavour = backend.toolchain.torch.flavour or "cpu"
    return f"_{matrix.hub.python_name}_{flavour}_{files.digest(hashes)[:10]}"
