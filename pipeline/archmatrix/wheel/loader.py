"""Copies the loader into a package: `_kernels.py`, and byte for byte every module that it may import."""

from __future__ import annotations

import ast
import shutil
from collections.abc import Iterator
from pathlib import Path

from archmatrix.system import files

NAME = "_kernels"
_FRONT = files.PACKAGE / f"{NAME}.py"
_MODULE = '''\
"""Stands for the extension module of the build that suits this machine."""

import sys

from ._kernels import load

sys.modules[__name__] = load().module
'''


def _imported_by(module: Path) -> Iterator[Path]:
    """Yield the files that a module's relative imports run, those of their packages too."""
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for place in (*base.parents, base, *(base / alias.name for alias in node.names)):
                if files.PACKAGE in place.parents:
                    yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))


def sources() -> list[Path]:
    found = [_FRONT]
    for module in found:  # grows as imports are found
        found += [path for path in dict.fromkeys(_imported_by(module)) if path not in found]
    return found


def add(package: Path) -> Path:
    """Write the loader, in place of any that the checkout has for development. Returns the folder for artifacts."""
    home = package / NAME
    for path in (home, home.with_suffix(".py"), home.with_suffix(".pyi")):
        files.remove(path)
    for source in sources():
        copy = home / ("__init__.py" if source == _FRONT else source.relative_to(files.PACKAGE))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    files.write(home / "py.typed", "")
    return home / "artifacts"


def add_module(package: Path, name: str) -> None:
    """Make `from <package> import <name>` give the extension module, as it did when setup.py built that."""
    files.write(package / f"{name}.py", _MODULE)
